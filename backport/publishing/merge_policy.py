"""What the evidence means for a PR: its commit status, whether it is a draft, and whether it may merge itself."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport.forge.github.pr_state_query import History, Status
from backport_evidence.errors import ExitCode
from backport_evidence.model.evidence import Evidence
from backport_evidence.reports.summary import headline

_STATES = {ExitCode.OK: "success", ExitCode.FAILED: "failure"}


class Handled(Struct, frozen=True):
    """How many of the PR's changes of draft state, and of auto-merge, are ours. One more, and a person has chosen.

    Who made a change tells nothing, since we may use that person's token. A change is counted before it is made, so a
    failure in between leaves it ours to make.
    """

    drafts: int = 0
    merges: int = 0


class Steering(NamedTuple):
    """The changes to make; None is no change."""

    handled: Handled
    draft: bool | None = None
    auto_merge: bool | None = None


def status_for(evidence: Evidence, head: str, base_tip: str | None) -> Status:
    """`head` and `base_tip` are the PR's. Only a run of exactly those two commits has a say."""
    run = evidence.run
    if run is None or (evidence.backport and evidence.backport.unfinished):
        return Status("pending", headline(evidence)[0])
    if run.subject.head != head:
        return Status("pending", f"Stale: {run.subject.head[:8]} was validated, not this commit")
    if base_tip is None:
        return Status("pending", "The base branch could not be read")
    if evidence.stale or run.subject.base != base_tip:
        return Status("pending", f"Stale: validated against {run.subject.base[:8]}, not the tip of the base branch")
    state, words = _STATES.get(run.verdict.exit_code, "pending"), headline(evidence)[0]
    picks = evidence.backport.picks if evidence.backport else ()
    if state == "success" and any(pick.unmerged for pick in picks):
        state = "pending"
    elif state == "success" and any(pick.unreviewed for pick in picks):
        words += ", but a resolution needs a review"
    return Status(state, words + _against(base_tip))


def against_tip(evidence: Evidence, base_tip: str | None) -> Evidence:
    """This clone's copy of the release may be behind, or be a fork's."""
    run = evidence.run
    if evidence.backport and run and not evidence.stale and base_tip not in (None, run.subject.base):
        return replace(evidence, stale=(f"the PR's base is {base_tip:.8}, but {run.subject.base[:8]} was validated",))
    return evidence


def is_verdict(status: Status | None, base_tip: str | None) -> bool:
    """Whether a status comes from a run against that base."""
    return bool(status and base_tip and status.description.endswith(_against(base_tip)))


def steer(
    history: History, handled: Handled, *, draft: bool | None, may_merge: bool, merge: bool, insist: bool
) -> Steering:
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
    return Steering(Handled(drafts, merges), new_draft, new_merge)


def _against(base: str) -> str:
    return f" (against base {base[:12]})"
