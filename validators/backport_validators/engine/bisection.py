"""Finds the pull request, or the two, that a regression goes back to, by trying commits along the series."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import Observation, Outcome, SeriesStep, Verdict
from backport_evidence.verdicts.pass_fail import is_similar_failure
from backport_validators.engine.side_runner import Observations, SideRunner, counterpart
from backport_validators.system.git import Git

_MOST_STEPS_BACK = 16
_log = logging.getLogger(__name__)


class CommitState(Enum):
    """What a test that fails on head does at another commit."""

    SOUND = auto()  # or not there yet
    FAILS = auto()
    FAILS_OTHERWISE = auto()
    UNKNOWN = auto()


class SeriesPath(NamedTuple):
    """The way from base to head. Each step's commit is the branch as it stands after it."""

    stops: Sequence[SeriesStep]
    # Makes a commit that has the change between two commits on top of a third, or None if that conflicts.
    transplant: Callable[[Git, tuple[str, str], str], str | None]
    can_bisect: bool = True  # It cannot if head is not built on base.
    descriptions: Mapping[str, str] = {}  # as in a Project


class _CannotTellError(Exception):
    pass


class Bisection:
    """Searches one series. `examine` gets a commit and a label for it, and returns each failure's state there."""

    def __init__(
        self, git: Git, base: str, series: SeriesPath, examine: Callable[[str, str], Mapping[str, CommitState]]
    ) -> None:
        self._causes = [stop.cause for stop in series.stops]
        self._commits = [base, *(cause.commit for cause in self._causes)]
        self._examine = cache(examine)
        self._transplant = cache(lambda span, onto: series.transplant(git, span, onto))

    def causes(self, suspect: str) -> tuple[Cause, ...]:
        """Returns the one or two steps that cause a failure, or none if a commit on the way cannot be judged."""
        try:
            culprit = self._culprit(suspect)
        except _CannotTellError:
            return ()
        try:
            partner = self._partner(suspect, culprit)
        except _CannotTellError:
            partner = None
        found = {self._causes[index].label: self._causes[index] for index in (partner, culprit) if index is not None}
        return tuple(found.values())

    def _culprit(self, suspect: str) -> int:
        def state(index: int) -> CommitState:
            cause = self._causes[index]
            return self._state(suspect, cause.commit, f"the commit of {cause.label}")

        # A test that one PR broke and the next one mended must not mislead the search.
        first = bisect_left(range(len(self._causes) - 1), True, key=lambda index: state(index) is CommitState.FAILS)
        for index in range(first, first - _MOST_STEPS_BACK, -1):
            if index == 0 or state(index - 1) is CommitState.SOUND:
                return index
        raise _CannotTellError  # It fails in ever other ways, and each step costs a run.

    def _partner(self, suspect: str, culprit: int) -> int | None:
        """Returns the earlier step without which the culprit does no harm, if there is one."""

        def fails_with(earlier: int) -> bool | None:
            commit = self._transplant((self._commits[culprit], self._commits[culprit + 1]), self._commits[earlier])
            under = self._causes[earlier - 1].label if earlier else "base"
            label = f"{self._causes[culprit].label} over {under}"
            return None if commit is None else self._state(suspect, commit, label) is not CommitState.SOUND

        if culprit == 0 or fails_with(0) is not False:
            return None
        return bisect_left(range(1, culprit), True, key=lambda earlier: bool(fails_with(earlier)))

    def _state(self, suspect: str, commit: str, label: str) -> CommitState:
        state = self._examine(commit, label).get(suspect, CommitState.UNKNOWN)
        _log.debug("%s at %s: %s", suspect, label, state.name.lower())
        if state is CommitState.UNKNOWN:
            raise _CannotTellError
        return state


class Suspect(NamedTuple):
    """A failure on head, and what it takes to see it at another commit."""

    head: Observation
    base: Observation | None
    after: tuple[str, ...] = ()  # what must run before it
    head_files: frozenset[str] = frozenset()  # the files of head that it needs


def observed_states(suspects: Sequence[Suspect], runner: SideRunner) -> Mapping[str, CommitState]:
    """Runs the suspects at the commit that `runner` has for its head."""
    batches: dict[tuple[tuple[str, ...], frozenset[str]], list[Suspect]] = defaultdict(list)
    for suspect in suspects:
        batches[suspect.after, suspect.head_files].append(suspect)
    states: dict[str, CommitState] = {}
    for (after, head_files), batch in batches.items():
        tests = [suspect.head for suspect in batch]
        if runner.check.reads_log or any(test.group is None or test.reads_log for test in tests):
            seen = runner.observe("head", None)
        elif runner.suite:
            seen = runner.replay("head", list(dict.fromkeys([*after, *(test.id for test in tests)])), head_files)
        else:
            seen = runner.observe("head", list(dict.fromkeys(test.group for test in tests if test.group)))
        states |= {suspect.head.id: _observed_state(suspect, seen, runner) for suspect in batch}
    return {} if runner.obstacles else states


def measured_states(runner: SideRunner) -> Mapping[str, CommitState]:
    """Runs a paired check at the commit that `runner` has for its head."""
    finding = runner.measure()
    return {finding.id: _state_of(finding.verdict)}


def _observed_state(suspect: Suspect, seen: Observations, runner: SideRunner) -> CommitState:
    head, there = suspect.head, counterpart(suspect.head, seen)
    if there is None:
        return CommitState.SOUND
    if suspect.head_files and there.outcome is Outcome.FAILED and there.wrong_reason and not head.wrong_reason:
        return CommitState.SOUND  # Head's test cannot even start on code this early.
    state = _state_of(runner.judge(suspect.base, replace(there, claimed=False)).verdict)
    is_same = is_similar_failure(there, head) if head.outcome is Outcome.FAILED else there.outcome is head.outcome
    return CommitState.FAILS_OTHERWISE if state is CommitState.FAILS and not is_same else state


def _state_of(verdict: Verdict) -> CommitState:
    if verdict in (Verdict.REGRESSED, Verdict.FAILED):
        return CommitState.FAILS
    return CommitState.UNKNOWN if verdict.blocks else CommitState.SOUND
