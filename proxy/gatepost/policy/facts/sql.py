"""Reads SQL into its statements, what they write, and the tables and functions that they use."""

import logging
import string
from collections.abc import Iterable, Iterator
from itertools import pairwise

import re2
from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from gatepost.policy.facts.sql_text import plain_sql
from gatepost.policy.facts.sql_words import HARMLESS, SYNTAX
from gatepost.policy.facts.unreadable import Unreadable
from gatepost.wire.codec import Json

DIALECTS = ("postgres", "mysql", "sqlite")
# The parser backtracks, on some nestings exponentially. Honest SQL takes under two nodes a token.
_NODES_PER_TOKEN = 4

_EXPLAIN = re2.compile(
    r"(?i)\s*explain\s*(?:\(\s*(?:analy[sz]e|verbose|costs|buffers|format|timing|summary|settings)\b[\w\s,]*\)"
    r"|(?:\s*(?:analy[sz]e|verbose|query\s+plan|format\s*=\s*\w+)\b)*)"
)
_SHOW = re2.compile(r"(?i)\s*show(?:\s+[\w.]+)+[\s;]*")
_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
# What json_each and WITH ORDINALITY name their columns.
_USUAL_COLUMNS = {"key", "value", "ordinality"}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

# Its warnings quote the query.
logging.getLogger("sqlglot").disabled = True


def sql_facts(text: str, dialect: str | None = None) -> Json:
    """With no dialect, only what all three read alike passes."""
    plain = plain_sql(text, dialect)
    if _SHOW.fullmatch(plain):
        return {"statements": ["show"], "writes": [], "tables": [], "functions": [], "unknown_functions": []}
    if explain := _EXPLAIN.match(plain):
        plain = plain[explain.end() :]  # EXPLAIN ANALYZE runs its statement
    tokens, trees = _parse(plain, dialect)
    nodes = [node for tree in trees for node in tree.walk()]
    if not trees or any(isinstance(node, exp.Command) for node in nodes):
        raise Unreadable("must be SQL of a kind that Gatepost can parse")
    statements = [_kind(tree) for tree in trees]
    writes = {kind for kind in statements if kind not in ("select", "describe")}
    functions = {*_called(tokens, nodes), *_called_as_fields(nodes, dialect)}
    return {
        "statements": statements,
        "writes": sorted(writes.union(filter(None, map(_write, nodes)))),
        "tables": sorted(set(_tables(nodes, dialect))),
        "functions": sorted(functions),
        "unknown_functions": sorted(functions - HARMLESS),
    }


def table_spellings(tables: Iterable[str], dialect: str | None) -> list[str]:
    """A rule's tables as the facts would name them. Raises ValueError."""
    if dialect not in (None, *DIALECTS):
        raise ValueError(f"there is no SQL dialect `{dialect}`; choose from {', '.join(DIALECTS)}")
    spellings = []
    for table in tables:
        name = table.replace('"', "") if '"' in table else _folded(table, dialect)
        spellings.append(name.translate(_ASCII_LOWER) if dialect == "sqlite" else name)
        if dialect == "postgres" and "." not in name:
            spellings.append(f"public.{name}")
    return spellings


def _parse(plain: str, dialect: str | None) -> tuple[list[Token], list[exp.Expr]]:
    grammar = Dialect.get_or_raise(dialect or ("mysql" if "`" in plain else "postgres"))
    try:
        tokens = grammar.tokenize(plain)
        parser = grammar.parser(max_nodes=100 + _NODES_PER_TOKEN * len(tokens))
        return tokens, [tree for tree in parser.parse(tokens, plain) if tree is not None]
    except RecursionError:
        raise Unreadable("must be SQL that nests less deeply") from None
    except (SqlglotError, ValueError, TypeError, AttributeError, LookupError, AssertionError):
        # On malformed input the parser also fails in ways that it did not plan.
        raise Unreadable("must be SQL that Gatepost can parse; check its syntax") from None


def _kind(tree: exp.Expr) -> str:
    if isinstance(tree, exp.Query | exp.Values):
        return "select"
    if isinstance(tree, exp.Condition | exp.Alias | exp.Aliases | exp.Tuple | exp.Star):
        raise Unreadable("must be whole SQL statements")
    return {"truncatetable": "truncate", "transaction": "begin"}.get(tree.key, tree.key)


def _write(node: exp.Expr) -> str | None:
    if isinstance(node, (*_CHANGES, exp.Create, exp.Drop, exp.Alter, exp.Copy)):
        return node.key
    if isinstance(node, exp.Into):
        return "select into"
    if isinstance(node, exp.Lock):
        return "a locking read"
    if isinstance(node, exp.NextValueFor):
        return "next value"
    if isinstance(node, exp.PropertyEQ) and not isinstance(node.this, exp.Identifier | exp.Column):
        return "an assignment"  # to a variable, as against a named argument
    return None


