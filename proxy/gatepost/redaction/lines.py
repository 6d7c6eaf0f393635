"""Masks a stream that arrives a line at a time, such as a server's stderr."""

from gatepost.redaction import private_keys
from gatepost.redaction.marks import mark
from gatepost.redaction.redactor import Redactor


class LineMasker:
    """One for each stream: it remembers that a private key has begun."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._key = private_keys.KeyLines()

    def mask(self, line: str) -> str:
        return mark(private_keys.KIND) if self._key.is_body(line) else str(self._redactor.mask(line))
