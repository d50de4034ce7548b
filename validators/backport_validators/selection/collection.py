"""Tells which test files pytest may collect, and on which of those selection can count."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from posixpath import dirname, join, normpath

from backport_validators.python.project_layout import folders_of, is_conftest, option_values
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.system.git_trees import is_within

_MAY_TAKE_VALUE = re.compile("--[^=]+|-[kmp]")


def collected_tests(modules: ModuleGraph, tests: set[str], arguments: Sequence[str]) -> tuple[set[str], set[str]]:
    """Returns the tests that lie where pytest looks, and those of them that nothing may tell it to ignore."""
    places = _places(tests, arguments, modules.layout.test_paths)
    possible = {test for test in tests if any(_matches(test, place) for place in places)} or tests
    globs, having = list(map(normpath, option_values(arguments, "--ignore", "--ignore-glob"))), modules.words.having
    for path in filter(is_conftest, having("collect_ignore") | having("collect_ignore_glob")):
        listing = (unit for unit in modules.units(path) if "collect_ignore" in str([unit.names, unit.stores]))
        texts = (label[1:] for unit in listing for label in unit.labels.split() if label[0] == "=")
        globs += [normpath(join(dirname(path), text)) for text in texts]

    def is_ignored(test: str) -> bool:
        searched = (folder for folder in folders_of(test) if not any(is_within(place, folder) for place in places))
        return any(_matches(test, glob) for glob in globs) or any(map(modules.layout.is_not_searched, searched))

    return possible, {test for test in possible if not is_ignored(test)} or possible


def _places(tests: set[str], arguments: Sequence[str], usual: list[str]) -> list[str]:
    """Returns where pytest may look for tests. A path behind an option may be its value, as in `--ignore slow`."""
    places, are_sure = [], False
    for before, word in pairwise(["", *arguments]):
        place = normpath(word.partition("::")[0])
        if word and not word.startswith("-") and any(is_within(path, place) for path in tests):
            places.append(place)
            are_sure |= not _MAY_TAKE_VALUE.fullmatch(before)
    return places if are_sure else [*places, *(usual or [""])]


def _matches(test: str, place: str) -> bool:
    return is_within(test, place) or fnmatchcase(f"{test}/", f"{place}/*")
