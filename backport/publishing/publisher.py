"""Pushes a backport, opens or updates its pull request, and posts its evidence."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from backport.forge.connection import Connection, Destination
from backport.forge.interface import Forge
from backport.forge.model import NoDraftsError, Pull
from backport.forge.settings import MergeMethod, load_settings
from backport.git.repository import Repository
from backport.publishing import pr_body
from backport.publishing.codeowners import conflict_owners
from backport.publishing.conflict_section import take_over_command
from backport.publishing.evidence_comment import Validated, comment_body, is_about, own_comments
from backport.publishing.find_pr import first_open, pulls_of_branch
from backport.publishing.merge_policy import PrContext, dry_run_lines
from backport.publishing.other_backports import other_backports
from backport.publishing.posting import PrUpdate, Published, post
from backport.publishing.pr_body import BodyOptions, Description, Stack
from backport.publishing.pr_sync import Listener, PrSync
from backport.publishing.push import push
from backport.publishing.record_recovery import recover_steps
from backport.record.placeholder import make_placeholder
from backport.record.reader import CurrentBackport, read_backport, require_current
from backport.validating.evidence import series_evidence
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.model.backport import Backport
from backport_evidence.model.evidence import Evidence
from backport_evidence.storage.store import Store


class PublishOptions(NamedTuple):
    destination: Destination = Destination()
    config: Path | None = None
    auto_merge: MergeMethod | None = None
    with_conflict: bool = False


class Placement(NamedTuple):
    """Where a PR goes: onto the release, or onto the parts of a split series that are below it."""

    base: str
    stack: Stack = Stack()
    series_run: str = ""  # a sentence for a part that has no run of its own


class MergedError(RefusedError):
    pass


class Publisher:
    """Publishes the backport that is checked out, or its parts."""

    def __init__(self, repository: Repository, options: PublishOptions, listener: Listener) -> None:
        self.repository, self.listener, self._auto_merge = repository, listener, options.auto_merge
        self.current = backport, _, branches = require_current(repository, options.destination.remote)
        if repository.branch() is None:
            raise RefusedError("HEAD is detached.", hint="Give the backport a branch with `git switch -c NAME`.")
        if backport.unfinished:
            self.current = _with_placeholder(repository, self.current, allowed=options.with_conflict)
        self.connection = Connection(repository, branches, options.destination)
        self._push_remote = self.connection.push_remote
        source = branches.find(backport.source)
        self._source = source.commit if source else None
        self._settings = load_settings(repository, backport.head, self._source, options.config)

    @cached_property
    def forge(self) -> Forge:
        """The forge. The first use fetches the release, and refuses a backport whose base the remote lacks."""
        forge, (backport, _, branches) = self.connection.client, self.current
        onto = backport.onto
        if not branches.fetch(onto):
            raise RefusedError(f"{branches.remote} has no branch {onto}.", hint="Push the release branch first.")
        if not self.repository.git.is_ancestor(backport.base, f"refs/remotes/{branches.remote}/{onto}"):
            raise RefusedError(
                f"The backport starts from {backport.base[:8]}, which {branches.remote}/{onto} lacks, "
                "so the PR would hold commits that the record does not list.",
                hint=f"Push {onto} first, or rebase onto {branches.remote}/{onto}.",
            )
        return forge

    def preview(self, current: CurrentBackport, placement: Placement | None = None) -> str:
        """Returns as text what `publish` would write, without touching the remote or the forge."""
        placement = placement or Placement(current.backport.onto)
        context, body_options = self._prepare(current, placement)
        title, body = pr_body.describe(context.evidence.backport or current.backport, None, body_options)
        pushing = f"Would push {current.backport.branch} to {self._push_remote}."
        opening = f"Would open or update, against {placement.base}: {title}"
        comment = comment_body(context.evidence)
        return "\n\n".join([pushing, opening, body, "Would comment:", comment, *dry_run_lines(context)])

    def publish(self, current: CurrentBackport, asked: Placement | None = None) -> Published:
        forge, backport = self.forge, current.backport
        found = self._find_pull(backport)
        if found:  # A fresh clone lacks the last steps if they made no commit, and one of them may be a doubt.
            current = recover_steps(self.repository, current, found.body)
            backport = current.backport
        for warning in [] if current.state.pushed else other_backports(self.repository, backport, forge):
            self.listener.warn(warning)
        placement = _placement(asked, found, backport)
        context, body_options = self._prepare(current, placement)
        comments = own_comments(forge, found.number) if found else []
        if not _is_current(context.evidence) and is_about(comments, Validated(current.release_tip(), backport.head)):
            context = context._replace(validated_elsewhere=True)
        sync = PrSync(forge, self.listener, context, Store(self.repository.data).failure_mark(context.head))

        def describe(existing: Description | None, number: int | None) -> Description:
            options = body_options._replace(take_over=_take_over_command(current, number))
            title, body = pr_body.describe(context.evidence.backport or backport, existing, options)
            return Description(title, pr_body.with_handled(body, sync.changes.handled))

        def push_and_describe(pull: Pull | None) -> PrUpdate:
            pull, evidence = self._push(current, pull), context.evidence
            existing = Description(pull.title, pull.body) if pull else None
            title, body = describe(existing, pull.number if pull else None)
            if pull is None:
                pull, is_new = self._open(backport.branch, placement.base, title, body, draft=bool(sync.changes.draft))
                self._require_head(pull, backport.head)
                if backport.published_at_conflict:  # Its command needs the PR's number.
                    pull = forge.edit_pull(pull, body=describe(Description(pull.title, pull.body), pull.number).body)
                update = PrUpdate("created", pull, evidence, None if is_new else own_comments(forge, pull.number))
            else:
                edited = forge.edit_pull(pull, base=placement.base, title=title, body=body)
                update = PrUpdate("unchanged" if edited is pull else "updated", edited, evidence, comments)
            self.listener.did(f"PR #{pull.number} {update.action}: {pull.url}")
            sync.add_labels_and_people(update.pull)
            return update

        return post(self.repository, sync, found, push_and_describe, backport.branch)

    def _push(self, current: CurrentBackport, pull: Pull | None) -> Pull | None:
        """Pushes, and reads the PR again: a hook may take minutes, in which a person may edit the body."""
        backport = current.backport
        before, forced = push(self.repository, current, self._push_remote)
        how = f" by force, replacing {before:.8}" if forced else ""
        self.listener.did(f"Pushed {backport.branch} to {self._push_remote}{how}.")
        if pull and pull.head_commit != backport.head:
            pull = self.forge.pull(pull.number) or pull
            self._require_head(pull, backport.head, before)  # GitHub takes a moment to move a PR.
        return pull

    def _require_head(self, pull: Pull, *commits: str | None) -> None:
        if pull.head_commit not in commits:
            raise GitHubError(
                f"#{pull.number} is at {pull.head_commit[:8]}, not at what was pushed to {self._push_remote}.",
                hint="If someone has just pushed to it, pull their commits. Otherwise check --push-remote and --repo.",
            )

    def _find_pull(self, backport: Backport) -> Pull | None:
        """Returns the open PR, if any. A merged one is refused, unless the branch is new work that starts after it."""
        pulls = pulls_of_branch(self.connection, backport.branch, backport.onto)
        if pull := first_open(pulls):
            return pull
        merged = next((pull for pull in pulls if pull.merge_commit), None)
        if merged and not self.repository.git.is_ancestor(merged.merge_commit or "", backport.base):
            raise MergedError(
                f"This backport has been merged as #{merged.number}: {merged.url}",
                hint=f"For further PRs, start another with `backport cherry-pick REF... --onto {backport.onto}`.",
            )
        return None

    def _open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> tuple[Pull, bool]:
        try:
            return self.forge.create_pull(self.connection.pushed_slug, branch, base, title, body, draft=draft)
        except NoDraftsError:
            self.listener.warn("This repository has no draft PRs, so it is opened as an ordinary one.")
            return self._open(branch, base, title, body, draft=False)

    def _evidence(self, current: CurrentBackport, placement: Placement) -> Evidence:
        evidence = series_evidence(self.repository, current)
        series_run = (placement.series_run,) if placement.series_run and not _is_current(evidence) else ()
        return replace(evidence, scope=pr_body.stack_sentences(placement.stack) + series_run)

    def _prepare(self, current: CurrentBackport, placement: Placement) -> tuple[PrContext, BodyOptions]:
        backport, settings, stack = current.backport, self._settings, placement.stack
        evidence = self._evidence(current, placement)
        own = replace(backport, picks=tuple(pr_body.own_picks(backport, stack)))
        owners = conflict_owners(self.repository, own, self._source)
        reviewers = [name for names in owners.values() for name in names] if settings.request_owners else []
        tip = current.release_tip()
        context = PrContext(settings, self._auto_merge, evidence, backport.head, backport.onto, stack, tip, reviewers)
        return context, BodyOptions(settings, stack, owners, _take_over_command(current, None))


def _with_placeholder(repository: Repository, current: CurrentBackport, *, allowed: bool) -> CurrentBackport:
    """Returns an unfinished backport as its PR will have it. The checkout stays at the conflict."""
    backport, state, _ = current
    batch, hint = state.batch, "Run `backport cherry-pick --continue` first."
    if batch is None or not batch.waits or not backport.stopped_at or (batch.refresh and not allowed):
        raise RefusedError("The series has picks left.", hint=hint)
    if not allowed:
        raise RefusedError("The series has picks left.", hint=f"{hint} Or --with-conflict leaves it to someone else.")
    if batch.refresh:
        raise RefusedError(
            "A refresh cannot be published at a conflict: the PR would lose the picks that it has.",
            hint="Run `backport cherry-pick --abort`. Someone else can run `backport checkout` and `backport refresh`.",
        )
    head = make_placeholder(repository, state, batch)
    return current._replace(backport=read_backport(repository, state, backport.base, head))


def _take_over_command(current: CurrentBackport, number: int | None) -> str:
    return take_over_command(number, signoff=bool(current.state.batch and current.state.batch.signoff))


def _placement(asked: Placement | None, pull: Pull | None, backport: Backport) -> Placement:
    stack, onto = pr_body.read_stack(pull.body) if pull else Stack(), backport.onto
    if asked is None:
        # A part that is published by itself stays where it is while it holds picks of the parts below it.
        stacked = any(pr_body.has_changes(pick) and pick.label in stack.labels for pick in backport.picks)
        return Placement(pull.base, stack) if pull and stacked else Placement(onto)
    # A part that was moved onto the release stays there.
    return asked._replace(base=onto) if pull and pull.base == onto and stack == asked.stack else asked


def _is_current(evidence: Evidence) -> bool:
    return evidence.run is not None and not evidence.stale
