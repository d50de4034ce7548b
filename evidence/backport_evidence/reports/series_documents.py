"""The public JSON documents of a series. Keys may be added; none may change or go."""

from msgspec import to_builtins

from backport_evidence.model.backport import Backport, Conflict, Pick
from backport_evidence.model.evidence import Evidence
from backport_evidence.reports.json import SCHEMA, Document
from backport_evidence.reports.range_diff import divergence_document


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
