"""Under load, sends calls through the guards side by side: all take one step before any takes the next.

One call runs more code than a processor's caches hold, so by itself it finds little of it there. In a
convoy only the first pays for each step, and all share the store's work. A call alone never waits.
"""

import asyncio
import types
from collections.abc import Generator

from gatepost.pipeline.call import Call

FEWEST, MOST = 3, 32  # fewer calls would lose more by pausing than they gain
CLOSE_BEHIND = 0.005  # seconds
QUIET_TURNS = 3  # of the event loop without a newcomer, after which a convoy leaves


@types.coroutine
def keep_pace() -> Generator[None, None, None]:
    """Let the rest of the convoy catch up."""
    yield


class Convoys:
    def __init__(self) -> None:
        self._under_way: dict[Call, None] = {}  # the latest last
        self._waiting: list[asyncio.Future[bool]] = []

    def enter(self, call: Call) -> asyncio.Future[bool] | None:
        """What to wait for, if anything. It ends with whether enough calls came to keep together."""
        if "requestState" in call.params:  # cancelled while it waited here, it would leave its call open
            return None
        ahead = next(reversed(self._under_way)) if len(self._under_way) >= FEWEST - 1 else None
        self._under_way[call] = None
        if not self._waiting:
            if not (ahead and (ahead.in_convoy or call.started - ahead.started < CLOSE_BEHIND)):
                return None
            asyncio.get_running_loop().call_soon(self._look, 1, 0)
        self._waiting.append(asyncio.Future())
        return self._waiting[-1]

    def leave(self, call: Call) -> None:
        self._under_way.pop(call, None)

    async def departed(self) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting)

    def _look(self, counted: int, quiet: int) -> None:
        waiting = self._waiting
        quiet = quiet + 1 if len(waiting) == counted else 0
        if quiet <= QUIET_TURNS and len(waiting) < MOST:
            asyncio.get_running_loop().call_soon(self._look, len(waiting), quiet)
            return
        self._waiting = []
        for each in waiting:
            if not each.done():
                each.set_result(len(waiting) >= FEWEST)
