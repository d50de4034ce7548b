"""The code that may read a file, going by the names in its strings."""

import re
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import takewhile
from posixpath import basename, dirname, splitext

from backport_validators.python.project_layout import TEST_FOLDERS, folders_of
from backport_validators.selection.import_side_effects import Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import AS_FILE, Propagation
from backport_validators.selection.reverse_index import Use
from backport_validators.selection.scanning.lexer import tokens
from backport_validators.selection.scanning.references import CONFIGURATION, DOCUMENTATION, LISTING
from backport_validators.selection.scanning.statements import StatementKind
from backport_validators.system.git_trees import is_within

_NAMES_A_PLACE = re.compile("dir|path|folder|root", re.IGNORECASE)


class DataFileReaders:
    """`plugins` are the files that pytest loads by itself."""

    def __init__(self, modules: ModuleGraph, test_code: Container[str], plugins: Container[str]) -> None:
        self._modules = modules
        self._layout = modules.layout
        self._test_code = test_code
        self._plugins = plugins
        self._listed: set[tuple[str, str]] = set()

    def of(self, spread: Propagation, path: str) -> Iterator[Use]:
        layout, modules = self._layout, self._modules
        if basename(path) != "__init__.py":
            naming = spread.uses.with_word(word_of(path), "names")
            yield from (use for use in naming if not self._names_another(use, path))
        is_edited = not spread.links[Node(path, AS_FILE)].cause
        if not path.endswith(".py"):
            yield from self._by_part_of_name(spread, path) if is_edited else ()
        elif is_edited:
            scanning = [each for each in modules.with_word(".py") if modules.mentions[each].lists_folders]
            yield from spread.uses.with_word(".py", "may read", list(filter(layout.is_test, scanning)))
        if not (path.endswith(".py") and (layout.top_package(path) or layout.is_test(path) or path in self._plugins)):
            yield from self._by_folder(spread, path)

    def _by_part_of_name(self, spread: Propagation, path: str) -> Iterator[Use]:
        modules = self._modules
        stem, suffix = splitext(basename(path))
        is_named = bool(modules.with_word(word_of(path)))
        if suffix in CONFIGURATION and not is_named and path[0] != ".":
            yield from spread.uses.with_word(word_of(stem), "may name")
            for start in re.findall(r"^[^\W_]+[._]?", stem):
                yield from spread.uses.with_word(start, "may name", self._computing(suffix))
        for folder, near in self._folders(path) if suffix not in DOCUMENTATION else ():
            for use in spread.uses.with_word(word_of(folder), "may list the folder of", near):
                if use.unit and use.unit.kind in (StatementKind.OBJECT, StatementKind.VALUE):
                    is_place = not is_named and any(map(_NAMES_A_PLACE.search, use.unit.names))
                    yield from [use] if is_place or modules.mentions[use.path].lists_folders else ()
                elif use.unit and LISTING in use.unit.words:
                    yield use

    def _by_folder(self, spread: Propagation, path: str) -> Iterator[Use]:
        suffix = splitext(path)[1]
        for folder, near in self._folders(path):
            if (folder, suffix) in self._listed:
                return
            self._listed.add((folder, suffix))
            # A folder's name is a common word. Outside tests it takes a computed file name too.
            computing = self._computing(suffix)
            able = [each for each in near if each in self._test_code or each in computing]
            yield from spread.uses.with_word(word_of(folder), "names the folder of", able)

    def _folders(self, path: str) -> Iterator[tuple[str, list[str]]]:
        """The folders of data above a file, each with the code that has its name."""
        for folder in takewhile(lambda each: self._holds_only_data(each, path), folders_of(path)):
            # Code that lies elsewhere has to name the folder above as well, and is found by that.
            above = dirname(folder) if self._holds_only_data(dirname(folder), path) else ""
            yield folder, [each for each in self._modules.with_word(word_of(folder)) if is_within(each, above)]

    def _names_another(self, use: Use, path: str) -> bool:
        """Whether it has the name only with a folder before it, as another file has."""
        name = f"/{word_of(path)}"
        if not use.unit or f"{name} " not in use.unit.words:
            return False
        tails = {each for each in use.unit.words.split() if each.endswith(name)}
        return basename(path) == name[1:] and _tail(path) not in tails and tails <= self._tails

    @cached_property
    def _tails(self) -> set[str]:
        return set(map(_tail, self._layout.tree.files))

    def _computing(self, suffix: str) -> list[str]:
        """The files that have a string such as "*.yaml", f"{name}.yaml" or "%s.yaml"."""
        words = () if suffix in ("", ".py") else (suffix, f"s{suffix}")
        return [path for word in words for path in self._modules.with_word(word)]

    def _holds_only_data(self, folder: str, path: str) -> bool:
        is_code = folder in self._layout.roots or (folder in self._layout.packages and folder != dirname(path))
        return not is_code and basename(folder) not in TEST_FOLDERS


def word_of(path: str) -> str:
    """What stands for a name among the words of a string: its last part, if it has spaces or hyphens."""
    return (tokens(basename(path)) or [path])[-1]


def _tail(path: str) -> str:
    return "/".join(path.split("/")[-2:])
