"""Takes tables apart: a registry into its entries, and the table of a lazy module into the names that it serves."""

import ast
import re
from collections.abc import Iterator

from backport_validators.selection.scanning.mentions import string_in

_LIKE_CODE = re.compile(r"[a-z][a-z\d]*+(?:[.:_]++[A-Za-z\d]++){2,}|[A-Z]\w*[A-Z][a-z]\w*")  # a.b:c, a_b_c or TwoWords
Entries = list[tuple[str, ast.expr]]


def take_registry_entries(value: ast.expr | None) -> Entries:
    """Removes and returns the entries of a dictionary, or of its list of pairs, that name code under a string."""
    table = value.args[0] if isinstance(value, ast.Call) and len(value.args) == 1 else value
    if isinstance(table, ast.Dict):
        pairs = list(zip(table.keys, table.values, strict=True))
        kept = [(key, item) for key, item in pairs if not _is_entry(key, item)]
        table.keys, table.values = [key for key, _ in kept], [item for _, item in kept]
    elif isinstance(table, ast.List) and table is not value:
        found = {row: row.elts for row in table.elts if isinstance(row, ast.Tuple) and len(row.elts) == 2}
        pairs = [(key, item) for key, item in found.values()]
        table.elts = [row for row in table.elts if not (row in found and _is_entry(*found[row]))]
    else:
        return []
    return [(string_in(key) or "", item) for key, item in pairs if _is_entry(key, item)]


def _is_entry(key: ast.expr | None = None, value: ast.expr | None = None, *_: ast.expr) -> bool:
    return bool(string_in(key)) and _names_code(value)


def _names_code(value: ast.expr | None) -> bool:
    """Tells a name, a string that looks like one, or a tuple that ends in either."""
    if isinstance(value, ast.Tuple) and len(value.elts) > 1:
        return _names_code(value.elts[-1])
    return isinstance(value, ast.Name | ast.Attribute) or _LIKE_CODE.fullmatch(string_in(value) or "") is not None


def lazy_entries(statement: ast.stmt) -> tuple[str, list[tuple[str, list[str]]]]:
    """Returns the table that a statement fills with names, and each name with what it may stand for.

    The forms are {name: module}, {name: (module, attribute)} and {module: [names]}, and `table[key] = ...`,
    `table[module].append(name)` and `.extend([names])`. Any other statement has no entries.
    """
    table, rows = _rows(statement)
    entries = [list(_served(string_in(key) or "", value)) for key, value in rows]
    found = [entry for row in entries for entry in row]
    is_whole = all(row or getattr(value, "elts", None) == [] for row, (_, value) in zip(entries, rows, strict=True))
    if not is_whole or not all(name.isidentifier() and " " not in home for name, home in found):
        return "", []
    return table, [(name, [home] if home[0] == "." else [home, f".{home}"]) for name, home in found]


def _rows(statement: ast.stmt) -> tuple[str, list[tuple[ast.expr | None, ast.expr]]]:
    match statement:
        case ast.Assign([ast.Name(table)], ast.Dict() as rows) | ast.AnnAssign(ast.Name(table), _, ast.Dict() as rows):
            return table, list(zip(rows.keys, rows.values, strict=True))
        case ast.Assign([ast.Subscript(ast.Name(table), key)], value):
            return table, [(key, value)]
        case ast.Expr(ast.Call(ast.Attribute(ast.Subscript(ast.Name(table), key), method), [value])):
            return table, [(key, ast.List([value], ast.Load()) if method == "append" else value)]
    return "", []


def _served(key: str, value: ast.expr) -> Iterator[tuple[str, str]]:
    items = [string_in(item) or "" for item in getattr(value, "elts", [value])]
    if not key or not all(items):
        return
    if isinstance(value, ast.List | ast.Set):
        yield from ((name, f"{key}.{name}") for name in items)
    elif isinstance(value, ast.Tuple):
        yield from [(key, ".".join(items))] if len(items) == 2 else ()
    elif ":" in items[0] or items[0].rpartition(".")[2] == key:
        yield key, items[0].replace(":", ".")
    else:
        yield key, f"{items[0]}.{key}"
