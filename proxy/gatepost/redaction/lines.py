"""Masks a stream that arrives a line at a time, such as a server's stderr."""

from gatepost.redaction import private_keys
from gatepost.redaction.marks import mark
from gatepost.redaction.redactor import Redactor
from gatepost.redaction.rule import compiled, to_bytes

_PATIENCE = 5  # lines without base64 after which a header has turned out to open no key

_edge = compiled(f"(?s).*(?:({private_keys.HEADER})|{private_keys.FOOTER})")
_body = compiled(r"[[:alnum:]+/]{20}|[[:alnum:]+/]=+\W*$|^\s*[[:alnum:]+/]+\s*$")


class LineMasker:
    """It remembers that a private key has begun, since no later line of one shows what it is."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._patience = 0

    def mask(self, line: str) -> str:
        data = to_bytes(line)
        in_key = self._patience > 0 and _body.search(data)
        if edge := _edge.match(data):
            self._patience = _PATIENCE if edge[1] else 0
        elif self._patience:
            self._patience = _PATIENCE if in_key else self._patience - 1
        return mark(private_keys.KIND) if in_key else str(self._redactor.mask(line))
