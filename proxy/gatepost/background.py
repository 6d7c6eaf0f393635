"""Tasks that nobody awaits."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from gatepost.errors import GatepostError
from gatepost.logs import log

T = TypeVar("T")

_running: set[asyncio.Task[Any]] = set()  # the loop itself keeps only weak references


def spawn(work: Coroutine[Any, Any, T], *expected: type[BaseException]) -> asyncio.Task[T]:
    """Run `work` to its end. A failure is logged, unless it is of an `expected` kind."""

    def finished(task: asyncio.Task[T]) -> None:
        _running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, expected):
            log.error("%s", error, exc_info=None if isinstance(error, GatepostError) else error)

    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(finished)
    return task
