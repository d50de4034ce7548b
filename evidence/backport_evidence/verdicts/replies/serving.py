"""Judges the requests that the `serving` kind makes up. Nobody has said that a server must serve them."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from backport_evidence.errors import ExitCode
from backport_evidence.model.run import Finding, Measure, Observation, Outcome, Verdict
from backport_evidence.text import count
from backport_evidence.verdicts.compatibility import accepting_pattern
from backport_evidence.verdicts.pass_fail import judge
from backport_evidence.verdicts.replies.sequence_length import Limit, judge_limit

Judge = Callable[[str, Observation | None, Observation], Finding]


def judge_attempt(
    check: str, base: Observation | None, head: Observation, by_kind: Judge, *, optional: bool, expected: bool
) -> Finding:
    """Judges as the request's kind does, except that what neither side serves is left untried.

    So is an `optional` comparison that cannot be made. An `expected` request gets a warning if neither side serves it.
    """
    if base and base.id != head.id:  # Base's server did not start.
        return by_kind(check, base, head)
    has_failed = head.outcome is Outcome.FAILED and head.sample is None
    if has_failed and base and base.outcome is Outcome.FAILED and base.sample is None:
        old, new = (all(problem.refusal for problem in side.problems) for side in (base, head))
        finding = judge(check, base, replace(head, claimed=False))
        if old and not new and not base.wrong_reason and not optional:
            return finding  # Base refuses it, and head breaks on it.
        detail = f"Left untried, since it works on neither side. {head.problems[0].text}"
        return replace(finding, verdict=Verdict.SKIPPED, detail=detail, warning=expected)
    if base and base.wrong_reason and head.outcome is Outcome.PASSED:
        return replace(judge(check, None, head), detail="It is new on head, so there is nothing to compare it with.")
    finding = by_kind(check, base, head)
    if optional and finding.verdict.exit_code is ExitCode.INCOMPLETE and head.outcome is Outcome.PASSED:
        return replace(finding, verdict=Verdict.SKIPPED, detail=f"Left untried. {finding.detail}", measures=())
    return finding


def judge_found_limit(check: str, base: Observation | None, head: Observation) -> Finding:
    """Compares limits where none is required. Each side's search may have stopped at another size."""
    finding = judge_limit(check, base, head)
    if not (base and base.sample and head.sample):
        return finding
    before, after = base.sample, head.sample
    sides = f"Base takes {_amount(before)}, and head {_amount(after)}."
    if not after.exact and not (before.exact and after.size > 2 * before.size):
        return replace(finding, verdict=Verdict.PASSED, detail=sides, warning=False)
    detail = f"{sides} {head.detail or head.problems[0].text}"
    if not before.exact and after.size >= before.size and head.outcome is Outcome.PASSED:
        return replace(finding, verdict=Verdict.PASSED, detail=detail)
    moved = (Measure(f"most {after.unit}s", before.size, after.size),) if before != after else ()
    return replace(finding, detail=detail, measures=moved)


def _amount(limit: Limit) -> str:
    return f"{'at most' if limit.exact else 'at least'} {count(limit.size, limit.unit)}"


def without_equal_measures(finding: Finding) -> Finding:
    """Keeps a pass in which nothing moved out of the terminal, which lists every finding that has figures."""
    counts = (measure for measure in finding.measures if measure.base is not None and "seconds" not in measure.name)
    is_plain = finding.verdict is Verdict.PASSED and all(measure.base == measure.head for measure in counts)
    return replace(finding, measures=()) if is_plain and not finding.warning else finding


def judge_observed(check: str, base: Observation | None, head: Observation, by_kind: Judge) -> Finding:
    """Judges a look inside the server. One that only base allows is a warning, since the request itself is served."""
    if head.outcome is Outcome.FAILED and head.wrong_reason and base and base.id == head.id:
        return Finding.skipped(check, head.problems[0].text, id=head.id, warning=base.outcome is Outcome.PASSED)
    return judge_attempt(check, base, head, by_kind, optional=True, expected=False)


def with_accepted(finding: Finding, accept: Mapping[str, str]) -> Finding:
    """Lets a finding pass, with a warning, if `accept` has its name."""
    name = accepting_pattern(finding.id, accept)
    if name is None or not finding.blocks or finding.verdict is Verdict.NOT_RUN:
        return finding
    return replace(
        finding, verdict=Verdict.SKIPPED, detail=f"Accepted: {accept[name]} ({finding.detail})", warning=True
    )
