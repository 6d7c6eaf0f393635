"""Copy on write: a container whose parts all came back as the same objects is itself kept."""

from operator import is_
from typing import Any

from gatepost.wire.codec import Json


def with_items(old: list[Any], items: list[Any]) -> list[Any]:
    return old if all(map(is_, old, items)) else items


def with_members(old: Json, members: list[tuple[str, Any]]) -> Json:
    if len(members) == len(old) and all(key in old and old[key] is value for key, value in members):
        return old
    new: Json = {}
    for key, value in members:
        while key in new:  # two keys were masked alike, and neither value may be lost
            key = f"{key}#{len(new) + 1}"
        new[key] = value
    return new
