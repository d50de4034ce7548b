"""Hands a forked start its preloaded modules, each at the moment when a cold start would have imported it.

Until then a module is out of sight. If the start imports in another order or under other conditions, or leaves
something out, the fork is abandoned before any test runs.
"""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import PathFinder
from json import dumps
from typing import Any

from backport_import_watch import (  # type: ignore[import-not-found]
    ImportWatch,
    file_of,
    namespace_of,
    set_variables,
    strict_warnings,
    variables,
    without_frame,
)

# importlib_metadata removes this for a finder of its own, and pytest needs one of them to find its plugins.
_FINDS_METADATA = "find_distributions"


def _lists() -> list[Any]:
    return [sys.path, sys.meta_path, warnings.filters]


def _handlers() -> list[Any]:
    return [reference() for reference in logging._handlerList]  # type: ignore[attr-defined]


class PreloadedImport:
    """One import that was made ahead of time, with what it did to the interpreter. Make it just before the import."""

    def __init__(self, recorded: dict[str, Any]) -> None:
        self.recorded = recorded
        self.modules: dict[str, Any] = {}
        self._lists = [list(entries) for entries in _lists()]
        self._handlers = _handlers()
        self._metadata_finder = vars(PathFinder).get(_FINDS_METADATA)
        self._additions: list[list[tuple[bool, Any]]] = []  # for each list, its new entries and whether they lead
        self._attributes: list[tuple[dict[str, Any], str, Any]] = []

    def note_effects(self, names: list[str]) -> None:
        self.modules = {name: sys.modules[name] for name in names}
        self._handlers = [handler for handler in _handlers() if handler not in self._handlers]
        if _FINDS_METADATA in vars(PathFinder):
            self._metadata_finder = None
        for before, now in zip(self._lists, _lists()):
            first_old = next((place for place, entry in enumerate(now) if entry in before), 0)
            self._additions.append([(at < first_old, entry) for at, entry in enumerate(now) if entry not in before])

    def hide(self) -> None:
        if self._metadata_finder:
            setattr(PathFinder, _FINDS_METADATA, self._metadata_finder)
        for name, module in self.modules.items():
            sys.modules.pop(name, None)
            package, _, child = name.rpartition(".")
            namespace = {} if package in self.modules else namespace_of(sys.modules.get(package))
            if child in namespace and namespace[child] is module:
                self._attributes.append((namespace, child, namespace.pop(child)))
        for additions, entries in zip(self._additions, _lists()):
            added = [entry for _, entry in additions]
            entries[:] = [entry for entry in entries if entry not in added]

    def reveal(self) -> None:
        if self._metadata_finder:
            delattr(PathFinder, _FINDS_METADATA)
        sys.modules.update(self.modules)
        for namespace, name, module in self._attributes:
            namespace[name] = module
        for additions, entries in zip(self._additions, _lists()):
            entries[:0] = [entry for leads, entry in additions if leads]
            entries.extend(entry for leads, entry in additions if not leads)
        set_variables(self.recorded["variables_after"])
        for handler in self._handlers:  # They would have been given the streams with which pytest captures.
            for usual, present in ((sys.__stdout__, sys.stdout), (sys.__stderr__, sys.stderr)):
                if namespace_of(handler).get("stream") is usual:
                    handler.stream = present

    def difference(self) -> str:
        """Says why the import would not go now as it was recorded."""
        now, then = variables(), self.recorded["variables"]
        if changed := {name for name, _ in now.items() ^ then.items()}:
            return f"${min(changed)} had another value"
        if strict_warnings() != self.recorded["strict_warnings"]:
            return "other warnings were errors"
        for name, module in self.modules.items():
            spec = None if "." in name else PathFinder.find_spec(name)
            if spec and spec.origin and self.recorded["modules"].get(name) and spec.origin != file_of(module):
                return f"{name} was to be found in another place"
        return ""


class PreloadedImports(ImportWatch):  # type: ignore[misc]
    """Writes to `report` how many of the `imports` were repeated, and why no more."""

    def __init__(self, imports: list[PreloadedImport], report: str) -> None:
        super().__init__()
        self._imports = imports
        self._report = report
        self._repeated = 0
        self._hidden = {name for each in imports for name in each.modules}
        self._advance()

    @without_frame  # type: ignore[untyped-decorator]
    def load(self, name: str, really: Callable[[], Any]) -> Any:
        expected = self._imports[self._repeated]
        if name != expected.recorded["name"]:
            self.load_within(name)
            return really()
        if difference := self.interference() or expected.difference():
            self._abandon(f"{difference} before {name} was imported")
        expected.reveal()
        self._hidden.difference_update(expected.modules)
        self._repeated += 1
        self._advance()
        try:
            return sys.modules[name] if name in sys.modules else really()  # An import that failed fails again.
        finally:
            if self._hidden:
                self.remember_state()

    def load_within(self, name: str) -> None:
        if name in self._hidden:
            self._abandon(f"it imported {name} where the first start imported {self._next_name}")

    def tests_begin(self) -> None:
        self._abandon(f"it did not import {self._next_name}")

    @property
    def _next_name(self) -> str:
        return str(self._imports[self._repeated].recorded["name"])

    def _advance(self) -> None:
        while self._repeated < len(self._imports) and not self._imports[self._repeated].modules:
            self._repeated += 1  # pytest itself had loaded it.
        if self._repeated == len(self._imports):
            self.stop()
        write_report(
            self._report, self._repeated, f"it ended before it imported {self._next_name}" if self._hidden else ""
        )

    def _abandon(self, reason: str) -> None:
        write_report(self._report, self._repeated, reason)
        self.stop()
        raise KeyboardInterrupt  # pytest then lets the project clean up.


def write_report(report: str, repeated: int, reason: str) -> None:
    with open(report, "w", encoding="utf-8") as file:
        file.write(dumps([repeated, reason]))
