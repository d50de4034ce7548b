"""Finds the tests of a trace that ran nothing which may behave otherwise on head."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from posixpath import basename

from backport_evidence.model.ids import file_of
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import Layout
from backport_validators.selection.import_side_effects import ON_IMPORT as ACTS_ON_IMPORT
from backport_validators.selection.selector import affected_definitions
from backport_validators.selection.tracing.traces import ON_IMPORT, Trace
from backport_validators.system.git_trees import Change

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_COMPILES = re.compile(r"\b(?:n?jit|compile|script|(?:gu)?vectorize)\b")  # in a decorator


def unaffected_tests(trace: Trace, change: Change, layout: Layout, arguments: Sequence[str]) -> set[str]:
    """`change` leads from the traced commit to head."""
    importing = set[str]()  # the modules that ran an affected function on import, and so may have made other values
    while True:
        affected = affected_definitions(change, layout, arguments, importing=importing)
        if affected is None or (suspects := _owners_of(affected, trace, change)) is None:
            return set()
        if not (more := {path for path, owner in trace.imports.items() if owner in suspects} - importing):
            break
        importing |= more
    acting = {path for path, names in affected.items() if ACTS_ON_IMPORT in names and path in trace.ran}
    if not all(map(layout.is_test, acting)):
        return set()
    same_files = {file for file in map(file_of, trace.tests) if layout.is_test(file)}.difference(change.paths, acting)
    return {test for test, owners in trace.tests.items() if file_of(test) in same_files and suspects.isdisjoint(owners)}


def _owners_of(affected: Mapping[str, frozenset[str]], trace: Trace, change: Change) -> set[int] | None:
    """Returns those who ran an affected or removed function, or None if one may have run unseen."""
    changed, owners = set(change.paths), set[int]()
    copies = {basename(path) for path in trace.ran if path not in change.base.files}  # A build may have made them.
    if not copies.isdisjoint(map(basename, affected)):
        return None
    before, after = change.base.read({*affected, *changed}.intersection(trace.ran)), change.head.read(changed)
    for path, source in before.items():
        if not (module := parse_module(source)):
            return None
        kept = {name for name, _ in _functions(parse_module(after.get(path, b"")))} if path in changed else None
        owners_at: dict[int, list[int]] = defaultdict(list, trace.ran[path])
        names = affected.get(path, frozenset())
        for name, function in _functions(module):
            # Selection knows an inner class only as a part of the outer one.
            is_inner = name.count(".") > 1 and (path in changed or names)
            if name in names or is_inner or (kept is not None and name not in kept):
                if any(_COMPILES.search(ast.unparse(decorator)) for decorator in function.decorator_list):
                    return None
                first = min(node.lineno for node in (function, *function.decorator_list))
                for line in range(first, (function.end_lineno or first) + 1):
                    owners.update(owners_at[line])
        if path in changed:  # Its import may now fail, in a test that was the first to need it.
            owners.update(owners_at[ON_IMPORT])
    return owners


def _functions(node: ast.AST | None, prefix: str = "") -> Iterator[tuple[str, _Function]]:
    """Yields the functions that are in no other function, with their qualified names."""
    for child in ast.iter_child_nodes(node) if node else ():
        if isinstance(child, _Function):
            yield prefix + child.name, child
        elif not isinstance(child, ast.expr):
            yield from _functions(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)
