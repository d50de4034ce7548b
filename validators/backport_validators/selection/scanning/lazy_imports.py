"""Reads the table by which a module's `__getattr__` imports names when they are first asked for."""

import re
from collections.abc import Iterator

from backport_validators.selection.scanning.lexer import LexedSource
from backport_validators.selection.scanning.statements import StatementKind, StatementShape

Entries = list[tuple[str, list[str]]]  # each name, with the dotted names that it may stand for

_ASKED = re.compile(r"def __getattr__\(\s*(?:self, )?(\w+)")
_LOAD = re.compile(r"import(?:_module|__)\(")
_ENTRY = r'"(\d+)":(?:"(\d+)"|\("(\d+)","(\d+)",?\)|\[((?:"\d+",?)*)\]),?'
_TABLE = re.compile(rf"\w+(?::[^=]+)?=\{{(?:{_ENTRY})+\}}")
_FIELD = re.compile(r"\{[^{}]*\}")
_MODULE = re.compile(r"\.*[A-Za-z_][\w.]*")
# A part of a module's name that is not in the table, as in f".impl.{module}" or f"{module}_impl".
_OTHER_PART = re.compile(r"\w\.(?:[{%]|$)|\}[\w.]*\w$|\w[{%]")


def lazy_tables(source: LexedSource, shapes: list[StatementShape]) -> dict[int, Entries]:
    """Returns the tables by the index of their statement. There are none unless the module does just what is usual."""
    asked = _ASKED.search(source.code)
    loads = list(_LOAD.finditer(source.code))
    if not asked or len(loads) != 1 or loads[0].start() < asked.start():
        return {}
    loader = next((shape.code for shape in shapes if asked[0] in shape.code and loads[0][0] in shape.code), "")
    pieces = [piece for text in source.literals(loader) if " " not in (piece := _FIELD.sub("{}", text))]
    if "getattr(" not in loader or any(map(_OTHER_PART.search, pieces)):
        return {}
    dots = ("", ".") if any("." in piece for piece in pieces) else ("",)
    same_name = re.search(rf"getattr\(.*, {asked[1]}\)", loader) is not None
    tables = {}
    for index, shape in enumerate(shapes):
        if shape.kind is StatementKind.OBJECT and shape.names and shape.names[0] in loader and not shape.conditions:
            code = "".join(shape.code.split())
            entries = list(_entries(source, code, same_name)) if _TABLE.fullmatch(code) else []
            if entries and all(name.isidentifier() and _MODULE.fullmatch(home) for name, home in entries):
                tables[index] = [(name, [dot + home for dot in dots]) for name, home in entries]
    # With two, one may rename what the other holds.
    return tables if len(tables) == 1 else {}


def _entries(source: LexedSource, code: str, same_name: bool) -> Iterator[tuple[str, str]]:
    """Yields each name and its home from {name: module}, {name: (module, attribute)} or {module: [names]}."""
    for key, module, first, second, listed in re.findall(_ENTRY, code):
        key = source.strings[int(key)]
        if first:
            module, attribute = source.strings[int(first)], source.strings[int(second)]
            # A pair that may be in another order gives no module, and so spoils the table.
            yield key, f"{module}.{attribute}" if "." in module or attribute == key else ""
        elif module:
            module = source.strings[int(module)]
            is_whole = not same_name or ":" in module or module.rpartition(".")[2] == key
            yield key, module.replace(":", ".") if is_whole else f"{module}.{key}"
        else:
            yield from ((name, f"{key}.{name}" if same_name else key) for name in source.literals(listed))
