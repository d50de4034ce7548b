"""Spares the tests that passed at an earlier commit, and ran nothing that has changed since."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.ids import file_of
from backport_evidence.model.run import Observation, Outcome
from backport_evidence.text import count, first_few
from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import Selection
from backport_validators.selection.tracing.changed_functions import unaffected_tests
from backport_validators.selection.tracing.traces import Trace, TraceSet, read_trace
from backport_validators.system.disk_cache import DiskCache, digest
from backport_validators.system.git_trees import Change, Tree

_KEPT = 4  # Each takes a selection of its own.
_SEARCHED = 1000  # commits


class TraceOptions(NamedTuple):
    given: Sequence[TraceSet] = ()  # by other machines
    of_all: bool = False  # Every test is to run, for a trace to export.


class Traces:
    """Stores and applies one check's traces."""

    def __init__(
        self, check: str, conditions: Mapping[str, str], cache: Path, options: TraceOptions, *, fresh: bool
    ) -> None:
        self.of_all = options.of_all
        self.remarks: list[str] = []  # why a given trace is not used
        self._check, self._conditions = check, conditions
        self._cache = DiskCache(cache, fresh=fresh and not self.of_all)
        self._given = [trace for traces in options.given for trace in traces.checks.get(check, ())]
        self._key = digest("traces", check, conditions)
        self._answers: dict[str, Selection] = {}

    def stored(self) -> list[Trace]:
        return (self._cache.recall(self._key, TraceSet) or TraceSet({})).checks.get(self._check, [])

    def note(self, log: Path, tree: Tree, observations: Sequence[Observation]) -> None:
        """Stores a run's trace. No trace vouches for a file with a failure. Of the older ones, the largest stay."""
        red = {test.group for test in observations if test.outcome is Outcome.FAILED}
        passed = [test.id for test in observations if test.outcome is Outcome.PASSED and test.group not in red]
        older = [
            replace(trace, tests={test: owners for test, owners in trace.tests.items() if file_of(test) not in red})
            for trace in ([] if self.of_all else self.stored())
        ]
        newest = read_trace(log, tree, self._conditions, passed)
        traces = [newest, *sorted(older, key=lambda trace: -len(trace.tests))]
        self._cache.note(self._key, TraceSet({self._check: [each for each in traces if each and each.tests][:_KEPT]}))

    def narrowed(
        self, found: Selection, layout: Layout, arguments: Sequence[str], needed: Collection[str]
    ) -> Selection:
        """Narrows the selection, but not in the `needed` files. A run's own trace does not alter its answer."""
        head = layout.tree
        if head.commit not in self._answers:
            files, spared, commits = set(found.tests).difference(needed), set[str](), dict[str, None]()
            for trace in [] if self.of_all else [*self.stored(), *self._given]:
                candidates = {test for test in trace.tests if file_of(test) in files} - spared
                if candidates and (commit := self._commit_of(trace, head)):
                    change = Change(head.git, commit, head.commit)
                    if tests := candidates & unaffected_tests(trace, change, layout, arguments):
                        spared |= tests
                        commits[commit[:8]] = None
            reasons = dict(found.reasons)
            for file, number in Counter(map(file_of, spared)).items():
                reasons[file] += f", but a trace spares {count(number, 'test')} in it"
            self._answers[head.commit] = found._replace(
                reasons=reasons, traced_at=tuple(commits), spared=tuple(sorted(spared))
            )
        return self._answers[head.commit]

    def _commit_of(self, trace: Trace, head: Tree) -> str | None:
        """Returns the traced commit, or one with the same files, if the trace holds here."""
        names = sorted({name for name, _ in trace.conditions.items() ^ self._conditions.items()})
        commit = None if names else head.git.commit_id(trace.commit)
        if not (names or commit):  # A squash or a rebase may have replaced it.
            history = head.git.text("log", "--format=%T %H", f"--max-count={_SEARCHED}", head.commit).split()
            commit = dict(zip(history[::2], history[1::2], strict=True)).get(trace.tree)
        if not commit and trace in self._given:
            why = f"it was made with another {first_few(names, 3)}" if names else "this clone lacks that commit"
            self.remarks.append(f"The trace of {trace.commit[:8]} is not used: {why}.")
        return commit
