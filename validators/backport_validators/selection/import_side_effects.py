"""Finds what a statement alters when its module is imported, beside the names that it defines."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from backport_validators.selection.module_graph import ModuleGraph, absolute, prefixes
from backport_validators.selection.scanning.units import (
    CLASS_KINDS,
    DEFINITION_KINDS,
    EVERY_NAME,
    IMPORT_KINDS,
    MODULE_GETATTR,
    Unit,
    UnitKind,
)

# Decorators of other projects that keep what they are given, to call it later.
_REGISTERS = re.compile(
    "regist|receive|listen|hook|route|task|handle|connect|subscribe|signal|event|plugin|impl|overload_|_op$|\\.on(_|$)",
    re.IGNORECASE,
)
_PRIVATE = re.compile("_(?!_)")
_INERT = sys.stdlib_module_names | {"pytest", "typing_extensions"}
_OWNED = (UnitKind.FUNCTION, UnitKind.CLASS, UnitKind.REGISTRY, UnitKind.OBJECT)


class Node(NamedTuple):
    """Something that a change can affect: a top-level name of a file, or a marker such as ON_IMPORT."""

    path: str
    name: str


ON_IMPORT = "<import>"  # Importing the module does something else than it did.


class Definition(NamedTuple):
    node: Node
    unit: Unit
    whole: bool  # The name that led here is this very thing, and not an attribute of it.


class ImportSideEffects:
    def __init__(self, modules: ModuleGraph) -> None:
        self._modules = modules
        self._defined: dict[str, dict[str, list[Unit]]] = {}
        self._found: dict[tuple[str, str], list[Definition]] = {}
        self._resolving: set[Node] = set()
        self._altered_by: dict[tuple[Node, bool], set[Node | None]] = {}

    def of(self, path: str, unit: Unit) -> set[Node]:
        """Returns the names that a statement alters. Where they cannot be told, the module's import stands for them."""
        return {node or Node(path, ON_IMPORT) for node in self._of(path, unit)}

    def defined(self, path: str) -> dict[str, list[Unit]]:
        if path not in self._defined:
            names = self._defined[path] = {}
            for unit in self._modules.units(path):
                for name in unit.names:
                    names.setdefault(name, []).append(unit)
        return self._defined[path]

    def is_found_by_others(self, path: str, unit: Unit) -> bool:
        """Tells whether a definition that nothing names may act on import, as under a foreign decorator or base."""
        if unit.kind is UnitKind.VALUE and unit.calls:  # If private or made by our code, it is there for the call.
            return bool(_PRIVATE.match(unit.names[0]) or self.definitions(path, *unit.calls))
        bases = unit.calls if unit.kind is UnitKind.CLASS else []
        foreign = (name.partition(".")[0] for name in (*unit.decorators, *bases) if not self.definitions(path, name))
        return any(top[:1] not in ("", ":") and top not in _INERT for top in foreign) and not self.of(path, unit)

    def has_foreign_base(self, path: str, name: str) -> bool:
        """Tells whether a class descends from one of another project, other than an abstract one."""
        own = [(path, unit) for unit in self.defined(path).get(name, ())]
        line = [*own, *((base.node.path, base.unit) for _, unit in own for base in self.bases(path, unit))]
        bases = ((file, base) for file, unit in line for base in unit.calls if not base.startswith(("abc.", "typing")))
        return not all(self.definitions(file, base) for file, base in bases)

    def bases(self, path: str, unit: Unit) -> list[Definition]:
        """Returns all the ancestors of a class that the project defines."""
        found: dict[Node, Definition] = {}
        waiting = [(path, unit)]
        for file, child in waiting:
            for base in self.definitions(file, *child.calls):
                if base.node not in found and base.unit.kind is UnitKind.CLASS:
                    waiting.append((base.node.path, base.unit))
                found.setdefault(base.node, base)
        return list(found.values())

    def origins(self, node: Node) -> list[Unit]:
        """Returns the units that define a name, behind any re-exports."""
        return [definition.unit for definition in self.definitions(node.path, f":{node.name}")]

    def _of(self, path: str, unit: Unit) -> Iterator[Node | None]:
        """Yields what a statement alters. Here and below, None stands for something that cannot be told."""
        if unit.kind in (UnitKind.EFFECT, UnitKind.UNREADABLE):
            yield None
        for name in unit.decorators:
            yield from self._of_decorator(path, name)
        if unit.kind in CLASS_KINDS:
            yield from self._of_subclassing(path, unit)
            yield from self._of_calls(path, unit.inner_calls)
        elif unit.kind not in DEFINITION_KINDS:
            for name in unit.stores:
                yield from self._of_storing(path, name, called=name in unit.calls)
            yield from self._of_calls(path, unit.calls)
        if unit.kind is UnitKind.ALTERATION and not unit.keys:  # `extension.attach(app)` may alter either.
            yield from self._objects(path, unit)

    def _of_calls(self, path: str, names: list[str]) -> Iterator[Node | None]:
        for callee in self.definitions(path, *names):
            yield from self._of_calling(callee, as_decorator=False)
            is_method = callee.unit.kind is UnitKind.OBJECT and not callee.whole
            if is_method and self.bases(callee.node.path, callee.unit):
                yield callee.node  # A method may alter its object, if that is of a class of ours.

    def _of_decorator(self, path: str, name: str) -> Iterator[Node | None]:
        found = self.definitions(path, name)
        if not found and _REGISTERS.search(name):
            yield None
        for decorator in found:
            if decorator.unit.kind is UnitKind.VALUE:
                if not any(used.startswith("pytest.") for used in decorator.unit.uses):
                    yield None
            elif not decorator.whole or decorator.unit.kind is UnitKind.OBJECT:
                yield decorator.node
            yield from self._of_calling(decorator, as_decorator=True)

    def _of_subclassing(self, path: str, unit: Unit) -> Iterator[Node | None]:
        for node, base, _ in self.bases(path, unit):
            is_made = base.kind is not UnitKind.CLASS and not all(name.startswith("typing") for name in base.calls)
            if base.kind is UnitKind.REGISTRY:
                yield None
            elif is_made or any(name.endswith("DeclarativeBase") for name in base.calls):
                yield node  # A base that a call has made, as an ORM's is, may list its subclasses.

    def _of_storing(self, path: str, name: str, *, called: bool) -> Iterator[Node | None]:
        found = self.definitions(path, name)
        if not found:
            yield None
        for target in found:
            is_owned = target.unit.kind in _OWNED or MODULE_GETATTR in target.unit.names
            is_call = called and target.whole
            if not is_call:
                yield target.node
            if is_call or not is_owned:  # A value may be known by other names too.
                yield None

    def _of_calling(self, callee: Definition, *, as_decorator: bool) -> set[Node | None]:
        """Returns what a call alters. A decorator may also leave its argument in any object that it can reach."""
        key = callee.node, as_decorator
        if key not in self._altered_by:
            altered = self._altered_by[key] = set()
            for (path, _), unit, _ in self._called_from(callee):
                for name in unit.stores:
                    found = self.definitions(path, name)
                    altered.update(definition.node for definition in found)
                    # Most methods of a class never run on import, so what they do to other projects is left out.
                    if not found and name[0] != ":" and callee.unit.kind is UnitKind.FUNCTION:
                        altered.add(None)
                if as_decorator:
                    altered.update(self._objects(path, unit))
        return self._altered_by[key]

    def _called_from(self, callee: Definition) -> Iterator[Definition]:
        """Yields the code that a call may run. It follows functions, an object to its class, a class to its bases."""
        seen, waiting = {callee.node}, [callee]
        while waiting:
            (path, _), unit, _ = current = waiting.pop()
            following = self.definitions(path, *unit.calls)
            is_class = unit.kind in CLASS_KINDS
            methods = [each for each in self._modules.units(path) if is_class and each.owner == unit.names[0]]
            for part in (unit, *methods) if unit.kind in DEFINITION_KINDS else ():
                yield current._replace(unit=part)
                used = self.definitions(path, *part.uses)
                following += [definition for definition in used if definition.unit.kind is UnitKind.FUNCTION]
            waiting += [definition for definition in following if definition.node not in seen]
            seen.update(definition.node for definition in following)

    def _objects(self, path: str, unit: Unit) -> list[Node]:
        return [used.node for used in self.definitions(path, *unit.uses) if used.unit.kind is UnitKind.OBJECT]

    def definitions(self, path: str, *names: str) -> list[Definition]:
        """Returns the definitions of names that are used in `path`, behind any re-exports."""
        homes, files = [], self._modules.files  # each file that may define one, with the name inside that file
        for name in names:
            if name.startswith(":"):
                homes.append((path, name[1:]))
            else:
                name = absolute(name, path)
                for module in prefixes(name):
                    homes += [(file, name[len(module) + 1 :]) for file in files.get(module, ())]
        return [definition for home in homes for definition in self._definitions_in(*home)]

    def _definitions_in(self, file: str, name: str) -> list[Definition]:
        first, dot, rest = name.partition(".")
        words = self._modules.words
        if not first or not (file in words.having(first) or file in words.with_star_import):
            return []
        if (node := Node(file, first)) in self._resolving:  # Imports may form a cycle.
            return []
        if (file, name) not in self._found:
            self._resolving.add(node)
            found, defined = [], self.defined(file)
            for unit in defined.get(first) or defined.get(EVERY_NAME) or ():
                if unit.kind not in IMPORT_KINDS:
                    found.append(Definition(node, unit, not rest))
                    continue
                origins = unit.uses[: len(unit.loads)]  # The rest are its conditions.
                found += self.definitions(file, *(origin.replace("*", first) + dot + rest for origin in origins))
            self._found[file, name] = list({id(definition.unit): definition for definition in found}.values())
            self._resolving.remove(node)
        return self._found[file, name]
