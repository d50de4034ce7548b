"""Bisects the series for the failures of a group of checks. At each commit, one start of a server serves them all."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.text import count
from backport_validators.api.check import ChangeCheck
from backport_validators.engine.bisection import (
    Bisection,
    CommitState,
    SeriesPath,
    Suspect,
    measured_states,
    observed_states,
)
from backport_validators.engine.compare import Comparison
from backport_validators.engine.side_runner import SideRunner
from backport_validators.system.git import Git
from backport_validators.workspace.executor import Executor


class CauseSearch:
    """`executor_at` makes a check's executor for another commit, and `timed` charges the time there to the check."""

    def __init__(
        self,
        checkout: Git,
        series: SeriesPath,
        executor_at: Callable[[SideRunner, str], Executor],
        timed: Callable[[SideRunner], AbstractContextManager[None]],
    ) -> None:
        self._checkout = checkout
        self._series = series
        self._executor_at = executor_at
        self._timed = timed
        self._findings: dict[SideRunner, Sequence[Finding]] = {}
        self._suspects: dict[SideRunner, dict[str, Suspect | None]] = {}  # A paired check has no observation.
        self._commits_tried = 0

    def add(self, runner: SideRunner, findings: Sequence[Finding], comparison: Comparison | None) -> bool:
        """Takes on the failures that a pull request of the series may have caused. Returns whether there are any."""
        if not (runner.check.blame and self._series.can_bisect) or isinstance(runner.check, ChangeCheck):
            return False
        blocking = [finding for finding in findings if finding.blocks]
        suspects: dict[str, Suspect | None]
        if comparison:
            suspects = {suspect.head.id: suspect for suspect in map(comparison.suspect, blocking) if suspect}
        else:
            suspects = {finding.id: None for finding in blocking if finding.verdict is Verdict.REGRESSED}
        if suspects:
            self._findings[runner], self._suspects[runner] = findings, suspects
        return bool(suspects)

    def findings_with_causes(self) -> dict[SideRunner, list[Finding]]:
        if not self._suspects:
            return {}
        base = next(iter(self._suspects)).sides.project.change.base.commit
        bisection = Bisection(self._checkout, base, self._series, self._states_at)
        keys = (_key(runner, id) for runner, suspects in self._suspects.items() for id in suspects)
        causes = {key: bisection.causes(key) for key in keys}
        for runner in self._suspects if self._commits_tried else ():
            remark = f"To find causes, its failures were tried at {count(self._commits_tried, 'other commit')}."
            runner.executor.remarks.append(remark)
        return {
            runner: [replace(finding, caused_by=causes.get(_key(runner, finding.id), ())) for finding in findings]
            for runner, findings in self._findings.items()
        }

    def _states_at(self, commit: str, label: str) -> Mapping[str, CommitState]:
        first, states = next(iter(self._suspects)), dict[str, CommitState]()
        if not first.executor.budget.left:
            first.executor.remarks.append("The budget ended the search for causes.")
            return states
        self._commits_tried += 1
        with first.sides.with_head(commit, label) as sides, first.services.serving():
            for runner, suspects in self._suspects.items():
                there = SideRunner(runner.check, sides, runner.services, self._executor_at(runner, commit))
                observed = list(filter(None, suspects.values()))
                with self._timed(runner):
                    seen = observed_states(observed, there) if observed else measured_states(there)
                states |= {_key(runner, id): state for id, state in seen.items()}
        return states


def _key(runner: SideRunner, id: str) -> str:
    """Names a finding among those of all checks."""
    return f"[{runner.name}] {id}"
