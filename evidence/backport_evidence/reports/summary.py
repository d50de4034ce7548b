"""Writes the phrases and sentences that the terminal and the reports share."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from backport_evidence.errors import ExitCode
from backport_evidence.model.backport import AGENT, Conflict, Pick, Verification
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import CheckResult, Finding, Run, Verdict, count_verdicts, overall
from backport_evidence.text import count, first_few
from backport_evidence.verdicts.diff_coverage import DIFF_COVERAGE, PrCoverage, run_coverage
from backport_evidence.verdicts.proofs import Proof
from backport_evidence.verdicts.readiness import readiness, with_markers

_KEPT = {
    "release": "kept the release's version",
    "source": "took the source's version",
    "edited": "edited by hand",
    "removed": "left out",
}


class Headline(NamedTuple):
    state: str  # the state of the evidence, in a word or two
    advice: str  # what a reviewer should know or do
    tone: Literal["good", "bad", "warn"] = "warn"


def counts(findings: Iterable[Finding]) -> str:
    """Returns a tally such as "1 regressed, 12 passed"."""
    listed = list(findings)
    counted = [finding for finding in listed if not is_excused(finding)]
    parts = [f"{number} {verdict}" for verdict, number in count_verdicts(counted).items()]
    if warned := sum(finding.warning and finding.passed for finding in counted):
        parts.append(f"{warned} with a warning")
    if excused := len(listed) - len(counted):
        parts.append(f"{excused} failing in quarantine")
    return ", ".join(parts)


def is_excused(finding: Finding) -> bool:
    return finding.quarantined and finding.verdict.blocks


def verdict_of(finding: Finding) -> str:
    flags = [flag for flag, is_set in (("flaky", finding.flaky), ("quarantined", finding.quarantined)) if is_set]
    return f"{finding.verdict} ({', '.join(flags)})" if flags else finding.verdict


def cause_of(finding: Finding) -> str:
    labels = " and ".join(cause.label for cause in finding.caused_by)
    return f"{labels} together" if len(finding.caused_by) > 1 else labels


def carried_over(result: CheckResult) -> str:
    return f"carried over from {result.carried_from[:8]}" if result.carried_from else ""


def placed_name(result: CheckResult, run: Run) -> str:
    """Returns the check's name, with its platform if the run has several."""
    return f"{result.check.label} on {result.platform}" if len(run.platforms) > 1 else result.check.label


def placed_findings(run: Run) -> list[Finding]:
    """Returns the run's findings, each with its platform in its check's name if the run has several."""
    if len(run.platforms) == 1:
        return run.findings
    named = ((placed_name(result, run), result) for result in run.results)
    return [replace(finding, check=name) for name, result in named for finding in result.findings]


def effort(result: CheckResult) -> str:
    return carried_over(result) or f"{result.seconds:.1f} s"


def check_verdict(findings: Iterable[Finding]) -> Verdict:
    """Returns one verdict for a check. If nothing in it passed, it is not called passed, even if it does not block."""
    listed = [finding for finding in findings if not is_excused(finding)]
    verdict, seen = overall(listed), count_verdicts(listed)
    if verdict.blocks or Verdict.PASSED in seen:
        return verdict
    return next(iter(seen), Verdict.SKIPPED)


def headline(evidence: Evidence) -> Headline:
    """Returns the first line of a report."""
    run, backport, ready = evidence.run, evidence.backport, readiness(evidence)
    if backport and backport.published_at_conflict:
        left = first_few([pick.label for pick in backport.picks if pick.steps[-1].waits], 5)
        return Headline(
            "Conflict", f"a person has to pick {left}. The PR's description says how to take it over.", "bad"
        )
    if backport and (marked := [pick.label for pick in with_markers(backport)]):
        return Headline("Do not merge", f"the conflict markers of {first_few(marked, 5)} are still there.", "bad")
    if backport and backport.unfinished:
        return Headline("Unfinished", "the series has picks left. Finish it with `backport cherry-pick --continue`.")
    if run is None:
        line = Headline("Not validated", "no check has run. Run `backport validate`.")
    elif evidence.stale:
        line = Headline("Stale", f"{' and '.join(evidence.stale)}. The earlier verdict was {run.verdict}.")
    else:
        line = _blocked_headline(run) if run.verdict.blocks else _passed_headline(run, ready.doubt)
        if evidence.other_than:
            commits = f"{run.subject.head[:8]} against {run.subject.base[:8]}, not {evidence.other_than}"
            line = Headline("Other commits", f"this run is about {commits}. {line.state}: {line.advice}")
    if backport and (unmerged := [pick.label for pick in backport.picks if pick.unmerged]):
        sentence = f"{first_few(unmerged, 10)} had not been merged when picked."
        if ready.exit_code is ExitCode.FAILED:
            return line._replace(advice=f"{line.advice} {sentence}")
        return Headline("Unmerged code", f"{sentence} {line.state}: {line.advice}")
    return line


