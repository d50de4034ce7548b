"""The public JSON document of a run. Keys may be added; none may change or go."""

from typing import Any

from msgspec import to_builtins

from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import Intent, Subject, Verdict
from backport_evidence.model.timing import Timing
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


def agenda_document(subject: Subject, intents: list[Intent]) -> Document:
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
