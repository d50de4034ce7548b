"""Finds the pull request, or the two, that a regression goes back to, by trying commits along the series."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import Contribution
from backport_validators.system.git import Git

_MOST_STEPS_BACK = 16


class State(Enum):
    """What a test that fails on head does at another commit."""

    SOUND = auto()  # or not there yet
    FAILS = auto()
    FAILS_OTHERWISE = auto()
    UNKNOWN = auto()


class Series(NamedTuple):
    """The way from base to head. Each contribution's commit is the branch as it stands after it."""

    stops: Sequence[Contribution]
    # Makes a commit that has the change between two commits on top of a third, or None if that conflicts.
    transplant: Callable[[Git, tuple[str, str], str], str | None]


class _CannotTellError(Exception):
    pass


class Blame:
    """`examine` gets a commit and a label for it, and gives the state of every suspect there."""

    def __init__(self, git: Git, base: str, series: Series, examine: Callable[[str, str], Mapping[str, State]]) -> None:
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
        def state(index: int) -> State:
            cause = self._causes[index]
            return self._state(suspect, cause.commit, f"the commit of {cause.label}")

        # A test that one PR broke and the next one mended must not mislead the search.
        first = bisect_left(range(len(self._causes) - 1), True, key=lambda index: state(index) is State.FAILS)
        for index in range(first, first - _MOST_STEPS_BACK, -1):
            if index == 0 or state(index - 1) is State.SOUND:
                return index
        raise _CannotTellError  # It fails in ever other ways, and each step costs a run.

    def _partner(self, suspect: str, culprit: int) -> int | None:
        """The earlier one without which the culprit does no harm."""

        def fails_with(earlier: int) -> bool | None:
            commit = self._transplant((self._commits[culprit], self._commits[culprit + 1]), self._commits[earlier])
            under = self._causes[earlier - 1].label if earlier else "base"
            label = f"{self._causes[culprit].label} over {under}"
            return None if commit is None else self._state(suspect, commit, label) is not State.SOUND

        if culprit == 0 or fails_with(0) is not False:
            return None
        return bisect_left(range(1, culprit), True, key=lambda earlier: bool(fails_with(earlier)))

    def _state(self, suspect: str, commit: str, label: str) -> State:
        state = self._examine(commit, label).get(suspect, State.UNKNOWN)
        if state is State.UNKNOWN:
            raise _CannotTellError
        return state
