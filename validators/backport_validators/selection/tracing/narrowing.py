"""Spares the test files that passed at an earlier commit, and ran nothing that has changed since."""

from collections.abc import Collection, Iterator, Sequence

from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import Selection, reached_tests
from backport_validators.selection.tracing.changed_functions import ChangedFunctions
from backport_validators.selection.tracing.traces import Trace, TraceHistory
from backport_validators.system.disk_cache import DiskCache, digest
from backport_validators.system.git_trees import Change


class Traces:
    """`conditions` stands for all that a test's course depends on, apart from the commit and the check."""

    def __init__(self, memo: DiskCache, conditions: str) -> None:
        self._memo = memo
        self._conditions = conditions
        self._answers: dict[tuple[str, str], Selection] = {}

    def note(self, check: object, trace: Trace, ran: set[str]) -> None:
        self._memo.note(self._key(check), self._history(check).after(trace, ran))

    def narrowed(
        self, check: object, found: Selection, layout: Layout, arguments: Sequence[str], needed: Collection[str]
    ) -> Selection:
        """The tests of `needed` run in any case. A run's own trace does not alter the answer that it was given."""
        key = self._key(check), layout.tree.commit
        if key not in self._answers:
            self._answers[key] = _narrowed(found, self._history(check), layout, arguments, needed)
        return self._answers[key]

    def _key(self, check: object) -> str:
        return digest("traces", self._conditions, check)

    def _history(self, check: object) -> TraceHistory:
        return self._memo.recall(self._key(check), TraceHistory) or TraceHistory()


def _narrowed(
    found: Selection, history: TraceHistory, layout: Layout, arguments: Sequence[str], needed: Collection[str]
) -> Selection:
    reasons, only_imported, commits = dict(found.reasons), dict(found.only_imported), []
    candidates = set(found.tests).difference(needed, only_imported)
    for trace in history.traces:
        files, commit = dict(spared(trace, candidates, layout, arguments)), trace.commit[:8]
        only_imported |= files
        reasons |= dict.fromkeys(files, f"is only imported: it passed at {commit}, and ran no changed code")
        commits += [commit] if files else []
    tests = sorted(found.tests, key=only_imported.__contains__)
    return Selection(tests, reasons, found.unreached, only_imported, tuple(commits))


def spared(trace: Trace, files: set[str], layout: Layout, arguments: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each with the modules whose code it ran, and whose import may now fail. It is spared only if they load."""
    git, files = layout.tree.git, files.intersection(trace.files)
    if not files or not git.commit_id(trace.commit):
        return
    change = Change(git, trace.commit, layout.tree.commit)
    suspicion = ChangedFunctions(trace, change, layout)
    reached = reached_tests(change, layout, arguments, suspicion.absorbs)
    doubtful = suspicion.doubtful_imports()
    for file in sorted(files - reached):
        if not suspicion.touches(trace.files[file]):
            yield file, sorted(doubtful.intersection(trace.files[file]))