def _called(tokens: list[Token], nodes: list[exp.Expr]) -> Iterator[str]:
    """By tokens, since the tree renames the functions that the parser knows."""
    column_lists = {name.meta.get("start") for name in map(_owner_of_columns, nodes) if name}
    for index, (token, following) in enumerate(pairwise(tokens)):
        if following.token_type != TokenType.L_PAREN or token.start in column_lists:
            continue
        quoted = token.token_type == TokenType.IDENTIFIER
        name = token.text if quoted else token.text.lower().rpartition(" ")[2]
        if index >= 2 and tokens[index - 1].token_type == TokenType.DOT:
            schema = tokens[index - 2].text
            yield name if schema == "pg_catalog" else f"{schema.lower()}.{name}"
        elif quoted or (name.isidentifier() and name not in SYNTAX):
            yield name


def _owner_of_columns(node: exp.Expr) -> exp.Identifier | None:
    """The name before a bracket that lists columns, as in `WITH t(a)` and `INSERT INTO t(a)`."""
    name = node.this if isinstance(node, exp.TableAlias) else None
    if isinstance(node, exp.Schema) and isinstance(node.this, exp.Table):
        name = node.this.this
    return name if isinstance(name, exp.Identifier) else None


def _called_as_fields(nodes: list[exp.Expr], dialect: str | None) -> Iterator[str]:
    """PostgreSQL reads `(x).f` as `f(x)`, and `t.f` too where `t` is a function's result."""
    if dialect not in (None, "postgres"):
        return
    results: dict[str, set[str]] = {}
    for node in nodes:
        source = node.this if isinstance(node, exp.Table | exp.Lateral) else node
        from_function = isinstance(source, exp.Func) and (source is not node or isinstance(node, exp.Unnest))
        if from_function or node.args.get("rows_from"):
            name = node.alias.lower() or "*"  # unnamed, it goes by the function's name
            columns = {name, *_USUAL_COLUMNS, *map(str.lower, node.alias_column_names)}
            results[name] = results.get(name, columns) & columns
    for node in nodes:
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            if node.name.lower() not in _USUAL_COLUMNS:
                yield node.name.lower()
        elif isinstance(node, exp.Column) and node.table and not node.is_star:
            table = node.table.lower()
            known = results.get(table, results.get("*") if table in HARMLESS else None)
            if known is not None and node.name.lower() not in known:
                yield node.name.lower()


def _tables(nodes: list[exp.Expr], dialect: str | None) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, exp.In) and (field := node.args.get("field")):  # SQLite's `x IN table`
            parts = field.parts if isinstance(field, exp.Column) else [field]
        elif isinstance(node, exp.Table) and not isinstance(node.parent, exp.Lock):
            # A function in FROM is among the functions; an index hint is no table.
            if isinstance(node.this, exp.Func) or node.this is None or node.find_ancestor(exp.IndexTableHint):
                continue
            parts = node.parts
        else:
            continue
        if len(parts) > 1 or not _is_cte(node, parts[0], dialect):
            yield ".".join(_spelled(part, dialect) for part in parts)


def _is_cte(use: exp.Expr, name: exp.Expr, dialect: str | None) -> bool:
    """A CTE is seen by the body of its statement and by later CTEs, and never as the target of a write."""
    owner = use.parent.parent if isinstance(use.parent, exp.Schema) else use.parent
    if isinstance(owner, (*_CHANGES, exp.Into)) and use.arg_key != "using":
        return False
    child = use
    while (parent := child.parent) is not None:
        visible = []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (child.index or 0) + bool(parent.args.get("recursive"))]
        elif (clause := parent.args.get("with_")) and clause is not child:
            visible = clause.expressions
        if any(_same_name(cte.args["alias"].this, name, dialect) for cte in visible):
            return True
        child = parent
    return False


def _same_name(one: exp.Expr | None, other: exp.Expr, dialect: str | None) -> bool:
    if one is None or (dialect is None and one.name != other.name):
        return False
    return _spelled(one, dialect) == _spelled(other, dialect)


def _spelled(part: exp.Expr, dialect: str | None) -> str:
    name = part.name if part.args.get("quoted") and dialect != "sqlite" else _folded(part.name, dialect)
    return f'"{name}"' if "." in name else name


def _folded(name: str, dialect: str | None) -> str:
    """MySQL on Linux tells `Jobs` from `jobs`; the others fold ASCII letters."""
    return name if dialect == "mysql" else name.translate(_ASCII_LOWER)
