"""Splits a module into its top-level statements, and tells what kind each one is."""

import re
from collections.abc import Iterator
from enum import IntEnum

from msgspec import Struct

from backport_validators.python.imports import bindings
from backport_validators.selection.scanning.lexer import DEFINITION, LexedSource, clauses, header_and_body, statements

_CHAIN = re.compile(r"(?<![\w.])[^\W\d][\w.]*+")
_CALL = re.compile(r"(?<![\w.])([^\W\d][\w.]*+)\(")
_IMPORT = re.compile(r"(?:from|import)\b")
_COMPOUND = re.compile(r"(?:if|try|for|while|with)\b")
_BOUND_IN_HEADER = re.compile(r"\bfor\b(.*?)\bin\b|\bas +(\w+)|(\w+) *:=", re.DOTALL)
_ONLY_FOR_TYPES = re.compile(r"if (?:\w+\.)?TYPE_CHECKING:")
_ONLY_AS_SCRIPT = re.compile(r'if __name__ == "(\d+)":')
_ASSIGNS = r"[ \t]*(?:[-+*/|&^%@]|//|<<|>>)?=(?!=)\s*"
_NAMES = re.compile(rf"(?:type +)?([\w, *]+|[(\[][\w,\s*]+[)\]])(?::[^=]+)?{_ASSIGNS}")
_PLACE = re.compile(rf"([\w.]+)(?:\[[^=\n]*\])?{_ASSIGNS}")
_DECLARATION = re.compile(r"(\w+) *:[^=]*$|del ([\w, ]+)$|(?:pass|\.\.\.)$")
ALTERS = re.compile(r"\.(?:add|append|connect|extend|insert|patch|set|subscribe|update|\w*register)(?:_\w+|default)?$")
_LOADS = ("import_module", "__import__", "importorskip")
_OBJECT = re.compile(r"[\[{]|(?:\w+\.)*(?:_?[A-Z]\w*|dict|list|set|defaultdict|deque|declarative_base)(?:\[.*\])?\(")
_DECORATOR = re.compile(r"^[ \t]*@[ \t]*([\w.]+)", re.MULTILINE)
_METACLASS = re.compile(r"metaclass *= *+(?!(?:abc\.)?ABCMeta)")
_STORES_IN_CLASS = re.compile(
    r"\.(?:(?<=cls\.)|(?<=\(self\)\.)|(?<=__class__\.))\w+(?:\[.*\] = |\.(?:add|append|setdefault|update)\()"
    r"|\.(?:add|append)\(self\)|\.\w++\[.*\] = self\n"
)
_ONLY_SETS_ATTRIBUTES = re.compile(
    r"\n([ \t]+)def __init_subclass__\(cls\b[^\n]*:"
    r'(?:\n\1[ \t]+(?:"\d+"|cls\.\w+ = [\w."]+|super\(\)\.__init_subclass__\([\w*, ]*\))(?=\n))++(?!\n\1[ \t])'
)
_FIXTURE_NAME = re.compile(r'\bname *= *"\d+"')
_AUTOUSE = re.compile(r"autouse *= *(?!False)")
_SETTINGS = ("pytest_", "collect_ignore", "setup_module", "teardown_module", "setUpModule", "tearDownModule")
MODULE_GETATTR = "__getattr__"


class StatementKind(IntEnum):
    FUNCTION = 0
    FIXTURE = 1
    CLASS = 2
    REGISTRY = 3  # a class that hears of each subclass
    OBJECT = 4  # a value made on the spot, and so known by no other name
    VALUE = 5
    IMPORT = 6
    HINT = 7  # an import for type checkers only
    ALTERATION = 8  # a statement whose whole effect is on what it stores in
    EFFECT = 9  # one whose effect cannot be told, or one that pytest applies unasked
    DOCTESTS = 10


FUNCTION_KINDS = frozenset({StatementKind.FUNCTION, StatementKind.FIXTURE})
CLASS_KINDS = frozenset({StatementKind.CLASS, StatementKind.REGISTRY})
DEFINITION_KINDS = FUNCTION_KINDS | CLASS_KINDS
VALUE_KINDS = frozenset({StatementKind.OBJECT, StatementKind.VALUE})
IMPORT_KINDS = frozenset({StatementKind.IMPORT, StatementKind.HINT})


class StatementShape(Struct):
    kind: StatementKind
    names: list[str]
    code: str
    conditions: str = ""  # the headers that it stands under
    context: str = ""  # the whole compound statement
    imported: tuple[str, str] | None = None  # what the name stands for, and what is loaded
    decorators: list[str] = []
    inner_decorators: list[str] = []
    calls: list[str] = []
    inner_calls: list[str] = []
    stores: list[str] = []

    @property
    def is_definition(self) -> bool:
        return self.kind in DEFINITION_KINDS


def shapes(source: LexedSource, block: str) -> Iterator[StatementShape]:
    for statement in statements(block):
        if statement[0] == "@" or DEFINITION.match(statement):
            yield _definition(source, statement)
        elif statement.startswith("match ") and header_and_body(statement)[1]:
            yield StatementShape(StatementKind.EFFECT, [], statement)
        elif _COMPOUND.match(statement):
            yield from _compound(source, statement, block[: len(block) - len(block.lstrip())])
        else:
            for piece in filter(None, map(str.strip, statement.split(";"))):
                yield from _simple(piece)


