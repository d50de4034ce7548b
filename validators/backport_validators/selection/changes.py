"""Which statements and files a change starts from."""

import sys
from difflib import SequenceMatcher
from posixpath import basename

from backport_validators.python.project_layout import folders_of
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.propagation import AS_FILE, Link, Propagation
from backport_validators.selection.scanning.module_summary import EVERY_NAME, Unit
from backport_validators.selection.scanning.references import DOCUMENTATION
from backport_validators.selection.scanning.statements import StatementKind
from backport_validators.system.git_trees import Change, is_within

CHANGES = Link("changes", None, 0)


def add_changes(spread: Propagation, change: Change) -> None:
    before = spread.modules.outlines(change.paths, change.base)
    after = spread.modules.outlines(change.paths)
    for path in change.paths:
        is_new_package = basename(path) == "__init__.py" and path not in before
        spread.add(Node(path, AS_FILE), CHANGES)
        if not path.endswith(".py"):
            _add_neighbours(spread, path)
        elif path not in after or (is_new_package and _has_older_modules(change, path)):
            spread.add(Node(path, ON_IMPORT), Link("removes" if path in change.removed else "changes", None, 0))
        else:
            _add_statements(spread, path, before.get(path, []), after[path])


def _has_older_modules(change: Change, init: str) -> bool:
    folder = init.removesuffix("__init__.py")
    return any(path.startswith(folder) and path.endswith(".py") for path in change.base.files)


def _add_statements(spread: Propagation, path: str, before: list[Unit], after: list[Unit]) -> None:
    # A statement that moves counts as changed, since order may matter.
    matcher = SequenceMatcher(None, [each.digest for each in before], [each.digest for each in after], autojunk=False)
    edits = [each for each in matcher.get_opcodes() if each[0] != "equal"]
    old = [unit for _, start, end, _, _ in edits for unit in before[start:end]]
    new = [unit for _, _, _, start, end in edits for unit in after[start:end]]
    for unit in (*new, *old):
        is_gone = unit.names and unit.names[0] not in spread.effects.defined(path)
        spread.add_unit(path, unit, Link("removes", None, 0) if is_gone else CHANGES)
        if before and _affects_importers(spread, path, unit):
            spread.add(Node(path, ON_IMPORT), CHANGES)
    exported = [
        {word for unit in each if "__all__" in _altered(unit) for word in unit.words.split()} for each in (old, new)
    ]
    for name in sorted(exported[0] ^ exported[1]):
        spread.add(Node(path, name), CHANGES)
    if before and any(unit.kind is StatementKind.IMPORT for unit in (*old, *new)):
        _add_imported_effects(spread, path, before, after)


def _altered(unit: Unit) -> list[str]:
    return [*unit.names, *(each[1:].partition(".")[0] for each in unit.stores)]


def _affects_importers(spread: Propagation, path: str, unit: Unit) -> bool:
    """A star import, an `__all__` that is computed, or another project's module that is imported for its effect."""
    if unit.kind is not StatementKind.IMPORT:
        return "__all__" in _altered(unit) and any(
            each != ":__all__" and not each.startswith(":__all__.") for each in unit.uses
        )
    foreign = [each for each in unit.loads if each[0] != "." and not spread.modules.is_ours(each)]
    unused = not unit.needed and any(each.partition(".")[0] not in sys.stdlib_module_names for each in foreign)
    return unused or unit.names == [EVERY_NAME]


def _add_imported_effects(spread: Propagation, path: str, before: list[Unit], after: list[Unit]) -> None:
    """What a module does on import starts or stops happening with the import that brings it in."""
    modules = spread.modules
    if modules.layout.is_test(path) and not modules.importers(path):
        return  # It is chosen anyway, and leads nowhere.
    loads = [
        [name for unit in units if unit.kind is StatementKind.IMPORT for name in unit.loads]
        for units in (before, after)
    ]
    old, new = (modules.imported_by(path, [".", *each]) for each in loads)
    for file, units in modules.outlines(sorted(old ^ new)).items():
        for node in sorted({node for unit in units for node in spread.effects.of(file, unit)}):
            if node.name == ON_IMPORT:
                spread.add(Node(path, ON_IMPORT), CHANGES)
            elif node.path != file:
                spread.add(node, Link("is filled on import by", Node(path, AS_FILE), 1))


def _add_neighbours(spread: Propagation, path: str) -> None:
    """Data in a package or among tests may be read by the nearest modules under a name that they compute."""
    layout = spread.modules.layout
    if layout.supports_tests(path) or (layout.top_package(path) and not path.endswith(DOCUMENTATION)):
        for folder in folders_of(path):
            neighbours = [module for module in spread.modules.names if is_within(module, folder)]
            for module in neighbours:
                spread.add(Node(module, ON_IMPORT), Link("lies near", Node(path, AS_FILE), 2))
            if neighbours:
                return
