"""The rules through which alone a call's arguments can reach its decision.

If they say what they said for an earlier call, and the rest of the input is the same, the decision
is the same. They cost a fraction of the library that gathers them into one.
"""

from gatepost.policy import library
from gatepost.policy.engine import Program
from gatepost.policy.rego.outline import references
from gatepost.wire.codec import Json
from gatepost.wire.translate import without

VALUES = "data.gatepost_lib.varying.values"
VALUES_AND_DECISION = "data.gatepost_lib.varying.both"

_VARYING = ("arguments", "facts", "defaults")
_CHECKED = "data.gatepost_lib.arguments.findings"  # all that the library makes of `derived.checks`


def module(program: Program) -> str | None:
    """The source of VALUES and VALUES_AND_DECISION, unless they could miss a way."""
    text = "\n".join(program.user.values())
    upstreams = program.data["gatepost_config"]["tools"].values()
    checked = any(entry["arguments"] for tools in upstreams for entry in tools.values())
    reads = {reference.path[:2] for reference in references(text)}
    # `hide` is shown no arguments, but could look into the checks.
    if checked and "hide" in text and not reads.isdisjoint([("input",), ("input", "derived")]):
        return None
    rules = [f"data.gatepost.{name}" for name in ("allow", "deny", "ask", "label") if name in text]
    values = ", ".join(f"[value | value := {rule}]" for rule in [*rules, *[_CHECKED] * checked])
    return f"package gatepost_lib.varying\nvalues := [{values}]\nboth := [values, {library.DECISION}]\n"


def steady_part(document: Json) -> Json | None:
    """The input less what differs from call to call, or None if it has nothing of the kind."""
    steady = without(document, _VARYING)
    if "checks" in steady.get("derived", ()):
        return {**steady, "derived": {**steady["derived"], "checks": []}}
    return steady if len(steady) < len(document) else None
