"""Keeps a PR's status, draft state, auto-merge, labels, reviewers and source PRs up to date.

These are extras. One that the forge refuses is a warning, so that a token with few rights keeps working. An outage
fails the command, once the rest has been tried.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from backport.forge.interface import Forge
from backport.forge.model import STATUS_NAME, ApiError, CommitStatus, PrState, Pull, RemoteState, SourcePrState, Triage
from backport.forge.settings import GitHubSettings
from backport.publishing import merge_policy
from backport.publishing.evidence_comment import retire_conflict_comment
from backport.publishing.merge_policy import PrChanges, PrContext, is_verdict
from backport.publishing.pr_body import Handled, has_changes, own_picks, read_handled, with_handled
from backport.publishing.source_pr_comment import lines_by_source, tell_source
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.storage import codec
from backport_evidence.verdicts.earlier_failures import with_failure_status

_MOST_ASSIGNEES = 10
_log = logging.getLogger(__name__)


class Listener(Protocol):
    def did(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...


class PrSync:
    """Reads a PR's state once, and then brings it in line. Call the methods in the order that they stand here."""

    def __init__(self, forge: Forge, listener: Listener, context: PrContext, failure_mark: Path) -> None:
        """`failure_mark` is as in `Store`."""
        self.forge, self.listener, self.context = forge, listener, context
        self._backport = backport = context.evidence.backport
        if context.auto_merge and backport is None:
            listener.warn("Auto-merge stays off: the PR is not this branch's backport.")
        self._settings = context.settings_in_force()
        self._method = context.auto_merge or self._settings.auto_merge
        self._picks = own_picks(backport, context.stack) if backport else []
        self._remote: RemoteState | None = None
        self._outage: ApiError | None = None
        self._failure_mark = failure_mark
        self._failed_elsewhere = False
        self.changes = PrChanges(Handled())

    def read_state(self, pull: Pull | None) -> ExternalResults | None:
        """Reads the PR's state and decides on `changes`. Returns the head's checks, if they are wanted."""
        settings, context = self._settings, self.context
        handled = read_handled(pull.body) if pull else Handled()
        if self._backport and self._backport.published_at_conflict:
            handled = replace(handled, conflict=True)
        about_sources = settings.copy or settings.source_comment or settings.assign_author
        sources = [pick.pr for pick in self._picks if pick.pr] if about_sources else []
        needs = (settings.status is not False, settings.draft, settings.import_checks, settings.labels, context.owners)
        if any((*needs, sources, self._method, handled.merges, handled.conflict)):
            number, teams = pull.number if pull else None, any("/" in owner for owner in context.owners)
            # Without the state, an auto-merge of ours might stay on for commits that have not passed.
            with self._extra(essential=handled.merges > 0):
                self._remote = self.forge.read_state(
                    number, context.base, context.head, sources, checks=settings.import_checks, teams=teams
                )
        present = self._remote.status if self._remote else None
        is_red = present is not None and present.state == "failure" and is_verdict(present, self.base_tip)
        if is_red and self._is_trial_without_failure and not self._failure_mark.exists():
            self.listener.warn(
                "The status stays `failure`: another clone set it, and this run is a trial with --config."
            )
            self._failed_elsewhere = True
            self.revise(context.evidence)
        self.changes = self._decide(pull, handled)
        if self._remote and settings.import_checks:
            with self._extra():
                return self._remote.read_checks()
        return None

    def withdraw_auto_merge(self, pull: Pull) -> Pull:
        """Switches our auto-merge off if the evidence does not allow it, and returns the PR as it then is."""
        if self.changes.auto_merge is False:
            pull = self.count_changes(pull)
            self.forge.disable_auto_merge(pull)
            self.listener.did("Auto-merge switched off.")
        return pull

    def count_changes(self, pull: Pull) -> Pull:
        """Records in the PR's body that the changes which we are about to make are ours."""
        return self.forge.edit_pull(pull, body=with_handled(pull.body, self.changes.handled))

    def revise(self, evidence: Evidence) -> Evidence:
        """Returns the evidence with what the forge has told, and goes by that from now on, as the comment does."""
        if evidence.run and self._failed_elsewhere:
            evidence = replace(evidence, run=with_failure_status(evidence.run))
        if evidence.backport or self._settings.status:
            evidence = merge_policy.stale_if_base_moved(evidence, self.base_tip)
        self.context = self.context._replace(evidence=evidence if self._backport else replace(evidence, backport=None))
        return evidence

    def add_labels_and_people(self, pull: Pull) -> None:
        if self._remote is None:
            return
        state, known = self._remote.pull, self._remote.sources
        sources = [known[pick.pr] for pick in self._picks if pick.pr in known and has_changes(pick)]
        missing = _missing_triage(self._settings, sources, self.context.owners, state, pull.author)
        with self._extra():
            if dropped := ", ".join(_not_added(missing, self.forge.add_triage(pull, state.triage, missing))):
                why = "That takes push access, and an assignee needs access too."
                self.listener.warn(f"{self.forge.name} did not add {dropped} to #{pull.number}. {why}")
        with self._extra():
            if missing.reviewers and (refused := self.forge.request_reviews(pull, missing.reviewers)):
                self.listener.warn(f"{self.forge.name} would not ask {', '.join(refused)} to review #{pull.number}.")

    def finish(self, pull: Pull, comment_url: str, *, opened: bool) -> None:
        """Sets the draft state, auto-merge and the status, and tells the source PRs. Then raises any outage."""
        if not opened and (draft := self.changes.draft) is not None:
            with self._extra():
                self.forge.set_draft(pull, draft)
                self.listener.did("Marked as a draft." if draft else "Marked as ready for review.")
        if self.changes.auto_merge and self._method and not merge_policy.merge_obstacle(self.context, self._status):
            with self._extra():
                self.forge.enable_auto_merge(pull, self._method, self.context.head)
                self.listener.did(f"Auto-merge switched on ({self._method}).")
        # GitHub refuses auto-merge for a PR that has nothing left to wait for, so a success waits for it.
        if not (self._method and self._outage and self._status.state == "success"):
            self._set_status(comment_url)
        if self._backport and not self._backport.published_at_conflict and read_handled(pull.body).conflict:
            with self._extra():
                retire_conflict_comment(self.forge, pull, comment_url)
        self._tell_sources(pull)
        if self._outage:
            raise self._outage

    @property
    def base_tip(self) -> str | None:
        return (self._remote.base_tip if self._remote else None) or self.context.fetched_tip

    @property
    def validated_elsewhere(self) -> bool:
        """Whether our comment holds a run that this clone lacks, and the base has not moved since."""
        is_current = self.context.validated_elsewhere and self.base_tip == self.context.fetched_tip
        return is_current or self._failed_elsewhere

    @property
    def _is_trial_without_failure(self) -> bool:
        run, status = self.context.evidence.run, self._status
        return bool(run and run.trial and is_verdict(status, self.base_tip) and status.state != "failure")

    @property
    def _status(self) -> CommitStatus:
        return merge_policy.status_for(self.context.evidence, self.context.head, self.base_tip)

    def _decide(self, pull: Pull | None, handled: Handled) -> PrChanges:
        context, remote, status = self.context, self._remote, self._status
        if self._backport is None or (pull and (remote is None or not pull.open)):
            return PrChanges(handled)
        if remote and pull and pull.head_commit == context.head and self._defers(remote, self.validated_elsewhere):
            _log.debug("The draft state and auto-merge stay: another clone had a current run, and this one has none")
            if context.auto_merge:
                self.listener.warn("Auto-merge is left as it is: this clone has no current run.")
            return PrChanges(handled)
        state = remote.pull if remote else PrState()
        obstacle = merge_policy.merge_obstacle(context, status)
        _log.debug("Auto-merge is %s", f"withheld: {obstacle}" if obstacle else "allowed by the evidence")
        draft = merge_policy.should_be_draft(context, status) if self._settings.draft or handled.conflict else None
        merge, insist = bool(self._method), bool(context.auto_merge)
        changes = merge_policy.decide_changes(state, handled, draft, may_merge=not obstacle, merge=merge, insist=insist)
        if state.auto_merge and obstacle and changes.auto_merge is None:
            self.listener.warn(f"A person switched auto-merge on, and it stays on although {obstacle}.")
        elif self._method and not state.auto_merge and not changes.auto_merge:
            theirs = "the PR is a draft" if state.draft else "someone switched it off; --auto-merge overrules that"
            self.listener.warn(f"Auto-merge stays off: {obstacle or theirs}.")
        return changes

    def _defers(self, remote: RemoteState, validated_elsewhere: bool = False) -> bool:
        """Whether another clone had a current run and this one has none, so that it must not overrule the other."""
        theirs = validated_elsewhere or is_verdict(remote.status, self.base_tip)
        return theirs and not is_verdict(self._status, self.base_tip)

    def _set_status(self, url: str) -> None:
        """Sets the status if it differs. If the present one cannot be read, only a verdict or a failure replaces it.

        A trial's verdict does so only if it is a failure, since the present one may be.
        """
        remote, status = self._remote, self._status._replace(url=url)
        present = remote.status if remote else None
        may_overrule = status.state == "failure" or (
            is_verdict(status, self.base_tip) and not self._is_trial_without_failure
        )
        held = (self._defers(remote) or self._failed_elsewhere) if remote else not may_overrule
        if self._settings.status is False or status == present or held:
            return
        withdraws = present is not None and present.state == "success" and status.state != "success"
        with self._extra("To do without it, set `status = false` in [github].", essential=withdraws):
            self.forge.set_status(self.context.head, status)
            self.listener.did(f"Status {STATUS_NAME}: {status.state}.")
            if status.state != "failure":
                self._failure_mark.unlink(missing_ok=True)
            elif not (present and present.state == "failure"):
                codec.write_atomically(self._failure_mark, b"")

    def _tell_sources(self, pull: Pull) -> None:
        if not (self._remote and self._settings.source_comment and self._backport):
            return
        for number, line in lines_by_source(self._backport, self._picks, pull.number).items():
            if source := self._remote.sources.get(number):
                with self._extra():
                    action = tell_source(self.forge, number, line, uncommented=source.uncommented)
                    if action != "unchanged":
                        self.listener.did(f"Comment on #{number} {action}.")

    @contextmanager
    def _extra(self, advice: str = "", *, essential: bool = False) -> Iterator[None]:
        """Turns a refusal into a warning and keeps an outage for `finish`, unless the requests are `essential`."""
        try:
            yield
        except ApiError as error:
            if essential:
                raise
            if not error.is_refusal:
                self._outage = self._outage or error
            else:
                needed = f"The token needs this permission: {error.permission}." if error.permission else ""
                self.listener.warn(" ".join(filter(None, (str(error).rstrip(". ") + ".", needed, advice))))


