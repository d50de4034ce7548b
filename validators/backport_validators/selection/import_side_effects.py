"""What a statement alters when its module is imported, beside the names that it defines."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from backport_validators.selection.module_graph import ModuleGraph, absolute, prefixes
from backport_validators.selection.scanning.module_summary import EVERY_NAME, Unit
from backport_validators.selection.scanning.statements import MODULE_GETATTR, StatementKind

# Decorators of other projects that keep what they are given, to call it later.
_REGISTERS = re.compile(
    "regist|receive|listen|hook|route|task|handle|connect|subscribe|signal|event|plugin|impl|overload_|_op$|\\.on(_|$)",
    re.IGNORECASE,
)
_PRIVATE = re.compile("_(?!_)")
_INERT = sys.stdlib_module_names | {"pytest", "typing_extensions"}
_OWNED = (StatementKind.FUNCTION, StatementKind.CLASS, StatementKind.REGISTRY, StatementKind.OBJECT)


class Node(NamedTuple):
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
        self._altered_by: dict[tuple[Node, bool], set[Node | None]] = {}

    def of(self, path: str, unit: Unit) -> set[Node]:
        """The names that it alters. Where they cannot be told, the import of the module stands for them."""
        return {each or Node(path, ON_IMPORT) for each in self._of(path, unit)}

    def defined(self, path: str) -> dict[str, list[Unit]]:
        if path not in self._defined:
            names = self._defined.setdefault(path, {})
            for unit in self._modules.outlines([path]).get(path, ()):
                for name in unit.names:
                    names.setdefault(name, []).append(unit)
        return self._defined[path]

    def is_found_by_others(self, path: str, unit: Unit) -> bool:
        """For what nothing names: whether it is there for a call's effect, or another project may keep it."""
        if unit.kind is StatementKind.VALUE and unit.calls:
            return bool(_PRIVATE.match(unit.names[0])) or any(self._definitions(path, each) for each in unit.calls)
        outside = unit.calls if unit.kind is StatementKind.CLASS else []
        foreign = (each.partition(".")[0] for each in (*unit.decorators, *outside) if not self._definitions(path, each))
        return any(each[:1] not in ":" and each not in _INERT for each in foreign) and not self.of(path, unit)

    def bases(self, path: str, unit: Unit) -> list[Definition]:
        """All the ancestors of a class that the project defines."""
        found: dict[Node, Definition] = {}
        waiting = [(path, unit)]
        for file, child in waiting:
            for base in (each for name in child.calls for each in self._definitions(file, name)):
                if base.node not in found:
                    found[base.node] = base
                    waiting += [(base.node.path, base.unit)] if base.unit.kind is StatementKind.CLASS else []
        return list(found.values())

    def origins(self, node: Node) -> list[Unit]:
        """The statements that define a name, behind any re-exports."""
        return [each.unit for each in self._definitions(node.path, f":{node.name}")]

    def _of(self, path: str, unit: Unit) -> Iterator[Node | None]:
        if unit.kind is StatementKind.EFFECT:
            yield None
        for name in unit.decorators:
            yield from self._of_decorator(path, name)
        if unit.kind in (StatementKind.CLASS, StatementKind.REGISTRY):
            yield from self._of_subclassing(path, unit)
            yield from self._of_calls(path, unit.inner_calls)
        elif unit.kind > StatementKind.REGISTRY:
            for name in unit.stores:
                yield from self._of_storing(path, name, called=name in unit.calls)
            yield from self._of_calls(path, unit.calls)
        if unit.kind is StatementKind.ALTERATION:  # `extension.attach(app)` may alter either.
            yield from self._objects(path, unit)

    def _of_calls(self, path: str, names: list[str]) -> Iterator[Node | None]:
        for callee in (each for name in names for each in self._definitions(path, name)):
            yield from self._of_calling(callee, as_decorator=False)
            # A method may alter its object, if that is of a class of ours.
            if (
                callee.unit.kind is StatementKind.OBJECT
                and not callee.whole
                and self.bases(callee.node.path, callee.unit)
            ):
                yield callee.node

    def _of_decorator(self, path: str, name: str) -> Iterator[Node | None]:
        found = self._definitions(path, name)
        if not found and _REGISTERS.search(name):
            yield None
        for each in found:
            if each.unit.kind is StatementKind.VALUE:
                yield from () if any(name.startswith("pytest.") for name in each.unit.uses) else [None]
            elif not each.whole or each.unit.kind is StatementKind.OBJECT:
                yield each.node
            yield from self._of_calling(each, as_decorator=True)

    def _of_subclassing(self, path: str, unit: Unit) -> Iterator[Node | None]:
        for base in self.bases(path, unit):
            if base.unit.kind is StatementKind.REGISTRY:
                yield None
            elif base.unit.kind is not StatementKind.CLASS and any(
                not each.startswith("typing") for each in base.unit.calls
            ):
                yield base.node  # A base that a call has made, as an ORM's is, may list its subclasses.
            elif any(each.endswith("DeclarativeBase") for each in base.unit.calls):
                yield base.node

    def _of_storing(self, path: str, name: str, *, called: bool) -> Iterator[Node | None]:
        found = self._definitions(path, name)
        if not found:
            yield None
        for each in found:
            is_owned = each.unit.kind in _OWNED or MODULE_GETATTR in each.unit.names
            yield each.node if is_owned and not (called and each.whole) else None

    def _of_calling(self, callee: Definition, *, as_decorator: bool) -> set[Node | None]:
        """A decorator may leave its argument in any object that it can reach."""
        key = callee.node, as_decorator
        if key not in self._altered_by:
            altered = self._altered_by[key] = set()
            for (path, _), unit, _ in self._called_from(callee):
                for name in unit.stores:
                    found = self._definitions(path, name)
                    # Most methods of a class never run on import, so what they do to other projects is left out.
                    is_foreign = name[0] != ":" and callee.unit.kind is StatementKind.FUNCTION
                    altered.update([each.node for each in found] or [None] * is_foreign)
                altered.update(self._objects(path, unit) if as_decorator else ())
        return self._altered_by[key]

    def _called_from(self, callee: Definition) -> Iterator[Definition]:
        """Follows functions, an object to its class, and a class to its bases."""
        seen, waiting = {callee.node}, [callee]
        while waiting:
            (path, _), unit, _ = current = waiting.pop()
            following = [each for name in unit.calls for each in self._definitions(path, name)]
            if unit.kind <= StatementKind.REGISTRY:
                yield current
                used = (each for name in unit.uses for each in self._definitions(path, name))
                following += [each for each in used if each.unit.kind is StatementKind.FUNCTION]
            waiting += [each for each in following if each.node not in seen]
            seen.update(each.node for each in following)

    def _objects(self, path: str, unit: Unit) -> Iterator[Node]:
        used = (each for name in unit.uses for each in self._definitions(path, name))
        return (each.node for each in used if each.unit.kind is StatementKind.OBJECT)

    def _definitions(self, path: str, name: str, seen: frozenset[Node] = frozenset()) -> list[Definition]:
        """Where a name that is used in `path` is defined, behind any re-exports."""
        if name.startswith(":"):
            homes = [(path, name[1:])]
        else:
            name, files = absolute(name, path), self._modules.files
            homes = [(file, name[len(each) + 1 :]) for each in prefixes(name) for file in files.get(each, ())]
        found = []
        for file, inside in homes:
            first, dot, rest = inside.partition(".")
            node = Node(file, first)
            if not first or node in seen:
                continue
            defined = self.defined(file)
            for unit in defined.get(first) or defined.get(EVERY_NAME) or ():
                if unit.kind not in (StatementKind.IMPORT, StatementKind.HINT):
                    found.append(Definition(node, unit, not rest))
                    continue
                for origin in unit.loads if unit.names == [EVERY_NAME] else unit.uses:
                    found += self._definitions(file, origin.replace("*", first) + dot + rest, seen | {node})
        return found
