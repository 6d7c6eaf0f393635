"""Held definitions as changes to read, with each repeated change told once."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gatepost.pins.changes import ABSENT, Change, Class, changes, dotted
from gatepost.pins.sheet import Held
from gatepost.pins.words import Segment, word_diff
from gatepost.wire.codec import Json

_BY_WEIGHT: tuple[Class, ...] = ("powers", "wording", "shape")
_UNTOLD = ("name", "uriTemplate")  # the heading has it


@dataclass(slots=True)
class Edit:
    field: str
    affects: Class
    segments: list[Segment]

    def as_json(self) -> Json:
        segments = [segment._asdict() for segment in self.segments]
        return {"field": self.field, "affects": self.affects, "segments": segments}


@dataclass(slots=True)
class Group:
    """Edits that all these items, and no others, have."""

    items: list[Held]
    edits: list[Edit] = field(default_factory=list)


def edits(held: Held) -> list[Edit]:
    """Against the nearest approved variant; without one, the whole definition is an addition."""
    if held.live is None:
        return []
    before = held.approved or {key: held.live[key] for key in _UNTOLD if key in held.live}
    found = sorted(changes(before, held.live), key=lambda change: _BY_WEIGHT.index(change.affects))
    if not found and held.reason == "changed":
        return [
            Edit("(a masked value)", "powers", [Segment("same", "differs, but is a secret and is not shown")])
        ]
    return [Edit(dotted(change.path), change.affects, _segments(change)) for change in found]


def grouped(items: Iterable[Held]) -> list[Group]:
    """Shared edits first, then a group for each item that has more to tell."""
    items = list(items)
    sharers: dict[object, tuple[Edit, list[int]]] = {}
    for index, held in enumerate(items):
        for edit in edits(held):
            owner = None if held.reason == "changed" else index  # a new item reads best whole
            key = (owner, held.kind, edit.field, edit.affects, tuple(edit.segments))
            sharers.setdefault(key, (edit, []))[1].append(index)
    groups: dict[tuple[int, ...], Group] = {}
    for edit, indexes in sharers.values():
        groups.setdefault(tuple(indexes), Group([items[index] for index in indexes])).edits.append(edit)
    for index, held in enumerate(items):
        if held.findings or held.reason != "changed":
            groups.setdefault((index,), Group([held]))
    return [groups[key] for key in sorted(groups, key=lambda key: (-len(key), key))]


def _segments(change: Change) -> list[Segment]:
    old, new = change.old, change.new
    if type(old) is str and type(new) is str:
        return word_diff(old, new)
    if type(old) is list and type(new) is list:
        return word_diff(_text(old), _text(new))
    prose = change.affects == "wording"
    removed = [] if old is ABSENT else [Segment("removed", old if prose and old else _text(old))]
    return removed + ([] if new is ABSENT else [Segment("added", new if prose and new else _text(new))])


def _text(value: Any) -> str:
    """JSON, less the quotes around single words."""
    if type(value) is dict:
        return "{" + ", ".join(f"{_text(key)}: {_text(each)}" for key, each in value.items()) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(_text, value)) + "]"
    bare = type(value) is str and value.isidentifier() and value not in ("true", "false", "null")
    return value if bare else json.dumps(value, ensure_ascii=False)
