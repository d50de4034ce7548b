"""Finds the callers of a method, where its name is enough to tell them from the other users of its class."""

import io

from backport_validators.selection.import_side_effects import ImportSideEffects
from backport_validators.selection.module_graph import ModuleGraph, is_unreadable
from backport_validators.selection.reverse_index import Use
from backport_validators.selection.scanning.units import UnitKind

_MOST_FILES = 40  # A name that is more common than this says little.
# Other projects call these on whatever they are given.
_PROTOCOLS = frozenset({*dir(dict), *dir(list), *dir(io.BufferedRandom), "send", "throw", "forward"})


def method_callers(modules: ModuleGraph, effects: ImportSideEffects, path: str, qualified: str) -> list[Use]:
    """Returns the units that name `Class.method`, or none if any user of the class may run it unnamed."""
    layout, (owner, _, name) = modules.layout, qualified.partition(".")
    files = modules.words.having(name)
    if name.startswith("__") or name in _PROTOCOLS or len(files) > _MOST_FILES or layout.supports_tests(path):
        return []
    if not name.startswith("_") and effects.has_foreign_base(path, owner):
        return []  # It may override a method that the base calls.
    callers = []
    for file in sorted(files):
        for unit in modules.units(file):
            is_method = unit.kind is UnitKind.METHOD and unit.names[0].endswith(f".{name}")
            is_itself = is_method and (file, unit.names) == (path, [qualified])
            if is_unreadable(unit) or (is_method and not is_itself):
                return []
            if not is_itself and (f" .{name} " in unit.labels or f" ={name} " in unit.labels):
                # Code that calls it on any object would bring in its own users, whether or not they have this class.
                if not (layout.is_test(file) or file in modules.words.having(owner)):
                    return []
                callers.append(Use(file, unit, "calls"))
    return callers
