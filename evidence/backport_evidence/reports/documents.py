"""The public JSON documents. Keys may be added; none may change or go."""

from typing import Any

from msgspec import to_builtins

from backport_evidence.evidence import Evidence
from backport_evidence.runs import Verdict
from backport_evidence.series import Backport, Pick

SCHEMA = 1
Document = dict[str, Any]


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


def status_document(backport: Backport, evidence: Evidence) -> Document:
    run = evidence.run
    state = {"verdict": run.verdict, "head": run.subject.head, "stale": bool(evidence.stale)} if run else None
    return series_document(backport) | {"evidence": state}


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
                "caused_by": [],
                "unproven": finding.unproven,
                "warning": finding.warning,
                "output": finding.output,
                "measures": to_builtins(finding.measures),
            }
            for result in (run.results if run else ())
            for finding in result.findings
        ],
        "checks": [
            {
                "name": result.check.name,
                "kind": result.check.kind,
                "seconds": result.seconds,
                "models": result.models,
                "artifacts": to_builtins(result.artifacts),
                "peak_memory": result.peak_memory,
                "pending_on": result.pending_on or None,
            }
            for result in (run.results if run else ())
        ],
        "environment": to_builtins(run.environment) if run else None,
        "notes": [
            {"id": note.id, "author": note.author, "time": note.time, "text": note.text}
            for note in evidence.notes
            if not note.withdrawn
        ],
    }


def _pick(pick: Pick) -> Document:
    return {
        "pr": pick.pr,
        "title": pick.title,
        "commits": [step.source for step in pick.steps],
        "picked_as": [step.commit for step in pick.steps if step.commit],
        "state": pick.state,
        "conflicts": [
            {
                "path": conflict.path,
                "kind": conflict.kind,
                "resolution": conflict.resolution,
                "confidence": None,
                "caused_by": [],
                "kept": conflict.kept,
            }
            for conflict in pick.conflicts
        ],
        "notes": [step.note for step in pick.steps if step.note],
        "differences": [{"path": each.path, "kind": each.kind} for each in pick.differences],
        "warnings": to_builtins(pick.warnings),
    }
