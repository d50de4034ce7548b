"""Tries the failures of head at another commit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome, Verdict
from backport_evidence.verdicts.pass_fail import judge
from backport_validators.engine.bisection import State
from backport_validators.engine.side_runner import Seen, Trials, counterpart


class Suspect(NamedTuple):
    head: Observation
    base: Observation | None
    after: tuple[str, ...] = ()  # what must run before it
    laid_over: frozenset[str] = frozenset()  # the files of head that it needs


def examine(suspects: Sequence[Suspect], trials: Trials) -> Mapping[str, State]:
    """`trials` has the other commit for its head."""
    batches: dict[tuple[tuple[str, ...], frozenset[str]], list[Suspect]] = defaultdict(list)
    for suspect in suspects:
        batches[suspect.after, suspect.laid_over].append(suspect)
    states: dict[str, State] = {}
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


def examine_measured(trials: Trials) -> Mapping[str, State]:
    return {each.id: _of_verdict(each.verdict) for each in trials.measure()}


def _state(suspect: Suspect, seen: Seen, trials: Trials) -> State:
    there = counterpart(suspect.head, seen)
    if there is None or (
        there.outcome is Outcome.FAILED and there.wrong_reason and not suspect.head.wrong_reason and suspect.laid_over
    ):
        return State.SOUND
    state = _of_verdict(trials.check.judge(trials.journal, suspect.base, replace(there, claimed=False)).verdict)
    same = there.outcome is suspect.head.outcome and (
        there.outcome is not Outcome.FAILED
        or judge("", there, replace(suspect.head, claimed=False)).verdict is Verdict.PREEXISTING
    )
    return State.FAILS_OTHERWISE if state is State.FAILS and not same else state


def _of_verdict(verdict: Verdict) -> State:
    if verdict in (Verdict.REGRESSED, Verdict.FAILED):
        return State.FAILS
    return State.UNKNOWN if verdict.blocks else State.SOUND
