"""Names the tables that SQL uses, in one spelling, and tells them from its CTEs."""

import string
from collections.abc import Iterable, Iterator

from sqlglot import exp

DIALECTS = ("postgres", "mysql", "sqlite")
CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_ROW_MAKERS = {"json_each", "json_tree", "generate_series"}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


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


def tables_used(nodes: list[exp.Expr], dialect: str | None) -> Iterator[str]:
    ctes: dict[tuple[str, str], dict[int, int]] = {}
    for node in nodes:
        if isinstance(node, exp.CTE) and (name := node.args["alias"].this):
            ctes.setdefault(_identity(name, dialect), {})[id(node.parent)] = node.index or 0
    for node in nodes:
        if dialect == "sqlite" and isinstance(node, exp.Table) and isinstance(call := node.this, exp.Func):
            # There `FROM log('word')` searches the full-text table `log`.
            called = _folded(call.name if isinstance(call, exp.Anonymous) else call.sql_name(), dialect)
            yield from {called} - _ROW_MAKERS
        parts = _name_of_table(node)
        if parts and (len(parts) > 1 or not _is_cte(node, ctes.get(_identity(parts[0], dialect), {}))):
            yield ".".join(_spelled(part, dialect) for part in parts)


def _name_of_table(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.In) and (field := node.args.get("field")):  # SQLite's `x IN table`
        return list(field.parts) if isinstance(field, exp.Column) else [field]
    # FOR UPDATE OF names an alias, and a function in FROM is among the functions.
    if isinstance(node, exp.Table) and not isinstance(node.parent, exp.Lock):
        return [] if isinstance(node.this, exp.Func) else node.parts
    return []


def _is_cte(use: exp.Expr, defined: dict[int, int]) -> bool:
    """A CTE is seen by the body of its statement and by later CTEs, and never as the target of a write.

    `defined` gives, for the id of each WITH clause that has the name, its position there.
    """
    owner = use.parent.parent if isinstance(use.parent, exp.Schema) else use.parent
    if not defined or (isinstance(owner, (*CHANGES, exp.Into)) and use.arg_key != "using"):
        return False
    child = use
    while (parent := child.parent) is not None:
        if id(parent) in defined:
            if defined[id(parent)] < (child.index or 0) + bool(parent.args.get("recursive")):
                return True
        elif (clause := parent.args.get("with_")) is not child and id(clause) in defined:
            return True
        child = parent
    return False


def _identity(name: exp.Expr, dialect: str | None) -> tuple[str, str]:
    """With no dialect, two names are the same only if they are whether or not case is folded."""
    return _spelled(name, dialect), "" if dialect else name.name


def _spelled(part: exp.Expr, dialect: str | None) -> str:
    name = part.name if part.args.get("quoted") and dialect != "sqlite" else _folded(part.name, dialect)
    return f'"{name}"' if "." in name else name


def _folded(name: str, dialect: str | None) -> str:
    """MySQL on Linux tells `Jobs` from `jobs`; the others fold ASCII letters."""
    return name if dialect == "mysql" else name.translate(_ASCII_LOWER)
