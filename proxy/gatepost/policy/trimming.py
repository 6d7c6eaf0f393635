"""Cuts an input down to the parts that some rule names."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gatepost.policy.rego.outline import Reference, references
from gatepost.wire.codec import Json

Path = tuple[str, ...]  # within the input; empty for all of it


class Wanted(NamedTuple):
    """The keys of an object that are read, and those of them that are read only in part."""

    keys: frozenset[str]
    parts: list[tuple[str, "Wanted"]]


def read_by(user: dict[str, str], library: dict[str, str]) -> Iterator[Path]:
    for text in user.values():
        yield from (reference.path[1:] for reference in _inputs(text))
    for text in library.values():
        lines = text.split("\n")
        for reference in _inputs(text):
            # There the library only hands the input on, to rules whose own reads are counted.
            if reference.path[1:] or "with input as" not in lines[reference.root.line - 1]:
                yield reference.path[1:]


def wanted_for(read: Iterable[Path]) -> Wanted | None:
    """None if the whole value is read."""
    paths = set(read)
    if () in paths:
        return None
    inner = {key: wanted_for(p[1:] for p in paths if p[0] == key) for key in sorted({p[0] for p in paths})}
    return Wanted(frozenset(inner), [(key, wanted) for key, wanted in inner.items() if wanted])


def trim(value: Json, wanted: Wanted | None) -> Json:
    """Always a new object."""
    kept = value.copy()
    if wanted:
        for key in value.keys() - wanted.keys:
            del kept[key]
        for key, inner in wanted.parts:
            if type(kept.get(key)) is dict:
                kept[key] = trim(kept[key], inner)
    return kept


def _inputs(text: str) -> list[Reference]:
    return [reference for reference in references(text) if reference.path[0] == "input"]
