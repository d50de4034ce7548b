"""Names that a pick's Python uses, and that only the source branch's copy of the file defines."""

import builtins
import keyword
import re
import symtable
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from threading import Lock
from typing import TypeVar

from backport.causes.gap import Gap, Lack, Picked
from backport_validators.git import to_bytes
from backport_validators.missing_imports import hides_names

T = TypeVar("T")
_BARE_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_ALWAYS_THERE = frozenset({*keyword.kwlist, *dir(builtins), "self", "cls", "__file__", "__path__"})
_silencing = Lock()  # The filters of `warnings` are shared by all threads.


def parse_quietly(parse: Callable[[bytes, str, str], T], text: str) -> T | None:
    """None for text with conflict markers, or for another Python than ours."""
    with _silencing, warnings.catch_warnings(action="ignore"):
        try:
            return parse(to_bytes(text), "<pick>", "exec")
        except (SyntaxError, ValueError, RecursionError):
            return None


def undefined_names(gap: Gap, file: Picked) -> Iterator[Lack]:
    if file.on_source == file.in_result:
        return
    only_on_source = list(Counter(file.on_source.split("\n")) - Counter(file.in_result.split("\n")))
    suspects = (_names(file.added) & _names(only_on_source)) - _ALWAYS_THERE
    undefined = _undefined(file.in_result, suspects)
    if not undefined or hides_names(to_bytes(file.in_result)):
        return
    elsewhere = _names([file.without_added])
    for name in sorted(undefined - _undefined(file.on_source, undefined)):
        # The history of a name that other functions use too says nothing, so its line is followed.
        line = next(line.strip() for line in only_on_source if name in _names([line]))
        yield Lack(gap.place_of(file.path), f"uses the name {name}", file.path, line if name in elsewhere else name)


def _names(lines: list[str]) -> set[str]:
    return set(_BARE_NAME.findall(_COMMENT.sub("", "\n".join(lines))))


def _undefined(text: str, names: set[str]) -> set[str]:
    """The compiler's own tables are ten times quicker than a linter."""
    top = parse_quietly(symtable.symtable, text) if names else None  # type: ignore[arg-type]
    read, bound = set(), set()
    tables = [top] if top else []
    for table in tables:
        tables += table.get_children()
        for symbol in map(table.lookup, names & table.get_identifiers()):
            if table is top or symbol.is_declared_global():
                bound |= {symbol.get_name()} if symbol.is_assigned() or symbol.is_imported() else set()
            elif symbol.is_local() or symbol.is_free():
                continue
            read |= {symbol.get_name()} if symbol.is_referenced() else set()
    return read - bound
