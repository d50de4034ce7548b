"""Spares the test files that passed at an earlier commit, and ran nothing that has changed since."""

import logging
from collections.abc import Collection, Iterator, Sequence

from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import Selection, reached_tests
from backport_validators.selection.tracing.changed_functions import ChangedFunctions
from backport_validators.selection.tracing.traces import Trace, TraceHistory
from backport_validators.system.disk_cache import DiskCache, digest
from backport_validators.system.git_trees import Change

_log = logging.getLogger(__name__)


class Traces:
    """Stores and applies traces. `conditions` stands for all that a test depends on but the commit and the check."""

    def __init__(self, cache: DiskCache, conditions: str) -> None:
        self._cache = cache
        self._conditions = conditions
        self._answers: dict[tuple[str, str], Selection] = {}

    def note(self, check: object, trace: Trace, ran: set[str]) -> None:
        self._cache.note(self._key(check), self._history(check).after(trace, ran))

    def narrowed(
        self, check: object, found: Selection, layout: Layout, arguments: Sequence[str], needed: Collection[str]
    ) -> Selection:
        """Narrows the selection, but keeps the `needed` tests. A run's own trace does not alter its answer."""
        key = self._key(check), layout.tree.commit
        if key in self._answers:
            return self._answers[key]
        reasons, only_imported, commits = dict(found.reasons), dict(found.only_imported), []
        candidates = set(found.tests).difference(needed, only_imported)
        for trace in self._history(check).traces:
            if files := dict(spared(trace, candidates, layout, arguments)):
                commit = trace.commit[:8]
                commits.append(commit)
                only_imported |= files
                reasons |= dict.fromkeys(files, f"is only imported: it passed at {commit}, and ran no changed code")
                _log.debug("Only imported, as they passed at %s and ran no changed code: %s", commit, ", ".join(files))
        tests = sorted(found.tests, key=only_imported.__contains__)
        self._answers[key] = Selection(tests, reasons, found.unreached, only_imported, tuple(commits))
        return self._answers[key]

    def _key(self, check: object) -> str:
        return digest("traces", self._conditions, check)

    def _history(self, check: object) -> TraceHistory:
        return self._cache.recall(self._key(check), TraceHistory) or TraceHistory()


def spared(trace: Trace, files: set[str], layout: Layout, arguments: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each file that need not run if some modules load, with those: it ran them, and their import may fail."""
    git, files = layout.tree.git, files.intersection(trace.files)
    if not files or not git.commit_id(trace.commit):
        return
    change = Change(git, trace.commit, layout.tree.commit)
    functions = ChangedFunctions(trace, change, layout)
    reached = reached_tests(change, layout, arguments, functions.absorbs)
    doubtful = functions.doubtful_imports()
    for file in sorted(files - reached):
        if not functions.touches(trace.files[file]):
            yield file, sorted(doubtful.intersection(trace.files[file]))
