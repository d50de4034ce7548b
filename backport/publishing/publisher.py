"""Pushes a backport, opens or updates its pull request, and posts its evidence."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from backport.forge.connection import Connection, Destination
from backport.forge.github.errors import ApiError
from backport.forge.settings import MergeMethod, load_settings
from backport.git.repository import Repository
from backport.publishing.codeowners import conflict_owners
from backport.publishing.evidence_comment import (
    Action,
    Posted,
    Validated,
    comment_body,
    is_about,
    own_comments,
    post_evidence,
)
from backport.publishing.external_results import with_checks
from backport.publishing.find_pr import first_open, pulls_of_branch
from backport.publishing.merge_policy import PrContext, against_tip, dry_run_lines
from backport.publishing.pr_body import (
    BodyOptions,
    Description,
    Stack,
    describe,
    is_made,
    own_picks,
    read_stack,
    stack_sentences,
    with_handled,
)
from backport.publishing.pr_sync import Listener, PrSync
from backport.publishing.push import push
from backport.publishing.record_recovery import take_up_record
from backport.record.reader import CurrentBackport, require_current
from backport.validating.evidence import series_evidence
from backport.validating.notes import keep_notes
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.model.backport import Backport
from backport_evidence.model.evidence import Evidence

if TYPE_CHECKING:
    from backport.forge.github.client import Client, Pull


class PublishOptions(NamedTuple):
    destination: Destination = Destination()
    config: Path | None = None
    auto_merge: MergeMethod | None = None


class Placement(NamedTuple):
    """Of a part of a split series."""

    base: str
    stack: Stack
    series_run: str = ""  # a sentence for a part that has no run of its own


class Preview(NamedTuple):
    push: str
    base: str
    description: Description
    comment: str
    extras: Sequence[str]


class Published(NamedTuple):
    action: Action
    pull: "Pull"
    comment: Posted
    evidence: Evidence


class MergedError(RefusedError):
    pass


class Publisher:
    """For the backport that is checked out, or for its parts."""

    def __init__(self, repository: Repository, options: PublishOptions, listener: Listener) -> None:
        self.repository, self.listener, self._options = repository, listener, options
        self.current = backport, _, branches = require_current(repository, options.destination.remote)
        if repository.branch() is None:
            raise RefusedError("HEAD is detached.", hint="Give the backport a branch with `git switch -c NAME`.")
        if backport.unfinished:
            raise RefusedError("The series has picks left.", hint="Run `backport cherry-pick --continue` first.")
        self.connection = Connection(repository, branches, options.destination)
        self._push_remote = self.connection.push_remote
        source = branches.find(backport.source)
        self._source = source.commit if source else None
        self._settings = load_settings(repository, backport.head, self._source, options.config)

    @cached_property
    def client(self) -> "Client":
        """Once the remote is known to have what the backport starts from."""
        client, (backport, _, branches) = self.connection.client, self.current
        onto = backport.onto
        if not branches.fetch(onto):
            raise RefusedError(f"{branches.remote} has no branch {onto}.", hint="Push the release branch first.")
        if not self.repository.git.is_ancestor(backport.base, f"refs/remotes/{branches.remote}/{onto}"):
            raise RefusedError(
                f"The backport starts from {backport.base[:8]}, which {branches.remote}/{onto} lacks, "
                "so the PR would hold commits that the record does not list.",
                hint=f"Push {onto} first, or rebase onto {branches.remote}/{onto}.",
            )
        return client

    def preview(self, current: CurrentBackport, placement: Placement | None = None) -> Preview:
        """Touches neither the remote nor GitHub."""
        placement = placement or Placement(current.backport.onto, Stack())
        evidence = self._evidence(current, placement)
        wording = self._wording(current, placement.stack)
        case = self._case(current, evidence, wording)
        return Preview(
            f"{current.backport.branch} to {self._push_remote}",
            placement.base,
            describe(evidence.backport or current.backport, None, wording),
            comment_body(evidence),
            list(dry_run_lines(self._settings, self._options.auto_merge, case)),
        )

    def publish(self, current: CurrentBackport, placement: Placement | None = None) -> Published:
        client, backport = self.client, current.backport
        pull = self._find_pull(current)
        placement = _placement(placement, pull, backport)
        evidence = self._evidence(current, placement)
        comments = own_comments(client, pull.number) if pull else []
        keep = not _is_current(evidence) and is_about(comments, _commits_now(current))
        wording = self._wording(current, placement.stack)
        case = self._case(current, evidence, wording)._replace(validated_elsewhere=keep)
        upkeep = PrSync(client, self._settings, self._options.auto_merge, self.listener, case)
        checks = upkeep.look(pull)
        keep = keep and upkeep.base_tip == case.fetched_tip
        pull = self._push(current, pull and upkeep.withdraw_auto_merge(pull))
        if pull and (fuller := take_up_record(self.repository, current, pull.body)):
            evidence = self._evidence(fuller, placement)
        evidence = with_checks(self.repository, against_tip(evidence, upkeep.base_tip), backport.head, checks)
        title, body = describe(evidence.backport or backport, pull and Description(pull.title, pull.body), wording)
        wanted = Description(title, with_handled(body, upkeep.steering.handled))
        action: Action
        if pull is None:
            action = "created"
            pull, new = self._open(backport.branch, placement.base, wanted, draft=bool(upkeep.steering.draft))
            self._require_head(pull, backport.head)
            existing = None if new else own_comments(client, pull.number)
        else:
            before, pull, existing = pull, client.edit_pull(pull, base=placement.base, **wanted._asdict()), comments
            action = "unchanged" if pull is before else "updated"
        self.listener.did(f"PR #{pull.number} {action}: {pull.url}")
        upkeep.triage(pull)
        posted = post_evidence(client, pull.number, evidence, existing, keep=keep)
        self.listener.did(f"Evidence comment {posted.action}: {posted.url}")
        if posted.notes != evidence.notes:
            keep_notes(self.repository, *posted.notes, branch=backport.branch)
        upkeep.finish(pull, posted.url, opened=action == "created")
        return Published(action, pull, posted, evidence)

    def _push(self, current: CurrentBackport, pull: "Pull | None") -> "Pull | None":
        """Returns the PR as it is afterwards. A hook may take minutes, in which a person may edit the body."""
        backport = current.backport
        before, forced = push(self.repository, current, self._push_remote)
        how = f" by force, replacing {before:.8}" if forced else ""
        self.listener.did(f"Pushed {backport.branch} to {self._push_remote}{how}.")
        if pull and pull.head_commit != backport.head:
            pull = self.client.pull(pull.number) or pull
            self._require_head(pull, backport.head, before)  # GitHub takes a moment to move a PR.
        return pull

    def _require_head(self, pull: "Pull", *commits: str | None) -> None:
        if pull.head_commit not in commits:
            raise GitHubError(
                f"#{pull.number} is at {pull.head_commit[:8]}, not at what was pushed to {self._push_remote}.",
                hint="If someone has just pushed to it, pull their commits. Otherwise check --push-remote and --repo.",
            )

    def _find_pull(self, current: CurrentBackport) -> "Pull | None":
        """A branch that starts after a merge is new work under an old name."""
        backport = current.backport
        pulls = pulls_of_branch(self.connection, backport.branch, backport.onto)
        if pull := first_open(pulls):
            return pull
        merged = next((each for each in pulls if each.merge_commit), None)
        if merged and not self.repository.git.is_ancestor(merged.merge_commit or "", backport.base):
            raise MergedError(
                f"This backport has been merged as #{merged.number}: {merged.url}",
                hint=f"For further PRs, start another with `backport cherry-pick REF... --onto {backport.onto}`.",
            )
        return None

    def _open(self, branch: str, base: str, wanted: Description, *, draft: bool) -> tuple["Pull", bool]:
        try:
            return self.client.create_pull(self.connection.head_label(branch), base, *wanted, draft=draft)
        except ApiError as error:
            if not (draft and error.status == 422 and "draft" in str(error).lower()):
                raise
        self.listener.warn("This repository has no draft PRs, so it is opened as an ordinary one.")
        return self._open(branch, base, wanted, draft=False)

    def _evidence(self, current: CurrentBackport, placement: Placement) -> Evidence:
        evidence = series_evidence(self.repository, current)
        series_run = (placement.series_run,) if placement.series_run and not _is_current(evidence) else ()
        return replace(evidence, scope=stack_sentences(placement.stack) + series_run)

    def _wording(self, current: CurrentBackport, stack: Stack) -> BodyOptions:
        own = replace(current.backport, picks=tuple(own_picks(current.backport, stack)))
        return BodyOptions(self._settings, stack, conflict_owners(self.repository, own, self._source))

    def _case(self, current: CurrentBackport, evidence: Evidence, wording: BodyOptions) -> PrContext:
        owners = [name for names in wording.owners.values() for name in names] if self._settings.request_owners else []
        now = _commits_now(current)
        return PrContext(evidence, now.head, current.backport.onto, wording.stack, now.base, owners)


def _placement(asked: Placement | None, pull: "Pull | None", backport: Backport) -> Placement:
    """A part that is published by itself stays where it is while it holds picks of the parts below it.

    One that was moved onto the release stays there.
    """
    stack, onto = read_stack(pull.body) if pull else Stack(), backport.onto
    if asked is None:
        stacked = any(is_made(pick) and pick.label in stack.labels for pick in backport.picks)
        return Placement(pull.base, stack) if pull and stacked else Placement(onto, Stack())
    return asked._replace(base=onto) if pull and pull.base == onto and stack == asked.stack else asked


def _is_current(evidence: Evidence) -> bool:
    return evidence.run is not None and not evidence.stale


def _commits_now(current: CurrentBackport) -> Validated:
    return Validated(current.release_tip(), current.backport.head)
