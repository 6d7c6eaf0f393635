"""Holds a tool's arguments to its pinned input schema."""

from itertools import islice
from typing import TYPE_CHECKING, Any

from gatepost.config.model import Config
from gatepost.pipeline.call import Call
from gatepost.pipeline.guard import Guard
from gatepost.pipeline.refusal import Refusal

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

# Enough for a model to mend its call, however large the arguments are.
MAX_REASONS = 5
MAX_REASON = 300
# Honest schemas use look-around, which no linear engine has. A value that needs more steps is invalid.
MAX_BACKTRACKING = 100_000


class SchemaGuard(Guard):
    failure = "invalid_arguments"
    advisory = True

    def __init__(self, config: Config) -> None:
        self._upstreams = config.upstreams
        self._has_rego = bool(config.policy.paths or config.policy.opa)

    async def on_request(self, call: Call) -> None:
        entry = call.entry
        if call.kind != "tool" or entry is None or entry.definition is None or not self._applies(call):
            return
        validator = entry.cache.get("validator")
        if validator is None:
            validator = entry.cache["validator"] = _compile(entry.definition.get("inputSchema", True))
        if isinstance(validator, str):
            raise Refusal(
                "invalid_arguments",
                f"this tool's input schema cannot be checked: {validator}",
                f"set `upstreams.{call.upstream}.validate: false` to call it unchecked",
            )
        if not validator.is_valid(call.arguments):
            errors = islice(validator.iter_errors(call.arguments), MAX_REASONS)
            raise Refusal("invalid_arguments", *map(_reason, errors))

    def _applies(self, call: Call) -> bool:
        upstream = self._upstreams.get(call.upstream)
        if upstream is None:
            return self._has_rego
        if upstream.validate is not None:
            return upstream.validate
        return self._has_rego or bool(upstream.tools)


def _compile(schema: Any) -> "Validator | str":
    """A validator, or why there can be none."""
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(
            schema,
            retriever=_never_fetch,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKING),
            validate_formats=False,
            mask="the value",
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return _cut(str(error).partition("\n")[0])


def _never_fetch(uri: str) -> Any:
    raise LookupError("a schema may only refer to itself")


def _reason(error: "ValidationError") -> str:
    place = ".".join(map(str, error.instance_path)) or "arguments"
    return _cut(f"{place}: {error.message}")


def _cut(text: str) -> str:
    return text if len(text) <= MAX_REASON else text[:MAX_REASON] + "…"
