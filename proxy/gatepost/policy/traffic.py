"""The audit log as the policy saw it: past calls in order of time, each with its input and verdict."""

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path

from gatepost.audit.layout import Layout
from gatepost.audit.reader import record_on, whole_lines
from gatepost.wire.codec import Json, encode

CLEARED = "labels_cleared"
_MARK = b"[REDACTED:"
_LONGEST_NAME = 512  # the log cuts longer ones
_VERDICTS = {"unknown_tool": "hide", "policy_error": "error", "policy_denied": "deny"}
_BEFORE_THE_POLICY = ("pin_", "invalid_", "too_large")
_NOT_KEPT = {
    "masked": "its arguments were masked",
    "cut": "its arguments were cut",
    "digest": "only a digest of its arguments was kept",
}


def history(state_dirs: Sequence[Path]) -> Iterator[Json]:
    """First rounds and clearings of labels. A file is open only while its records are due."""
    layouts = dict.fromkeys(map(Layout.find, state_dirs))
    files = [layout.logs / name for layout in layouts for name in layout.files()]
    due: list[tuple[str, int, Json | None, Iterator[Json]]] = [
        (first["timestamp"], number, None, _records(file))
        for number, file in enumerate(files)
        if (first := next(_records(file), None))
    ]
    heapq.heapify(due)
    while due:
        _, number, record, rest = heapq.heappop(due)
        if record:
            yield record
        if following := next(rest, None):
            heapq.heappush(due, (following["timestamp"], number, following, rest))


def _records(file: Path) -> Iterator[Json]:
    for line, _ in whole_lines(file, 0):
        record = record_on(line, file) if b'"request"' in line or CLEARED.encode() in line else None
        if record and (record["event"] == CLEARED or (record["event"] == "request" and record["round"] == 1)):
            yield record


def verdict(record: Json) -> str | None:
    """allow, ask, deny, hide or error; None if the policy had no say in the call's fate."""
    if not record.get("policy"):
        return None
    codes = [code for code in (*record.get("observed", ()), record["code"]) if code]
    listed = record["method"] not in ("tools/call", "prompts/get") or record["pin"]
    if "unknown_tool" in codes and not listed:
        return None
    if found := next((_VERDICTS[code] for code in _VERDICTS if code in codes), None):
        return found
    if record["enforced"] and any(code.startswith(_BEFORE_THE_POLICY) for code in codes):
        return None
    return "ask" if record.get("asks") else "allow"


def went_ahead(record: Json) -> bool:
    """Whether the call was forwarded, or put to its user."""
    return record["decision"] in ("allow", "ask") or not record["enforced"]


def name_is_whole(record: Json) -> bool:
    name = record["tool"] or ""
    return len(name) <= _LONGEST_NAME and _MARK not in encode(name)


def gap(record: Json) -> str | None:
    """Why the record is not the whole input, if it is not."""
    if record["arguments_kept"] != "full":
        return _NOT_KEPT[record["arguments_kept"]]
    if "input" not in record:
        return "its input was not recorded"
    if not name_is_whole(record) or _MARK in encode(record["input"].get("caller")):
        return "its name or caller was masked"
    return None


def recorded_input(record: Json) -> Json:
    """With a `gap`, as much of it as there is."""
    return {
        "caller": {"id": record["caller"], "roles": [], "claims": {}},
        "labels": [],
        "time": record["timestamp"],
        **record.get("input", {}),
        "method": record["method"],
        "upstream": record["upstream"],
        "name": record["tool"],
        "arguments": record["arguments"] if record["arguments_kept"] in ("full", "masked") else {},
    }
