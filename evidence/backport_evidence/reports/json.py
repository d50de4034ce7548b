"""Builds the public JSON documents. Keys may be added, but none may change or go."""

from typing import Any

from msgspec import to_builtins

from backport_evidence.model.backport import Backport, Conflict, Hunk, Pick
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import CheckDecision, CheckResult, ComparedCommits, Finding, Verdict
from backport_evidence.reports.range_diff import hunk_matches
from backport_evidence.verdicts.diff_coverage import PrCoverage, run_coverage
from backport_evidence.verdicts.proofs import proofs

SCHEMA = 1
Document = dict[str, Any]


def run_document(evidence: Evidence) -> Document:
    run = evidence.run
    commits = run.subject if run else evidence.backport
    results = run.results if run else ()
    return {
        "schema": SCHEMA,
        "run": run.id if run else None,
        "base": commits.base if commits else None,
        "head": commits.head if commits else None,
        "verdict": run.verdict if run else Verdict.NOT_RUN,
        "stale": bool(evidence.stale),
        "warnings": list(run.warnings) if run else [],
        "findings": [_finding(finding, result.platform) for result in results for finding in result.findings],
        "checks": [_check(result) for result in results],
        "proofs": [
            {**to_builtins(proof.cause), "shown_by": [_fields(finding, "check", "id") for finding in proof.shown_by]}
            for proof in (proofs(run) if run else ())
        ],
        "coverage": [_coverage(pr) for pr in run_coverage(run, evidence.notes)] if run else [],
        "environment": to_builtins(run.environment) if run else None,
        "other_environments": to_builtins(run.other_environments) if run else [],
        "imported": to_builtins(evidence.imported),
        "notes": [_fields(note, "id", "author", "time", "text") for note in evidence.notes if not note.withdrawn],
    }


def agenda_document(subject: ComparedCommits, decisions: list[CheckDecision]) -> Document:
    return {"schema": SCHEMA, "base": subject.base, "head": subject.head, "checks": to_builtins(decisions)}


def series_document(backport: Backport) -> Document:
    return {
        "schema": SCHEMA,
        "branch": backport.branch,
        "onto": backport.onto,
        "from": backport.source,
        "base": backport.base,
        "head": backport.head,
        "picks": [_pick(pick) for pick in backport.picks],
        "release_only": to_builtins(backport.release_only),
    }


def plan_document(backport: Backport, tree: str) -> Document:
    return series_document(backport) | {"head": None, "tree": tree}


def several_document(documents: list[Document]) -> Document:
    return {"schema": SCHEMA, "backports": documents}


def status_document(backport: Backport, evidence: Evidence) -> Document:
    run = evidence.run
    state = {"verdict": run.verdict, "head": run.subject.head, "stale": bool(evidence.stale)} if run else None
    return series_document(backport) | {"evidence": state}


def _finding(finding: Finding, platform: str) -> Document:
    timing_keys = "name", "unit", "role", "pairs", "ratio", "verdict", "needed"
    return {
        **_fields(finding, "check", "id", "verdict"),
        "platform": platform,
        **_fields(finding, "detail", "caused_by", "quarantined", "flaky"),
        "polluter": finding.polluter or None,
        **_fields(finding, "unproven", "warning", "output", "measures"),
        "timings": [_fields(timing, *timing_keys) for timing in finding.timings],
    }


def _coverage(pr: PrCoverage) -> Document:
    files = [
        {
            "path": file.path,
            "ran": file.lines("ran"),
            "not_run": file.lines("not run"),
            "not_measured": file.lines("not measured"),
            "unmeasurable": file.opaque is not None,
        }
        for file in pr.files
    ]
    return {**to_builtins(pr.cause), "files": files, "waiver": pr.waiver.id if pr.waiver else None}


def _check(result: CheckResult) -> Document:
    return {
        **_fields(result.check, "name", "kind"),
        "platform": result.platform,
        "shard": result.check.shard or None,
        **_fields(result, "seconds", "models", "artifacts", "peak_memory"),
        "pending_on": result.pending_on or None,
        "carried_from": result.carried_from or None,
        "selection": to_builtins(result.selection),
    }


def _pick(pick: Pick) -> Document:
    return {
        **_fields(pick, "pr", "title"),
        "commits": [step.source for step in pick.steps],
        "picked_as": [step.commit for step in pick.steps if step.commit],
        **_fields(pick, "state", "unreviewed"),
        "conflicts": [_conflict(conflict) for conflict in pick.conflicts],
        "verified": [{"commit": step.source, **to_builtins(step.verified)} for step in pick.steps if step.verified],
        "notes": [step.note for step in pick.steps if step.note],
        "differences": [_fields(difference, "path", "kind") for difference in pick.differences],
        "hunks": [
            {"state": match.state, "source": list(map(_hunk, match.source)), "pick": list(map(_hunk, match.pick))}
            for match in hunk_matches(pick)
        ],
        "warnings": [_fields(warning, "kind", "message") for warning in pick.warnings],
    }


def _conflict(conflict: Conflict) -> Document:
    suggestion = conflict.suggestion
    return {
        **_fields(conflict, "path", "kind", "resolution", "confidence", "unreviewed"),
        "caused_by": [_fields(cause, "commit", "pr") for cause in conflict.caused_by],
        "kept": conflict.kept,
        "suggestion": _fields(suggestion, "rule", "confidence", "diff", "left_out") if suggestion else None,
    }


def _hunk(hunk: Hunk) -> Document:
    return {"path": hunk.path, "old": [hunk.old_start, len(hunk.removed)], "new": [hunk.new_start, len(hunk.added)]}


def _fields(value: object, *names: str) -> Document:
    """Returns the attributes whose keys in the document are their own names."""
    return {name: to_builtins(getattr(value, name)) for name in names}
