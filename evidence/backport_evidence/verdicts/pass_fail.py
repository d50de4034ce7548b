"""Judges a test or a command by what it did on base and on head."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome, Problem, Verdict
from backport_evidence.text import shorten
from backport_evidence.verdicts.failure_messages import is_same_message
from backport_evidence.verdicts.stream_ends import fail_if_short

_LISTED_PROBLEMS = 3
_WIDTH = 170  # of each side's message, so that the terminal shows both


def judge(check: str, base: Observation | None, head: Observation) -> Finding:
    """Returns the verdict and its reason. `base` is None if base has no such test, or was not asked."""
    head = fail_if_short(head, base)
    if head.outcome is Outcome.PASSED:
        return _judge_pass(check, base and fail_if_short(base, head), head)
    if head.outcome is Outcome.SKIPPED:
        ran_on_base = base is not None and base.outcome in (Outcome.PASSED, Outcome.FAILED)
        detail = f"Ran on base, but not on head: {head.detail}" if ran_on_base else head.detail
        return Finding(check, head.id, Verdict.SKIPPED, detail, warning=ran_on_base)
    verdict, detail = _judge_failure(base, head)
    return Finding(check, head.id, verdict, detail, head.output)


def judge_comparison(
    check: str, base: Observation | None, head: Observation, compare: Callable[[Any, Any, Finding], Finding]
) -> Finding:
    """Judges a kind that compares two samples. `compare` gets both, and a finding to fill in."""
    head = fail_if_short(head, base)
    if head.sample is None:
        finding = judge(check, base, head)
        # A failure on both sides leaves the question open, however old it is.
        return replace(finding, verdict=Verdict.NOT_RUN) if finding.verdict is Verdict.PREEXISTING else finding
    if base is None or base.sample is None:
        reason = _describe(base) if base else "it did not run"
        return Finding(check, head.id, Verdict.NOT_RUN, f"Base gives nothing to compare with: {reason}", head.output)
    return compare(base.sample, head.sample, Finding(check, head.id, Verdict.PASSED, output=head.output))


def is_same_failure(other: Observation | None, head: Observation) -> bool:
    """Whether the test fails at another commit in every way that it does on head."""
    return judge("", other, replace(head, claimed=False)).verdict is Verdict.PREEXISTING


def is_similar_failure(other: Observation | None, head: Observation) -> bool:
    """Whether it is the same failure, if the messages are left aside."""
    problems = tuple(replace(problem, messages=()) for problem in head.problems)
    return is_same_failure(other, replace(head, problems=problems))


def is_blocking(base: Observation | None, head: Observation) -> bool:
    return judge("", base, head).verdict.blocks


def _judge_pass(check: str, base: Observation | None, head: Observation) -> Finding:
    def finding(verdict: Verdict, about_base: str, *, output: str = "", unproven: bool = False) -> Finding:
        stop = "." if head.detail and about_base and not head.detail.endswith(".") else ""
        detail = f"{head.detail}{stop} {about_base}".strip()
        return Finding(check, head.id, verdict, detail, head.output or output, unproven)

    if base is not None and base.id == head.id and base.outcome is Outcome.FAILED and not base.wrong_reason:
        return finding(Verdict.FIXED, f"On base: {_describe(base)}", output=base.output)
    if not head.claimed:
        return finding(Verdict.PASSED, "")
    if base is None or base.outcome is Outcome.SKIPPED:
        reason = "It did not run on base."
    elif base.outcome is Outcome.PASSED:
        reason = "It passes on base too."
    else:
        reason = f"It cannot run on base: {_describe(base)}"
    return finding(Verdict.PASSED, reason, unproven=True)


def _judge_failure(base: Observation | None, head: Observation) -> tuple[Verdict, str]:
    detail = _describe(head)
    if head.outcome is Outcome.NOT_RUN:
        return Verdict.NOT_RUN, detail
    if base is not None and base.outcome is Outcome.PASSED:
        return Verdict.REGRESSED, detail
    if head.outcome is Outcome.UNAVAILABLE:
        return Verdict.NOT_RUN, detail
    if base is None:
        return Verdict.FAILED, detail
    if base.outcome is head.outcome is Outcome.TIMED_OUT:
        return Verdict.INCONCLUSIVE, f"{detail} So did base."
    if base.outcome is not Outcome.FAILED or head.outcome is not Outcome.FAILED:
        return Verdict.FAILED, f"{detail} (on base: {_describe(base)})"
    new = _new_problems(base, head)
    # Without a problem to compare, nothing shows that the two failures are the same.
    if new or not head.problems or base.id != head.id:
        return Verdict.FAILED, f"{_list(new) or detail} (base fails in another way)"
    if changed := _changed_message(base, head):
        return Verdict.FAILED, changed
    if head.claimed:
        return Verdict.FAILED, f"{detail} (as on base, but the series should make it pass)"
    if any(problem.killed for problem in head.problems):
        return Verdict.INCONCLUSIVE, f"{detail} (base was killed too)"
    return Verdict.PREEXISTING, detail


def _new_problems(base: Observation, head: Observation) -> list[Problem]:
    allowance: Counter[str] = Counter()
    for problem in base.problems:
        allowance[problem.key] += problem.count
    new = []
    for problem in head.problems:
        allowance[problem.key] -= problem.count
        if allowance[problem.key] < 0:
            new.append(problem)
    return new


def _changed_message(base: Observation, head: Observation) -> str:
    """Returns both sides' words for the first problem whose message is not base's, or "" if there is none."""
    known: dict[str, list[Problem]] = defaultdict(list)
    for problem in base.problems:
        known[problem.key] += [problem] if problem.messages else []
    for new in head.problems:
        olds = known[new.key]
        if new.messages and olds and not any(is_same_message(new.messages[0], old.messages) for old in olds):
            lines = zip_longest(new.messages[0].splitlines(), olds[0].messages[0].splitlines(), fillvalue="nothing")
            here, there = next((pair for pair in lines if pair[0] != pair[1]), (new.text, olds[0].text))
            if new.text != olds[0].text:
                return f"{shorten(new.text, _WIDTH)} (on base: {shorten(olds[0].text, _WIDTH)})"
            return f"{shorten(new.text)} … {shorten(here.strip())} (on base: {shorten(there.strip())})"
    return ""


def _describe(observation: Observation) -> str:
    return observation.detail or _list(list(observation.problems))


def _list(problems: list[Problem]) -> str:
    listed = "; ".join(problem.text for problem in problems[:_LISTED_PROBLEMS])
    more = len(problems) - _LISTED_PROBLEMS
    return f"{listed}; and {more} more" if more > 0 else listed
