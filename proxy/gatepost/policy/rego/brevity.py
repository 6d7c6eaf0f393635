"""Tells the policies that cannot take long on a small input, from their syntax alone."""

from gatepost.policy.rego.tree import COMPREHENSIONS, SCALARS, Module, Node, name_of, nodes, unpack

MAX_NODES = 5000

# Their work and their result are no larger than their operands, whatever those hold.
_LINEAR = """abs ceil concat contains count endswith floor glob.match indexof is_array is_boolean is_null
    is_number is_object is_set is_string lower max min net.cidr_contains object.get object.keys regex.match
    round split sprintf startswith strings.any_prefix_match strings.any_suffix_match substring sum time.clock
    time.date time.parse_rfc3339_ns time.weekday trim trim_left trim_prefix trim_right trim_space trim_suffix
    type_name upper"""
_LINEAR_FUNCTIONS = frozenset(_LINEAR.split())


def is_brief(modules: list[Module]) -> bool:
    """No rule nests a loop, builds a collection by one, or calls what might."""
    rules = [list(nodes(rule)) for module in modules for rule in module.rules]
    return sum(map(len, rules)) <= MAX_NODES and all(map(_is_brief, rules))


def _is_brief(rule: list[tuple[str, Node]]) -> bool:
    loops = 0
    for kind, fields in rule:
        if kind == "Func" or kind in COMPREHENSIONS:
            return False
        if kind == "Call" and ".".join(name_of(fields["fcn"])) not in _LINEAR_FUNCTIONS:
            return False
        loops += kind in ("SomeIn", "Every") or (kind == "RefBrack" and _may_iterate(fields["index"]))
    return loops <= 1


def _may_iterate(index: Node) -> bool:
    kind = unpack(index)[0]
    return kind not in SCALARS and kind != "RefDot"
