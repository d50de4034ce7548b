"""Decides whether the evidence lets a PR merge. The headline, the commit status and auto-merge all follow from it."""

from typing import NamedTuple

from backport_evidence.errors import ExitCode
from backport_evidence.model.backport import Backport, Pick
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.warnings import WarningKind


class Readiness(NamedTuple):
    exit_code: ExitCode
    doubt: str = ""  # a reason for a person to look at the picks of a pass, which no check can settle


def readiness(evidence: Evidence) -> Readiness:
    run, backport = evidence.run, evidence.backport
    if backport and (backport.published_at_conflict or with_markers(backport)):
        return Readiness(ExitCode.FAILED)
    if run is None or evidence.stale or (backport and backport.unfinished):
        return Readiness(ExitCode.INCOMPLETE)
    if run.verdict.blocks:
        return Readiness(run.verdict.exit_code)
    picks = backport.picks if backport else ()
    if run.is_partial or any(pick.unmerged for pick in picks):  # `refresh` ends the latter, once the PR has merged.
        return Readiness(ExitCode.INCOMPLETE)
    return Readiness(ExitCode.OK, next(filter(None, map(_doubt, picks)), ""))


def with_markers(backport: Backport) -> list[Pick]:
    """Returns the picks whose conflict markers are still on the branch."""
    return [pick for pick in backport.picks if any(warning.kind == WarningKind.MARKERS for warning in pick.warnings)]


def _doubt(pick: Pick) -> str:
    kinds = {warning.kind for warning in pick.warnings}
    if pick.unreviewed and WarningKind.TESTS_CHANGED in kinds:
        return f"the resolution of {pick.label} may weaken the tests, and needs a review"
    if pick.unreviewed and WarningKind.OUTSIDE_EDITS in kinds:
        return f"an agent edited outside the files of {pick.label}, which needs a review"
    if pick.unreviewed:
        return "a resolution needs a review"
    if WarningKind.REVERTED in kinds and pick.state in ("clean", "resolved"):
        return f"{pick.label} has been reverted on the source branch"
    if WarningKind.DISCARDED in kinds:
        return f"a merge driver discarded the change of {pick.label}"
    if WarningKind.EXTRA_LINES in kinds:
        return f"a merge driver may have duplicated lines in {pick.label}"
    return ""
