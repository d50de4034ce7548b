"""Finds the pull request, or the two, that a regression goes back to, by trying commits along the series."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import Observation, Outcome, SeriesStep, Verdict
from backport_evidence.verdicts.pass_fail import judge
from backport_validators.engine.side_runner import Seen, SideRunner, counterpart
from backport_validators.system.git import Git

_MOST_STEPS_BACK = 16


class CommitState(Enum):
    """What a test that fails on head does at another commit."""

    SOUND = auto()  # or not there yet
    FAILS = auto()
    FAILS_OTHERWISE = auto()
    UNKNOWN = auto()


class SeriesPath(NamedTuple):
    """The way from base to head. Each contribution's commit is the branch as it stands after it."""

    stops: Sequence[SeriesStep]
    # Makes a commit that has the change between two commits on top of a third, or None if that conflicts.
    transplant: Callable[[Git, tuple[str, str], str], str | None]


class _CannotTellError(Exception):
    pass


class Bisection:
    """`examine` gets a commit and a label for it, and gives the state of every suspect there."""

    def __init__(
        self, git: Git, base: str, series: SeriesPath, examine: Callable[[str, str], Mapping[str, CommitState]]
    ) -> None:
        self._causes = [stop.cause for stop in series.stops]
        self._commits = [base, *(cause.commit for cause in self._causes)]
        self._examine = cache(examine)
        self._transplant = cache(lambda span, onto: series.transplant(git, span, onto))

    def causes(self, suspect: str) -> tuple[Cause, ...]:
        """Nothing if a commit on the way cannot be judged."""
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
        """The earlier one without which the culprit does no harm."""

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
        if state is CommitState.UNKNOWN:
            raise _CannotTellError
        return state


class Suspect(NamedTuple):
    head: Observation
    base: Observation | None
    after: tuple[str, ...] = ()  # what must run before it
    laid_over: frozenset[str] = frozenset()  # the files of head that it needs


def examine(suspects: Sequence[Suspect], trials: SideRunner) -> Mapping[str, CommitState]:
    """`trials` has the other commit for its head."""
    batches: dict[tuple[tuple[str, ...], frozenset[str]], list[Suspect]] = defaultdict(list)
    for suspect in suspects:
        batches[suspect.after, suspect.laid_over].append(suspect)
    states: dict[str, CommitState] = {}
    for (after, laid_over), batch in batches.items():
        groups = [each.head.group for each in batch]
        if None in groups or trials.check.reads_log or any(each.head.reads_log for each in batch):
            seen = trials.observe("head", None)
        elif trials.check.reruns:
            seen = trials.replay("head", list(dict.fromkeys([*after, *(each.head.id for each in batch)])), laid_over)
        else:
            seen = trials.observe("head", list(dict.fromkeys(filter(None, groups))))
        states |= {each.head.id: _state(each, seen, trials) for each in batch}
    return {} if trials.obstacles else states


def examine_measured(trials: SideRunner) -> Mapping[str, CommitState]:
    return {each.id: _of_verdict(each.verdict) for each in trials.measure()}


def _state(suspect: Suspect, seen: Seen, trials: SideRunner) -> CommitState:
    there = counterpart(suspect.head, seen)
    if there is None or (
        there.outcome is Outcome.FAILED and there.wrong_reason and not suspect.head.wrong_reason and suspect.laid_over
    ):
        return CommitState.SOUND
    state = _of_verdict(trials.check.judge(trials.journal, suspect.base, replace(there, claimed=False)).verdict)
    same = there.outcome is suspect.head.outcome and (
        there.outcome is not Outcome.FAILED
        or judge("", there, replace(suspect.head, claimed=False)).verdict is Verdict.PREEXISTING
    )
    return CommitState.FAILS_OTHERWISE if state is CommitState.FAILS and not same else state


def _of_verdict(verdict: Verdict) -> CommitState:
    if verdict in (Verdict.REGRESSED, Verdict.FAILED):
        return CommitState.FAILS
    return CommitState.UNKNOWN if verdict.blocks else CommitState.SOUND
