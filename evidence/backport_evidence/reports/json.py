"""The public JSON document of a run. Keys may be added; none may change or go."""

from typing import Any

from msgspec import to_builtins

from backport_evidence.model.backport import Backport, Conflict, Pick
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import CheckDecision, ComparedCommits, Verdict
from backport_evidence.model.timing import Timing
from backport_evidence.reports.range_diff import divergence_document
from backport_evidence.verdicts.proofs import proofs

SCHEMA = 1
Document = dict[str, Any]


def run_document(evidence: Evidence) -> Document:
    run, backport = evidence.run, evidence.backport
    commits = run.subject if run else backport
    return {
        "schema": SCHEMA,
        "run": run.id if run else None,
        "base": commits.base if commits else None,
        "head": commits.head if commits else None,
        "verdict": run.verdict if run else Verdict.NOT_RUN,
        "stale": bool(evidence.stale),
        "warnings": list(run.warnings) if run else [],
        "findings": [
            {
                "check": finding.check,
                "id": finding.id,
                "verdict": finding.verdict,
                "platform": result.platform,
                "detail": finding.detail,
                "caused_by": to_builtins(finding.caused_by),
                "quarantined": finding.quarantined,
                "flaky": finding.flaky,
                "polluter": finding.polluter or None,
                "unproven": finding.unproven,
                "warning": finding.warning,
                "output": finding.output,
                "measures": to_builtins(finding.measures),
                "timings": list(map(_timing, finding.timings)),
            }
            for result in (run.results if run else ())
            for finding in result.findings
        ],
        "checks": [
            {
                "name": result.check.name,
                "kind": result.check.kind,
                "platform": result.platform,
                "shard": result.check.shard or None,
                "seconds": result.seconds,
                "models": result.models,
                "artifacts": to_builtins(result.artifacts),
                "peak_memory": result.peak_memory,
                "pending_on": result.pending_on or None,
                "carried_from": result.carried_from or None,
                "selection": to_builtins(result.selection),
            }
            for result in (run.results if run else ())
        ],
        "proofs": [
            {
                **to_builtins(proof.cause),
                "shown_by": [{"check": each.check, "id": each.id} for each in proof.shown_by],
            }
            for proof in (proofs(run) if run else ())
        ],
        "environment": to_builtins(run.environment) if run else None,
        "other_environments": to_builtins(run.other_environments) if run else [],
        "imported": to_builtins(evidence.imported),
        "notes": [
            {"id": note.id, "author": note.author, "time": note.time, "text": note.text}
            for note in evidence.notes
            if not note.withdrawn
        ],
    }


def agenda_document(subject: ComparedCommits, intents: list[CheckDecision]) -> Document:
    return {"schema": SCHEMA, "base": subject.base, "head": subject.head, "checks": to_builtins(intents)}


def _timing(timing: Timing) -> Document:
    ratio = timing.ratio
    return {
        "name": timing.name,
        "unit": timing.unit,
        "role": timing.role,
        "pairs": timing.pairs,
        "ratio": {"estimate": ratio.estimate, "low": ratio.low, "high": ratio.high} if ratio else None,
        "verdict": timing.verdict,
        "needed": timing.needed,
    }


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


def _pick(pick: Pick) -> Document:
    return {
        "pr": pick.pr,
        "title": pick.title,
        "commits": [step.source for step in pick.steps],
        "picked_as": [step.commit for step in pick.steps if step.commit],
        "state": pick.state,
        "unreviewed": pick.unreviewed,
        "conflicts": [_conflict(conflict) for conflict in pick.conflicts],
        "notes": [step.note for step in pick.steps if step.note],
        "differences": [{"path": each.path, "kind": each.kind} for each in pick.differences],
        "hunks": divergence_document(pick),
        "warnings": [{"kind": each.kind, "message": each.message} for each in pick.warnings],
    }


def _conflict(conflict: Conflict) -> Document:
    suggestion = conflict.suggestion and {
        "rule": conflict.suggestion.rule,
        "confidence": conflict.suggestion.confidence,
        "diff": conflict.suggestion.diff,
        "left_out": list(conflict.suggestion.left_out),
    }
    return {
        "path": conflict.path,
        "kind": conflict.kind,
        "resolution": conflict.resolution,
        "confidence": conflict.confidence,
        "unreviewed": conflict.unreviewed,
        "caused_by": [{"commit": cause.commit, "pr": cause.pr} for cause in conflict.caused_by],
        "kept": conflict.kept,
        "suggestion": suggestion,
    }
