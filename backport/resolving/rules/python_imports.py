"""Edits the imports at the top level of a Python file as a set of names."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

from backport.resolving.base.identifiers import PYTHON_PROSE
from backport.resolving.base.proposal import NoRuleError
from backport.resolving.base.three_way import ending_of, split_lines

_NAME = r"[\w.]+(?: as \w+)?"
_STATEMENT = re.compile(
    rf"^(?:import (?P<plain>{_NAME})|from (?P<module>[\w.]+) import "
    rf"(?:(?P<bare>{_NAME}(?:, ?{_NAME})*)|\((?P<wrapped>(?:[\w\s,]|#.*+)++)\)))[ \t]*(?:#.*)?\r?\n",
    re.MULTILINE,
)
_NAME_OR_COMMENT = re.compile(rf"#.*|({_NAME})")
_WIDTH = 88
T = TypeVar("T")


class Import(NamedTuple):
    module: str  # empty for a plain `import`
    name: str  # with its `as`

    @property
    def bound(self) -> str:
        """The name that it gives the importing module."""
        return self.name.split()[-1].partition(".")[0]


class Statement(NamedTuple):
    start: int
    end: int
    module: str
    names: list[str]
    places: list[int]  # where other name starts

    @property
    def origin(self) -> str:
        return self.module or self.names[0]

    @property
    def package(self) -> str:
        return self.origin.partition(".")[0]


def imports_of(text: str) -> list[Import]:
    return [Import(statement.module, name) for statement in _statements(text) for name in statement.names]


def import_lines(text: str) -> set[str]:
    return {line for statement in _statements(text) for line in split_lines(text[statement.start : statement.end])}


def respelt_module(before: list[Import], after: list[Import], release: list[Import]) -> str:
    """Returns a module whose names the pick changes, and which the release knows by another name. Else returns ""."""
    changed = {module for module, _ in set(before) ^ set(after)} - {"", *(module for module, _ in release)}
    elsewhere = {name for module, name in set(release) - {*before, *after} if module}
    return next((module for module, name in before if module in changed and name in elsewhere), "")


def without_import(text: str, unwanted: Import) -> str:
    for statement in _statements(text):
        for name, start in zip(statement.names, statement.places, strict=True):
            if statement.module != unwanted.module or _plain(name) != _plain(unwanted.name):
                continue
            if len(statement.names) == 1:
                return text[: statement.start] + text[statement.end :]
            before, after = text[:start], text[start + len(name) :]
            if re.search(r"\n[ \t]*\Z", before) and (rest := re.match(r",?[ \t]*(#.*)?\r?\n", after)):
                return before.rstrip(" \t") + after[rest.end() :]  # The name had a line of its own.
            return before + re.sub(r"\A, ?", "", after) if after[0] == "," else before.rstrip(", ") + after
    return text


def with_import(text: str, wanted: Import, model: str) -> str:
    """Adds an import where `model`, a version of the file that has it, would have it. Raises NoRuleError."""
    present, models = _statements(text), _statements(model)
    if not present:
        raise NoRuleError(f"There is no telling where to import `{wanted.bound}`.")
    if (wanted.module, _plain(wanted.name)) in {(module, _plain(name)) for module, name in imports_of(text)}:
        return text
    own = next(other for other in models if other.module == wanted.module and wanted.name in other.names)
    same = next((other for other in present if wanted.module and other.module == wanted.module), None)
    if not same and re.search(rf"^[ \t]+(from|import) {re.escape(own.origin.split()[0])}(?![\w.])", text, re.MULTILINE):
        raise NoRuleError(f"The release imports `{own.origin}` only in a block, so it may be optional there.")
    origins = [other.origin for other in models]
    one_a_line = len(set(origins)) < len(origins) and all(len(other.names) == 1 for other in models + present)
    stands_apart = len(own.names) == 1 and origins.count(own.origin) > 1
    if same and not one_a_line and not stands_apart:
        return _with_name(text, same, wanted.name, _name_position(same, wanted.name, own, models + present))
    line = model[own.start : own.end]
    if len(own.names) > 1:
        line = f"from {wanted.module} import {wanted.name}{ending_of(line)}"
    return _with_statement(text, line, own._replace(names=[wanted.name]), model)


@lru_cache(maxsize=8)
def _statements(text: str) -> list[Statement]:
    """Returns the top-level import statements, except those that have a star, a backslash or two modules."""
    matches = list(_STATEMENT.finditer(text))
    prose = takewhile(lambda found: matches and found.start() < matches[-1].start(), PYTHON_PROSE.finditer(text))
    quoted = [found.span() for found in prose if "\n" in found[0]]
    statements = []
    for match in matches:
        listed = match.span(next(kind for kind in ("plain", "bare", "wrapped") if match[kind]))
        names = [name for name in _NAME_OR_COMMENT.finditer(text, *listed) if name[1]]
        if names and not any(start < match.start() < end for start, end in quoted):
            places = [name.start() for name in names]
            statements.append(Statement(*match.span(), match["module"] or "", [name[1] for name in names], places))
    return statements


def _plain(name: str) -> str:
    """Shortens `A as A`, which only marks a name as exported, to `A`."""
    return re.sub(r"^(\w+) as \1$", r"\1", name)


def _name_position(statement: Statement, name: str, model: Statement, others: list[Statement]) -> int:
    if set(statement.names) <= set(model.names):
        return sum(other in statement.names for other in model.names[: model.names.index(name)])
    return _sorted_position(name, statement.names, _NAME_ORDERS, [other.names for other in others])


def _with_name(text: str, statement: Statement, name: str, number: int) -> str:
    """Inserts a name into a statement at position `number`, and wraps the statement if that makes it too long."""
    start, end, module, names, places = statement
    if " " not in name and all(_plain(other) != other for other in names):
        name = f"{name} as {name}"
    old = text[start:end]
    line_end = ending_of(old)
    if "(" not in old and "#" not in old and len(old.rstrip()) <= _WIDTH < len(f"{old.rstrip()}, {name}"):
        listed = "".join(f"    {item},{line_end}" for item in (*names[:number], name, *names[number:]))
        return f"{text[:start]}from {module} import ({line_end}{listed}){line_end}{text[end:]}"
    indents = [re.search(r"\n([ \t]*)\Z", text[start:place]) for place in places]
    separator = f",{line_end}{indents[0][1]}" if indents[0] and all(indents) else ", "
    if number < len(names):
        return text[: places[number]] + name + separator + text[places[number] :]
    last = places[-1] + len(names[-1])
    return text[:last] + separator + name + text[last:]


def _with_statement(text: str, line: str, new: Statement, model: str) -> str:
    """Adds a statement to the section that shares most with its section in the model, or starts a section."""
    sections, models = _sections(text), _sections(model)
    home = next(number for number, section in enumerate(models) if new.start in (other.start for other in section))
    packages = {other.package for other in models[home]}
    section = max(sections, key=lambda section: len(packages & {other.package for other in section}))
    if any(other.package in packages for other in section):
        number = _sorted_position(new, section, _STATEMENT_ORDERS, models + sections)
        place = section[number - 1].end if number else section[0].start
        return text[:place] + line + text[place:]
    above = {"__future__", *(other.package for section in models[:home] for other in section)}
    ends = [section[-1].end for section in sections if any(other.package in above for other in section)]
    place = max(ends, default=sections[0][0].start)
    return text[:place] + (ending_of(line) + line if ends else line + ending_of(line)) + text[place:]


def _sections(text: str) -> list[list[Statement]]:
    """Returns the statements in the groups that blank lines divide them into."""
    sections: list[list[Statement]] = []
    for statement in _statements(text):
        if not sections or re.search(r"^\r?\n", text[sections[-1][-1].end : statement.start], re.MULTILINE):
            sections.append([])
        sections[-1].append(statement)
    return sections


def _by_type(name: str) -> str:
    """Returns the key for isort's order: constants, then classes, then the rest."""
    name = name.split()[0]
    if name.isupper() and len(name) > 1:
        return f"0{name.lower()}"
    return f"1{name.lower()}" if name[0].isupper() else f"2{name.lower()}"


