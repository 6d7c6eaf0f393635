"""A program as an OPA server gets it: under a package named for its digest, behind a check that it is whole.

So an edit takes effect all at once, and processes with different configs can share one server.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from gatepost.policy.checks import PACKAGE
from gatepost.policy.engine import Program
from gatepost.policy.library import RESERVED
from gatepost.policy.rego.outline import edited, outline, references
from gatepost.wire.codec import Json, canonical

ENTRY = "gatepost_entry"


@dataclass(frozen=True, slots=True)
class Bundle:
    root: str
    data: dict[str, object]  # by path
    modules: dict[str, str]  # by file; the lines are where they were
    answers: dict[str, str]  # for each rule, its name in the package ROOT/ENTRY


def bundle(program: Program, rules: Sequence[str]) -> Bundle:
    sources = program.library | program.user
    digest = hashlib.sha256(canonical([list(sources.values()), program.data, list(rules)])).hexdigest()
    root = f"gatepost_{digest[:16]}"
    outlines = {file: outline(text) for file, text in sources.items()}
    # A policy that lives on the server reads `policy.data` under its usual names.
    private: Json = {key: value for key, value in program.data.items() if program.user or key in RESERVED}
    moved = {*private, *(module.package[0] for module in outlines.values())}

    def move(text: str) -> list[tuple[int, int, str]]:
        found = (each for each in references(text) if each.path[0] == "data" and set(each.path[1:2]) & moved)
        return [(each.root.end, each.root.end, f".{root}") for each in found]

    modules = {}
    whole = [f"data.{root}.{key}" for key in private if key in RESERVED]
    for number, (file, module) in enumerate(outlines.items()):
        assert module.declared
        edits = [(module.declared.start, module.declared.start, f"{root}."), *move(sources[file])]
        modules[file] = f"{edited(sources[file], edits)}\n\ngatepost_part_{number} := true\n"
        whole.append(_reference("data", root, *module.package, f"gatepost_part_{number}"))
    if not program.user:
        whole.append(f"_ = {_reference('data', *PACKAGE)} with input as {{}}")

    answers = {rule: f"answer_{number}" for number, rule in enumerate(rules)}
    lines = [f"package {root}.{ENTRY}", f"whole if {{ {'; '.join(whole)} }}"]
    for rule, name in answers.items():
        lines.append(f"{name} := [value | value := {edited(rule, move(rule))}] if whole")
    modules[ENTRY] = "\n".join(lines)
    shared = {key: value for key, value in program.data.items() if key not in private}
    return Bundle(root, {root: private, **shared}, modules, answers)


def stub(module: str) -> str:
    """The module's rules, with nothing in them, so that modules which use each other can be loaded."""
    found = outline(module)
    lines = {f"package {_reference(*found.package)}": None}
    for rule in found.rules:
        head = {
            "set": " contains input.unknown",
            "object": "[input.unknown] := input.unknown",
            "function": f"({', '.join('_' * rule.arity)}) := input.unknown",
        }.get(rule.shape, " := input.unknown")
        if not rule.path[0].startswith("gatepost_part_"):
            lines[_reference(*rule.path) + head] = None
    return "\n".join(lines)


def _reference(first: str, *keys: str) -> str:
    return first + "".join(f".{key}" if key.isidentifier() else f'["{key}"]' for key in keys)
