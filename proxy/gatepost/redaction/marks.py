"""What stands where something was taken out."""

from collections.abc import Iterable
from typing import NamedTuple

import re2

MARK_START = "[REDACTED:"
_START = MARK_START.encode()
_MARK = re2.escape(_START) + rb"[^\s%{$\]\\\"][^\]\\\"]*\]"


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    marked: bool = True


def mark(kind: str) -> str:
    return f"{MARK_START}{kind}]"


def holds_mark(encoded: bytes) -> bool:
    """Not what only begins like one, such as `[REDACTED: by law]` or the template `[REDACTED:%s]`."""
    return _START in encoded and re2.search(_MARK, encoded) is not None


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with overlapping spans joined under the kind of the first and longest."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not joined or span.start >= joined[-1].end:
            joined.append(span)
        elif span.end > joined[-1].end:
            joined[-1] = joined[-1]._replace(end=span.end)
    return joined


def splice(data: bytes, spans: Iterable[Span]) -> bytes:
    pieces: list[bytes] = []
    at = 0
    for span in spans:
        pieces += (data[at : span.start], mark(span.kind).encode() if span.marked else b"")
        at = span.end
    pieces.append(data[at:])
    return b"".join(pieces)
