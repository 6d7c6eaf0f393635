"""Finds the rules through which a call's arguments can reach its decision.

If those rules say what they said for an earlier call, and the rest of the input is the same, the
decision is the same. They are few, and cost a fraction of the whole.
"""

from gatepost.policy import library
from gatepost.policy.engine import Program
from gatepost.policy.rego.outline import outline
from gatepost.wire.codec import Json
from gatepost.wire.translate import without

VALUES = "data.gatepost_lib.varying.values"
VALUES_AND_DECISION = "data.gatepost_lib.varying.both"

_VARYING = ("arguments", "facts", "defaults")
_CHECKED = "data.gatepost_lib.arguments.findings"  # all that the library makes of `derived.checks`


def module(program: Program) -> str | None:
    """The source of VALUES and VALUES_AND_DECISION, unless they could miss a way."""
    names = _may_read_arguments(program)
    entries = (
        entry for tools in program.data["gatepost_config"]["tools"].values() for entry in tools.values()
    )
    checked = any(entry["arguments"] for entry in entries)
    if checked and "hide" in names:  # `hide` is shown no arguments, but could look into the checks
        return None
    rules = [f"data.gatepost.{name}" for name in ("allow", "deny", "ask", "label") if name in names]
    values = ", ".join(f"[value | value := {rule}]" for rule in [*rules, *[_CHECKED] * checked])
    return f"package gatepost_lib.varying\nvalues := [{values}]\nboth := [values, {library.DECISION}]\n"


def steady_part(document: Json) -> Json | None:
    """The input less what differs from call to call, or None if it has nothing of the kind."""
    steady = without(document, _VARYING)
    if "checks" in steady.get("derived", ()):
        return {**steady, "derived": {**steady["derived"], "checks": []}}
    return steady if len(steady) < len(document) else None


def _may_read_arguments(program: Program) -> set[str]:
    """The names in `package gatepost` that read more than steady input. Any other rule or data counts."""
    modules = [outline(text) for text in program.user.values()]
    defined = {"data", *(rule.path[0] for each in modules for rule in each.rules)}
    names = set()
    for each in modules:
        for rule in each.rules:
            paths = [each.resolve(reference.path) for reference in rule.references]
            inputs = {path[1:2] for path in paths if path[0] == "input"}
            varies = not inputs.isdisjoint([(), ("derived",), *((key,) for key in _VARYING)])
            full = (*each.package, *rule.path)
            if full[0] == "gatepost" and (varies or any(path[0] in defined for path in paths)):
                names.add(full[1])
    return names
