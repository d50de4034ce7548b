"""Finds the code that may read a file, going by the names in its strings.

A reader has the file's name, or has its folder's and is test code, computes a file name or lists a folder. If nothing
names the file, a constant for its folder counts, and for a settings file so does its stem or the start of its name.
"""

import re
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import chain, takewhile
from posixpath import basename, dirname, splitext

from backport_validators.python.project_layout import folders_of, is_named_for_tests
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.reverse_index import ReverseIndex, Use
from backport_validators.selection.scanning.outline import LISTING_FUNCTIONS
from backport_validators.selection.scanning.strings import CONFIGURATION, DOCUMENTATION, tokens
from backport_validators.selection.scanning.units import LISTING, VALUE_KINDS
from backport_validators.system.git_trees import is_within

_NAMES_A_PLACE = re.compile("dir|path|folder|root", re.IGNORECASE)


class DataFileReaders:
    """Finds the readers of files. `plugins` are the files that pytest loads by itself."""

    def __init__(self, modules: ModuleGraph, test_code: Container[str], plugins: Container[str]) -> None:
        self._modules = modules
        self._layout = modules.layout
        self._test_code = test_code
        self._plugins = plugins
        self._listed: set[tuple[str, str]] = set()

    def by_name(self, index: ReverseIndex, path: str, *, is_edited: bool) -> Iterator[Use]:
        """Yields the code that names a file. `is_edited` means that the change touches the file itself."""
        if basename(path) != "__init__.py":
            yield from (use for use in index.with_word(word_of(path), "names") if not self._names_another(use, path))
        if is_edited and path.endswith(".py"):
            tests = filter(self._layout.is_test, self._modules.words.having(".py"))
            yield from index.with_word(".py", "may read", [test for test in tests if self._lists_folders(test)])

    def by_computed_name(self, index: ReverseIndex, path: str, *, is_edited: bool) -> Iterator[Use]:
        """Yields the code that may put the file's name together, or find it in its folder."""
        layout, is_python = self._layout, path.endswith(".py")
        if layout.is_prose(path):  # The product's code has such folders' names in its links to the manual.
            uses = chain(self._by_part_of_name(index, path), self._by_folder(index, path))
            yield from (use for use in uses if layout.supports_tests(use.path))
            return
        if is_edited and not is_python:
            yield from self._by_part_of_name(index, path)
        if not (is_python and (layout.top_package(path) or layout.is_test(path) or path in self._plugins)):
            yield from self._by_folder(index, path)

    def _lists_folders(self, path: str) -> bool:
        is_able = any(path in self._modules.words.having(word) for word in LISTING_FUNCTIONS)
        return is_able and any(LISTING in unit.words for unit in self._modules.units(path))

    def _by_part_of_name(self, index: ReverseIndex, path: str) -> Iterator[Use]:
        stem, suffix = splitext(basename(path))
        if suffix in DOCUMENTATION:
            return
        is_named = any(index.with_word(word_of(path), "names"))
        if suffix in CONFIGURATION and not is_named and path[0] != ".":
            yield from index.with_word(word_of(stem), "may name")
            for start in re.findall(r"^[^\W_]+[._]?", stem):
                yield from index.with_word(start, "may name", self._computing_names(suffix))
        for folder, near in self._folders(path):
            for use in index.with_word(word_of(folder), "may list the folder of", near):
                if use.unit.kind in VALUE_KINDS:
                    is_place = not is_named and any(map(_NAMES_A_PLACE.search, use.unit.names))
                    if is_place or self._lists_folders(use.path):
                        yield use
                elif LISTING in use.unit.words:
                    yield use

    def _by_folder(self, index: ReverseIndex, path: str) -> Iterator[Use]:
        suffix = splitext(path)[1]
        for folder, near in self._folders(path):
            if (folder, suffix) in self._listed:
                return
            self._listed.add((folder, suffix))
            # A folder's name is a common word. Outside tests it takes a computed file name too.
            computing = self._computing_names(suffix)
            able = [file for file in near if file in self._test_code or file in computing]
            yield from index.with_word(word_of(folder), "names the folder of", able)

    def _folders(self, path: str) -> Iterator[tuple[str, list[str]]]:
        """Yields the folders of data above a file, each with the code that has the folder's name in a string."""
        for folder in takewhile(lambda above: self._holds_only_data(above, path), folders_of(path)):
            # Code that lies elsewhere has to name the folder above as well, and is found by that.
            above = dirname(folder) if self._holds_only_data(dirname(folder), path) else ""
            yield folder, [file for file in self._modules.words.having(word_of(folder)) if is_within(file, above)]

    def _names_another(self, use: Use, path: str) -> bool:
        """Tells whether the code has the file's name only behind a folder that leads to another file."""
        name = f"/{word_of(path)}"
        if f"{name} " not in use.unit.words:
            return False
        tails = {word for word in use.unit.words.split() if word.endswith(name)}
        return basename(path) == name[1:] and _tail(path) not in tails and tails <= self._tails

    @cached_property
    def _tails(self) -> set[str]:
        return set(map(_tail, self._layout.tree.files))

    def _computing_names(self, suffix: str) -> set[str]:
        """Returns the files that have a string such as "*.yaml", f"{name}.yaml" or "%s.yaml"."""
        words = () if suffix in ("", ".py") else (suffix, f"%s{suffix}")
        return {path for word in words for path in self._modules.words.having(word)}

    def _holds_only_data(self, folder: str, path: str) -> bool:
        is_code = folder in self._layout.roots or (folder in self._layout.packages and folder != dirname(path))
        return not is_code and not is_named_for_tests(folder)


def word_of(path: str) -> str:
    """Returns the word that stands for a file's name in a string: its last part, if it has spaces or hyphens."""
    return (tokens(basename(path)) or [path])[-1]


def _tail(path: str) -> str:
    return "/".join(path.split("/")[-2:])
