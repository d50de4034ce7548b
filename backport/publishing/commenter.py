"""Posts to PRs that exist already: the evidence to the backport's, and news to its sources."""

from contextlib import suppress

from msgspec.structs import replace

from backport.forge.connection import Connection
from backport.forge.model import Pull
from backport.forge.settings import load_settings
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.publishing.evidence_comment import comment_body, own_comments
from backport.publishing.find_pr import first_open, goes_to, pulls_of_branch
from backport.publishing.merge_policy import PrContext, dry_run_lines
from backport.publishing.posting import PrUpdate, Published, post
from backport.publishing.pr_body import Stack, own_picks, read_stack, stack_sentences
from backport.publishing.pr_sync import Listener, PrSync
from backport.publishing.publisher import PublishOptions
from backport.publishing.record_recovery import recover_steps
from backport.publishing.source_pr_comment import TargetLine, lines_by_source, tell_source
from backport.record.placeholder import find_placeholder
from backport.record.reader import find_current, require_current
from backport.validating.evidence import latest_evidence, redactor_for, series_evidence
from backport_evidence.errors import GitError, RefusedError
from backport_evidence.model.backport import Backport
from backport_evidence.model.evidence import Evidence
from backport_evidence.storage.store import Store


class Commenter:
    """Posts the evidence of a backport, or of the last two commits that were compared."""

    def __init__(self, repository: Repository, options: PublishOptions, listener: Listener) -> None:
        self._repository, self._listener, self._auto_merge = repository, listener, options.auto_merge
        self._current = current = find_current(repository, options.destination.remote)
        self._branches = branches = current.branches if current else Branches(repository, options.destination.remote)
        self._connection = Connection(repository, branches, options.destination)
        source = branches.find(current.backport.source) if current else branches.default_source()
        self._settings = load_settings(repository, repository.head(), source and source.commit, options.config)

    def preview(self) -> tuple[str, list[str]]:
        """Returns the comment, and a line for each other thing that `post` would do."""
        evidence = self._evidence(None)
        assert evidence.run
        settings, subject = replace(self._settings, labels=(), copy=(), assign_author=False), evidence.run.subject
        context = PrContext(settings, self._auto_merge, evidence, subject.head, "", Stack(), subject.base)
        return comment_body(evidence), list(dry_run_lines(context))

    def post(self, number: int | None) -> Published:
        self._evidence(None)  # Without any, refuse before the first request.
        forge, backport = self._connection.client, self._current.backport if self._current else None
        pull = self._find_pull(number)
        if self._current and pull.head_commit == self._current.backport.head:
            self._current = recover_steps(self._repository, self._current, pull.body)
        fetched_tip = self._fetch_release()
        stack = read_stack(pull.body)
        evidence = replace(self._evidence(pull.head_commit), scope=stack_sentences(stack))
        if evidence.run and evidence.run.subject.head != pull.head_commit:
            reason = f"the PR's head is {pull.head_commit[:8]}, but {evidence.run.subject.head[:8]} was validated"
            evidence = replace(evidence, stale=(reason,), release_moved=False)
        context = PrContext(self._settings, self._auto_merge, evidence, pull.head_commit, pull.base, stack)
        if backport and pull.head_commit != backport.head and pull.head_branch != backport.branch:
            # --pr may name any PR, and another one's draft state, auto-merge and status are not this backport's to set.
            context = context._replace(evidence=replace(evidence, backport=None))
        elif backport and goes_to(pull, backport.onto):
            context = context._replace(base=backport.onto, fetched_tip=fetched_tip)
        sync = PrSync(forge, self._listener, context, Store(self._repository.data).failure_mark(context.head))

        def count_changes(pull: Pull) -> PrUpdate:
            return PrUpdate("unchanged", sync.count_changes(pull), evidence, own_comments(forge, pull.number))

        return post(self._repository, sync, pull, count_changes)

    def source_lines(self, pull: Pull | None = None) -> dict[int, TargetLine]:
        backport = redactor_for(self._repository).deep(self._backport())
        picks = own_picks(backport, read_stack(pull.body if pull else ""))
        return lines_by_source(backport, picks, pull.number if pull else None)

    def tell_sources(self, number: int | None) -> None:
        """Comments on each source PR. A series that stopped unpublished, or made no commit, has no PR to link."""
        backport, forge = self._backport(), self._connection.client
        has_pull = backport.published_at_conflict or not (backport.unfinished or backport.base == backport.head)
        pull = self._find_pull(number) if has_pull else None
        lines = self.source_lines(pull)
        for source, line in lines.items():
            self._listener.did(f"Comment on #{source} {tell_source(forge, source, line)}.")
        if not lines:
            self._listener.did("No pick comes from a PR, so there is none to comment on.")

    def _backport(self) -> Backport:
        """Returns the backport. The clone that published a conflict does not have the placeholder on its branch."""
        backport, state, _ = self._current or require_current(self._repository)
        published = backport.unfinished and find_placeholder(self._repository, state.pushed)
        return replace(backport, published_at_conflict=True) if published else backport

    def _fetch_release(self) -> str | None:
        """Returns the release's tip, or None: a job that only comments may have no credentials for git."""
        onto = self._current.backport.onto if self._current else None
        with suppress(GitError):
            if onto and self._branches.fetch(onto):
                return self._branches.published(self._branches.require(onto, "--remote")).commit
        return None

    def _find_pull(self, number: int | None) -> Pull:
        if number is not None:
            return self._connection.require_pull(number, "--pr")
        branch = self._repository.branch() or "HEAD"
        onto = self._current.backport.onto if self._current else None
        pull = first_open(pulls_of_branch(self._connection, branch, onto))
        if pull is None:
            raise RefusedError(f"{branch} has no open PR.", hint="Run `backport publish`, or name one with --pr.")
        return pull

    def _evidence(self, head: str | None) -> Evidence:
        repository, current = self._repository, self._current
        evidence = series_evidence(repository, current) if current else latest_evidence(repository, None, head)
        if evidence.run is None:
            raise RefusedError("There is no evidence to post.", hint="Run `backport validate` first.")
        return evidence
