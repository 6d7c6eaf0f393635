"""One upstream's connections: who gets which, how many there may be, and bringing back those that fail."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from gatepost.background import spawn
from gatepost.config.model import Config
from gatepost.logs import log
from gatepost.pipeline.catalog import Catalog
from gatepost.pipeline.chain import Chain
from gatepost.pipeline.client import Client
from gatepost.pipeline.refusal import Refusal
from gatepost.pipeline.relay import Listener
from gatepost.pipeline.upstream import Declined, Hello, Link, NotSent, Unavailable
from gatepost.upstream.connection import Connection, Terms
from gatepost.upstream.dialer import Dialer
from gatepost.upstream.line import Backoff, Line
from gatepost.wire import methods
from gatepost.wire.codec import canonical
from gatepost.wire.jsonrpc import notification

# Told the upstream's name, its fault or None, and the revision that it speaks.
Report = Callable[[str, str | None, str], None]

SERVE_TIMEOUT = 600.0
CROWDED = 8  # from this many connections on, a new session gets its own only once it asks for something
MAX_HELLOS = 64
STABLE_AFTER = 10.0  # seconds of life after which a crash is no part of a loop
WORTH_WAITING = 2.0  # seconds of back-off that a call sits out


class Pool:
    def __init__(self, chain: Chain, dialer: Dialer, serving: bool, report: Report) -> None:
        self.name = dialer.name
        self.dialer = dialer
        self.slots: asyncio.Semaphore | None = None
        self._chain = chain
        self._serving = serving
        self._report = report
        self._lines: dict[Hashable, Line] = {}
        self._active: set[Line] = set()  # those with a connection, open or opening
        self._homes: dict[Listener, Line] = {}
        self._hellos: dict[bytes, Hello] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._starts = Backoff(0.25, 10.0)
        self._fault: str | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._room: int | None = None
        self._closed = False

    def configure(self, config: Config, dialer: Dialer | None = None) -> None:
        """With a new dialer, calls in flight finish on the old connections."""
        settings = config.upstreams[self.name]
        self._bounds = config.bounds
        self._shared = settings.isolation == "shared"
        self.timeout = settings.timeout or (SERVE_TIMEOUT if self._serving else None)
        self.passes_roots = (settings.roots or ("none" if self._serving else "pass")) == "pass"
        if settings.max_concurrent != self._room:
            self._room = settings.max_concurrent
            self.slots = asyncio.Semaphore(self._room) if self._room else None
        if dialer:
            self.dialer, self._hellos = dialer, {}
            self._starts.reset()
            served = {each: line in self._active or line.broken for each, line in self._homes.items()}
            for key in list(self._lines):
                self._drop(key, gently=True)
            for listener, was_served in served.items():
                self.listen(listener)
                if was_served:
                    self._mark_broken(self._homes[listener])

    def live_link(self, client: Client) -> Link | None:
        line = self._lines.get(self._key(client))
        return line.link if line else None

    def attended_links(self) -> list[Link]:
        return [line.link for line in self._active if line.link and line.audience.attending]

    def starting_for(self, client: Client) -> float:
        line = self._lines.get(self._key(client))
        return time.monotonic() - line.since if line and line.opening else 0.0

    async def link(self, client: Client) -> Link:
        if client.gone:
            raise Unavailable("the session has ended")
        line, dialer = self._line(client), self.dialer
        try:
            link = line.link or await self._open(line)
        except NotSent:
            if self.dialer is dialer:
                raise
            return await self.link(client)  # a reload replaced the server that was starting
        # Only now may it be known that the server is legacy, and so fixes capabilities per session.
        return link if self._fits(line, client) else await self.link(client)

    async def hello(self, client: Client) -> Hello:
        if client.modern:
            known = self.live_link(client)
            if known and known.modern:
                with suppress(NotSent, TimeoutError):
                    async with asyncio.timeout(min(self.timeout or math.inf, self._bounds.start)):
                        response, _ = await known.request("server/discover", {}, client)
                    if "result" in response:
                        return Hello(known.revision, response["result"], True)
        key = canonical([client.caller.id, client.revision, client.capabilities, client.info])
        if len(self._active) >= CROWDED and not self._fault and key in self._hellos and not client.modern:
            return self._hellos[key]
        link = await self.link(client)
        hello = self._hellos[key] = Hello(link.revision, link.hello, link.mirrors(client))
        if len(self._hellos) > MAX_HELLOS:
            del self._hellos[next(iter(self._hellos))]
        return hello

    def listen(self, listener: Listener) -> None:
        line = self._homes[listener] = self._line(listener.client)
        line.audience.listeners.add(listener)

    def relocate(self, listener: Listener) -> None:
        if listener in self._homes and self._homes[listener] is not self._line(listener.client):
            self.unlisten(listener)
            self.listen(listener)

    def unlisten(self, listener: Listener) -> None:
        if line := self._homes.pop(listener, None):
            line.audience.listeners.remove(listener)
            if line.link and (self._shared or listener.client.modern):
                spawn(line.link.follow(), Refusal)

    def announce(self, link: Link | None = None) -> None:
        for line in self._lines.values():
            if link is None or line.link is link:
                _announce(line)

    def leave(self, client: Client) -> None:
        key = client.caller.id if client.modern else client
        line = self._lines.get(key)
        if line and not (client.modern and (line.audience.listeners or (line.link and line.link.busy))):
            self._drop(key)

    def sweep(self) -> None:
        """Modern callers never say goodbye. On a desktop the one caller is there until Gatepost ends."""
        oldest = time.monotonic() - self._bounds.idle_session
        for key, line in list(self._lines.items()) if self._serving and not self._shared else ():
            if not line.audience.listeners and (line.idle_since or math.inf) < oldest:
                self._drop(key)

    async def settled(self) -> None:
        if opening := [line.opening for line in self._active if line.opening]:
            await asyncio.wait(opening)

    async def close(self, *, gently: bool = False) -> None:
        self._closed = True
        if self._supervisor:
            self._supervisor.cancel()
        for key in list(self._lines):
            self._drop(key, gently=gently)
        if self._ending:
            await asyncio.wait(self._ending)

    def _key(self, client: Client) -> Hashable:
        if self._shared:
            return None
        if not client.modern:
            return client
        first = self._lines.get(client.caller.id)
        if first is None or self._fits(first, client):
            return client.caller.id
        return client.caller.id, canonical(client.capabilities)

    def _fits(self, line: Line, client: Client) -> bool:
        if self._shared or not client.modern or self.dialer.worked.get(True, "modern") == "modern":
            return True
        return line.audience.client.capabilities == client.capabilities

    def _line(self, client: Client) -> Line:
        key = self._key(client)
        if key not in self._lines:
            self._lines[key] = Line(client, self._shared)
        return self._lines[key]

    async def _open(self, line: Line) -> Connection:
        if line.opening is None:
            wait = max(self._starts.remaining, line.crashes.remaining - WORTH_WAITING)
            if wait > 0 or self._closed:
                self._mark_broken(line)
                reason = f"{self.name} is stopping" if self._closed else self._fault
                raise Unavailable(
                    reason or f"{self.name} keeps failing", retry_after_ms=math.ceil(wait * 1000)
                )
            room = self._make_room()
            line.since, line.opening = time.monotonic(), spawn(self._connect(line, room), Refusal)
            self._active.add(line)
        opening = line.opening
        await asyncio.wait([opening])
        if opening.cancelled():
            raise NotSent(f"the connection to {self.name} was closed as it opened")
        return opening.result()

    async def _connect(self, line: Line, room: asyncio.Task[None] | None) -> Connection:
        terms = Terms(
            self.name, self._bounds, self.passes_roots, line.audience, partial(self._closed_link, line)
        )
        try:
            await asyncio.sleep(line.crashes.remaining)
            if room:
                await asyncio.wait([room])
            link = await self.dialer.dial(terms)
            link.catalog = Catalog(self._chain, self, link)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._bounds.start):
                        await link.follow()
                if link.closed:
                    raise Unavailable(f"{self.name} ended right after its handshake")
            except BaseException:
                link.close()
                raise
        except Refusal as refusal:
            if not isinstance(refusal, Declined):  # that may be this one client's fault
                self._starts.fail()
                self._fail(line, str(refusal))
            raise
        finally:
            line.opening = None
            self._active.discard(line)
        link.ready, line.link, self._fault = True, link, None
        self._active.add(line)
        self._starts.reset()
        self._report(self.name, None, link.revision)
        if line.broken:
            line.broken = False
            _announce(line)
        return link

    def _make_room(self) -> asyncio.Task[None] | None:
        limit = self._bounds.sessions if self.dialer.settings.url else self._bounds.processes
        if len(self._active) < limit:
            return None
        idle = [
            ((line.audience.awaits_updates, since), line.link)
            for line in self._active
            if line.link and (since := line.idle_since)
        ]
        if not idle:
            raise Unavailable(f"all {limit} connections to {self.name} are busy", retry_after_ms=1000)
        link = min(idle, key=lambda each: each[0])[1]
        spawn(link.catalog.end())
        return self._track(link.close())

    def _closed_link(self, line: Line, link: Connection, fault: str | None) -> None:
        if line.link is not link:
            return
        line.link = None
        self._active.discard(line)
        if fault and not self._closed:
            if time.monotonic() - line.since > STABLE_AFTER:
                line.crashes.reset()
            line.crashes.fail()
            if any(other.link for other in self._active):  # the upstream is up, for all but this line
                log.warning("%s", fault)
                self._mark_broken(line)
            else:
                self._fail(line, fault)

    def _fail(self, line: Line, fault: str) -> None:
        if fault != self._fault:
            log.warning("%s", fault)
        self._fault = fault
        self._report(self.name, fault, "")
        self._mark_broken(line)

    def _mark_broken(self, line: Line) -> None:
        line.broken = True
        if not self._closed and (self._supervisor is None or self._supervisor.done()):
            self._supervisor = spawn(self._supervise())

    async def _supervise(self) -> None:
        """Reopen for those who listen, and until one connection shows that the server is back."""

        def wanted(line: Line) -> bool:
            return line.broken and not line.link and (bool(self._fault) or line.audience.attending)

        while lines := list(filter(wanted, self._lines.values())):
            await asyncio.sleep(
                max(self._starts.remaining, min(line.crashes.remaining for line in lines), 0.25)
            )
            for line in lines:
                if wanted(line) and line in self._lines.values() and not line.crashes.remaining:
                    try:
                        await self._open(line)
                    except Refusal as refusal:
                        line.broken = not isinstance(refusal, Declined)
                        break

    def _drop(self, key: Hashable, *, gently: bool = False) -> None:
        if line := self._lines.pop(key, None):
            link, opening, line.link = line.link, line.opening, None
            self._active.discard(line)
            if link or opening:
                self._track(spawn(_end(link, opening, gently)))

    def _track(self, ending: asyncio.Task[None]) -> asyncio.Task[None]:
        self._ending.add(ending)
        ending.add_done_callback(self._ending.discard)
        return ending


async def _end(link: Connection | None, opening: asyncio.Task[Connection] | None, gently: bool) -> None:
    if opening:
        opening.cancel()
        await asyncio.wait([opening])
        link = None if opening.cancelled() or opening.exception() else opening.result()
    if link:
        await link.catalog.end()
        if gently:
            link.retire()
        else:
            await link.close()


def _announce(line: Line) -> None:
    for method in methods.LIST_CHANGES:
        capability = method.split("/")[1]
        if line.link.declares(capability) if line.link else capability == "tools":
            line.audience.broadcast(notification(method))
