"""The `static` kind: what can be told about the changed files without running them."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, ClassVar

import pyflakes

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_evidence.text import count
from backport_validators.api.check import Check
from backport_validators.api.context import CheckContext
from backport_validators.checks.static.missing_imports import MissingImports
from backport_validators.checks.static.removed_names import importers_of_removed_names
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.system.conflict_markers import find_markers, marker_sizes
from backport_validators.system.git_trees import is_within
from backport_validators.workspace.import_guard import CannotCompareError
from backport_validators.workspace.interpreter import INJECTED

_WHITESPACE_FAULT = re.compile(r"^(?![+\s])(.+):(\d+): (.+?)\.?$", re.MULTILINE)


class StaticCheck(Check, frozen=True):
    runs_project_code: ClassVar[bool] = False

    exclude: tuple[str, ...] = ()

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        return _Probe(self, context).observe(only)


class _Probe:
    """Each file is one observation, named by its path on head."""

    def __init__(self, check: StaticCheck, context: CheckContext) -> None:
        self._check = check
        self._context = context
        self._workspace = context.workspace
        self._change = context.project.change

    def observe(self, only: Collection[str] | None) -> list[Observation]:
        on_head = self._workspace.side == "head"
        names = {
            path: name
            for name in (self._subjects() if only is None else only)
            if (path := name if on_head else self._change.written.get(name, name)) in self._workspace.layout.tree.files
        }
        if not names:
            return [Observation("static", Outcome.SKIPPED, "No file is added or changed.")] if on_head else []
        problems: dict[str, list[Problem]] = defaultdict(list)
        for path, problem in (*self._markers(names), *self._python(names), *(self._whitespace() if on_head else ())):
            problems[path].append(problem)
        return [
            Observation(
                name,
                Outcome.FAILED if problems[path] else Outcome.PASSED,
                output="\n".join(each.text for each in problems[path]) if len(problems[path]) > 3 else "",
                problems=tuple(problems[path]),
                group=name,
                container=name not in self._change.written,
            )
            for path, name in names.items()
        ]

    def _subjects(self) -> list[str]:
        """The changed files, and those that import a module or a name that is gone."""
        paths = {*self._change.written, *importers_of_removed_names(self._change)}
        if any(path.endswith(".py") for path in self._change.removed):
            modules = ModuleGraph(self._workspace.project.layouts["head"], self._change.removed)
            importers = (importer for path in self._change.removed for importer in modules.importers(path))
            paths.update(each for each in importers if each.endswith(".py"))
            modules.save()
        excluded = {
            path
            for path in paths
            for pattern in self._check.exclude
            if is_within(path, pattern) or fnmatch(path, pattern)
        }
        if excluded:
            self._context.remark(f"`exclude` leaves out {count(len(excluded), 'file')}.")
        return sorted(paths - excluded)

    def _markers(self, paths: Collection[str]) -> Iterator[tuple[str, Problem]]:
        sizes = marker_sizes(self._workspace.git, paths)
        for path, content in self._workspace.layout.tree.read(paths).items():
            for line, marker in find_markers(path, content, sizes[path]):
                yield path, Problem(f"marker {marker}", f"line {line}: conflict marker")

    def _whitespace(self) -> Iterator[tuple[str, Problem]]:
        # Without cr-at-eol, every new line of a file with Windows line ends is at fault.
        git = self._workspace.git.configured("core.whitespace=cr-at-eol")
        commits = self._change.base.commit, self._change.head.commit
        report = git.run("diff-tree", "-r", "-M", "--check", *commits, ok=(0, 2)).text
        for path, line, fault in _WHITESPACE_FAULT.findall(report):
            # git takes an underlined heading for a conflict marker, so markers are left to our own search.
            if "conflict marker" not in fault:
                yield path, Problem(f"whitespace {line}", f"line {line}: {fault}")

    def _python(self, paths: Collection[str]) -> Iterator[tuple[str, Problem]]:
        files = self._workspace.layout.tree.files
        sources = [path for path in paths if path.endswith((".py", ".pyi")) and files[path].is_file]
        if not sources:
            return
        # The project's Python decides what compiles. pyflakes needs one that is at least as new as ours.
        theirs = self._workspace.project.interpreter
        recent = theirs.version[:2] >= sys.version_info[:2]
        results = self._inspect(str(theirs.executable), sources, with_names=recent)
        if not recent and (compiling := [path for path in sources if "syntax" not in results[path]]):
            results |= self._inspect(sys.executable, compiling, with_names=True)
        missing = MissingImports(self._workspace)
        for path, result in results.items():
            if "syntax" in result:
                line, message, text = result["syntax"]
                key = f"syntax {re.sub(r'[0-9]+', '', message)} {text}"
                yield path, Problem(key, f"line {line}: does not compile: {message}")
            for line, name in result.get("undefined", ()) if path.endswith(".py") else ():
                yield path, Problem(f"undefined {name}", f"line {line}: undefined name {name}")
            for line, module, names in result.get("imports", ()):
                for sentence in missing.problems(path, module, names):
                    yield path, Problem(sentence, f"line {line}: {sentence}")

    def _inspect(self, python: str, paths: list[str], *, with_names: bool) -> dict[str, Any]:
        folder = self._context.new_folder()
        request, result = folder / "request.json", folder / "result.json"
        library = str(Path(pyflakes.__file__).parents[1]) if with_names else None
        request.write_text(json.dumps({"paths": paths, "pyflakes": library}))
        command = [python, "-I", "-S", str(INJECTED / "inspect_sources.py"), str(request), str(result)]
        shown = f"{'compile and pyflakes' if with_names else 'compile'}, {count(len(paths), 'file')}"
        finished = self._context.executor.run(self._workspace, command, folder, shown=shown, read_only=True)
        if finished.exit_code != 0:
            raise CannotCompareError(f"The inspection of its Python files {finished.ending}.\n{finished.tail()}")
        return dict(json.loads(result.read_text()))
