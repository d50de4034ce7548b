"""Sentences that the terminal and the reports share."""

from collections.abc import Iterable

from msgspec.structs import replace

from backport_evidence.model.backport import Conflict, Pick
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import CheckResult, Finding, Run, Verdict, count_verdicts, overall
from backport_evidence.text import count, first_few
from backport_evidence.verdicts.proofs import Proof

_KEPT = {
    "release": "kept the release's version",
    "source": "took the source's version",
    "edited": "edited by hand",
    "removed": "left out",
}


def counts(findings: Iterable[Finding]) -> str:
    listed = list(findings)
    counted = [each for each in listed if not is_excused(each)]
    excused = [f"{len(listed) - len(counted)} failing in quarantine"] if len(counted) < len(listed) else []
    return ", ".join([*(f"{number} {verdict}" for verdict, number in count_verdicts(counted).items()), *excused])


def is_excused(finding: Finding) -> bool:
    return finding.quarantined and finding.verdict.blocks


def verdict_of(finding: Finding) -> str:
    flags = ["flaky"] * finding.flaky + ["quarantined"] * finding.quarantined
    return f"{finding.verdict} ({', '.join(flags)})" if flags else finding.verdict


def cause_of(finding: Finding) -> str:
    labels = [each.label for each in finding.caused_by]
    return " and ".join(labels) + " together" * (len(labels) > 1)


def carried_over(result: CheckResult) -> str:
    return f"carried over from {result.carried_from[:8]}" if result.carried_from else ""


def placed_name(result: CheckResult, run: Run) -> str:
    """With its platform, where the run has several."""
    return f"{result.check.label} on {result.platform}" if len(run.platforms) > 1 else result.check.label


def placed_findings(run: Run) -> list[Finding]:
    if len(run.platforms) == 1:
        return run.findings
    named = ((placed_name(result, run), result) for result in run.results)
    return [replace(each, check=name) for name, result in named for each in result.findings]


def effort(result: CheckResult) -> str:
    return carried_over(result) or f"{result.seconds:.1f} s"


def check_verdict(findings: Iterable[Finding]) -> Verdict:
    """A check in which nothing passed is not called passed, even if it does not block."""
    listed = [each for each in findings if not is_excused(each)]
    verdict, seen = overall(listed), count_verdicts(listed)
    if verdict.blocks or Verdict.PASSED in seen:
        return verdict
    return next(iter(seen), Verdict.SKIPPED)


def headline(evidence: Evidence) -> tuple[str, str]:
    """The state of the evidence in a word or two, and what a reviewer should know or do."""
    run, backport = evidence.run, evidence.backport
    if backport and backport.unfinished:
        return "Unfinished", "the series has picks left. Finish it with `backport cherry-pick --continue`."
    if run is None:
        state, advice = "Not validated", "no check has run. Run `backport validate`."
    elif evidence.stale:
        state, advice = "Stale", f"{' and '.join(evidence.stale)}. The earlier verdict was {run.verdict}."
    else:
        state, advice = _verdict_line(run)
        if evidence.other_than:
            commits = f"{run.subject.head[:8]} against {run.subject.base[:8]}"
            state, advice = (
                "Other commits",
                f"this run is about {commits}, not {evidence.other_than}. {state}: {advice}",
            )
    unmerged = [pick.label for pick in backport.picks if pick.unmerged] if backport else []
    if unmerged:
        listed = first_few(unmerged, 10)
        return "Unmerged code", f"{listed} had not been merged when picked. {state}: {advice}"
    return state, advice


def _verdict_line(run: Run) -> tuple[str, str]:
    findings = run.findings
    blocking = [finding for finding in findings if finding.blocks]
    if blocking:
        worst_first = sorted(blocking, key=lambda finding: finding.verdict.exit_code)
        by_check: dict[str, list[Finding]] = {}
        for finding in worst_first:
            by_check.setdefault(finding.check, []).append(finding)
        where = first_few([f"{counts(own)} in `{name}`" for name, own in by_check.items()], 5, "; ")
        if run.verdict in (Verdict.REGRESSED, Verdict.FAILED):
            causes = list(dict.fromkeys(each.label for finding in blocking for each in finding.caused_by))
            traced = f" Look at {first_few(causes, 5)}." if causes else ""
            return "Do not merge", f"{where}.{traced}"
        return "Incomplete", f"{where}. Nothing failed, but this is not a pass."
    seen = count_verdicts(findings)
    parts = [f"nothing regressed in {count(len({each.check.name for each in run.results}), 'check')}"]
    if fixed := seen.get(Verdict.FIXED):
        parts.append(f"{fixed} fixed (failing on base, passing on head)")
    if old := seen.get(Verdict.PREEXISTING):
        parts.append(f"{old} failing on base too")
    if excused := sum(map(is_excused, findings)):
        parts.append(f"{excused} failing in quarantine")
    ran = {result.check.kind for result in run.results if check_verdict(result.findings) is not Verdict.SKIPPED}
    if ran <= {"static"}:
        parts.append("no test or command was run")
    warnings = sum(finding.warning for finding in findings) + len(run.warnings)
    return (f"Passed with {count(warnings, 'warning')}" if warnings else "Passed"), "; ".join(parts) + "."


def conflict_kind(conflict: Conflict) -> str:
    return f"{conflict.kind} ({conflict.detail})" if conflict.detail else conflict.kind


def causes(conflict: Conflict) -> str:
    return ", ".join(each.label for each in conflict.caused_by)


def resolution(conflict: Conflict) -> str:
    if conflict.confidence:
        seen = "unreviewed" if conflict.unreviewed else "accepted"
        return f"{conflict.resolution} rule, {conflict.confidence} confidence, {seen}"
    return _KEPT[conflict.kept] if conflict.kept else conflict.resolution or "unresolved"


def pick_state(pick: Pick) -> str:
    if pick.state == "applied":
        return "applied (already there)"
    if pick.state != "resolved":
        return pick.state
    return f"resolved ({count(len(pick.conflicts), 'conflict')}{', unreviewed' if pick.unreviewed else ''})"


def proof_summary(proof: Proof) -> str:
    if len(proof.shown_by) == 1:
        return "1 fails on base and passes on head"
    if proof.shown_by:
        return f"{len(proof.shown_by)} fail on base and pass on head"
    if not proof.others:
        return "none: no test or check of its own was run"
    if all(each.verdict is Verdict.PASSED for each in proof.others):
        return f"none: {count(len(proof.others), 'result')} of its own passed, but base does not fail them"
    return f"none: {counts(proof.others)}"


def proof_name(finding: Finding) -> str:
    """A test goes by its id, and another check by its name too."""
    return finding.id if "::" in finding.id or finding.id == finding.check else f"{finding.check}: {finding.id}"
