"""Selects the test files that name what a change affects, and on request those that may look it up."""

import gc
import logging
import re
import threading
from collections import Counter, deque
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from posixpath import basename, dirname
from typing import NamedTuple

from backport_validators.python.project_layout import NATIVE_SOURCES, PYTEST_FILES, Layout, folders_of
from backport_validators.python.project_version import has_only_new_version
from backport_validators.selection.cache import cached_answer
from backport_validators.selection.changes import add_changes
from backport_validators.selection.collection import collected_tests
from backport_validators.selection.definitions import directly_affected
from backport_validators.selection.explain import reason
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import CHANGED, Link, Propagation
from backport_validators.selection.pytest_links import PytestLinks
from backport_validators.system.git_trees import SUBMODULE_MODE, Change, is_within

# What says how a project is installed or started. The group is the project's folder.
_ENVIRONMENT = re.compile(
    r"(?:(.*?)/)??(?:setup\.py|sitecustomize\.py|(?:uv|poetry|pdm|pixi|Pipfile)\.lock"
    r"|(?![^/]*(?:doc|lint))(?:[\w.-]*(?:requirements|constraints)[\w.-]*|requirements/(?!doc|lint)[\w.-]+)\.txt)"
)
_WITNESSES = 3  # One test that imports a changed module may be skipped, or broken already.
_TRIES = "tries the import of"
_RUNS_WITH = "runs with"
_IS_CHANGED = "is changed by the series"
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

    @property
    def users(self) -> list[str]:
        """The tests whose own code leads to the change, and not just a conftest.py or package that they share."""
        return [test for test in self.tests if not self.reasons[test].startswith((_RUNS_WITH, _TRIES))]


def affected_tests(
    change: Change, layout: Layout, arguments: Sequence[str] = (), *, with_lookups: bool = False
) -> Selection:
    """Returns the test files that the change can affect. `arguments` are pytest's, beside those of its settings.

    Tests that reach it only through a computed name come last. They are left out unless `with_lookups`, or unless no
    other test uses the change.
    """
    with _one_at_a_time:
        return _affected_tests(change, layout.started_with(arguments), tuple(arguments), with_lookups)


@lru_cache(maxsize=8)  # Most pytest checks, and both sides, ask the same question.
def _affected_tests(change: Change, layout: Layout, arguments: tuple[str, ...], with_lookups: bool) -> Selection:
    git = layout.tree.git
    trees = git.text("rev-parse", *(f"{tree.commit}^{{tree}}" for tree in (change.base, change.head, layout.tree)))
    question = ascii([trees, change.paths, layout.roots, arguments, with_lookups])
    with _without_collector():
        selection = cached_answer(
            git, question, lambda: _Selector(change, layout, arguments).select(with_lookups), Selection
        )
    if selection.why_all:
        _log.debug("Every test file is selected: %s.", selection.why_all)
    elif not selection.tests:
        _log.debug("No test file is selected: none uses what the series changes.")
    for test, why in selection.reasons.items():
        _log.debug("%s is selected: it %s.", test, why)
    return selection


def affected_definitions(
    change: Change, layout: Layout, arguments: Sequence[str] = (), *, importing: Collection[str] = ()
) -> Mapping[str, frozenset[str]] | None:
    """Returns, by file, the functions and methods that are changed or directly use a value or class that is affected.

    `importing` are the modules that are known to run one of them on import. A file has ON_IMPORT among its names if its
    import acts otherwise. It returns None if the change acts on every test.
    """
    with _one_at_a_time, _without_collector():
        return _Selector(change, layout.started_with(arguments), arguments).definitions(importing)


_module_graph = lru_cache(maxsize=1)(ModuleGraph)  # Several questions about one tree follow each other.


@contextmanager
def _without_collector() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()  # Parsing makes millions of objects and no cycles, and collecting them doubles its time.
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


