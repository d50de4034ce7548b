"""Splits a module into the pieces that become its units, and tells what kind each one is."""

import ast
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from backport_validators.python.imports import Import, bindings
from backport_validators.selection.scanning.mentions import (
    ALTERS,
    LOADERS,
    Function,
    Mentions,
    dotted,
    is_own_module,
    string_in,
)
from backport_validators.selection.scanning.tables import lazy_entries, take_registry_entries
from backport_validators.selection.scanning.units import MODULE_GETATTR, UnitKind

_CONTAINERS = ("dict", "list", "set", "defaultdict", "deque", "declarative_base")
_LITERALS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_SETTINGS = ("pytest_", "collect_ignore", "setup_module", "teardown_module", "setUpModule", "tearDownModule")


class Place(NamedTuple):
    """Where in the module's compound statements a piece stands."""

    conditions: tuple[ast.AST, ...] = ()  # what decides whether it runs
    context: tuple[ast.AST | str, ...] = ()  # what else makes it another piece if it changes
    is_certain: bool = True
    is_for_types: bool = False


class Piece(Struct):
    kind: UnitKind
    names: list[str]
    nodes: Sequence[ast.AST]
    place: Place
    imported: Sequence[str] = ()  # what an imported name may stand for
    loaded: Sequence[str] = ()
    keys: list[str] = []
    decorators: list[str] = []
    inner_decorators: list[str] = []
    calls: list[str] = []
    inner_calls: list[str] = []
    stores: list[str] = []


def pieces(body: Sequence[ast.stmt], place: Place, lazy_tables: Container[str]) -> Iterator[Piece]:
    """Yields the pieces of a block. `lazy_tables` are the names from which the module's `__getattr__` may import."""
    for node in body:
        if isinstance(node, Import):
            yield from _imports(node, place)
        elif isinstance(node, Function):
            yield _function(node, place)
        elif isinstance(node, ast.ClassDef):
            yield from _class(node, place)
        elif isinstance(node, ast.If) and _is_script_guard(node):
            yield Piece(UnitKind.FUNCTION, ["__main__"], [node], place)
        elif blocks := _blocks(node, place):
            yield from _loop_variables(node, place)
            for block, inner in blocks:
                yield from pieces(block, inner, lazy_tables)
        elif (found := lazy_entries(node))[0] in lazy_tables:
            yield from (Piece(UnitKind.LAZY_IMPORT, [name], [], place, homes, homes) for name, homes in found[1])
        else:
            yield from _simple(node, place)


def _imports(node: Import, place: Place) -> Iterator[Piece]:
    kind = UnitKind.LAZY_IMPORT if place.is_for_types else UnitKind.IMPORT
    for name, bound, loaded in bindings(node):
        yield Piece(UnitKind.EFFECT if bound.startswith("__future__.") else kind, [name], [], place, [bound], [loaded])


def _is_script_guard(node: ast.If) -> bool:
    match node.test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return not node.orelse
    return False


def _headers(node: ast.stmt) -> list[ast.AST]:
    fields = [getattr(node, field, None) for field in ("test", "target", "iter")]
    return [*filter(None, fields), *getattr(node, "items", ())]


def _blocks(node: ast.stmt, place: Place) -> list[tuple[list[ast.stmt], Place]]:
    """Returns the blocks of a compound statement, each with its place."""
    if isinstance(node, ast.Try | ast.TryStar):
        # Which statements of a `try` run depends on its whole body.
        caught = [handler.type for handler in node.handlers if handler.type]
        inner = place._replace(conditions=(*place.conditions, *caught), context=(*place.context, *node.body))
        others = [*(handler.body for handler in node.handlers), node.orelse, node.finalbody]
        later = [inner._replace(context=(*inner.context, str(n)), is_certain=False) for n in range(len(others))]
        return [(node.body, inner), *zip(others, later, strict=True)]
    if isinstance(node, ast.Match):
        tests = [test for case in node.cases for test in (case.pattern, case.guard) if test]
        inner = place._replace(conditions=(*place.conditions, node.subject, *tests), is_certain=False)
        return [(case.body, inner._replace(context=(*place.context, str(n)))) for n, case in enumerate(node.cases)]
    if not isinstance(node, ast.If | ast.For | ast.While | ast.With):
        return []
    inner = place._replace(conditions=(*place.conditions, *_headers(node)), is_certain=False)
    test = getattr(node, "test", None)
    options = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
    is_for_types = place.is_for_types or any(dotted(option).endswith("TYPE_CHECKING") for option in options)
    otherwise = inner._replace(context=(*place.context, "else"))
    return [(node.body, inner._replace(is_for_types=is_for_types)), (getattr(node, "orelse", []), otherwise)]


def _loop_variables(node: ast.stmt, place: Place) -> Iterator[Piece]:
    if names := _assigned(headers := _headers(node)):
        yield Piece(UnitKind.VALUE, names, headers, place, calls=_calls(headers))


