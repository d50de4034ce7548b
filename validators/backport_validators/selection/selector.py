"""Selects the test files that a change can reach. Where it cannot tell, it selects more."""

import gc
import logging
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from posixpath import basename, dirname, normpath
from typing import NamedTuple

from backport_validators.python.project_layout import NATIVE_SOURCES, PYTEST_FILES, Layout, folders_of
from backport_validators.selection.cache import cached_answer
from backport_validators.selection.changes import add_changes
from backport_validators.selection.explain import reason
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import CHANGED, Absorbs, Link, Propagation
from backport_validators.selection.pytest_links import PytestLinks
from backport_validators.system.git_trees import SUBMODULE_MODE, Change, is_within

# What says how a project is installed or started. The group is the project's folder.
_ENVIRONMENT = re.compile(
    r"(?:(.*?)/)??(?:setup\.py|sitecustomize\.py|(?:uv|poetry|pdm|pixi|Pipfile)\.lock"
    r"|(?![^/]*(?:doc|lint))(?:[\w.-]*(?:requirements|constraints)[\w.-]*|requirements/(?!doc|lint)[\w.-]+)\.txt)"
)
_WITNESSES = 3  # One test that imports a changed module may be skipped, or broken already.
_one_at_a_time = threading.Lock()
_log = logging.getLogger(__name__)


class Selection(NamedTuple):
    tests: list[str]  # the likeliest to fail first
    reasons: Mapping[str, str]  # for each of them, what completes "It ..."
    unreached: list[str]  # changed modules that no test imports
    only_imported: Mapping[str, list[str]]  # test files whose tests need not run once these modules have loaded
    traced_at: tuple[str, ...] = ()  # the commits whose traces spare some of them
    why_all: str = ""  # why every test file is selected, if it is
    spared: tuple[str, ...] = ()  # the ids of the tests in those files that a trace spares


def affected_tests(change: Change, layout: Layout, arguments: Sequence[str] = ()) -> Selection:
    """Returns the test files that the change can affect. `arguments` are pytest's, beside those of its settings."""
    with _one_at_a_time:
        return _affected_tests(change, layout, (*layout.pytest_arguments, *arguments))


@lru_cache(maxsize=8)  # Most pytest checks, and both sides, ask the same question.
def _affected_tests(change: Change, layout: Layout, arguments: tuple[str, ...]) -> Selection:
    git = layout.tree.git
    trees = git.text("rev-parse", *(f"{tree.commit}^{{tree}}" for tree in (change.base, change.head, layout.tree)))
    question = ascii([trees, change.paths, layout.roots, arguments])
    selection = cached_answer(git, question, lambda: _select(change, layout, arguments), Selection)
    if selection.why_all:
        _log.debug("Every test file is selected: %s.", selection.why_all)
    elif not selection.tests:
        _log.debug("No test file is selected: none uses what the series changes.")
    for test, why in selection.reasons.items():
        _log.debug("%s is selected: it %s.", test, why)
    return selection


def reached_tests(change: Change, layout: Layout, arguments: Sequence[str], absorbs: Absorbs) -> set[str]:
    """Returns the tests that the change reaches other than through what `absorbs` takes, with none to try imports."""
    return set(_select(change, layout, (*layout.pytest_arguments, *arguments), absorbs).tests)


def _select(change: Change, layout: Layout, arguments: tuple[str, ...], absorbs: Absorbs | None = None) -> Selection:
    was_collecting = gc.isenabled()
    gc.disable()  # It makes a million objects and no cycles. A single cycle would leave them all to the collector.
    try:
        return _Selector(change, layout, arguments, absorbs).select()
    finally:
        if was_collecting:
            gc.enable()


