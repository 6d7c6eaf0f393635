"""Holds a message to its revision's official JSON Schema."""

import json
from functools import cache

from jsonschema.validators import validator_for

from tests.support.needs import shared


@cache
def _schema(revision):
    [file] = shared("protocol").rglob(f"*{revision}*.json")
    return json.loads(file.read_text())


def assert_valid(revision, definition, value):
    schema = _schema(revision)
    home = "$defs" if "$defs" in schema else "definitions"
    validator_for(schema)({**schema, "$ref": f"#/{home}/{definition}"}).validate(value)
