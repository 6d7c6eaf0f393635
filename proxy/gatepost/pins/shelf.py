"""Keeps each upstream's sheet in the store, which many processes edit at once."""

import os
import time
from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from gatepost.config.files import write_private
from gatepost.logs import log
from gatepost.pins.sheet import KINDS, Sheet, pack, unpack
from gatepost.pipeline.guard import Record
from gatepost.store.base import Store, key_bytes

T = TypeVar("T")

SHEETS = "pins"
REVISIONS = "pins-revision"  # a few bytes that change with a sheet's trust: all that a call reads

# A server may show a change to one connection only, so a clean list does not end a hold. Time does.
HOLD_SECONDS = 7 * 24 * 3600


class Shelf:
    def __init__(self, store: Store, state_dir: Path, record: Record) -> None:
        self._store = store
        self._witnesses = state_dir / "pinned"
        self._record = record

    def revision(self, upstream: str) -> Awaitable[bytes | None]:
        return self._store.get(REVISIONS, upstream)

    async def announce(self, upstream: str) -> None:
        """Make every process review its manifests again."""
        await self._store.put(REVISIONS, upstream, os.urandom(8))

    async def read(self, upstream: str) -> Sheet:
        return self._open(upstream, await self._store.get(SHEETS, upstream))

    async def all(self) -> dict[str, Sheet]:
        stored = await self._store.items(SHEETS)
        return {upstream: self._open(upstream, stored[upstream]) for upstream in sorted(stored)}

    async def edit(self, upstream: str, change: Callable[[Sheet], Awaitable[T]]) -> T:
        """`change` edits the sheet in place. It runs again if another process got in first."""
        while True:
            old = await self._store.get(SHEETS, upstream)
            sheet = self._open(upstream, old)
            lost = old is None and bool(sheet.closed)
            trusted = sheet.trust()
            result = await change(sheet)
            new = pack(sheet)
            if new == (old or pack(Sheet())) or await self._store.swap(SHEETS, upstream, old, new):
                break
        if sheet.trust() != trusted or lost:
            await self.announce(upstream)
        if lost:
            self._record("pins_lost", {"upstream": upstream})
            log.warning(
                "%s was pinned before, but the store has lost its pins: none is trusted anew", upstream
            )
        if (sheet.pins or sheet.closed) and not (witness := self._witness(upstream)).exists():
            write_private(witness, b"")
        return result

    def _open(self, upstream: str, stored: bytes | None) -> Sheet:
        if stored is None:
            return Sheet(closed=list(KINDS)) if self._witness(upstream).exists() else Sheet()
        sheet = unpack(upstream, stored)
        sheet.held = [held for held in sheet.held if held.seen > time.time() - HOLD_SECONDS]
        return sheet

    def _witness(self, upstream: str) -> Path:
        """A file outside the store, which tells an emptied store from a new upstream."""
        return self._witnesses / sha256(key_bytes(upstream)).hexdigest()[:32]
