"""Outlines a module as its units: the names that each defines, and those that it uses."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from backport_validators.python.imports import absolute_name, bindings
from backport_validators.python.parsing import parse_module
from backport_validators.selection.scanning import units
from backport_validators.selection.scanning.mentions import ALTERS, LOADERS, Function, Mentions, dotted, string_in
from backport_validators.selection.scanning.statements import Piece, Place, pieces
from backport_validators.selection.scanning.strings import imported_in, named_modules, spaced, tokens, words_of
from backport_validators.selection.scanning.units import EVERY_NAME, MODULE_GETATTR, SUBCLASSES, Unit, UnitKind

DJANGO_APPS = "INSTALLED_APPS"
STARTING_PROCESSES = ("subprocess", "pexpect", "os.popen", "os.system")
# These act on the annotations of plain functions and of methods.
_ANNOTATION_READERS = (
    *(b"fastapi", b"typer", b"get_type_hints", b"import inject", b"beartype", b"typeguard", b"__annotations__"),
    *(b"validate_call", b"dispatchmethod", b"Annotated"),
)
_RUNNING_CODE = (b"subprocess", b"pexpect", b"os.system", b"os.popen", b"exec(", b"def test", b"pytest")
_SEARCHES = (*LOADERS, "iter_modules", "walk_packages", ".attach", "LazyModule")
_OWN_PLACE = frozenset({"__name__", "__package__", "__path__", "__file__", "__spec__"})
LISTING_FUNCTIONS = frozenset({"listdir", "iterdir", "scandir", "walk", "glob", "iglob", "rglob"})
_LONGEST_LABEL = 100


def outline(source: bytes, *, with_digests: bool = False) -> list[Unit]:
    module = parse_module(source)
    try:
        if module:
            return list(_UnitReader(module, source, with_digests).units())
    except (RecursionError, ValueError):  # It nests too deeply, or has a number too long to be written out.
        pass
    return [Unit(UnitKind.UNREADABLE, [], digest=source.hex() if with_digests else "")]


class _UnitReader:
    def __init__(self, module: ast.Module, source: bytes, with_digests: bool) -> None:
        self._with_digests = with_digests
        self._reads_annotations = any(word in source for word in _ANNOTATION_READERS)
        self._may_use_fixtures = b"def test" in source or b"fixture" in source or b"pytest" in source
        self._may_run_code = any(word in source for word in _RUNNING_CODE)
        self._examples = _examples(module) if b">>>" in source else ""
        whole = Mentions([module] if any(word.encode() in source for word in (*LOADERS, DJANGO_APPS)) else ())
        self._computes_names = DJANGO_APPS in whole.names or any(_is_computed(call, LOADERS) for call in whole.calls)
        self._pieces = list(pieces(module.body, Place(), _lazy_tables(module, source)))
        self._has_lazy_imports = any(piece.kind is UnitKind.LAZY_IMPORT for piece in self._pieces)
        self._used: set[str] = set()
        self._meanings: dict[str, set[str]] = defaultdict(set)
        for piece in self._pieces:
            for name in piece.names:
                self._meanings[name].update(piece.imported)
                if not piece.imported or piece.place.conditions:
                    self._meanings[name].add(f":{name}")

    def units(self) -> Iterator[Unit]:
        found = [self._import(piece) if piece.imported else self._unit(piece) for piece in self._pieces]
        for unit, piece in zip(found, self._pieces, strict=True):
            unit.is_needed = bool(piece.imported) and unit.names[0] in self._used
            unit.line = getattr(piece.nodes[0], "lineno", 0) if piece.nodes else 0
            if self._with_digests:
                parts = (*piece.nodes, *piece.place.conditions, *piece.place.context, *unit.names, *unit.uses)
                parts += tuple(piece.stores)  # An entry may move to another table.
                unit.digest = " ".join([*unit.loads, *(ast.dump(x) if isinstance(x, ast.AST) else x for x in parts)])
        yield from found
        if self._examples:
            used = [*imported_in(self._examples), *self._resolved(tokens(self._examples))]
            yield Unit(UnitKind.DOCTESTS, [], used, used, f" {EVERY_NAME} ")

    def _import(self, piece: Piece) -> Unit:
        uses = [*piece.imported, *self._resolved(Mentions(piece.place.conditions).names)]
        is_certain = piece.place.is_certain and piece.kind is not UnitKind.LAZY_IMPORT
        return Unit(piece.kind, piece.names, uses, list(piece.loaded), is_certain=is_certain)

    def _unit(self, piece: Piece) -> Unit:
        found = Mentions([*piece.place.conditions, *piece.nodes], reads_annotations=self._reads_annotations)
        is_definition = piece.kind in units.DEFINITION_KINDS
        is_list_of_names = piece.names in (["__all__"], ["pytest_plugins"])
        loads = set() if is_list_of_names else self._loaded_by_name(found)
        hidden = _hidden_by_parameters(piece)
        if piece.names == [MODULE_GETATTR] and not is_definition and self._has_lazy_imports:
            loads.discard(".")  # Its table has told what it loads.
        names = {name for name in found.names if name.partition(".")[0] not in hidden} if hidden else found.names
        names = names | self._names_in_annotations(found) | self._names_in_strings(found, is_list_of_names)
        uses, inner = set(loads), defaultdict[str, set[str]](set)
        roots = {name.partition(".")[0] for name in names} if found.imports and is_definition else set()
        for name, bound, loaded in (binding for statement in found.imports for binding in bindings(statement)):
            inner[name].add(bound)
            loads.add(loaded)
            if name not in roots:  # What it imports for others or for the effect, it may need all of.
                uses.add(loaded.removesuffix(".*"))
        uses.update(self._resolved(names, inner))
        if found.reads_own_names or not (is_definition or {"locals", "vars"}.isdisjoint(names)):
            uses.add(f":{EVERY_NAME}")
        if is_definition:
            stores = self._resolved([*found.stores, *filter(ALTERS.search, found.names)], inner)
            stores += [f":{piece.names[0].partition('.')[0]}"] if _stores_in_class(piece, found) else []
        else:
            stores = self._resolved(piece.stores, unknown=True)
        attributes = found.attributes | self._methods_named_bare(piece, found)
        words = (text for text in found.strings if len(text) < _LONGEST_LABEL and " " not in text)
        short = filter(str.isprintable, words)  # A lone surrogate can be neither stored nor searched for.
        return Unit(
            piece.kind,
            _served_names(piece, found),
            sorted(uses),
            sorted(loads),
            spaced(self._words(piece, found)),
            spaced([*(f".{name}" for name in attributes), *(f"={text}" for text in short)]),
            list(filter(str.isprintable, piece.keys)),
            self._resolved(piece.decorators, unknown=True) + self._resolved(piece.inner_decorators),
            self._resolved(piece.calls),
            stores,
            self._resolved(piece.inner_calls),
        )

    def _methods_named_bare(self, piece: Piece, found: Mentions) -> set[str]:
        """Returns the methods that the body of their class names, as `size = property(measure)` does."""
        if piece.kind in units.CLASS_KINDS:
            names = {name.partition(".")[0] for name in found.names}
        elif piece.kind is UnitKind.METHOD and isinstance(method := piece.nodes[0], Function):
            names = _names_in_signature(method)
        else:
            return set()
        return {name for name in names if f"{piece.names[0].partition('.')[0]}.{name}" in self._meanings}

    def _loaded_by_name(self, found: Mentions) -> set[str]:
        """Returns the modules that strings may name, with "." if the code may load any module beside its own."""
        loads = set(named_modules(found.strings, any_word=self._computes_names or "-m" in found.strings))
        for text in found.strings if self._may_run_code else ():
            loads.update(imported_in(text) if "import " in text else ())
        for call in found.calls:
            if (getattr(call.func, "attr", "") or getattr(call.func, "id", "")) in LOADERS and call.args:
                name, *more = map(string_in, [*call.args, *(word.value for word in call.keywords)])
                package = more[0] if more else None
                loads.update([absolute_name(name, package) if package else name] if name else ())
        if not _OWN_PLACE.isdisjoint(name.partition(".")[0] for name in found.names):
            loads.update("." for call in found.calls if _is_computed(call, _SEARCHES))
        return loads

    def _names_in_annotations(self, found: Mentions) -> set[str]:
        """Returns the dotted ones, which fail on import if they are gone. Whoever has an object had to make it."""
        names = Mentions(found.annotations).names
        self._used |= names
        return {name for name in names if "." in name}

    def _names_in_strings(self, found: Mentions, is_list_of_names: bool) -> set[str]:
        """Returns forward references, names for `getattr`, and parameters, which may be imported fixtures."""
        texts = (text for text in found.strings if text.isidentifier() or ("[" in text and "\n" not in text))
        quoted = [] if is_list_of_names else tokens(" ".join(texts))
        named = {word for word in quoted if word[0].isupper() or f":{word}" in self._meanings.get(word, ())}
        return named | found.parameters if self._may_use_fixtures else named

    def _words(self, piece: Piece, found: Mentions) -> set[str]:
        words = words_of(found.strings, may_be_commands=self._may_run_code)
        words.update([] if LISTING_FUNCTIONS.isdisjoint(found.attributes) else [units.LISTING])
        if self._may_use_fixtures:
            words |= found.parameters
        if "getfixturevalue" in found.attributes and any(_is_computed(call, ("fixturevalue",)) for call in found.calls):
            words.add(EVERY_NAME)
        if piece.names == ["pytest_plugins"] and (len(found.names) > 1 or found.calls):
            words.add(EVERY_NAME)
        if SUBCLASSES in found.attributes:
            # `Base.__subclasses__` for each class that is asked, or the bare word if the class cannot be told.
            own = piece.names[0].partition(".")[0] if piece.kind is UnitKind.METHOD else "cls"
            asked = [name.replace("cls.", f"{own}.") for name in found.names if name.endswith(SUBCLASSES)]
            for known in [self._resolved([name]) for name in asked] or [[]]:
                words.update([".".join(name.lstrip(":").split(".")[-2:]) for name in known] or [SUBCLASSES])
        return words

    def _resolved(
        self, names: Iterable[str], inner: Mapping[str, set[str]] = {}, *, unknown: bool = False
    ) -> list[str]:
        """Returns what names stand for. `inner` has a function's own imports; `unknown` keeps builtins and the like."""
        found = []
        meanings, keeps_others = self._meanings, unknown or EVERY_NAME in self._meanings
        for name in names:
            root = name.partition(".")[0]
            if root in meanings or root in inner:
                self._used.add(root)
                found += [meaning + name[len(root) :] for meaning in (*meanings.get(root, ()), *inner.get(root, ()))]
            elif keeps_others:
                found.append(f":{name}")
        return sorted(found)


