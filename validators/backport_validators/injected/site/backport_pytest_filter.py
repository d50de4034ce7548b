"""Decides which of the tests that pytest finds are run, and in what order."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from typing import Any


def _holders(test_id: str) -> set[str]:
    """Returns the id, and that of each function, class, file and folder that the test is in."""
    file, separator, inner = test_id.partition("::")
    bare = file + separator + inner.partition("[")[0]
    return {test_id, bare, *(bare[: match.start()] for match in re.finditer("::|/", bare))}


def loaded_files() -> set[str]:
    files = set()
    for module in list(sys.modules.values()):
        with suppress(AttributeError, KeyError):  # Plain attribute access would wake a lazy module.
            files.add(str(object.__getattribute__(module, "__dict__")["__file__"]))
    return files


class ItemFilter:
    """Keeps a test when each of the `filters` names it or something that it is in, unless its file is `left_out`.

    The `order` is "usual", "ranked" by the files in `ranks`, or "exact": only the tests in `ranks`.
    """

    def __init__(
        self,
        filters: list[list[str]],
        order: str,
        ranks: list[str],
        left_out: list[str],
        done: list[str],
        share: Any,
        only_imported: dict[str, list[str]],
        spared: list[str],
    ) -> None:
        self.order = order
        self._left_out = set(left_out)
        self._only_imported = only_imported
        self._spared = spared
        self._ranks = {entry: rank for rank, entry in enumerate(ranks)}
        self._done = set(done)
        self._share_files, self._all_but = set(share[0]), bool(share[1])
        self._filters = [set(entries) for entries in filters]
        self._on_the_way = [{holder for entry in entries for holder in _holders(entry)} for entries in filters]

    def ignores(self, path: str) -> bool:
        if path == "." or path.rpartition("/")[2] == "__init__.py":
            return False
        if path in self._left_out:
            return True
        holders = _holders(path)
        return any(path not in way and not holders & kept for kept, way in zip(self._filters, self._on_the_way))

    def keeps(self, test_id: str) -> bool:
        file = test_id.partition("::")[0]
        if file in self._done or file in self._left_out or (self.order == "exact" and test_id not in self._ranks):
            return False
        return all(_holders(test_id) & kept for kept in self._filters)

    def spared(self, root: str) -> set[str]:
        """Returns the tests that a trace spares, and the files chosen only to import modules.

        Such a file runs after all unless those loaded, since a failed import may have been caught.
        """
        loaded = loaded_files() if self._only_imported else set()
        wanted = self._only_imported.items()
        return {file for file, paths in wanted if all(f"{root}/{path}" in loaded for path in paths)}.union(self._spared)

    def is_another_shards(self, test_id: str) -> bool:
        return (test_id.partition("::")[0] in self._share_files) == self._all_but

    def rank(self, test_id: str) -> int:
        return self._ranks.get(test_id if self.order == "exact" else test_id.partition("::")[0], len(self._ranks))
