"""Opens a connection in the client's era, or else in the one that the server has."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal

from gatepost.config.model import Config, Upstream
from gatepost.errors import GatepostError
from gatepost.logs import log
from gatepost.pipeline.refusal import Refusal
from gatepost.pipeline.upstream import Declined, Unavailable
from gatepost.redaction.lines import LineMasker
from gatepost.redaction.redactor import Redactors
from gatepost.upstream import child
from gatepost.upstream.connection import Connection, Terms
from gatepost.upstream.legacy import LegacyLink
from gatepost.upstream.modern import ModernLink
from gatepost.upstream.stdio import StdioTransport
from gatepost.upstream.transport import Rejected, Transport

if TYPE_CHECKING:
    from gatepost.upstream.credentials import Credentials

Way = Literal["modern", "legacy", "sse"]

STDERR_LINES_KEPT = 20


class Dialer:
    def __init__(
        self,
        name: str,
        config: Config,
        inherited: Mapping[str, str],
        redactors: Callable[[], Redactors],
        hold: Callable[[str], None],
    ) -> None:
        self.name = name
        self.settings: Upstream = config.upstreams[name]
        self.env = child.environment(self.settings, inherited)
        self.stderr: deque[str] = deque(maxlen=STDERR_LINES_KEPT)
        self.worked: dict[bool, Way] = {}  # by whether the client is modern
        self._state_dir = config.state_dir
        self._redactors = redactors
        self._hold = hold
        self._credentials: Credentials | None = None

    async def dial(self, terms: Terms) -> Connection:
        """Each way gets a connection of its own: some servers never recover from the other era's greeting."""
        modern = terms.audience.client.modern
        ways: list[Way] = ["modern", "legacy"] if modern else ["legacy", "modern"]
        if self.settings.url:
            ways.append("sse")
        ways.sort(key=lambda way: way != self.worked.get(modern))
        failures: dict[Way, Refusal] = {}
        for way in ways:
            try:
                link = await self._try(way, terms)
            except (Declined, Rejected) as failure:
                failures[way] = failure
            except Unavailable as failure:
                if way != "modern" or self.settings.url:
                    raise
                failures[way] = failure  # some legacy servers exit at a request before `initialize`
            else:
                self.worked[modern] = way
                return link
        raise failures["legacy"]

    async def _try(self, way: Way, terms: Terms) -> Connection:
        transport = await self._transport(way, terms.bounds.result)
        link = (ModernLink if way == "modern" else LegacyLink)(terms, transport)
        try:
            async with asyncio.timeout(terms.bounds.start):
                await transport.open(link)
                await link.handshake()
        except BaseException as error:
            closing = link.close()
            if isinstance(error, TimeoutError):
                slow = f"{self.name} did not answer within bounds.start, {terms.bounds.start:g} s"
                raise Unavailable(slow) from None
            await asyncio.shield(closing)  # a server that holds a lock must be gone before the next starts
            raise
        return link

    async def _transport(self, way: Way, limit: int) -> Transport:
        if not self.settings.url:
            self.stderr.clear()
            masker = LineMasker(self._redactors().of(self.name))
            return StdioTransport(
                self.name, self.settings, self.env, limit, lambda line: self._say(masker, line)
            )
        from gatepost.upstream import credentials, http, remote, sse

        self._credentials = self._credentials or credentials.Credentials(
            self.name, self.settings, self._state_dir, self._hold
        )
        try:
            server = remote.Remote(self.name, self.settings, self._credentials, limit)
        except GatepostError as error:  # its `ca` file is read for each connection
            raise Unavailable(f"{self.name}: {error}") from None
        return sse.SseTransport(server) if way == "sse" else http.HttpTransport(server)

    def _say(self, masker: LineMasker, line: str) -> None:
        if masked := masker.mask(line):
            self.stderr.append(masked)
            log.info("%s", masked, extra={"server": self.name})
