"""Which test files a change can reach. Where it cannot tell, it chooses more."""

import gc
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import translate
from functools import lru_cache
from posixpath import basename, dirname, normpath
from typing import NamedTuple

from backport_validators.python.project_layout import NATIVE_SOURCES, PYTEST_FILES, Layout, folders_of
from backport_validators.selection.cache import remembered
from backport_validators.selection.changes import CHANGES, add_changes
from backport_validators.selection.explain import reason
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import Absorbs, Link, Propagation
from backport_validators.selection.pytest_links import PytestLinks
from backport_validators.system.git_trees import SUBMODULE_MODE, Change, is_within

_DOCTEST_GLOB = re.compile(r"--doctest-glob[= ](\S+)")
# What says how a project is installed or started. The group is the project's folder.
_ENVIRONMENT = re.compile(
    r"(?:(.*?)/)??(?:setup\.py|sitecustomize\.py|(?:uv|poetry|pdm|pixi|Pipfile)\.lock"
    r"|(?![^/]*(?:doc|lint))(?:[\w.-]*(?:requirements|constraints)[\w.-]*|requirements/(?!doc|lint)[\w.-]+)\.txt)"
)
_WITNESSES = 3  # One test that imports a changed module may be skipped, or broken already.
_one_at_a_time = threading.Lock()


class Selection(NamedTuple):
    tests: list[str]  # the likeliest to fail first
    reasons: Mapping[str, str]  # for each of them, what completes "It ..."
    unreached: list[str]  # changed modules that no test imports
    only_imported: Mapping[str, list[str]]  # test files whose tests need not run once these modules have loaded
    traced_at: tuple[str, ...] = ()  # the commits whose traces spare some of them


def affected_tests(change: Change, layout: Layout, arguments: Sequence[str] = ()) -> Selection:
    """`arguments` are what pytest gets beside those of its settings."""
    with _one_at_a_time:
        return _affected_tests(change, layout, (*layout.pytest_arguments, *arguments))


@lru_cache(maxsize=8)  # Most pytest checks, and both sides, ask the same question.
def _affected_tests(change: Change, layout: Layout, arguments: tuple[str, ...]) -> Selection:
    git = layout.tree.git
    trees = git.text("rev-parse", *(f"{each.commit}^{{tree}}" for each in (change.base, change.head, layout.tree)))
    question = ascii([trees, layout.roots, arguments])
    return remembered(git, question, lambda: _select(change, layout, arguments), Selection)


def reached_tests(change: Change, layout: Layout, arguments: Sequence[str], absorbs: Absorbs) -> set[str]:
    """Those that the change reaches by other ways than through what `absorbs` takes. None is there to try an import."""
    return set(_select(change, layout, (*layout.pytest_arguments, *arguments), absorbs).tests)


def _select(change: Change, layout: Layout, arguments: tuple[str, ...], absorbs: Absorbs | None = None) -> Selection:
    was_collecting = gc.isenabled()
    gc.disable()  # It makes a million objects and no garbage.
    try:
        return _Selector(change, layout, arguments, absorbs).select()
    finally:
        if was_collecting:
            gc.enable()


