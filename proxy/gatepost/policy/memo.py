"""Spares the embedded engine work: it gets only the input that some rule reads, and no question twice.

So a megabyte of content that no rule looks at never leaves the proxy, and most calls need no round trip.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from gatepost.policy import library, varying
from gatepost.policy.embedded import Embedded
from gatepost.policy.engine import EngineError, PolicyError, Program
from gatepost.policy.rego.outline import Reference, references
from gatepost.wire.codec import Json, encode

MAX_ANSWERS = 512
MAX_REMEMBERED = 2048  # bytes of input
# A policy that names one of these may answer one question in two ways.
_UNSTEADY = ("now_ns", "intn", "rfc4122")


class Wanted(NamedTuple):
    """The keys of an object that are read, and those of them that are read only in part."""

    keys: frozenset[str]
    parts: list[tuple[str, "Wanted"]]


class Memo:
    def __init__(self, engine: Embedded, program: Program, splits: bool) -> None:
        self._engine = engine
        self._wanted = _merge(list(_read_paths(program)))
        self._steady = not any(name in text for name in _UNSTEADY for text in program.user.values())
        self._splits = splits and self._steady
        self._answers: dict[tuple[str, bytes], Any] = {}  # the least recently used first

    @classmethod
    async def open(cls, program: Program, deadline: float) -> "Memo":
        added = {"varying.rego": source} if (source := varying.module(program)) else {}
        engine = await Embedded.open(replace(program, library=program.library | added), deadline)
        return cls(engine, program, bool(added))

    async def evaluate(self, rule: str, document: Json) -> Any:
        """The answer is shared: never edit it."""
        if self._wanted:
            document = _trim(document, self._wanted)
        if self._splits and rule == library.DECISION and (steady := varying.steady_part(document)):
            try:
                return await self._decide((varying.VALUES, encode(steady)), encode(document))
            except EngineError:
                raise
            except PolicyError:
                pass  # the decision itself may not need the rule that failed
        question = (rule, encode(document))
        answer = self._answers.get(question)
        if answer is None:
            answer = await self._engine.ask(*question)
        self._remember(question, answer)
        return answer

    async def _decide(self, steady: tuple[str, bytes], document: bytes) -> Any:
        known = self._answers.get(steady)
        # As JSON, since Python takes 1 for true.
        if known is None or encode(await self._engine.ask(varying.VALUES, document)) != known[0]:
            values, decision = await self._engine.ask(varying.VALUES_AND_DECISION, document) or (None, None)
            if decision is None or not decision["allowed"]:
                return decision  # the usual case keeps its place
            known = encode(values), decision
        self._remember(steady, known)
        return known[1]

    def _remember(self, question: tuple[str, bytes], answer: Any) -> None:
        if self._steady and len(question[1]) <= MAX_REMEMBERED:
            self._answers.pop(question, None)
            self._answers[question] = answer
            if len(self._answers) > MAX_ANSWERS:
                del self._answers[next(iter(self._answers))]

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


def _merge(paths: list[tuple[str, ...]]) -> Wanted | None:
    if () in paths:
        return None
    inner = {
        key: _merge([path[1:] for path in paths if path[0] == key]) for key in {path[0] for path in paths}
    }
    return Wanted(frozenset(inner), [(key, wanted) for key, wanted in inner.items() if wanted])


def _trim(value: Json, wanted: Wanted) -> Json:
    kept = value.copy()
    for key in value.keys() - wanted.keys:
        del kept[key]
    for key, inner in wanted.parts:
        if type(kept.get(key)) is dict:
            kept[key] = _trim(kept[key], inner)
    return kept
