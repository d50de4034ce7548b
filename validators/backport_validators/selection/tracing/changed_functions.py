"""Finds the tests of a trace that ran nothing which may behave otherwise on head."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename

from backport_evidence.model.ids import file_of
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import affected_definitions
from backport_validators.selection.tracing.traces import ON_IMPORT, Trace
from backport_validators.system.git_trees import Change

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_COMPILES = re.compile(r"jit|compile|script|vectorize")  # in a decorator


def unaffected_tests(trace: Trace, change: Change, layout: Layout, arguments: Sequence[str]) -> set[str]:
    """`change` leads from the traced commit to head."""
    affected = affected_definitions(change, layout, arguments)
    copies = {basename(path) for path in trace.ran if path not in change.base.files}  # A build may have made them.
    if affected is None or any(basename(path) in copies for path in affected):
        return set()
    changed = set(change.paths)
    before, after = change.base.read({*affected, *changed}.intersection(trace.ran)), change.head.read(changed)
    suspects: set[int] = set()
    for path, source in before.items():
        if not (module := parse_module(source)):
            return set()
        kept = {name for name, _ in _functions(parse_module(after.get(path, b"")))} if path in changed else None
        owners_at: dict[int, list[int]] = defaultdict(list, trace.ran[path])
        for name, function in _functions(module):
            if name in affected.get(path, ()) or (kept is not None and name not in kept):
                if any(_COMPILES.search(ast.unparse(decorator)) for decorator in function.decorator_list):
                    return set()
                first = min(node.lineno for node in (function, *function.decorator_list))
                for line in range(first, (function.end_lineno or first) + 1):
                    suspects.update(owners_at[line])
        if path in changed:  # Its import may now fail, in a test that was the first to need it.
            suspects.update(owners_at[ON_IMPORT])
    same_files = {file for file in map(file_of, trace.tests) if layout.is_test(file)} - changed
    return {test for test, owners in trace.tests.items() if file_of(test) in same_files and suspects.isdisjoint(owners)}


def _functions(node: ast.AST | None, prefix: str = "") -> Iterator[tuple[str, _Function]]:
    """Yields the functions that are in no other function, with their qualified names."""
    for child in ast.iter_child_nodes(node) if node else ():
        if isinstance(child, _Function):
            yield prefix + child.name, child
        elif not isinstance(child, ast.expr):
            yield from _functions(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)
