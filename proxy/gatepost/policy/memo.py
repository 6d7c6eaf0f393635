"""Spares the embedded engine work: it gets only the input that some rule reads, and no question twice.

So a megabyte of content that no rule looks at never leaves the proxy, and most calls need no round trip.
"""

from collections.abc import Iterator
from typing import Any

from gatepost.policy.embedded import Embedded
from gatepost.policy.engine import Program
from gatepost.policy.rego.outline import Reference, references
from gatepost.wire.codec import Json, encode

MAX_ANSWERS = 512
MAX_REMEMBERED = 2048  # bytes of input
# A policy that names one of these may answer one question in two ways.
_UNSTEADY = ("now_ns", "intn", "rfc4122")

Wanted = dict[str, "Wanted"] | None  # the keys that are read; None for the whole value


class Memo:
    def __init__(self, engine: Embedded, program: Program) -> None:
        self._engine = engine
        self._wanted = _merge(list(_read_paths(program)))
        self._steady = not any(name in text for name in _UNSTEADY for text in program.user.values())
        self._answers: dict[tuple[str, bytes], Any] = {}  # the least recently used first

    async def evaluate(self, rule: str, document: Json) -> Any:
        """The answer is shared: never edit it."""
        question = (rule, encode(_trim(document, self._wanted)))
        answer = self._answers.pop(question, None)
        if answer is None:
            answer = await self._engine.ask(*question)
        if self._steady and len(question[1]) <= MAX_REMEMBERED:
            self._answers[question] = answer
            if len(self._answers) > MAX_ANSWERS:
                del self._answers[next(iter(self._answers))]
        return answer

    async def close(self) -> None:
        await self._engine.close()


def _read_paths(program: Program) -> Iterator[tuple[str, ...]]:
    for text in program.user.values():
        yield from (reference.path[1:] for reference in _inputs(text))
    for text in program.library.values():
        lines = text.split("\n")
        for reference in _inputs(text):
            # There the library only hands the input on, to rules whose own reads are counted.
            if reference.path[1:] or "with input as" not in lines[reference.root.line - 1]:
                yield reference.path[1:]


def _inputs(text: str) -> list[Reference]:
    return [reference for reference in references(text) if reference.path[0] == "input"]


def _merge(paths: list[tuple[str, ...]]) -> Wanted:
    if () in paths:
        return None
    keys = dict.fromkeys(path[0] for path in paths)
    return {key: _merge([path[1:] for path in paths if path[0] == key]) for key in keys}


def _trim(value: Any, wanted: Wanted) -> Any:
    if wanted is None or type(value) is not dict:
        return value
    return {key: _trim(value[key], inner) for key, inner in wanted.items() if key in value}