class _Selector:
    def __init__(self, change: Change, layout: Layout, arguments: tuple[str, ...], absorbs: Absorbs | None) -> None:
        self._change, self._layout, self._tries_imports = change, layout, absorbs is None
        line = " ".join(arguments)
        globs = (_DOCTEST_GLOB.findall(line) or ["test*.txt"]) + ["*.py"] * ("--doctest-modules" in line)
        is_text = re.compile("|".join(translate(f"*/{each}") for each in globs)).match
        texts = {path for path in layout.tree.files if is_text(f"/{path}")}
        self._modules = ModuleGraph(layout, change.removed, sorted(texts))
        self._tests = {
            path
            for path, mentions in self._modules.mentions.items()
            if layout.is_test(path) or (path in texts and mentions.has_doctests)
        }
        self._suite = PytestLinks(self._modules, line)
        self._spread = Propagation(self._modules, self._suite, absorbs)
        given = [normpath(each.partition("::")[0]) for each in arguments if each and not each.startswith("-")]
        self._places = [each for each in given if any(is_within(path, each) for path in self._tests)]

    def select(self) -> Selection:
        change, spread = self._change, self._spread
        changed = [path for path in change.written if path in self._modules.mentions and path.endswith(".py")]
        unreached = [path for path in changed if not any(self._importing_tests(path, certain=False))]
        wide = {folder: path for path in reversed(change.paths) if (folder := self._folder_reached(path)) is not None}
        add_changes(spread, change)
        untried = [path for path in changed if self._tries_imports or path in spread.first_use]
        self._run(untried, lambda: "" in wide or all(map(self._link, self._tests)))
        links = {path: link for path in sorted(self._tests) if (link := self._link(path))}
        order = sorted(links, key=lambda path: (links[path].distance, not self._is_named_after_change(path)))
        reasons = {
            path: reason(spread, links[path]) if links[path].cause else "is changed by the series" for path in order
        }
        needs_witnesses = self._tries_imports and len(reasons) < len(self._tests)
        only_imported = self._add_witnesses(reasons, changed) if needs_witnesses else {}
        for folder, path in sorted(wide.items()):
            for test in sorted(each for each in self._tests if is_within(each, folder)):
                if only_imported.pop(test, None) or test not in reasons:
                    reasons[test] = f"may depend on {path}, which the series changes"
        self._modules.save()
        return Selection(list(reasons), reasons, unreached, only_imported)

    def _run(self, changed: list[str], is_settled: Callable[[], bool]) -> None:
        """With no test that is certain to import a module which may fail on import, each that may do so has to try."""
        spread, seen = self._spread, set[str]()
        fresh = dict.fromkeys(changed, CHANGES)
        while True:
            for path, link in fresh.items():
                if not any(map(self._is_collected, self._importing_tests(path, certain=True))):
                    spread.add(Node(path, ON_IMPORT), link)
            seen.update(fresh)
            spread.run(is_settled)
            fresh = {path: link for path, link in spread.calls_on_import.items() if path not in seen}
            if not fresh or is_settled():
                return

    def _link(self, test: str) -> Link | None:
        if test in self._change.written:
            return CHANGES
        spread = self._spread
        if test in spread.first_use:
            return spread.first_use[test]
        # pytest imports a test file as a part of its package.
        packages = (f"{folder}/__init__.py" for folder in folders_of(test))
        nodes = [Node(path, ON_IMPORT) for path in (*packages, *self._suite.serving(dirname(test)))]
        for node in filter(None, [*nodes, self._suite.everywhere]):
            if node in spread.links:
                return Link("runs with", node, spread.links[node].distance + len(spread.links))
        return None

    def _add_witnesses(self, reasons: dict[str, str], changed: list[str]) -> dict[str, list[str]]:
        """A module that fails on import breaks tests that use none of its names. A few of them show that.

        Returns those that stand only for modules which the series leaves as they are.
        """
        spread = self._spread
        only_imported: dict[str, list[str]] = {}
        for path in dict.fromkeys([*changed, *spread.run_on_import]):
            number = _WITNESSES if path in changed else 1
            importing: list[str] = []
            chosen: list[str] = []
            for test in (each for each in self._importing_tests(path, certain=True) if self._is_collected(each)):
                (chosen if test in reasons else importing).append(test)
                if len(chosen) == number:
                    break
            for test in importing[: number - len(chosen)]:
                why = "the series changes" if path in changed else reason(spread, spread.run_on_import[path])
                reasons[test] = f"tries the import of {self._modules.shown(path)}, which {why}"
                if path not in changed:
                    only_imported[test] = [path]
            for test in only_imported.keys() & chosen:
                only_imported[test].append(path)
        return only_imported

    def _importing_tests(self, path: str, *, certain: bool) -> Iterator[str]:
        """The nearest first."""
        seen, level = {path}, [path]
        given: set[str] = set()
        while level:
            for file in level:
                scope = dirname(file) if basename(file) == "__init__.py" else self._suite.scopes.get(file)
                served = [] if scope is None else sorted(each for each in self._tests if is_within(each, scope))
                for test in [file] if file in self._tests else served:
                    if test not in given:
                        given.add(test)
                        yield test
            level = sorted({each for file in level for each in self._modules.importers(file, certain=certain)} - seen)
            seen.update(level)

    def _is_collected(self, test: str) -> bool:
        return any(is_within(test, each) for each in self._places or self._layout.test_paths or [""])

    def _is_named_after_change(self, test: str) -> bool:
        return any(basename(path).removesuffix(".py").strip("_") in basename(test) for path in self._change.paths)

    def _folder_reached(self, path: str) -> str | None:
        """Where any test may depend on the file; "" is everywhere."""
        entry = self._change.head.files.get(path)
        if path.endswith(NATIVE_SOURCES) or (entry and entry.mode == SUBMODULE_MODE):
            return ""
        if match := _ENVIRONMENT.fullmatch(path):
            return match[1] or ""
        return dirname(path) if basename(path) in PYTEST_FILES else None
