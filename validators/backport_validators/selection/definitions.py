"""Finds the functions that a test must run to be affected by a change. A trace tells which tests ran them."""

from collections import defaultdict
from collections.abc import Collection

from backport_validators.selection.changes import add_changes, changed_outlines
from backport_validators.selection.import_side_effects import ON_IMPORT
from backport_validators.selection.propagation import CHANGED, ImplicitUses, Link, Propagation
from backport_validators.selection.scanning.units import CLASS_KINDS, DEFINITION_KINDS, FUNCTION_KINDS, Unit
from backport_validators.system.git_trees import Change


def directly_affected(
    whole: Propagation, implicit: ImplicitUses, change: Change, importing: Collection[str]
) -> dict[str, frozenset[str]] | None:
    """Follows the change as far as the first functions. With `importing`, `whole` has followed it all the way."""
    modules, found = whole.modules, defaultdict[str, set[str]](set)
    before = {path: {name for unit in old for name in unit.names} for path, old in changed_outlines(change)[0].items()}

    def stops_at(path: str, unit: Unit, link: Link) -> bool:
        if unit.kind in CLASS_KINDS:
            found[path].update(method.names[0] for method in modules.units(path) if method.owner == unit.names[0])
        if unit.kind not in FUNCTION_KINDS:
            return False
        found[path].add(unit.names[0])
        # No trace has a new function, which may yet take the place of an inherited or an imported one.
        is_known = unit.names[0] in before.get(path, unit.names) and unit.names[0] in whole.effects.defined(path)
        return is_known and (bool(link.cause) or not whole.effects.of(path, unit))

    near = Propagation(modules, implicit, stops_at)
    near.follow_lookups()
    add_changes(near, change)
    for (path, _), unit in whole.affected.items():
        if path not in importing:
            continue
        # What is made on import serves tests that never ran the code that made it.
        called = whole.effects.definitions(path, *unit.decorators, *unit.inner_calls, *unit.calls)
        makers = (each for each in called if unit.kind not in CLASS_KINDS or each.unit.kind in FUNCTION_KINDS)
        if (unit.calls and unit.kind not in DEFINITION_KINDS) or any(maker.node in whole.links for maker in makers):
            near.add_unit(path, unit, CHANGED)
    near.run(lambda: False)
    if near.everywhere:
        return None
    for node in near.links:
        if node.name == ON_IMPORT:
            found[node.path].add(ON_IMPORT)
    return {path: frozenset(names) for path, names in found.items() if names}
