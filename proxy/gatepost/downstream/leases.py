"""Ends a stream that is open for good once the sign-in that opened it no longer holds."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gatepost.downstream.auth import Authenticator, Unauthorized
from gatepost.pipeline.call import Caller


class SignIn(NamedTuple):
    caller: Caller
    authorization: str | None
    peer: str
    path: str


class Leases:
    def __init__(self) -> None:
        self._open: dict[Callable[[], None], SignIn] = {}

    @contextmanager
    def hold(self, sign_in: SignIn, end: Callable[[], None]) -> Iterator[None]:
        expires = sign_in.caller.claims.get("exp")
        timer = expires and asyncio.get_running_loop().call_later(float(expires) - time.time(), end)
        self._open[end] = sign_in
        try:
            yield
        finally:
            del self._open[end]
            if timer:
                timer.cancel()

    async def review(self, authenticator: Authenticator) -> None:
        for end, (caller, authorization, peer, path) in list(self._open.items()):
            try:
                if await authenticator.caller(authorization, peer, path) == caller:
                    continue
            except Unauthorized:
                pass
            end()
