"""All that is kept up to date on GitHub besides a PR's text and its evidence comment.

These are extras. One that GitHub refuses is a warning; an outage fails the command, once the rest has been tried.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from backport.forge.github.check_runs import OUR_CONTEXT, read_checks
from backport.forge.github.errors import ApiError
from backport.forge.github.labels_and_reviewers import add_to_issue, missing_triage, request_reviews
from backport.forge.github.pr_state_query import CommitStatus, PrState, RemoteState, read_remote_state
from backport.forge.settings import GitHubSettings, MergeMethod
from backport.publishing.merge_policy import (
    PrChanges,
    PrContext,
    decide_changes,
    in_force,
    is_draft,
    is_verdict,
    merge_obstacle,
    status_for,
)
from backport.publishing.pr_body import Handled, is_made, own_picks, read_handled, with_handled
from backport.publishing.source_pr_comment import lines_for, tell_source
from backport_evidence.model.external_results import ExternalResults

if TYPE_CHECKING:
    from backport.forge.github.client import Client, Pull


class Listener(Protocol):
    def did(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...


class PrSync:
    """Its methods are called in the order that they stand here. `asked` is the method of an --auto-merge."""

    def __init__(
        self, client: "Client", settings: GitHubSettings, asked: MergeMethod | None, listener: Listener, case: PrContext
    ) -> None:
        self._client, self._listener, self._case = client, listener, case
        self._backport = backport = case.evidence.backport
        settings = in_force(settings, case)
        if asked and backport is None:
            listener.warn("Auto-merge stays off: the PR is not this branch's backport.")
        self._settings, self._asked, self._method = settings, asked, asked or settings.auto_merge
        self._picks = own_picks(backport, case.stack) if backport else []
        self._overview: RemoteState | None = None
        self._outage: ApiError | None = None
        self.steering = PrChanges(Handled())

    def look(self, pull: "Pull | None") -> ExternalResults | None:
        """Decides what to do. Returns the head's checks, if they are wanted."""
        settings, case = self._settings, self._case
        handled = read_handled(pull.body) if pull else Handled()
        sources = [pick.pr for pick in self._picks if pick.pr] if settings.copy or settings.source_comment else []
        needs = (settings.status is not False, settings.draft, settings.import_checks, settings.labels, case.owners)
        if any((*needs, sources, self._method, handled.merges)):
            # Without a look, an auto-merge of ours might stay on for commits that have not passed.
            with self._extra(essential=handled.merges > 0):
                self._overview = read_remote_state(
                    self._client,
                    pull.number if pull else None,
                    case.base,
                    case.head,
                    sources,
                    checks=settings.import_checks,
                    teams=any("/" in owner for owner in case.owners),
                )
        self.steering = self._steer(pull, handled)
        if self._overview and settings.import_checks:
            with self._extra():
                return read_checks(self._client, case.head, self._overview.reply)
        return None

    def withdraw_auto_merge(self, pull: "Pull") -> "Pull":
        """Before the push, or GitHub might merge the new commits."""
        if self.steering.auto_merge is False:
            pull = self.count_changes(pull)
            self._mutate("switch auto-merge off", "disablePullRequestAutoMerge", pull)
            self._listener.did("Auto-merge switched off.")
        return pull

    def count_changes(self, pull: "Pull") -> "Pull":
        return self._client.edit_pull(pull, body=with_handled(pull.body, self.steering.handled))

    def triage(self, pull: "Pull") -> None:
        if self._overview is None:
            return
        history, known = self._overview.history, self._overview.sources
        made = [known[pick.pr].triage for pick in self._picks if pick.pr in known and is_made(pick)]
        missing = missing_triage(self._settings, made, self._case.owners, history, pull.author)
        with self._extra():
            if dropped := add_to_issue(self._client, pull, history.triage, missing):
                self._listener.warn(
                    f"GitHub did not add {', '.join(dropped)} to #{pull.number}. That takes push access."
                )
        with self._extra():
            if missing.reviewers and (refused := request_reviews(self._client, pull, missing.reviewers)):
                self._listener.warn(f"GitHub would not ask {', '.join(refused)} to review #{pull.number}.")

    def finish(self, pull: "Pull", comment_url: str, *, opened: bool) -> None:
        if not opened and (draft := self.steering.draft) is not None:
            with self._extra():
                mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
                self._mutate(f"mark #{pull.number} as {'a draft' if draft else 'ready'}", mutation, pull)
                self._listener.did("Marked as a draft." if draft else "Marked as ready for review.")
        if self.steering.auto_merge and self._method:
            with self._extra():
                fields = {"mergeMethod": self._method.upper(), "expectedHeadOid": self._case.head}
                self._mutate("switch auto-merge on", "enablePullRequestAutoMerge", pull, **fields)
                self._listener.did(f"Auto-merge switched on ({self._method}).")
        # GitHub refuses auto-merge for a PR that has nothing left to wait for, so a success waits for it.
        if not (self._method and self._outage and self._status.state == "success"):
            self._set_status(comment_url)
        if self._overview:
            self._tell_sources(self._overview, pull)
        if self._outage:
            raise self._outage

    @property
    def base_tip(self) -> str | None:
        return (self._overview and self._overview.base_tip) or self._case.fetched_tip

    @property
    def _status(self) -> CommitStatus:
        return status_for(self._case.evidence, self._case.head, self.base_tip)

    def _steer(self, pull: "Pull | None", handled: Handled) -> PrChanges:
        case, overview, backport = self._case, self._overview, self._backport
        if backport is None or (pull and (overview is None or not pull.open)):
            return PrChanges(handled)
        status = self._status
        elsewhere = case.validated_elsewhere and self.base_tip == case.fetched_tip
        if overview and pull and pull.head_commit == case.head and self._defers(overview, elsewhere):
            if self._asked:
                self._listener.warn("Auto-merge is left as it is: this clone has no current run.")
            return PrChanges(handled)
        history = overview.history if overview else PrState()
        obstacle = merge_obstacle(case, status)
        draft = is_draft(case, status) if self._settings.draft else None
        steering = decide_changes(
            history, handled, draft=draft, may_merge=not obstacle, merge=bool(self._method), insist=bool(self._asked)
        )
        if history.auto_merge and obstacle and steering.auto_merge is None:
            self._listener.warn(f"A person switched auto-merge on, and it stays on although {obstacle}.")
        elif self._method and not history.auto_merge and not steering.auto_merge:
            theirs = "the PR is a draft" if history.draft else "someone switched it off; --auto-merge overrules that"
            self._listener.warn(f"Auto-merge stays off: {obstacle or theirs}.")
        return steering

    def _defers(self, overview: RemoteState, validated_elsewhere: bool = False) -> bool:
        """A clone without a current run does not overrule one that had it."""
        theirs = validated_elsewhere or is_verdict(overview.status, self.base_tip)
        return theirs and not is_verdict(self._status, self.base_tip)

    def _set_status(self, url: str) -> None:
        """Where the present one could not be read, only a verdict replaces it."""
        head, overview, status = self._case.head, self._overview, self._status._replace(url=url)
        present = overview.status if overview else None
        held = self._defers(overview) if overview else not is_verdict(status, self.base_tip)
        if self._settings.status is False or status == present or held:
            return
        withdraws = present is not None and present.state == "success" and status.state != "success"
        with self._extra("To do without it, set `status = false` in [github].", essential=withdraws):
            fields = {"state": status.state, "description": status.description, "target_url": url}
            purpose = f"set the status of {head[:8]} to {status.state}"
            self._client.send(purpose, "POST", f"statuses/{head}", fields | {"context": OUR_CONTEXT}, "statuses=write")
            self._listener.did(f"Status {OUR_CONTEXT}: {status.state}.")

    def _tell_sources(self, overview: RemoteState, pull: "Pull") -> None:
        if not (self._settings.source_comment and self._backport):
            return
        for number, line in lines_for(self._backport, self._picks, pull.number).items():
            if source := overview.sources.get(number):
                with self._extra():
                    action = tell_source(self._client, number, line, uncommented=source.uncommented)
                    if action != "unchanged":
                        self._listener.did(f"Comment on #{number} {action}.")

    def _mutate(self, purpose: str, name: str, pull: "Pull", **fields: str) -> None:
        self._client.mutate(purpose, name, {"pullRequestId": pull.node, **fields})

    @contextmanager
    def _extra(self, advice: str = "", *, essential: bool = False) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if essential:
                raise
            if not error.is_refusal:
                self._outage = self._outage or error
            else:
                needed = f"The token needs this permission: {error.permission}." if error.permission else ""
                self._listener.warn(" ".join(filter(None, (str(error).rstrip(". ") + ".", needed, advice))))