def _is_computed(call: ast.Call, callees: tuple[str, ...]) -> bool:
    """Tells a call of one of these functions whose first argument is not written on the spot."""
    return dotted(call).endswith(callees) and not (call.args and string_in(call.args[0]))


def _hidden_by_parameters(piece: Piece) -> set[str]:
    function = piece.nodes[0]
    if not isinstance(function, Function):
        return set()
    parameters = {parameter.arg for parameter in (*function.args.args, *function.args.kwonlyargs)}
    return parameters - _names_in_signature(function)


def _names_in_signature(function: Function) -> set[str]:
    """Returns the names that are looked up outside the function: in its decorators, defaults and annotations."""
    return {name.partition(".")[0] for name in Mentions([*function.decorator_list, function.args]).names}


def _stores_in_class(piece: Piece, found: Mentions) -> bool:
    """Tells a method that may keep something in its class, as a list of all instances does."""
    if piece.kind is not UnitKind.METHOD:
        return False
    altered = [*found.stores, *filter(ALTERS.search, found.names)]
    keeping = (call for call in found.calls if getattr(call.func, "attr", "") in ("add", "append"))
    keeps_itself = any([getattr(argument, "id", "") for argument in call.args] == ["self"] for call in keeping)
    return keeps_itself or any(name.startswith(("cls.", "self.__class__.")) for name in altered)