def _missing_triage(
    settings: GitHubSettings, sources: Sequence[SourcePrState], owners: Sequence[str], state: PrState, author: str
) -> Triage:
    """Returns the labels, milestone, assignees and reviewers that a PR lacks. What a person took off stays off."""

    def copied(field: str) -> list[str]:
        return [name for source in sources for name in getattr(source.triage, field)] if field in settings.copy else []

    if not state.complete:
        return Triage()
    present, removed = state.triage, state.removed
    # A label that asks for a backport would ask for another once this PR is merged.
    labels = [*settings.labels, *(label for label in copied("labels") if not settings.targets([label]))]
    authors = [source.author for source in sources if source.author and settings.assign_author]
    assignees = _without([*authors, *copied("assignees")], *present.assignees, *removed.assignees)
    milestones = {source.triage.milestone for source in sources if source.triage.milestone}
    takes_milestone = "milestone" in settings.copy and not present.milestone and not state.milestone_removed
    return Triage(
        _without(labels, *present.labels, *removed.labels),
        assignees[: _MOST_ASSIGNEES - len(present.assignees)],
        milestones.pop() if takes_milestone and len(milestones) == 1 else None,
        _without([*copied("reviewers"), *owners], *present.reviewers, author),
    )


def _not_added(asked: Triage, present: Triage) -> list[str]:
    """Names the labels, assignees and milestone that were asked for and that the PR does not have."""
    names = [*_without(asked.labels, *present.labels), *_without(asked.assignees, *present.assignees)]
    return [*names, "the milestone"] if asked.milestone and not present.milestone else names


def _without(names: Iterable[str], *others: str) -> tuple[str, ...]:
    """Returns the distinct `names` that are not among `others`. Case does not count in labels and logins."""
    excluded = {name.casefold() for name in others}
    return tuple({name.casefold(): name for name in names if name.casefold() not in excluded}.values())