def _blocked_headline(run: Run) -> Headline:
    blocking = [finding for finding in run.findings if finding.blocks]
    by_check: dict[str, list[Finding]] = {}
    for finding in sorted(blocking, key=lambda finding: finding.verdict.exit_code):
        by_check.setdefault(finding.check, []).append(finding)
    where = first_few([f"{counts(findings)} in `{name}`" for name, findings in by_check.items()], 5, "; ")
    if run.verdict not in (Verdict.REGRESSED, Verdict.FAILED):
        return Headline("Incomplete", f"{where}. Nothing failed, but this is not a pass.")
    culprits = list(dict.fromkeys(cause.label for finding in blocking for cause in finding.caused_by))
    return Headline("Do not merge", f"{where}. Look at {first_few(culprits, 5)}." if culprits else f"{where}.", "bad")


def _passed_headline(run: Run, doubt: str) -> Headline:
    if run.is_partial:
        ran = first_few([f"`{result.check.label}`" for result in run.results], 5) or "this share of the checks"
        return Headline("Partial run", f"nothing blocks in {ran}, but a pass needs the other checks and shards too.")
    findings = run.findings
    seen = count_verdicts(findings)
    parts = [
        f"nothing regressed in {count(len({result.check.name for result in run.results} - {DIFF_COVERAGE}), 'check')}"
    ]
    if fixed := seen.get(Verdict.FIXED):
        parts.append(f"{fixed} fixed (failing on base, passing on head)")
    if old := seen.get(Verdict.PREEXISTING):
        parts.append(f"{old} failing on base too")
    if excused := sum(map(is_excused, findings)):
        parts.append(f"{excused} failing in quarantine")
    checks = [result.check for result in run.results if check_verdict(result.findings) is not Verdict.SKIPPED]
    if all(check.only_reads_code for check in checks):
        parts.append("no test or command was run")
    if run.required_coverage is None and any(step.files for step in run.series):
        parts.append("diff coverage is off")
    if unmeasured := [pr.cause.label for pr in run_coverage(run) if not pr.total and pr.is_enough(0)]:
        parts.append(f"which lines of {first_few(unmeasured, 3)} ran was not measured")
    advice = "; ".join(parts) + "."
    warnings = sum(finding.warning for finding in findings) + len(run.warnings)
    if warnings or doubt:
        state = f"Passed with {count(warnings, 'warning')}" if warnings else "Passed"
        return Headline(f"{state}, but {doubt}" if doubt else state, advice)
    return Headline("Passed", advice, "good")


def conflict_kind(conflict: Conflict) -> str:
    return f"{conflict.kind} ({conflict.detail})" if conflict.detail else conflict.kind


def causes(conflict: Conflict) -> str:
    return ", ".join(cause.label for cause in conflict.caused_by)


def resolution(conflict: Conflict) -> str:
    if conflict.confidence:
        seen = "unreviewed" if conflict.unreviewed else "accepted"
        if conflict.resolution == AGENT:
            return f"machine-made by an agent, {seen}"
        return f"{conflict.resolution} rule, {conflict.confidence} confidence, {seen}"
    return _KEPT[conflict.kept] if conflict.kept else conflict.resolution or "unresolved"


def verification(verified: Verification) -> str:
    """Returns what follows the words "verified by"."""
    others = f" and {count(verified.proof_count - 1, 'other test')}" if verified.proof_count > 1 else ""
    proof = f"{verified.proofs[0]}{others}, failing before the pick and passing after"
    lines = (
        f"{count(verified.resolved_lines, 'resolved line')} ran"
        if verified.resolved_lines
        else "no code to run was resolved"
    )
    passed = f"{count(verified.tests_passed, 'test')} passed; nothing regressed in {', '.join(verified.checks)}"
    return f"{proof}; {lines}; {passed}"


def pick_state(pick: Pick) -> str:
    if pick.state == "applied":
        return "applied (already there)"
    if pick.state != "resolved":
        return pick.state
    facts = {
        count(len(pick.conflicts), "conflict"): True,
        "machine-made": any(conflict.resolution == AGENT for conflict in pick.conflicts),
        "verified": bool(pick.conflicts) and all(step.verified for step in pick.steps if step.conflicts),
        "unreviewed": pick.unreviewed,
    }
    return f"resolved ({', '.join(fact for fact, holds in facts.items() if holds)})"


def proof_summary(proof: Proof) -> str:
    if len(proof.shown_by) == 1:
        return "1 fails on base and passes on head"
    if proof.shown_by:
        return f"{len(proof.shown_by)} fail on base and pass on head"
    if not proof.others:
        return "none: no test or check of its own was run"
    if all(finding.verdict is Verdict.PASSED for finding in proof.others):
        return f"none: {count(len(proof.others), 'result')} of its own passed, but base does not fail them"
    return f"none: {counts(proof.others)}"


def coverage_summary(pr: PrCoverage) -> str:
    """Returns such as "3 of 5 changed lines ran"."""
    parts = [f"{pr.count('ran')} of {count(pr.total, 'changed line')} ran"] if pr.total else []
    if unmeasured := pr.places("not measured"):
        parts.append(f"not measured: {first_few(unmeasured, 3)}")
    if pr.waiver:
        parts.append(f"waived by {pr.waiver.author}")
    return "; ".join(parts) or "nothing ran"


def proof_name(finding: Finding) -> str:
    """Returns a test's id. Any other finding gets its check's name before its id."""
    return finding.id if "::" in finding.id or finding.id == finding.check else f"{finding.check}: {finding.id}"
