"""Finds the functions of a traced commit that may behave otherwise on head."""

from collections import defaultdict
from functools import cache

from backport_validators.python.project_layout import Layout
from backport_validators.selection.propagation import Link
from backport_validators.selection.reverse_index import USES
from backport_validators.selection.scanning.module_summary import Unit
from backport_validators.selection.scanning.statements import DEFINITION_KINDS
from backport_validators.selection.tracing.definitions import Body, Module
from backport_validators.selection.tracing.traces import Lines, Trace
from backport_validators.system.git_trees import Change


class ChangedFunctions:
    """Collects the functions that `change`, which leads from the traced commit to head, may affect."""

    def __init__(self, trace: Trace, change: Change, layout: Layout) -> None:
        self._trace = trace
        self._change = change
        self._layout = layout
        self._module = cache(lambda tree, path: Module(tree.read([path]).get(path, b"")))
        self._suspects: dict[str, set[Body]] = defaultdict(set)

    def absorbs(self, path: str, unit: Unit, link: Link) -> bool:
        """Tells whether the trace knows every test that a statement matters to, so that its users can be left.

        That is so if only the bodies of functions are affected, and they have served no test but those that ran them.
        """
        if unit.kind not in DEFINITION_KINDS or self._layout.is_test(path):
            return False
        name, old = unit.names[0], self._module(self._change.base, path)
        new = self._module(self._change.head, path) if path in self._change.written else old
        if not link.cause:
            bodies = old.edited(name, new)
        else:
            used = link.cause.name if link.verb == USES else None
            # If only an edited function uses it, that function is suspected for its edit.
            bodies = old.users(name, used) or ([] if new.users(name, used) and old.edited(name, new) else None)
        # The tests may have imported a copy of the module, such as one that was built.
        is_traced = path in self._trace.shared
        absorbed = bodies is not None and is_traced and all(self._is_accounted_for(path, body) for body in bodies)
        self._suspects[path].update((bodies or ()) if absorbed else old.bodies(name))
        return absorbed

    def touches(self, ran: Lines) -> bool:
        return any(_has_run(ran, path, body) for path, bodies in self._suspects.items() for body in bodies)

    def doubtful_imports(self) -> set[str]:
        """Returns the changed modules whose import may fail on head."""
        base, head = self._change.base, self._change.head
        modules = (path for path in self._change.written if path.endswith(".py"))
        return {path for path in modules if not self._module(base, path).imports_like(self._module(head, path))}

    def _is_accounted_for(self, path: str, body: Body) -> bool:
        if body.constructs or _has_run(self._trace.shared, path, body):
            return False
        return not body.may_be_compiled or any(_has_run(ran, path, body) for ran in self._trace.files.values())


def _has_run(ran: Lines, path: str, body: Body) -> bool:
    return any(line in body.lines for line in ran.get(path, ()))
