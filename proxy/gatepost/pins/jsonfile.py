"""Reads a JSON file that a person may have edited: a lock file or a saved manifest."""

import json
from pathlib import Path
from typing import Any

from gatepost.errors import UsageError
from gatepost.wire.codec import Json, canonical, decode

MAX_BYTES = 64 * 1024 * 1024
MAX_NESTING = 128  # the default bound of a message, and the file's own levels


def read_json(file: Path, advice: str) -> Any:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is larger than 64 MiB")
        document = json.loads(data, object_pairs_hook=_once_each)
        decode(canonical(document), MAX_NESTING)  # refuses NaN and deep nesting, as on the wire
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{file}:{error.lineno}: this is not JSON: {error.msg}. {advice}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{file}: the JSON nests too deeply. {advice}") from None
    except ValueError as error:
        raise UsageError(f"{file}: {error}. {advice}") from None
    return document


def _once_each(pairs: list[tuple[str, Any]]) -> Json:
    """The reader of the file would see one value, and Gatepost another."""
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"one object has the key {key[:80]!r} twice")
        found[key] = value
    return found
