"""Finds names that a pick's Python uses, and that only the source branch's copy of the file defines."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from backport.analysis.missing_names.context import WORD, MissingName, NameContext, PickedFile, mentions
from backport_validators.python.parsing import parse_quietly
from backport_validators.system.git import to_bytes

_BARE_NAME = re.compile(r"""(?<![\w.])[A-Za-z_]\w*\b(?!=[^=]|["'])""")
_NOT_CODE = re.compile(r'''"""(?s:.*?)"""|"[^"\n]*"|'[^'\n]*'|#.*|\b(?:from [\w.]+ )?import .*''')
_FIELD = re.compile(r"\{[^}!:]*")  # of an f-string
_FUNCTION_START = re.compile(r"\n(?=def |async def |class |    (?:async )?def \w+\(\s*(?:self|cls)\b)")
# What plainly binds a name: an assignment, `for`, `as`, a definition, and a parameter.
_BOUND = re.compile(r"\n *(\w+(?:, \w+)*)(?: = |: )| for (\w+(?:, \w+)*) in | as (\w+)|\n *(?:def|class) (\w+)")
_GLOBAL = re.compile(r"\n(?:def |async def |class |(?=\w+ = ))(\w+)")
_PARAMETERS = re.compile(r"\A\n *(?:async )?def [^(]*\((.*?):\n", re.DOTALL)
_PARAMETER = re.compile(r"(?:^|,)[\s*]*(\w+)(?=[,:=)])")
_ALWAYS_THERE = frozenset({*keyword.kwlist, *dir(builtins), "self", "cls", "__file__", "__path__"})


def undefined_names(context: NameContext, file: PickedFile) -> Iterator[MissingName]:
    """Yields the names that only the result leaves undefined. Each step is costlier than the last, so it ends early."""
    if file.on_source == file.in_result or not (suspects := _not_plainly_bound(file)):
        return
    only_on_source = list(Counter(file.on_source.split("\n")) - Counter(file.lines))
    text = "\n".join(only_on_source)
    suspects = {name for name in suspects if mentions(text, name)}
    undefined = _undefined(file.in_result, suspects) if suspects else set()
    if not undefined or "import *" in file.in_result or "globals()" in file.in_result:
        return
    elsewhere = _bare_names([file.without_added])
    for name in sorted(undefined - _undefined(file.on_source, undefined)):
        # The history of a name that other functions use too says nothing, so its line is followed.
        line = next(line.strip() for line in only_on_source if mentions(line, name))
        sought = line if name in elsewhere else name
        yield MissingName(context.path_in_result(file.path), f"uses the name {name}", file.path, sought, name)


def _not_plainly_bound(file: PickedFile) -> set[str]:
    """Returns the names in the pick's lines, except those that their function or the module plainly binds."""
    own = set(filter(WORD.search, file.added))
    everywhere = _ALWAYS_THERE.union(_GLOBAL.findall(file.in_result), *(names for _, names in file.imports))
    names = set()
    for function in _FUNCTION_START.split(file.in_result):
        lines = [line for line in function.split("\n") if line in own]
        if lines and (used := _bare_names(lines) - everywhere):
            text = f"\n{function}\n"
            bound = [*chain(*_BOUND.findall(text)), *_PARAMETER.findall("".join(_PARAMETERS.findall(text)))]
            names |= used.difference(", ".join(bound).split(", "))
    return names


def _bare_names(lines: list[str]) -> set[str]:
    code = _NOT_CODE.sub(lambda text: f'"{"".join(_FIELD.findall(text[0]))} ', "\n".join(lines))
    return set(_BARE_NAME.findall(code))


def _undefined(text: str, names: set[str]) -> set[str]:
    """Returns those of `names` that the module reads and never binds. `symtable` is much quicker than a linter."""
    import symtable

    top = parse_quietly(symtable.symtable, to_bytes(text))  # type: ignore[arg-type]
    read, bound = set(), set()
    tables = [top] if top else []
    for table in tables:
        tables += table.get_children()
        for name in names & table.get_identifiers():
            symbol = table.lookup(name)
            at_top = table is top or symbol.is_declared_global()
            if at_top and (symbol.is_assigned() or symbol.is_imported()):
                bound.add(name)
            if symbol.is_referenced() and (at_top or not (symbol.is_local() or symbol.is_free())):
                read.add(name)
    return read - bound