def _by_origin(statement: Statement) -> str:
    """Returns the key that puts relative imports last."""
    origin = statement.origin.lower()
    return f"~{origin} " if origin.startswith(".") else f"{origin} "


_NAME_ORDERS: tuple[Callable[[str], str], ...] = (_by_type, str.lower, str)
# A plain `import` goes before every `from`, or else only before that of the same module.
_STATEMENT_ORDERS: tuple[Callable[[Statement], str], ...] = (
    lambda statement: f"{bool(statement.module):d}{_by_origin(statement)}{statement.names[0].lower()}",
    lambda statement: f"{bool(statement.module):d}{_by_origin(statement)}{_by_type(statement.names[0])}",
    lambda statement: f"{_by_origin(statement)}{bool(statement.module):d}{statement.names[0].lower()}",
    lambda statement: f"{_by_origin(statement)}{bool(statement.module):d}{_by_type(statement.names[0])}",
)


def _sorted_position(new: T, items: list[T], orders: Iterable[Callable[[T], str]], examples: list[list[T]]) -> int:
    """Returns where `new` is out of order with the fewest items, by the order that the `examples` follow best."""
    order = min(orders, key=lambda key: sum(key(a) > key(b) for example in examples for a, b in pairwise(example)))
    later = [order(item) > order(new) for item in items]
    return min(range(len(items) + 1), key=lambda place: sum(later[:place]) + later[place:].count(False))
