"""Edits the imports at the top level of a Python file as a set of names."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

from backport.resolving.base.identifiers import PYTHON_PROSE
from backport.resolving.base.proposal import NoRuleError
from backport.resolving.base.three_way import split_lines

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
        return self.name.split()[-1].partition(".")[0]


class Statement(NamedTuple):
    start: int
    end: int
    module: str
    names: list[str]
    places: list[int]  # where each name starts

    @property
    def origin(self) -> str:
        return self.module or self.names[0]

    @property
    def package(self) -> str:
        return self.origin.partition(".")[0]


def imports_of(text: str) -> list[Import]:
    return [Import(each.module, name) for each in _statements(text) for name in each.names]


def import_lines(text: str) -> set[str]:
    return {line for each in _statements(text) for line in split_lines(text[each.start : each.end])}


def without(text: str, unwanted: Import) -> str:
    found = (each for each in _statements(text) if each.module == unwanted.module)
    for each in found:
        for name, start in zip(each.names, each.places, strict=True):
            if _plain(name) != _plain(unwanted.name):
                continue
            if len(each.names) == 1:
                return text[: each.start] + text[each.end :]
            before, after = text[:start], text[start + len(name) :]
            if re.search(r"\n[ \t]*\Z", before) and (rest := re.match(r",?[ \t]*(#.*)?\r?\n", after)):
                return before.rstrip(" \t") + after[rest.end() :]
            return before + re.sub(r"\A, ?", "", after) if after[0] == "," else before.rstrip(", ") + after
    return text


def with_import(text: str, wanted: Import, model: str) -> str:
    """Adds an import where `model`, a version of the file that has it, would have it. Raises NoRuleError."""
    present, models = _statements(text), _statements(model)
    if not present:
        raise NoRuleError(f"There is no telling where to import `{wanted.bound}`.")
    if (wanted.module, _plain(wanted.name)) in {(each.module, _plain(each.name)) for each in imports_of(text)}:
        return text
    own = next(each for each in models if each.module == wanted.module and wanted.name in each.names)
    same = next((each for each in present if wanted.module and each.module == wanted.module), None)
    if not same and re.search(rf"^[ \t]+(from|import) {re.escape(own.origin.split()[0])}(?![\w.])", text, re.MULTILINE):
        raise NoRuleError(f"The release imports `{own.origin}` only in a block, so it may be optional there.")
    origins = [each.origin for each in models]
    one_a_line = len(set(origins)) < len(origins) and all(len(each.names) == 1 for each in models + present)
    apart = len(own.names) == 1 and origins.count(own.origin) > 1
    if same and not one_a_line and not apart:
        return _with_name(text, same, wanted.name, _name_place(same, wanted.name, own, models + present))
    line = model[own.start : own.end]
    if len(own.names) > 1:
        line = f"from {wanted.module} import {wanted.name}{_line_end(line)}"
    return _with_statement(text, line, own._replace(names=[wanted.name]), model)


@lru_cache(maxsize=8)
def _statements(text: str) -> list[Statement]:
    """One that has a star, a backslash or two modules is not among them."""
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
    """`A as A` only marks a name as exported."""
    return re.sub(r"^(\w+) as \1$", r"\1", name)


def _name_place(statement: Statement, name: str, model: Statement, others: list[Statement]) -> int:
    if set(statement.names) <= set(model.names):
        return sum(each in statement.names for each in model.names[: model.names.index(name)])
    return _place(_best_order(_NAME_ORDERS, [each.names for each in others]), statement.names, name)


def _with_name(text: str, statement: Statement, name: str, number: int) -> str:
    start, end, module, names, places = statement
    if " " not in name and all(_plain(each) != each for each in names):
        name = f"{name} as {name}"
    old = text[start:end]
    line_end = _line_end(old)
    if "(" not in old and "#" not in old and len(old.rstrip()) <= _WIDTH < len(f"{old.rstrip()}, {name}"):
        listed = "".join(f"    {each},{line_end}" for each in (*names[:number], name, *names[number:]))
        return f"{text[:start]}from {module} import ({line_end}{listed}){line_end}{text[end:]}"
    indents = [re.search(r"\n([ \t]*)\Z", text[start:place]) for place in places]
    separator = f",{line_end}{indents[0][1]}" if indents[0] and all(indents) else ", "
    if number < len(names):
        return text[: places[number]] + name + separator + text[places[number] :]
    last = places[-1] + len(names[-1])
    return text[:last] + separator + name + text[last:]


def _with_statement(text: str, line: str, new: Statement, model: str) -> str:
    """It joins the section that shares most with its section in the model, or starts one."""
    sections, models = _sections(text), _sections(model)
    home = next(number for number, section in enumerate(models) if any(each.start == new.start for each in section))
    packages = {each.package for each in models[home]}
    section = max(sections, key=lambda section: len(packages & {each.package for each in section}))
    if any(each.package in packages for each in section):
        number = _place(_best_order(_STATEMENT_ORDERS, models + sections), section, new)
        place = section[number - 1].end if number else section[0].start
        return text[:place] + line + text[place:]
    above = {"__future__", *(each.package for section in models[:home] for each in section)}
    ends = [section[-1].end for section in sections if any(each.package in above for each in section)]
    place = max(ends, default=sections[0][0].start)
    return text[:place] + (_line_end(line) + line if ends else line + _line_end(line)) + text[place:]


def _sections(text: str) -> list[list[Statement]]:
    sections: list[list[Statement]] = []
    for each in _statements(text):
        if not sections or re.search(r"^\r?\n", text[sections[-1][-1].end : each.start], re.MULTILINE):
            sections.append([])
        sections[-1].append(each)
    return sections


def _line_end(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n"


def _by_type(name: str) -> str:
    """isort's order: constants, classes, the rest."""
    name = name.split()[0]
    return f"{0 if name.isupper() and len(name) > 1 else 1 if name[0].isupper() else 2}{name.lower()}"


def _by_origin(statement: Statement) -> str:
    return f"{'~' * statement.origin.startswith('.')}{statement.origin.lower()} "


_NAME_ORDERS: tuple[Callable[[str], str], ...] = (_by_type, str.lower, str)
_STATEMENT_ORDERS: tuple[Callable[[Statement], str], ...] = (
    lambda each: f"{bool(each.module):d}{_by_origin(each)}{each.names[0].lower()}",
    lambda each: f"{bool(each.module):d}{_by_origin(each)}{_by_type(each.names[0])}",
    lambda each: f"{_by_origin(each)}{bool(each.module):d}{each.names[0].lower()}",
    lambda each: f"{_by_origin(each)}{bool(each.module):d}{_by_type(each.names[0])}",
)


def _best_order(orders: Iterable[Callable[[T], str]], lists: list[list[T]]) -> Callable[[T], str]:
    """The one that the file itself follows most closely."""
    return min(orders, key=lambda key: sum(key(a) > key(b) for items in lists for a, b in pairwise(items)))


def _place(order: Callable[[T], str], items: list[T], new: T) -> int:
    """Where it is out of order with the fewest."""
    later = [order(item) > order(new) for item in items]
    return min(range(len(items) + 1), key=lambda place: sum(later[:place]) + later[place:].count(False))
