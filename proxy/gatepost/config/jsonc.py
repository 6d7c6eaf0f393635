"""Parses JSON with comments and trailing commas, and keeps each value's place in the text."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

MAX_DEPTH = 100
_GAP = re.compile(r"(?:[ \t\r\n\ufeff]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
# Numbers stay text, so that 3.10 is not 3.1.
_SCALARS = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


@dataclass(slots=True)
class Span:
    """One value. `opener` is its first character: a brace, a bracket, a quote or part of a bare word."""

    opener: str
    start: int
    end: int = 0
    text: str = ""  # of a scalar
    children: list["Span"] = field(default_factory=list)
    key: "Span | None" = None  # of an object's member
    comma: int | None = None  # where the comma after it stands

    def get(self, key: str) -> "Span | None":
        """The last member of that name, which is the one that JavaScript keeps."""
        return next((c for c in reversed(self.children) if c.key and c.key.text == key), None)


Keys = tuple[str, ...]  # that lead to a value; "" for a list's item
Needed = Callable[[Keys], bool]


def parse(text: str, needed: Needed | None = None) -> Span:
    """Raises json.JSONDecodeError. What is not `needed` is only checked, and may come without children."""
    if needed:
        # The standard parser is many times quicker, but knows no comments.
        with suppress(json.JSONDecodeError, RecursionError):
            return _document(text, needed)
    return _document(text, lambda _: True)


def _document(text: str, needed: Needed) -> Span:
    root = _value(text, skip_gap(text, 0), (), needed)
    end = skip_gap(text, root.end)
    if end < len(text):
        raise json.JSONDecodeError("Text follows the closing bracket", text, end)
    return root


def skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _value(text: str, start: int, keys: Keys, needed: Needed) -> Span:
    span = Span(text[start : start + 1], start)
    if span.opener not in ("{", "["):
        value, span.end = _SCALARS.raw_decode(text, start)
        span.text = value if span.opener == '"' else text[start : span.end]
        return span
    if not needed(keys):
        span.end = _SCALARS.raw_decode(text, start)[1]
        return span
    if len(keys) >= MAX_DEPTH:
        raise json.JSONDecodeError(f"Nested more than {MAX_DEPTH} deep", text, start)
    closer = "}" if span.opener == "{" else "]"
    position = skip_gap(text, start + 1)
    while not text.startswith(closer, position):
        if span.opener == "{":
            child = _member(text, position, keys, needed)
        else:
            child = _value(text, position, (*keys, ""), needed)
        span.children.append(child)
        position = skip_gap(text, child.end)
        if text.startswith(",", position):
            child.comma = position
            position = skip_gap(text, position + 1)
        elif not text.startswith(closer, position):
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, child.end)
    span.end = position + 1
    return span


def _member(text: str, start: int, keys: Keys, needed: Needed) -> Span:
    if not text.startswith('"', start):
        raise json.JSONDecodeError("Expecting a key in double quotes", text, start)
    key = _value(text, start, keys, needed)
    colon = skip_gap(text, key.end)
    if not text.startswith(":", colon):
        raise json.JSONDecodeError("Expecting ':'", text, colon)
    value = _value(text, skip_gap(text, colon + 1), (*keys, key.text), needed)
    value.key = key
    return value
