"""Lists the servers in clients' configs that do not go through Gatepost."""

import os
from pathlib import Path
from typing import NamedTuple

from gatepost.errors import UsageError
from gatepost.wrap.clients import discover
from gatepost.wrap.document import Entry, Left, read_document
from gatepost.wrap.entries import server_words
from gatepost.wrap.launch import Run, command_line, parse_run


class Unguarded(NamedTuple):
    client: str
    file: Path
    line: int
    name: str  # empty where the file cannot be read
    reason: str


def unguarded() -> list[Unguarded]:
    found = []
    for location in discover():
        client = location.client.title if location.client else ""
        try:
            entries = read_document(location).entries
        except UsageError as error:
            found.append(Unguarded(client, location.file, 1, "", str(error)))
            continue
        for entry in entries:
            if reason := _reason(entry):
                found.append(Unguarded(client, location.file, entry.line, entry.name, reason))
    return found


def run_of(entry: Entry) -> Run | None:
    """The Gatepost that an entry starts, if any. Raises Left for an entry that cannot be read."""
    if entry.flaw:
        raise Left(entry.flaw)
    return parse_run(command_line(entry.value))


def has_moved(run: Run) -> bool:
    program = run.program[0]
    return os.path.isabs(program) and "$" not in program and not os.path.exists(program)


def _reason(entry: Entry) -> str | None:
    try:
        if run := run_of(entry):
            return f"{run.program[0]} is gone; run `gatepost wrap` again" if has_moved(run) else None
        server_words(entry.value)
    except Left as left:
        return str(left)
    return "run `gatepost wrap`"