class _Selector:
    def __init__(self, change: Change, layout: Layout, arguments: tuple[str, ...], absorbs: Absorbs | None) -> None:
        self._change, self._layout, self._tries_imports = change, layout, absorbs is None
        line = " ".join(arguments)
        texts = layout.doctest_files(line)
        self._modules = ModuleGraph(layout, change.removed, sorted(texts))
        files = self._modules.references
        self._tests = {path for path in files if layout.is_test(path) or (path in texts and files[path].has_doctests)}
        self._pytest = PytestLinks(self._modules, line)
        self._propagation = Propagation(self._modules, self._pytest, absorbs)
        given = [normpath(word.partition("::")[0]) for word in arguments if word and not word.startswith("-")]
        self._places = [place for place in given if any(is_within(path, place) for path in self._tests)]

    def select(self) -> Selection:
        change, propagation = self._change, self._propagation
        changed = [path for path in change.written if path in self._modules.references and path.endswith(".py")]
        unreached = [path for path in changed if not any(self._importing_tests(path, certain=False))]
        # The folders in which every test is selected, each with the first changed file that is the cause.
        wide = {folder: path for path in reversed(change.paths) if (folder := self._dependent_folder(path)) is not None}
        add_changes(propagation, change)
        untried = [path for path in changed if self._tries_imports or path in propagation.first_use]
        self._propagate(untried, lambda: "" in wide or all(map(self._link, self._tests)))
        links = {path: link for path in sorted(self._tests) if (link := self._link(path))}
        reasons = {}
        for path in sorted(links, key=lambda path: (links[path].distance, not self._is_named_after_change(path))):
            reasons[path] = reason(propagation, links[path]) if links[path].cause else "is changed by the series"
        needs_witnesses = self._tries_imports and len(reasons) < len(self._tests)
        only_imported = self._add_witnesses(reasons, changed) if needs_witnesses else {}
        for folder, path in sorted(wide.items()):
            for test in sorted(test for test in self._tests if is_within(test, folder)):
                if only_imported.pop(test, None) or test not in reasons:
                    reasons[test] = f"may depend on {path}, which the series changes"
        self._modules.save()
        return Selection(list(reasons), reasons, unreached, only_imported, why_all=self._why_all(reasons, wide))

    def _why_all(self, reasons: dict[str, str], wide: dict[str, str]) -> str:
        if not reasons or len(reasons) < len(self._tests):
            return ""
        for folder, path in sorted(wide.items()):
            if all(is_within(test, folder) for test in reasons):
                return f"the series changes {path}, and any test may depend on how the project is built or set up"
        why, number = Counter(reasons.values()).most_common(1)[0]
        return f"the commonest reason, for {number} of {len(reasons)}, is that it {why}"

    def _propagate(self, changed: list[str], is_settled: Callable[[], bool]) -> None:
        """Follows the change. If a module's import may fail and no test is sure to try it, all that may do so run."""
        propagation, seen = self._propagation, set[str]()
        fresh = dict.fromkeys(changed, CHANGED)
        while True:
            for path, link in fresh.items():
                if not any(map(self._is_collected, self._importing_tests(path, certain=True))):
                    propagation.add(Node(path, ON_IMPORT), link)
            seen.update(fresh)
            propagation.run(is_settled)
            fresh = {path: link for path, link in propagation.calls_on_import.items() if path not in seen}
            if not fresh or is_settled():
                return

    def _link(self, test: str) -> Link | None:
        """Returns why a test file is affected, or None if it is not."""
        first_use, links = self._propagation.first_use, self._propagation.links
        if test in self._change.written:
            return CHANGED
        if test in first_use:
            return first_use[test]
        # pytest imports a test file as a part of its package.
        packages = (f"{folder}/__init__.py" for folder in folders_of(test))
        nodes = [Node(path, ON_IMPORT) for path in (*packages, *self._pytest.serving(dirname(test)))]
        for node in filter(None, [*nodes, self._pytest.everywhere]):
            if node in links:
                return Link("runs with", node, links[node].distance + len(links))  # These come last.
        return None

    def _add_witnesses(self, reasons: dict[str, str], changed: list[str]) -> dict[str, list[str]]:
        """Adds a few tests that import each affected module, since a failed import breaks tests that use none of it.

        Returns those that stand only for modules which the series leaves as they are.
        """
        propagation = self._propagation
        only_imported: dict[str, list[str]] = {}
        for path in dict.fromkeys([*changed, *propagation.run_on_import]):
            number = _WITNESSES if path in changed else 1
            importing: list[str] = []
            chosen: list[str] = []
            for test in filter(self._is_collected, self._importing_tests(path, certain=True)):
                (chosen if test in reasons else importing).append(test)
                if len(chosen) == number:
                    break
            for test in importing[: number - len(chosen)]:
                why = "the series changes" if path in changed else reason(propagation, propagation.run_on_import[path])
                reasons[test] = f"tries the import of {self._modules.display_name(path)}, which {why}"
                if path not in changed:
                    only_imported[test] = [path]
            for test in only_imported.keys() & chosen:
                only_imported[test].append(path)
        return only_imported

    def _importing_tests(self, path: str, *, certain: bool) -> Iterator[str]:
        """Yields the test files that import a module, the nearest first."""
        seen, level = {path}, [path]
        given: set[str] = set()
        while level:
            for file in level:
                scope = dirname(file) if basename(file) == "__init__.py" else self._pytest.scopes.get(file)
                served = [] if scope is None else sorted(test for test in self._tests if is_within(test, scope))
                for test in [file] if file in self._tests else served:
                    if test not in given:
                        given.add(test)
                        yield test
            level = sorted(set().union(*(self._modules.importers(file, certain=certain) for file in level)) - seen)
            seen.update(level)

    def _is_collected(self, test: str) -> bool:
        return any(is_within(test, place) for place in self._places or self._layout.test_paths or [""])

    def _is_named_after_change(self, test: str) -> bool:
        return any(basename(path).removesuffix(".py").strip("_") in basename(test) for path in self._change.paths)

    def _dependent_folder(self, path: str) -> str | None:
        """Returns the folder in which any test may depend on the file, if there is one; "" is everywhere."""
        entry = self._change.head.files.get(path)
        if path.endswith(NATIVE_SOURCES) or (entry and entry.mode == SUBMODULE_MODE):
            return ""
        if match := _ENVIRONMENT.fullmatch(path):
            return match[1] or ""
        return dirname(path) if basename(path) in PYTEST_FILES else None
