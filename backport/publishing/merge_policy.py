"""Decides from the evidence a PR's commit status, whether it is a draft, and whether it may merge itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport.forge.model import STATUS_NAME, CommitStatus, PrState
from backport.forge.settings import GitHubSettings, MergeMethod
from backport.publishing.pr_body import Handled, Stack, own_picks
from backport_evidence.errors import ExitCode
from backport_evidence.model.evidence import Evidence
from backport_evidence.reports.summary import headline
from backport_evidence.verdicts.readiness import readiness, with_markers

_STATES = {ExitCode.OK: "success", ExitCode.FAILED: "failure"}


class PrContext(NamedTuple):
    """A PR as it will be after the push, and what the user wants for it."""

    settings: GitHubSettings
    auto_merge: MergeMethod | None  # from --auto-merge
    evidence: Evidence
    head: str
    base: str  # the branch whose tip the evidence must be against
    stack: Stack
    fetched_tip: str | None = None  # of that branch, for when the forge does not tell it
    owners: Sequence[str] = ()  # to ask for a review
    validated_elsewhere: bool = False  # our comment holds a current run that this clone lacks

    def settings_in_force(self) -> GitHubSettings:
        """Returns the settings that apply. `comment` posts to any PR, and most of them are only for a backport's."""
        if self.evidence.backport:
            return self.settings
        return GitHubSettings(status=bool(self.settings.status), import_checks=self.settings.import_checks)


class PrChanges(NamedTuple):
    """The changes to make; None is no change."""

    handled: Handled
    draft: bool | None = None
    auto_merge: bool | None = None


def status_for(evidence: Evidence, head: str, base_tip: str | None) -> CommitStatus:
    """Returns the status of a PR with this head and base. Only a run of exactly those two commits gives a verdict."""
    run, backport = evidence.run, evidence.backport
    if backport and backport.head == head and (backport.published_at_conflict or with_markers(backport)):
        summary = "A conflict waits for a person" if backport.published_at_conflict else "Conflict markers remain"
        return CommitStatus("failure", summary)
    if run is None or (backport and backport.unfinished):
        return CommitStatus("pending", headline(evidence).state)
    if run.subject.head != head:
        return CommitStatus("pending", f"Stale: {run.subject.head[:8]} was validated, not this commit")
    if base_tip is None:
        return CommitStatus("pending", "The base branch could not be read")
    if evidence.stale or run.subject.base != base_tip:
        validated = run.subject.base[:8]
        return CommitStatus("pending", f"Stale: validated against {validated}, not the tip of the base branch")
    # A doubt leaves it a success: nothing records a review, so a required status would block the PR for ever.
    state = _STATES.get(readiness(evidence).exit_code, "pending")
    return CommitStatus(state, headline(evidence).state, base_tip[:12])


def stale_if_base_moved(evidence: Evidence, base_tip: str | None) -> Evidence:
    """Marks a run against another base as stale. This clone's copy of the release may be behind, or be a fork's."""
    run = evidence.run
    if run and not evidence.stale and base_tip not in (None, run.subject.base):
        return replace(evidence, stale=(f"the PR's base is {base_tip:.8}, but {run.subject.base[:8]} was validated",))
    return evidence


def is_verdict(status: CommitStatus | None, base_tip: str | None) -> bool:
    """Whether a status comes from a run against that base."""
    return bool(status and base_tip and status.base == base_tip[:12])


def decide_changes(
    state: PrState, handled: Handled, draft: bool | None, *, may_merge: bool, merge: bool, insist: bool
) -> PrChanges:
    """Returns the changes to the draft state and auto-merge. Either is left alone once a person has changed it.

    `draft` is the wanted state, if there is one. `merge` asks for auto-merge, and `insist` does so despite a person.
    """
    drafts, merges = handled.drafts, handled.merges
    merge_is_ours = state.merge_changes <= merges and (merges > 0 or not state.auto_merge)
    new_draft = new_merge = None
    # Making it a draft would switch a person's auto-merge off.
    if draft is not None and state.draft_changes <= drafts and (merge_is_ours or not state.auto_merge):
        new_draft = draft if draft != state.draft else None
        drafts = state.draft_changes + (new_draft is not None)
    if state.auto_merge:
        new_merge = False if merge_is_ours and not may_merge else None
    elif merge and may_merge and (merge_is_ours or insist) and (not state.draft or new_draft is False):
        new_merge = True
    if merge_is_ours or new_merge:
        merges = state.merge_changes + (new_merge is not None)
    return PrChanges(replace(handled, drafts=drafts, merges=merges), new_draft, new_merge)


def dry_run_lines(context: PrContext) -> Iterator[str]:
    """Says what would be set on the PR, as far as that is known without asking the forge."""
    settings, backport = context.settings_in_force(), context.evidence.backport
    status = status_for(context.evidence, context.head, context.fetched_tip)
    if settings.status is not False:
        yield f"Would set the status {STATUS_NAME} to {status.state}: {status.description}"
    if settings.draft or (backport and backport.published_at_conflict):
        yield f"Would keep the PR {'a draft' if should_be_draft(context, status) else 'ready for review'}."
    if backport and (method := context.auto_merge or settings.auto_merge):
        obstacle = merge_obstacle(context, status)
        yield f"Would leave auto-merge off: {obstacle}." if obstacle else f"Would switch auto-merge on ({method})."
    sources = [pick.label for pick in own_picks(backport, context.stack) if pick.pr] if backport else []
    for what, names in (
        ("add the labels", settings.labels),
        ("copy from the source PRs:", settings.copy),
        ("assign the authors of", sources if settings.assign_author else ()),
        ("ask for a review by", context.owners),
        ("link the backport on", sources if settings.source_comment else ()),
        ("list the checks of", [context.head[:8]] if settings.import_checks else ()),
    ):
        if names:
            yield f"Would {what} {', '.join(dict.fromkeys(names))}."


def should_be_draft(context: PrContext, status: CommitStatus) -> bool:
    """Whether the PR should be a draft. A doubt keeps it one, so that whoever marks it ready can look at the picks."""
    return status.state != "success" or bool(readiness(context.evidence).doubt)


def merge_obstacle(context: PrContext, status: CommitStatus) -> str | None:
    """Returns why auto-merge must be off, or None."""
    if status.state != "success":
        return f"the evidence does not pass ({status.description})"
    if context.stack.branches:
        return f"it builds on the backport of {', '.join(context.stack.labels)}"
    return readiness(context.evidence).doubt or None
