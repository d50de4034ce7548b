"""Finds the statements and files that a change touches, from which `propagation` starts."""

import sys
from difflib import SequenceMatcher
from functools import lru_cache, partial
from posixpath import basename, dirname

from backport_validators.python.project_layout import folders_of
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import ADDED, AS_FILE, CHANGED, REMOVED, Link, Propagation
from backport_validators.selection.scanning.outline import outline
from backport_validators.selection.scanning.strings import DOCUMENTATION
from backport_validators.selection.scanning.units import EVERY_NAME, Unit, UnitKind
from backport_validators.system.git_trees import Change, is_within


@lru_cache(maxsize=1)  # Several propagations start from one change.
def changed_outlines(change: Change) -> list[dict[str, list[Unit]]]:
    """Returns the units of each changed module, on base and on head."""
    sides = (tree.read(path for path in change.paths if path.endswith(".py")) for tree in (change.base, change.head))
    return [{path: outline(source, with_digests=True) for path, source in side.items()} for side in sides]


def add_changes(propagation: Propagation, change: Change) -> None:
    before, after = changed_outlines(change)
    for path in change.paths:
        is_new_package = basename(path) == "__init__.py" and path not in before
        older_modules = (old for old in change.base.files if old.endswith(".py") and is_within(old, dirname(path)))
        propagation.add(Node(path, AS_FILE), CHANGED)
        if not path.endswith(".py"):
            _add_neighbours(propagation, path)
        elif path not in after or (is_new_package and any(older_modules)):
            propagation.add(Node(path, ON_IMPORT), REMOVED if path in change.removed else CHANGED)
        else:
            _add_statements(propagation, path, before.get(path, []), after[path])
            if not propagation.modules.layout.supports_tests(path):  # A test may pass its name to an importer.
                stem = basename(path.removesuffix("/__init__.py")).removesuffix(".py")
                propagation.follow_quoted(Node(path, AS_FILE), stem, with_entries=False)


def _add_statements(propagation: Propagation, path: str, before: list[Unit], after: list[Unit]) -> None:
    # A statement that moves counts as changed, since order may matter.
    matcher = SequenceMatcher(None, [unit.digest for unit in before], [unit.digest for unit in after], autojunk=False)
    edits = [opcode for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
    old = [unit for _, start, end, _, _ in edits for unit in before[start:end]]
    new = [unit for _, _, _, start, end in edits for unit in after[start:end]]
    for unit in (*new, *old):
        is_gone = unit.names and unit.names[0] not in propagation.effects.defined(path)
        is_new_entry = unit.keys and not any(former.keys == unit.keys for former in before)
        propagation.add_unit(path, unit, REMOVED if is_gone else ADDED if is_new_entry else CHANGED)
        if before and _affects_importers(propagation.modules, unit):
            propagation.add(Node(path, ON_IMPORT), CHANGED)
    exports = [{word for unit in units if _alters_all(unit) for word in unit.words.split()} for units in (old, new)]
    for name in sorted(exports[0] ^ exports[1]):
        propagation.add(Node(path, name), CHANGED)
    if before and any(unit.kind is UnitKind.IMPORT for unit in (*old, *new)):
        _add_imported_effects(propagation, path, before, after)


def _alters_all(unit: Unit) -> bool:
    return "__all__" in unit.names or any(name[1:].partition(".")[0] == "__all__" for name in unit.stores)


def _affects_importers(modules: ModuleGraph, unit: Unit) -> bool:
    """Tells a star import, a computed `__all__`, or another project's module that is imported for its effect."""
    if unit.kind is not UnitKind.IMPORT:
        return _alters_all(unit) and any(name.partition(".")[0] != ":__all__" for name in unit.uses)
    foreign = [name for name in unit.loads if name[0] != "." and not modules.is_ours(name)]
    unused = not unit.is_needed and any(name.partition(".")[0] not in sys.stdlib_module_names for name in foreign)
    return unused or unit.names == [EVERY_NAME]


def _add_imported_effects(propagation: Propagation, path: str, before: list[Unit], after: list[Unit]) -> None:
    """Adds the import-time effects of the modules that the file starts or stops bringing in."""
    modules = propagation.modules
    if modules.layout.is_test(path) and not any(modules.importers(path)):
        return  # It is chosen anyway, and leads nowhere.
    old, new = (modules.imported_by(path, [".", *_imported_names(units)]) for units in (before, after))
    for file in sorted(old ^ new):
        for node in sorted({node for unit in modules.units(file) for node in propagation.effects.of(file, unit)}):
            if node.name == ON_IMPORT:
                propagation.add(Node(path, ON_IMPORT), CHANGED)
            elif node.path != file:
                propagation.add(node, Link("is filled on import by", Node(path, AS_FILE), 1))


def _imported_names(units: list[Unit]) -> list[str]:
    return [name for unit in units if unit.kind is UnitKind.IMPORT for name in unit.loads]


def _add_neighbours(propagation: Propagation, path: str) -> None:
    """Adds the modules nearest to a data file in a package or among tests, which may compute its name to read it."""
    layout = propagation.modules.layout
    is_named_by_tests = propagation.modules.is_named_by_tests(path)
    if layout.supports_tests(path) or (layout.top_package(path) and not path.endswith(DOCUMENTATION)):
        for folder in folders_of(path):
            neighbours = [module for module in propagation.modules.names if is_within(module, folder)]
            for module in neighbours:
                add = partial(propagation.add, Node(module, ON_IMPORT), Link("lies near", Node(path, AS_FILE), 2))
                propagation.as_lookup(add, only_if=is_named_by_tests)
            if neighbours:
                return