def _compound(source: LexedSource, statement: str, indentation: str) -> Iterator[StatementShape]:
    parts = [header_and_body(clause) for clause in clauses(indentation + statement)]
    script = _ONLY_AS_SCRIPT.match(statement)
    if script and source.strings[int(script[1])] == "__main__" and len(parts) == 1:
        yield StatementShape(StatementKind.FUNCTION, ["__main__"], statement)
        return
    if not all(body for _, body in parts):
        yield StatementShape(StatementKind.EFFECT, [], statement)
        return
    headers = "\n".join(header for header, _ in parts)
    bound = _CHAIN.findall(" ".join(" ".join(groups) for groups in _BOUND_IN_HEADER.findall(headers)))
    inner = [StatementShape(StatementKind.VALUE, bound, "", calls=_CALL.findall(headers))] if bound else []
    for header, body in parts:
        for shape in shapes(source, body):
            if shape.kind is StatementKind.IMPORT and _ONLY_FOR_TYPES.match(header):
                shape.kind = StatementKind.HINT
            inner.append(shape)
    for shape in inner:
        shape.conditions = f"{headers}\n{shape.conditions}"
        # Which statements of a `try` run depends on the others.
        shape.context = statement if statement.startswith("try") else _clause_of(shape, parts) + shape.context
        yield shape


def _clause_of(shape: StatementShape, parts: list[tuple[str, str]]) -> str:
    """Returns a key that tells apart one statement under different clauses."""
    mark = shape.names[0] if shape.imported else shape.code
    return "".join(f"{header}+" if mark in body else header for header, body in parts)


def _definition(source: LexedSource, statement: str) -> StatementShape:
    match = DEFINITION.search(statement)
    if not match:
        return StatementShape(StatementKind.EFFECT, [], statement)
    above, names = statement[: match.start()], [match[2]]
    shape = StatementShape(StatementKind.FUNCTION, names, statement, decorators=_DECORATOR.findall(above))
    header, body = header_and_body(statement[match.end() :])
    shape.calls = _CALL.findall(header) if "=" in header else []
    if match[1] == "class":
        shape.inner_decorators = _DECORATOR.findall(body) if "@" in body else []
        is_registry = _may_keep_subclasses(body or header) or _METACLASS.search(header)
        shape.kind = StatementKind.REGISTRY if is_registry else StatementKind.CLASS
        shape.calls = _CHAIN.findall(header)
        indentation = body[: len(body) - len(body.lstrip())]
        shape.inner_calls = re.findall(rf"\n{indentation}(?:\w++(?::[^=\n]++| *+)= *+)?([\w.]++)\(", f"\n{body}")
        shape.stores = names if _STORES_IN_CLASS.search(body) else []
    elif names[0].startswith(_SETTINGS) or _AUTOUSE.search(above) or "hookimpl" in above:
        shape.kind = StatementKind.EFFECT
    elif "fixture" in above:
        shape.kind = StatementKind.FIXTURE
        names += source.literals(" ".join(_FIXTURE_NAME.findall(above)))
    return shape


def _may_keep_subclasses(body: str) -> bool:
    """Tells whether a class has an `__init_subclass__` that does more than set attributes of the new class."""
    return "__init_subclass__" in body and "__init_subclass__" in _ONLY_SETS_ATTRIBUTES.sub("", f"\n{body}")


def _simple(code: str) -> Iterator[StatementShape]:
    if _IMPORT.match(code):
        for name, bound, loaded in bindings(code):
            kind = StatementKind.EFFECT if bound.startswith("__future__.") else StatementKind.IMPORT
            yield StatementShape(kind, [name], "", imported=(bound, loaded))
    elif re.fullmatch(r'[rRuU]?"\d+"', code):
        yield StatementShape(StatementKind.VALUE, ["__doc__"], code)
    elif match := _DECLARATION.match(code):
        yield StatementShape(StatementKind.VALUE, _CHAIN.findall(match[1] or match[2] or ""), code)
    else:
        yield _assignment_or_call(code)


def _assignment_or_call(code: str) -> StatementShape:
    names, stores, position = [], [], 0
    while match := _NAMES.match(code, position) or _PLACE.match(code, position):
        if match.re is _NAMES:
            names += _CHAIN.findall(match[1])
        elif "modules[__name__]" in match[0]:
            names.append(MODULE_GETATTR)
        else:
            stores.append(match[1])
        position = match.end()
    calls = _CALL.findall(code, position)
    if not position and (match := _CALL.match(code)) and "." in match[1]:
        stores.append(match[1])
    if not (position or stores) or any(call.endswith(_LOADS) for call in calls) or "".join(names).startswith(_SETTINGS):
        return StatementShape(StatementKind.EFFECT, names, code)
    stores += [call for call in calls if ALTERS.search(call)]
    if not position:
        return StatementShape(StatementKind.ALTERATION, names, code, calls=calls, stores=stores)
    kind = StatementKind.OBJECT if _OBJECT.match(code, position) else StatementKind.VALUE
    return StatementShape(kind, names, code, calls=calls, stores=stores)
