"""Counts every call, however it ended."""

from collections.abc import Callable

from gatepost.pipeline.call import Call
from gatepost.pipeline.guard import Guard


class MetricsGuard(Guard):
    def __init__(self, observe: Callable[[Call], None]) -> None:
        self._observe = observe

    def on_end(self, call: Call) -> None:
        self._observe(call)
