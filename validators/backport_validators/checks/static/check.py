"""The settings of the `static` kind, and what it looks for in each file."""

import json
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import pyflakes

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_evidence.text import count
from backport_validators.api.check import Check
from backport_validators.api.context import CheckContext
from backport_validators.checks.static.added_builtins import AddedBuiltins
from backport_validators.checks.static.missing_imports import WorkspaceImports
from backport_validators.checks.static.removed_names import importers_of_removed_names
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.system.conflict_markers import find_markers, marker_sizes
from backport_validators.system.git_trees import is_within
from backport_validators.workspace.import_guard import CannotCompareError
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.workspace import Workspace

_JSON_WITH_COMMENTS = re.compile(r"(?:^|/)(?:\.[^/]+/.*|\.[^/]*|[jt]sconfig[^/]*)\.json$")
_WHITESPACE_FAULT = re.compile(r"^(?![+\s])(.+):(\d+): (.+?)\.?$(?:\n\+(.*))?", re.MULTILINE)
_MARKDOWN = (".md", ".markdown", ".mdx")
_LINE_BREAK = re.compile(r"\S {2,}\r?$")


class StaticCheck(Check, frozen=True):
    """Finds syntax errors, also in JSON and TOML, conflict markers, bad whitespace, and missing names and imports."""

    runs_project_code: ClassVar[bool] = False

    exclude: tuple[str, ...] = ()  #: These folders or patterns are left out, such as `["tests/data/", "*.patch"]`.

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        """Returns one observation for each file, named by its path on head."""
        workspace, written, on_head = context.workspace, context.project.change.written, context.side == "head"
        ids = self._files_to_check(context) if only is None else only
        paths = ((name if on_head else written.get(name, name), name) for name in ids)
        names = {path: name for path, name in paths if path and path in workspace.layout.tree.files}
        if not names:
            return [Observation("static", Outcome.SKIPPED, "No file is added or changed.")] if on_head else []
        problems: dict[str, list[Problem]] = defaultdict(list)
        searches = (
            _conflict_markers(workspace, names),
            _python_problems(context, names),
            _data_problems(workspace, names),
        )
        for path, problem in chain(*searches, _whitespace_problems(workspace) if on_head else ()):
            problems[path].append(problem)
        return [
            Observation(
                name,
                Outcome.FAILED if problems[path] else Outcome.PASSED,
                output="\n".join(problem.text for problem in problems[path]) if len(problems[path]) > 3 else "",
                problems=tuple(problems[path]),
                group=name,
                container=name not in written,
            )
            for path, name in names.items()
        ]

    def _files_to_check(self, context: CheckContext) -> list[str]:
        """Returns the changed files, and those that import a module or a name that is gone."""
        change = context.project.change
        paths = {*change.written, *importers_of_removed_names(change)}
        if any(path.endswith(".py") for path in change.removed):
            modules = ModuleGraph(context.project.layouts["head"], change.removed)
            importers = (importer for path in change.removed for importer in modules.importers(path))
            paths.update(importer for importer in importers if importer.endswith(".py"))
            modules.save()
        excluded = {path for path in paths for entry in self.exclude if is_within(path, entry) or fnmatch(path, entry)}
        if excluded:
            context.remark(f"`exclude` leaves out {count(len(excluded), 'file')}.")
        return sorted(paths - excluded)


def _conflict_markers(workspace: Workspace, paths: Collection[str]) -> Iterator[tuple[str, Problem]]:
    sizes = marker_sizes(workspace.git, paths)
    for path, content in workspace.layout.tree.read(paths).items():
        for line, marker in find_markers(path, content, sizes[path]):
            yield path, Problem(f"marker {marker}", f"line {line}: conflict marker")


