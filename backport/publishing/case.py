"""One PR's case, and what the settings ask for in it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backport.forge.github.check_runs import OUR_CONTEXT
from backport.forge.github.pr_state_query import Status
from backport.forge.settings import GitHubSettings, MergeMethod
from backport.publishing.merge_policy import status_for
from backport.publishing.pr_body import Stack, is_made, own_picks
from backport_evidence.model.evidence import Evidence


class Case(NamedTuple):
    """A PR as it will be after the push."""

    evidence: Evidence
    head: str
    base: str  # the branch whose tip the evidence must be against
    stack: Stack
    fetched_tip: str | None = None  # of that branch, for when GitHub does not tell it
    owners: Sequence[str] = ()  # to ask for a review
    validated_elsewhere: bool = False  # our comment holds a current run that this clone lacks


def intentions(settings: GitHubSettings, asked: MergeMethod | None, case: Case) -> Iterator[str]:
    """What a dry run can say without asking GitHub."""
    settings, backport = in_force(settings, case), case.evidence.backport
    status = status_for(case.evidence, case.head, case.fetched_tip)
    if settings.status is not False:
        yield f"Would set the status {OUR_CONTEXT} to {status.state}: {status.description}"
    if settings.draft:
        yield f"Would keep the PR {'a draft' if is_draft(case, status) else 'ready for review'}."
    if backport and (method := asked or settings.auto_merge):
        obstacle = merge_obstacle(case, status)
        yield f"Would leave auto-merge off: {obstacle}." if obstacle else f"Would switch auto-merge on ({method})."
    sources = [pick.label for pick in own_picks(backport, case.stack) if pick.pr] if backport else []
    for what, names in (
        ("add the labels", settings.labels),
        ("copy from the source PRs:", settings.copy),
        ("ask for a review by", case.owners),
        ("link the backport on", sources if settings.source_comment else ()),
        ("list the checks of", [case.head[:8]] if settings.import_checks else ()),
    ):
        if names:
            yield f"Would {what} {', '.join(dict.fromkeys(names))}."


def in_force(settings: GitHubSettings, case: Case) -> GitHubSettings:
    """`comment` posts to any PR, and most extras are only for a backport's."""
    if case.evidence.backport:
        return settings
    return GitHubSettings(status=bool(settings.status), import_checks=settings.import_checks)


def is_draft(case: Case, status: Status) -> bool:
    """Whoever marks it ready has had the chance to look at the picks."""
    return status.state != "success" or _doubt(case) is not None


def merge_obstacle(case: Case, status: Status) -> str | None:
    if status.state != "success":
        return f"the evidence does not pass ({status.description})"
    if case.stack.branches:
        return f"it builds on the backport of {', '.join(case.stack.labels)}"
    return _doubt(case)


def _doubt(case: Case) -> str | None:
    """What no check can settle."""
    for pick in case.evidence.backport.picks if case.evidence.backport else ():
        kinds = {each.kind for each in pick.warnings}
        if pick.unreviewed:
            return "no person has seen how a conflict was resolved"
        if "reverted" in kinds and is_made(pick):
            return f"{pick.label} has been reverted on the source branch"
        if "discarded" in kinds:
            return f"a merge driver discarded the change of {pick.label}"
    return None
