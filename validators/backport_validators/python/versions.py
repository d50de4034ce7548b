"""Reads the oldest Python that a project supports, and finds what a module needs a newer one for."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from backport_validators.python.guards import guarded_lines
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import PROJECT_FILES, Layout
from backport_validators.system.git_trees import Change, Tree

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_UNION = re.compile(rb"\| *None|None *\||->.*\||\w: [^=]*\||isinstance.*\|")
_OLDEST = re.compile(
    rb"""^[ \t]*["']?(?:requires-python|python_requires|python)["']?\s*[=:][^\n#]*?(?:>=?|~=|==|\^)\s*3\.(\d+)"""
    rb"""|^[^\n#]*[(,] ?python_requires\s*=\s*["']>=\s*3\.(\d+)""",
    re.MULTILINE,
)


class NewerFeature(NamedTuple):
    line: int
    minor: int  # of the first Python 3 that has it
    feature: str


def oldest_python(tree: Tree) -> int | None:
    """Returns the minor version in the project's `requires-python`, such as 9 for ">=3.9"."""
    found = map(_OLDEST.search, tree.git.blobs(f"{tree.commit}:{name}" for name in PROJECT_FILES).values())
    return next((int(match[1] or match[2]) for match in found if match), None)


def features_added(change: Change, layout: Layout, minor: int) -> Iterator[tuple[str, NewerFeature]]:
    """Yields each shipped file that the change makes need a Python after 3.`minor`, with what it needs that for."""
    for path, content in change.head.read(path for path in change.written if path.endswith(".py")).items():
        before = b"".join(change.base.read([change.written[path] or path]).values())
        if layout.is_shipped(path) and (found := list(_newer_features(content, minor, known=before))):
            old = {each.feature for each in _newer_features(before, minor)}
            yield from ((path, each) for each in found if each.feature not in old)


def _newer_features(source: bytes, minor: int, known: bytes = b"") -> Iterator[NewerFeature]:
    """Yields the syntax and the standard library's names that Python 3.`minor` lacks, unless the code expects that.

    To save time, it leaves out the functions and classes that `known` has too.
    """
    import vermin

    module = parse_module(source)
    if module is None:
        return
    lines = source.splitlines(keepends=True)
    imports = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    for scope in module, *(node for node in module.body if isinstance(node, ast.ClassDef)):
        assert isinstance(scope, ast.Module | ast.ClassDef)
        scope.body = [node for node in scope.body if node in imports or not _is_in(known, node, lines)]
    _drop_unevaluated_annotations(module)
    config = vermin.Config()
    config.set_eval_annotations(True)
    config.enable_feature("union-types")
    config.set_format(vermin.formats.ParsableFormat())
    visitor = vermin.SourceVisitor(config, "", source)
    visitor.set_no_lines(set())
    try:
        visitor.tour(module)
        visitor.minimum_versions()
    except (RecursionError, vermin.InvalidVersionException):
        return
    guarded = cache(lambda: guarded_lines(module))
    for line, needed, feature in re.findall(r"^[^:]*:(\d+):\d*:[^:]*:3\.(\d+):(.*)", visitor.output_text(), re.M):
        is_doubtful = feature.startswith("union") and not _UNION.search(lines[int(line) - 1])  # It may join flags.
        if int(needed) > minor and not is_doubtful and int(line) not in guarded():
            yield NewerFeature(int(line), int(needed), re.sub(r"^'(.*)'(?: member| module)?$", r"`\1`", feature))


def _is_in(known: bytes, node: ast.stmt, lines: list[bytes]) -> bool:
    if not isinstance(node, _Function | ast.ClassDef):
        return False
    first = min(each.lineno for each in (node, *node.decorator_list))
    return b"".join(lines[first - 1 : node.end_lineno]) in known


def _drop_unevaluated_annotations(module: ast.Module) -> None:
    futures = (node for node in module.body if isinstance(node, ast.ImportFrom) and node.module == "__future__")
    are_lazy = any(alias.name == "annotations" for node in futures for alias in node.names)
    functions = [node for node in ast.walk(module) if isinstance(node, _Function)]
    for scope in [module] if are_lazy else functions:
        for node in ast.walk(scope):
            if isinstance(node, ast.AnnAssign) or (are_lazy and isinstance(node, ast.arg)):
                node.annotation = ast.copy_location(ast.Constant(None), node)
    for function in functions if are_lazy else ():
        function.returns = None