def _served_names(piece: Piece, found: Mentions) -> list[str]:
    """Returns the piece's names. A `__getattr__` that looks nothing up serves only the names that it quotes."""
    if piece.names != [MODULE_GETATTR] or piece.kind is not UnitKind.FUNCTION or not found.imports:
        return piece.names
    tests = [node.test for node in ast.walk(piece.nodes[0]) if isinstance(node, ast.If)]
    compared = Mentions(tests)
    is_plain = compared.names <= found.parameters and {"getattr", "globals", "locals"}.isdisjoint(found.names)
    return (sorted(filter(str.isidentifier, compared.strings)) if is_plain else []) or piece.names


def _lazy_tables(module: ast.Module, source: bytes) -> set[str]:
    """Returns the names that are used by the code which imports on demand, if the module has any."""
    if b"__getattr__" not in source and b"modules[__name__]" not in source:
        return set()
    branches = (node for branch in module.body if isinstance(branch, ast.If) for node in (*branch.body, *branch.orelse))
    for node in (*module.body, *branches):
        is_replaced = isinstance(node, ast.Assign) and dotted(node.targets[0]) == "sys.modules"
        if is_replaced or getattr(node, "name", "") == MODULE_GETATTR:
            found = Mentions([node])
            if is_replaced or any(dotted(call).endswith(LOADERS) for call in found.calls):
                return {name.partition(".")[0] for name in found.names}
    return set()


def _examples(module: ast.Module) -> str:
    """Returns the docstrings that hold doctests."""
    owners: list[ast.Module | ast.ClassDef | Function] = [module]
    for owner in owners:
        owners += [node for node in owner.body if isinstance(node, ast.ClassDef | Function)]
    texts = (ast.get_docstring(owner, clean=False) for owner in owners)
    return "\n".join(text for text in texts if text and ">>>" in text)
