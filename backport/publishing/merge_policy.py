"""What the evidence means for a PR: its commit status, whether it is a draft, and whether it may merge itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport.forge.github.check_runs import OUR_CONTEXT
from backport.forge.github.pr_state_query import CommitStatus, PrState
from backport.forge.settings import GitHubSettings, MergeMethod
from backport.publishing.pr_body import Handled, Stack, is_made, own_picks
from backport_evidence.errors import ExitCode
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.warnings import WarningKind
from backport_evidence.reports.summary import headline

_STATES = {ExitCode.OK: "success", ExitCode.FAILED: "failure"}


class PrChanges(NamedTuple):
    """The changes to make; None is no change."""

    handled: Handled
    draft: bool | None = None
    auto_merge: bool | None = None


def status_for(evidence: Evidence, head: str, base_tip: str | None) -> CommitStatus:
    """`head` and `base_tip` are the PR's. Only a run of exactly those two commits has a say."""
    run = evidence.run
    if run is None or (evidence.backport and evidence.backport.unfinished):
        return CommitStatus("pending", headline(evidence)[0])
    if run.subject.head != head:
        return CommitStatus("pending", f"Stale: {run.subject.head[:8]} was validated, not this commit")
    if base_tip is None:
        return CommitStatus("pending", "The base branch could not be read")
    if evidence.stale or run.subject.base != base_tip:
        return CommitStatus(
            "pending", f"Stale: validated against {run.subject.base[:8]}, not the tip of the base branch"
        )
    state, words = _STATES.get(run.verdict.exit_code, "pending"), headline(evidence)[0]
    picks = evidence.backport.picks if evidence.backport else ()
    if state == "success" and any(pick.unmerged for pick in picks):
        state = "pending"
    elif state == "success" and any(pick.unreviewed for pick in picks):
        words += ", but a resolution needs a review"
    return CommitStatus(state, words + _against(base_tip))


def against_tip(evidence: Evidence, base_tip: str | None) -> Evidence:
    """This clone's copy of the release may be behind, or be a fork's."""
    run = evidence.run
    if evidence.backport and run and not evidence.stale and base_tip not in (None, run.subject.base):
        return replace(evidence, stale=(f"the PR's base is {base_tip:.8}, but {run.subject.base[:8]} was validated",))
    return evidence


def is_verdict(status: CommitStatus | None, base_tip: str | None) -> bool:
    """Whether a status comes from a run against that base."""
    return bool(status and base_tip and status.description.endswith(_against(base_tip)))


def decide_changes(
    history: PrState, handled: Handled, *, draft: bool | None, may_merge: bool, merge: bool, insist: bool
) -> PrChanges:
    """`draft` is the wanted state, if one is. `merge` asks for auto-merge, and `insist` does so despite a person."""
    drafts, merges = handled.drafts, handled.merges
    merge_is_ours = history.merge_changes <= merges and (merges > 0 or not history.auto_merge)
    new_draft = new_merge = None
    # Making it a draft would switch a person's auto-merge off.
    if draft is not None and history.draft_changes <= drafts and (merge_is_ours or not history.auto_merge):
        new_draft = draft if draft != history.draft else None
        drafts = history.draft_changes + (new_draft is not None)
    if history.auto_merge:
        new_merge = False if merge_is_ours and not may_merge else None
    elif merge and may_merge and (merge_is_ours or insist) and (not history.draft or new_draft is False):
        new_merge = True
    if merge_is_ours or new_merge:
        merges = history.merge_changes + (new_merge is not None)
    return PrChanges(Handled(drafts, merges), new_draft, new_merge)


def _against(base: str) -> str:
    return f" (against base {base[:12]})"


class PrContext(NamedTuple):
    """A PR as it will be after the push."""

    evidence: Evidence
    head: str
    base: str  # the branch whose tip the evidence must be against
    stack: Stack
    fetched_tip: str | None = None  # of that branch, for when GitHub does not tell it
    owners: Sequence[str] = ()  # to ask for a review
    validated_elsewhere: bool = False  # our comment holds a current run that this clone lacks


def dry_run_lines(settings: GitHubSettings, asked: MergeMethod | None, case: PrContext) -> Iterator[str]:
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


def in_force(settings: GitHubSettings, case: PrContext) -> GitHubSettings:
    """`comment` posts to any PR, and most extras are only for a backport's."""
    if case.evidence.backport:
        return settings
    return GitHubSettings(status=bool(settings.status), import_checks=settings.import_checks)


def is_draft(case: PrContext, status: CommitStatus) -> bool:
    """Whoever marks it ready has had the chance to look at the picks."""
    return status.state != "success" or _doubt(case) is not None


def merge_obstacle(case: PrContext, status: CommitStatus) -> str | None:
    if status.state != "success":
        return f"the evidence does not pass ({status.description})"
    if case.stack.branches:
        return f"it builds on the backport of {', '.join(case.stack.labels)}"
    return _doubt(case)


def _doubt(case: PrContext) -> str | None:
    """What no check can settle."""
    for pick in case.evidence.backport.picks if case.evidence.backport else ():
        kinds = {each.kind for each in pick.warnings}
        if pick.unreviewed:
            return "no person has seen how a conflict was resolved"
        if WarningKind.REVERTED in kinds and is_made(pick):
            return f"{pick.label} has been reverted on the source branch"
        if WarningKind.DISCARDED in kinds:
            return f"a merge driver discarded the change of {pick.label}"
    return None
