"""Which test files a change can reach. Where it cannot tell, it chooses more."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from functools import lru_cache
from posixpath import basename, dirname
from typing import NamedTuple

from backport_validators.built_files import NATIVE_SOURCES
from backport_validators.imports import ImportGraph, reachable
from backport_validators.layout import PYTEST_FILES, Layout, folders_of
from backport_validators.trees import SUBMODULE_MODE, Change, is_within

_DOCUMENTATION = (".md", ".rst")
_DOCTEST_GLOB = re.compile(r"--doctest-glob[= ](\S+)")
_PLUGIN = re.compile(r"(?<!\S)-p ?([\w.]+)(?!\S)")


class Selection(NamedTuple):
    tests: list[str]  # the likeliest to fail first
    reasons: Mapping[str, str]  # for each of them, what completes "It ..."
    unreached: list[str]  # changed modules that no test imports


def affected_tests(change: Change, layout: Layout, arguments: Sequence[str] = ()) -> Selection:
    """`arguments` are what pytest gets beside those of its settings."""
    line = " ".join([*layout.pytest_arguments, *arguments])
    doctests = (_DOCTEST_GLOB.findall(line) or ["test*.txt"]) + ["*.py"] * ("--doctest-modules" in line)
    return _affected_tests(change, layout, tuple(doctests), frozenset(_PLUGIN.findall(line)))


@lru_cache(maxsize=4)  # Most pytest checks, and both sides, ask the same question.
def _affected_tests(change: Change, layout: Layout, doctests: tuple[str, ...], plugins: frozenset[str]) -> Selection:
    texts = {path for path in layout.tree.files for each in doctests if fnmatch(f"/{path}", f"*/{each}")}
    graph = ImportGraph(layout, change.removed, sorted(texts))
    tests = [path for path, text in graph.sources.items() if layout.is_test(path) or (path in texts and ">>>" in text)]
    reached = reachable(_starting_points(change, layout, graph), graph.importers)
    conftests = [path for path in graph.sources if basename(path) == "conftest.py"]
    under_conftest = {dirname(path) for path in reached if basename(path) == "conftest.py"}
    loaded_first = [path for path in graph.sources if plugins and plugins & layout.module_names(path)]
    if reached.intersection(loaded_first):
        under_conftest.add("")
    chosen = [path for path in tests if path in reached or under_conftest & {"", *folders_of(path)}]
    tested = reachable([*tests, *conftests, *loaded_first], graph.imports)
    unreached = [path for path in change.written if path in graph.sources and path not in tested]
    chosen.sort(key=lambda path: path not in change.written)
    reasons = {
        path: "is changed by the series" if path in change.written else "depends on a file that the series changes"
        for path in chosen
    }
    return Selection(chosen, reasons, unreached)


def _starting_points(change: Change, layout: Layout, graph: ImportGraph) -> Iterator[str]:
    for path in change.paths:
        entry = change.head.files.get(path)
        if path.endswith(".py") or path in graph.sources:
            yield path
        elif path in PYTEST_FILES or path.endswith(NATIVE_SOURCES) or (entry and entry.mode == SUBMODULE_MODE):
            yield from graph.sources
        else:
            yield from _readers(path, layout, graph)


def _readers(path: str, layout: Layout, graph: ImportGraph) -> list[str]:
    """The modules that may read a data file: those that name it, and its nearest neighbours."""
    name = basename(path)
    readers = [module for module, source in graph.sources.items() if name in source]
    if layout.supports_tests(path) or (layout.top_package(path) and not path.endswith(_DOCUMENTATION)):
        for folder in folders_of(path):
            neighbours = [module for module in graph.sources if is_within(module, folder)]
            if neighbours:
                return readers + neighbours
    return readers