class _Selector:
    def __init__(self, change: Change, layout: Layout, arguments: Sequence[str]) -> None:
        self._change, self._layout, arguments = change, layout, (*layout.pytest_arguments, *arguments)
        self._line = line = " ".join(arguments)
        texts = layout.doctest_files(line)
        self._modules = modules = _module_graph(layout, tuple(change.removed), tuple(sorted(texts)))
        doctests = texts & modules.words.having(">>>") if texts else set()
        self._tests = {path for path in modules.words.contents if layout.is_test(path) or path in doctests}
        self._pytest = PytestLinks(modules, line)
        self._propagation = Propagation(modules, self._pytest)
        # The folders in which every test is selected, each with the first changed file that is the cause.
        folders = ((self._dependent_folder(path), path) for path in reversed(change.paths))
        self._wide = {folder: path for folder, path in folders if folder is not None}
        self._changed = [path for path in change.written if path.endswith(".py") and path in modules.words.contents]
        self._collected, self._certain = collected_tests(modules, self._tests, arguments)

    def select(self, with_lookups: bool) -> Selection:
        propagation = self._propagation
        add_changes(propagation, self._change)
        reasons = self._reasons()
        counting = self._certain.intersection(reasons)
        is_used = any(test in propagation.using or test not in self._change.written for test in counting)
        only_imported = self._add_witnesses(reasons) if len(reasons) < len(self._tests) else {}
        if with_lookups or not is_used:
            propagation.follow_lookups()
            for test, why in self._reasons().items():
                if test in self._collected and reasons.get(test, _TRIES).startswith(_TRIES):
                    only_imported.pop(test, None)
                    reasons[test] = why
        for folder, path in sorted(self._wide.items()):
            for test in sorted(test for test in self._tests if is_within(test, folder)):
                if only_imported.pop(test, None) or test not in reasons:
                    reasons[test] = f"may depend on {path}, which the series changes"
        unused = sorted(set(self._changed) - self._used_files())
        unreached = [path for path in unused if not any(self._importing_tests(path, certain=False))]
        self._modules.save()
        return Selection(list(reasons), reasons, unreached, only_imported, why_all=self._why_all(reasons, self._wide))

    def definitions(self, importing: Collection[str]) -> dict[str, frozenset[str]] | None:
        if self._wide:
            return None
        if importing:
            add_changes(self._propagation, self._change)
            self._propagation.follow_lookups()
            self._propagation.run(lambda: False)
        found = directly_affected(self._propagation, PytestLinks(self._modules, self._line), self._change, importing)
        self._modules.save()
        return found

    def _reasons(self) -> dict[str, str]:
        """Follows the change as far as it leads, and returns the tests that it reaches, the nearest first."""
        propagation, seen = self._propagation, set[str]()
        fresh = dict.fromkeys(self._changed, CHANGED)
        while True:
            propagation.run(self._is_settled)
            fresh |= {path: link for path, _, link in propagation.calls_on_import if path not in seen}
            if not fresh or self._is_settled():
                break
            # If a module's import may fail and no test is sure to try it, all that may do so run. Diff coverage shows
            # whether a changed module has loaded.
            used = self._used_files()
            for path, link in fresh.items():
                if path not in used and self._certain.isdisjoint(self._importing_tests(path, certain=True)):
                    add = partial(propagation.add, Node(path, ON_IMPORT), link)
                    propagation.as_lookup(add, only_if=path in self._changed)
            seen.update(fresh)
            fresh = {}
        links = {path: found for path in sorted(self._tests) if (found := self._link(path))}
        ranked = sorted(links, key=lambda path: (links[path].distance, not self._is_named_after_change(path)))
        return {path: reason(propagation, links[path]) if links[path].cause else _IS_CHANGED for path in ranked}

    def _used_files(self) -> set[str]:
        """Returns files that a selected test is known to use."""
        return self._propagation.files_behind(filter(None, map(self._link, self._certain)))

    def _is_settled(self) -> bool:
        return "" in self._wide or all(map(self._link, self._collected))

    def _why_all(self, reasons: dict[str, str], wide: dict[str, str]) -> str:
        if not reasons or len(reasons) < len(self._tests):
            return ""
        for folder, path in sorted(wide.items()):
            if all(is_within(test, folder) for test in reasons):
                return f"the series changes {path}, and any test may depend on how the project is built or set up"
        why, number = Counter(reasons.values()).most_common(1)[0]
        return f"the commonest reason, for {number} of {len(reasons)}, is that it {why}"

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
        for node in filter(None, [*nodes, self._propagation.everywhere]):
            if node in links:
                return Link(_RUNS_WITH, node, links[node].distance + len(links))  # These come last.
        return None

    def _add_witnesses(self, reasons: dict[str, str]) -> dict[str, list[str]]:
        """Adds a few tests that import each affected module, since a failed import breaks tests that use none of it.

        Returns those that stand only for modules which the series leaves as they are.
        """
        propagation, changed = self._propagation, self._changed
        only_imported: dict[str, list[str]] = {}
        used = self._used_files()
        for path in dict.fromkeys([*changed, *(path for path in propagation.run_on_import if path not in used)]):
            importing = filter(self._certain.__contains__, self._importing_tests(path, certain=True, first=reasons))
            for test in islice(importing, _WITNESSES if path in changed else 1):
                if test in only_imported:
                    only_imported[test].append(path)
                elif test not in reasons:
                    link = propagation.run_on_import.get(path, CHANGED)
                    why = "the series changes" if path in changed else reason(propagation, link)
                    reasons[test] = f"{_TRIES} {self._modules.display_name(path)}, which {why}"
                    only_imported |= {} if path in changed else {test: [path]}
        return only_imported

    def _importing_tests(self, path: str, *, certain: bool, first: Container[str] = ()) -> Iterator[str]:
        """Yields the test files that import a module: the nearest first, and of those the ones in `first`."""
        seen, given = set[str](), set[str]()
        importers: deque[Iterator[str]] = deque([iter([path])])
        while importers:
            for file in importers.popleft():
                if file in seen:
                    continue
                seen.add(file)
                scope = dirname(file) if basename(file) == "__init__.py" else self._pytest.scopes.get(file)
                served = [] if scope is None else sorted(test for test in self._tests if is_within(test, scope))
                for test in [file] if file in self._tests else sorted(served, key=lambda test: test not in first):
                    if test not in given:
                        given.add(test)
                        yield test
                importers.append(self._modules.importers(file, certain=certain, first=first))

    def _is_named_after_change(self, test: str) -> bool:
        return any(basename(path).removesuffix(".py").strip("_") in basename(test) for path in self._change.paths)

    def _dependent_folder(self, path: str) -> str | None:
        """Returns the folder in which any test may depend on the file, if there is one; "" is everywhere."""
        entry = self._change.head.files.get(path)
        if path.endswith(NATIVE_SOURCES) or (entry and entry.mode == SUBMODULE_MODE):
            return ""
        if has_only_new_version(self._change, path):
            return None
        if match := _ENVIRONMENT.fullmatch(path):
            return match[1] or ""
        return dirname(path) if basename(path) in PYTEST_FILES else None