def _whitespace_problems(workspace: Workspace) -> Iterator[tuple[str, Problem]]:
    # Without cr-at-eol, every new line of a file with Windows line ends is at fault.
    git, change = workspace.git.configured("core.whitespace=cr-at-eol"), workspace.project.change
    report = git.run("diff-tree", "-r", "-M", "--check", change.base.commit, change.head.commit, ok=(0, 2)).text
    for path, line, fault, text in _WHITESPACE_FAULT.findall(report):
        is_markdown = path.rstrip('"').lower().endswith(_MARKDOWN)
        if is_markdown and fault == "trailing whitespace" and _LINE_BREAK.search(text):
            continue
        # git takes an underlined heading for a conflict marker, so markers are left to our own search.
        if "conflict marker" not in fault:
            yield path, Problem(f"whitespace {line}", f"line {line}: {fault}")


def _data_problems(workspace: Workspace, paths: Collection[str]) -> Iterator[tuple[str, Problem]]:
    """Finds JSON and TOML files that the series breaks. A new one may be another dialect, or broken on purpose."""
    change, layout = workspace.project.change, workspace.layout
    edited = [path for path in paths if change.written.get(path) == path and not layout.supports_tests(path)]
    edited = [path for path in edited if not _JSON_WITH_COMMENTS.search(path)]
    for path, content in layout.tree.read(path for path in edited if path.endswith((".json", ".toml"))).items():
        if (fault := _parse_fault(path, content)) and not _parse_fault(path, change.base.read([path]).get(path, b"")):
            yield path, Problem("unparsable", f"can no longer be parsed: {fault}")


def _parse_fault(path: str, content: bytes) -> str:
    try:
        (json.load if path.endswith(".json") else tomllib.load)(BytesIO(content))
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""


def _python_problems(context: CheckContext, paths: Collection[str]) -> Iterator[tuple[str, Problem]]:
    files = context.workspace.layout.tree.files
    sources = [path for path in paths if path.endswith((".py", ".pyi")) and files[path].is_file]
    if not sources:
        return
    # The project's Python decides what compiles. pyflakes needs one that is at least as new as ours.
    theirs = context.project.interpreter
    recent = theirs.version[:2] >= sys.version_info[:2]
    results = _inspect(context, str(theirs.executable), sources, with_names=recent)
    if not recent and (compiling := [path for path in sources if "syntax" not in results[path]]):
        results |= _inspect(context, sys.executable, compiling, with_names=True)
    imports, builtins = WorkspaceImports(context.workspace), AddedBuiltins(context.workspace.layout)
    for path, result in results.items():
        if "syntax" in result:
            line, message, text = result["syntax"]
            key = f"syntax {re.sub(r'[0-9]+', '', message)} {text}"
            yield path, Problem(key, f"line {line}: does not compile: {message}")
        for line, name in result.get("undefined", ()) if path.endswith(".py") else ():
            if not builtins.has(name, path):
                yield path, Problem(f"undefined {name}", f"line {line}: undefined name {name}")
        for line, module, names in result.get("imports", ()):
            for name in imports.missing(path, module, names):
                what = f"{name} from {module}, which has no such name" if name else f"{module}, which does not exist"
                yield path, Problem(f"imports {what}", f"line {line}: imports {what}")


def _inspect(context: CheckContext, python: str, paths: list[str], *, with_names: bool) -> dict[str, Any]:
    folder = context.new_folder()
    request, result = folder / "request.json", folder / "result.json"
    library = str(Path(pyflakes.__file__).parents[1]) if with_names else None
    request.write_text(json.dumps({"paths": paths, "pyflakes": library}))
    command = [python, "-I", "-S", str(INJECTED / "inspect_sources.py"), str(request), str(result)]
    shown = f"{'compile and pyflakes' if with_names else 'compile'}, {count(len(paths), 'file')}"
    finished = context.executor.run(context.workspace, command, folder, shown=shown, read_only=True)
    if finished.exit_code != 0:
        raise CannotCompareError(f"The inspection of its Python files {finished.ending}.\n{finished.tail()}")
    return dict(json.loads(result.read_text()))
