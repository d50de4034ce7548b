"""Finds the units that use a name. A file is parsed only when a question may concern it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backport_validators.selection.module_graph import ModuleGraph, is_unreadable, prefixes
from backport_validators.selection.scanning.units import EVERY_NAME, IMPORT_KINDS, Unit

_EXPOSING = re.compile(r"\.__(?:dict|path|file|name|all|spec)__.*")  # These lead to every name of a module.
USES = "uses"  # the verb of a use by name


class Use(NamedTuple):
    path: str
    unit: Unit
    verb: str = USES

    @property
    def is_import(self) -> bool:
        return self.unit.kind in IMPORT_KINDS


class ReverseIndex:
    """Each answer includes the files that do not parse, if they have the words that were asked for."""

    def __init__(self, modules: ModuleGraph) -> None:
        self._modules = modules
        self._read: set[str] = set()
        self._unreadable: dict[str, Use] = {}
        self._exactly: dict[str, list[Use]] = defaultdict(list)
        self._inside: dict[str, list[Use]] = defaultdict(list)
        self._loading: dict[str, list[Use]] = defaultdict(list)
        self._locally: dict[tuple[str, str], list[Use]] = defaultdict(list)

    def in_module(self, path: str, name: str) -> list[Use]:
        self._index([path])
        return [*self._locally.get((path, name), ()), *self._locally.get((path, EVERY_NAME), ())]

    def of(self, module: str, name: str = "") -> list[Use]:
        """Returns the uses of a module or of one of its names, or of anything inside that."""
        files = self._modules.naming(module)
        unreadable = self._index(files & self._modules.words.having(name) if name else files)
        return [*self._inside.get(f"{module}.{name}" if name else module, ()), *unreadable]

    def by_name(self, module: str) -> dict[str, list[Use]]:
        """Returns the uses of each name that is asked of a module, apart from its submodules."""
        self._index(self._modules.naming(module))
        asked = (name for name in self._inside if name.rpartition(".")[0] == module and name not in self._modules.files)
        return {name.rpartition(".")[2]: list(self._inside[name]) for name in asked if not name.endswith("*")}

    def loading(self, module: str) -> list[Use]:
        self._index(self._modules.naming(module))
        return list(self._loading.get(module, ()))

    def star_imports(self, module: str) -> list[Use]:
        self._index(self._modules.naming(module) & self._modules.words.with_star_import)
        return list(self._exactly.get(f"{module}.*", ()))

    def wholesale(self, module: str) -> Iterator[Use]:
        """Yields the code that may use anything in a module: it passes it around or quotes its name."""
        unreadable = self._index(self._modules.holding(module))
        yield from [use._replace(verb="may use") for use in (*self._exactly.get(module, ()), *unreadable)]

    def with_word(self, word: str, verb: str, among: Iterable[str] | None = None) -> Iterator[Use]:
        """Yields the units that have a word in a string."""
        for path in sorted(self._modules.words.having(word) if among is None else among):
            units = self._modules.units(path)
            yield from (Use(path, unit, verb) for unit in units if f" {word} " in unit.words or is_unreadable(unit))

    def with_label(self, label: str, verb: str, among: Iterable[str]) -> Iterator[Use]:
        for path in sorted(among):
            yield from (Use(path, unit, verb) for unit in self._modules.units(path) if f" {label} " in unit.labels)

    def _index(self, paths: Iterable[str]) -> list[Use]:
        """Adds the uses in these files to the index, and returns those of the files that do not parse."""
        wanted = set(paths)
        for path in sorted(wanted - self._read):
            self._read.add(path)
            for unit in self._modules.units(path):
                self._add(Use(path, unit))
        return [use for path, use in self._unreadable.items() if path in wanted]

    def _add(self, use: Use) -> None:
        path, unit, _ = use
        if is_unreadable(unit):
            self._unreadable[path] = use
        for name in unit.uses:
            if name.startswith(":"):
                self._locally[path, name[1:].partition(".")[0]].append(use)
        is_package = path.endswith("__init__.py")
        for name in self._modules.own(path, unit.uses):
            if not (is_package and self._is_own_submodule(use, name)):
                self._exactly[_EXPOSING.sub("", name) if "__" in name else name].append(use)
                for prefix in prefixes(name):
                    self._inside[prefix].append(use)
        for name in self._modules.own(path, unit.loads):
            for prefix in prefixes(name):
                self._loading[prefix].append(use)

    def _is_own_submodule(self, use: Use, name: str) -> bool:
        """Tells `from . import core` in a package, which gives `package.core` no other meaning than it had."""
        package, _, last = name.rpartition(".")
        return use.is_import and use.unit.names == [last] and use.path in self._modules.files.get(package, ())