def _function(node: Function, place: Place) -> Piece:
    piece = _definition(UnitKind.FUNCTION, node, [node], place)
    piece.calls = _calls([*node.args.defaults, *node.args.kw_defaults])
    options = {word.arg: word.value for call in node.decorator_list for word in getattr(call, "keywords", ())}
    is_automatic = "autouse" in options and getattr(options["autouse"], "value", True) is not False
    if node.name.startswith(_SETTINGS) or is_automatic or any("hookimpl" in name for name in piece.decorators):
        piece.kind = UnitKind.EFFECT
    elif any("fixture" in name for name in piece.decorators):
        piece.kind = UnitKind.FIXTURE
        piece.names += filter(None, [string_in(options.get("name"))])
    return piece


def _class(node: ast.ClassDef, place: Place) -> Iterator[Piece]:
    methods = [member for member in node.body if isinstance(member, Function)]
    node.body = [member for member in node.body if not isinstance(member, Function)]
    has_metaclass = any(word.arg == "metaclass" and "ABCMeta" not in dotted(word.value) for word in node.keywords)
    kind = UnitKind.REGISTRY if has_metaclass or any(map(_may_keep_subclasses, methods)) else UnitKind.CLASS
    piece = _definition(kind, node, [node], place)
    piece.calls = sorted(Mentions([*node.bases, *node.keywords]).names)
    piece.inner_calls = _calls(node.body)
    piece.inner_decorators = sorted({dotted(decorator) for method in methods for decorator in method.decorator_list})
    yield piece
    yield from (Piece(UnitKind.METHOD, [f"{node.name}.{method.name}"], [method], place) for method in methods)


def _definition(kind: UnitKind, node: Function | ast.ClassDef, nodes: list[ast.AST], place: Place) -> Piece:
    keys = [key for decorator in node.decorator_list for key in _registered_as(decorator)]
    return Piece(kind, [node.name], nodes, place, keys=keys, decorators=list(map(dotted, node.decorator_list)))


def _may_keep_subclasses(method: Function) -> bool:
    """Tells an `__init_subclass__` that does more than set attributes of the new class."""
    found = Mentions(method.body if method.name == "__init_subclass__" else ())
    does_more = any(dotted(call) != "super" for call in found.calls)
    return does_more or not all(name.startswith("cls.") and name[4:] in found.attributes for name in found.stores)


def _simple(node: ast.stmt, place: Place) -> Iterator[Piece]:
    value = getattr(node, "value", None)
    if isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(value, ast.Constant)):
        yield Piece(UnitKind.VALUE, ["__doc__"] if string_in(value) else [], [node], place)
        return
    target = getattr(node, "target", None) or getattr(node, "name", None)
    targets: list[ast.expr] = getattr(node, "targets", [target] if target else [])
    names, callee = _assigned(targets), dotted(value) if isinstance(node, ast.Expr) else ""
    if any(map(is_own_module, [*targets, *(getattr(value, "args", [])[:1] if callee == "setattr" else ())])):
        yield Piece(UnitKind.VALUE, [MODULE_GETATTR], [node], place)
        return
    if "globals" in (callee, *(dotted(target) for target in targets if isinstance(target, ast.Subscript))):
        yield Piece(UnitKind.EFFECT, [MODULE_GETATTR], [node], place)  # It may define or replace any name.
        return
    tables = [callee.removesuffix(".update")] if callee.endswith(".update") else names
    for key, item in take_registry_entries(value) if len(tables) == 1 else ():
        yield Piece(UnitKind.ALTERATION, [], [item, ast.Constant(key)], place, keys=[key], stores=tables)
    names += _assigned([part.target for part in ast.walk(node) if isinstance(part, ast.NamedExpr)])
    calls = _calls([value])
    stores = [*Mentions(targets).stores, *([callee] if "." in callee else ()), *filter(ALTERS.search, calls)]
    if not (targets or stores) or any(call.endswith(LOADERS) for call in calls) or "".join(names).startswith(_SETTINGS):
        kind = UnitKind.EFFECT
    elif not targets:
        kind = UnitKind.ALTERATION
    else:
        maker = dotted(value).rpartition(".")[2] if isinstance(value, ast.Call) else ""
        is_new = isinstance(value, _LITERALS) or maker in _CONTAINERS or maker.lstrip("_")[:1].isupper()
        kind = UnitKind.OBJECT if is_new else UnitKind.VALUE
    keys = [string_in(target.slice) or "" for target in targets if isinstance(target, ast.Subscript)]
    keys = keys if isinstance(value, ast.Name | ast.Attribute) else _registered_as(value)
    keys, deciding = list(filter(None, keys)), _calls(place.conditions)
    yield Piece(kind, names, [node], place, keys=keys, calls=calls, inner_calls=deciding, stores=stores)


def _registered_as(node: ast.expr | None) -> list[str]:
    """Returns the key of a call such as `register("key", ...)`."""
    is_registration = isinstance(node, ast.Call) and "regist" in dotted(node).lower()
    return [key] if is_registration and (key := string_in(next(iter(getattr(node, "args", ())), None))) else []


def _assigned(nodes: Sequence[ast.AST]) -> list[str]:
    inner = (child for node in nodes for child in ast.walk(node))
    return [node.id for node in inner if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)]


def _calls(nodes: Sequence[ast.AST | None]) -> list[str]:
    return sorted({dotted(call) for call in Mentions(nodes).calls} - {""})
