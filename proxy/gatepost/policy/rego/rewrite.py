"""Rewrites a module so that regorus reads it as OPA would. The number of lines stays the same.

OPA evaluates the operands of a negated call first, so `not f(input.missing)` fails there and
holds in regorus. It becomes `set() != {true | operand := input.missing; not f(operand)}`.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial

from gatepost.policy.rego.builtins import WRAPPED
from gatepost.policy.rego.outline import CLOSERS, OPENERS, edited, tokenize
from gatepost.policy.rego.tree import COMPREHENSIONS, SCALARS, Module, Name, Node, name_of, nodes, unpack

Extent = tuple[int, int]


def rewrite(module: Module, known: dict[Name, int]) -> str:
    return _Rewriter(module, known).result()


def _operands_first(expression: Node) -> Iterator[Node]:
    """The terms that OPA evaluates before it negates `expression`."""
    kind, fields = unpack(expression)
    if kind in ("BoolExpr", "AssignExpr") and fields["op"] == "Eq":
        terms = [*_inside(fields["lhs"]), *_inside(fields["rhs"])]
    elif kind == "Call":
        terms = fields["params"]
    elif kind == "Membership":
        terms = [term for term in (fields["key"], fields["value"], fields["collection"]) if term]
    elif "lhs" in fields:
        terms = [fields["lhs"], fields["rhs"]]
    else:
        terms = _inside(expression)
    return (term for term in terms if _may_be_undefined(term))


def _inside(term: Node) -> list[Node]:
    """A reference may be undefined under `not`, but what it is indexed by may not."""
    kind, fields = unpack(term)
    if kind in ("RefDot", "RefBrack"):
        return _inside(fields["refr"]) + ([fields["index"]] if kind == "RefBrack" else [])
    return [] if kind == "Var" else [term]


def _may_be_undefined(term: Node) -> bool:
    certain = SCALARS | COMPREHENSIONS | {"Array", "Set", "Object"}
    return any(kind not in certain for kind, _ in nodes(term, skip=COMPREHENSIONS))


class _Rewriter:
    def __init__(self, module: Module, known: dict[Name, int]) -> None:
        # The tree counts bytes, so each byte stands here as one character.
        self._text = module.text.encode().decode("latin-1")
        self._tokens = list(tokenize(self._text))
        self._starts = [token.start for token in self._tokens]
        self._edits: list[tuple[Extent, Callable[[], str]]] = []  # outermost first
        for kind, fields in nodes(module.rules):
            if kind == "Call":
                name = name_of(fields["fcn"])
                if (wrapper := WRAPPED.get(".".join(name))) and not known.get(module.resolve(name)):
                    self._edits.append((self._extent(fields["fcn"]), partial(str, wrapper)))
                    end = self._extent({kind: fields})[1]
                    self._edits.append(((end - 1, end), partial(str, "))")))
            elif kind == "NotExpr" and (operands := list(_operands_first(fields["expr"]))):
                whole = self._extent({kind: fields})
                self._edits.append((whole, partial(self._negation, whole, list(map(self._extent, operands)))))
        self._edits.sort(key=lambda edit: edit[0][0])

    def result(self) -> str:
        return self._render(0, len(self._text)).encode("latin-1").decode()

    def _render(self, start: int, end: int) -> str:
        made = []
        position = start
        for (first, last), make in self._edits:
            if position <= first and last <= end:
                made.append((first - start, last - start, make()))
                position = last
        return edited(self._text[start:end], made)

    def _negation(self, whole: Extent, operands: list[Extent]) -> str:
        position = whole[0] + len("not")
        assignments, negated = "", "not"
        for start, end in operands:
            assignments += f"gatepost_{start} := {self._render(start, end)}; "
            negated += f"{self._render(position, start)} gatepost_{start}"
            position = end
        return f"set() != {{true | {assignments}{negated}{self._render(position, whole[1])}}}"

    def _extent(self, node: Node) -> Extent:
        """Where a node's text is. Its spans leave out quotes, parentheses and some braces."""
        spans = [fields["span"] for _, fields in nodes(node)]
        first = bisect_right(self._starts, min(span["start"] for span in spans)) - 1
        last = bisect_right(self._starts, max(span["end"] for span in spans) - 1) - 1
        depth = lowest = 0
        for token in self._tokens[first : last + 1]:
            depth += (token.text in OPENERS) - (token.text in CLOSERS)
            lowest = min(lowest, depth)
        last += depth - lowest
        return self._tokens[first + lowest].start, self._tokens[last].end
