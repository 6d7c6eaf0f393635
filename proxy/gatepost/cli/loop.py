"""The event loop that a command runs on, and signals as its events."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_async(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def on_signal(names: list[str], action: Callable[[], object]) -> None:
    """Names that this system lacks are skipped."""
    loop = asyncio.get_running_loop()
    for number in [getattr(signal, name) for name in names if hasattr(signal, name)]:
        try:
            loop.add_signal_handler(number, action)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(action))


def stop_requested() -> asyncio.Event:
    stop = asyncio.Event()
    on_signal(["SIGINT", "SIGTERM", "SIGBREAK"], stop.set)
    return stop
