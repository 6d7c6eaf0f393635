"""What everything that reads a server's JSON Schema must agree on."""

from typing import Any

# The keywords whose value holds schemas by name.
NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


def never_fetch(uri: str) -> Any:
    """A validator's retriever."""
    raise LookupError("a schema may only refer to itself")
