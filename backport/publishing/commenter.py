"""Posts to PRs that are there already: the evidence to the backport's, and news to its sources."""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backport.forge.connection import Connection
from backport.forge.settings import load_settings
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.publishing.evidence_comment import comment_body, own_comments, post_evidence
from backport.publishing.external_results import with_checks
from backport.publishing.find_pr import first_open, goes_to, pulls_of_branch
from backport.publishing.merge_policy import PrContext, against_tip, dry_run_lines
from backport.publishing.pr_body import Stack, own_picks, read_stack, stack_sentences
from backport.publishing.pr_sync import Listener, PrSync
from backport.publishing.publisher import Published, PublishOptions
from backport.publishing.source_pr_comment import TargetLine, lines_for, tell_source
from backport.record.reader import find_current, require_current
from backport.validating.evidence import latest_evidence, redactor_for, series_evidence
from backport.validating.notes import keep_notes
from backport_evidence.errors import GitError, RefusedError
from backport_evidence.model.backport import Backport
from backport_evidence.model.evidence import Evidence

if TYPE_CHECKING:
    from backport.forge.github.client import Pull


class Commenter:
    """Of a backport, or of the last two commits that were compared."""

    def __init__(self, repository: Repository, options: PublishOptions, listener: Listener) -> None:
        self._repository, self._options, self._listener = repository, options, listener
        self._current = current = find_current(repository, options.destination.remote)
        self._branches = branches = current.branches if current else Branches(repository, options.destination.remote)
        self._connection = Connection(repository, branches, options.destination)
        source = branches.find(current.backport.source) if current else branches.default_source()
        self._settings = load_settings(repository, repository.head(), source and source.commit, options.config)

    def preview(self) -> tuple[str, list[str]]:
        """The comment, and the extras."""
        evidence = self._evidence(None)
        assert evidence.run
        case = PrContext(evidence, evidence.run.subject.head, "", Stack(), evidence.run.subject.base)
        settings = replace(self._settings, labels=(), copy=())
        return comment_body(evidence), list(dry_run_lines(settings, self._options.auto_merge, case))

    def post(self, number: int | None) -> Published:
        repository, current = self._repository, self._current
        self._evidence(None)
        client = self._connection.client
        pull = self._find_pull(number)
        fetched = self._fetch_release()
        stack = read_stack(pull.body)
        evidence = replace(self._evidence(pull.head_commit), scope=stack_sentences(stack))
        if evidence.run and evidence.run.subject.head != pull.head_commit:
            reason = f"the PR's head is {pull.head_commit[:8]}, but {evidence.run.subject.head[:8]} was validated"
            evidence = replace(evidence, stale=(reason,), release_moved=False)
        case = PrContext(evidence, pull.head_commit, pull.base, stack)
        if current and not _is_from(pull, current.backport):
            case = case._replace(evidence=replace(evidence, backport=None))
        elif current and goes_to(pull, current.backport.onto):
            case = case._replace(base=current.backport.onto, fetched_tip=fetched)
        upkeep = PrSync(client, self._settings, self._options.auto_merge, self._listener, case)
        checks = upkeep.look(pull)
        evidence = with_checks(repository, against_tip(evidence, upkeep.base_tip), pull.head_commit, checks)
        pull = upkeep.count_changes(upkeep.withdraw_auto_merge(pull))
        posted = post_evidence(client, pull.number, evidence, own_comments(client, pull.number))
        self._listener.did(f"Evidence comment {posted.action}: {posted.url}")
        if posted.notes != evidence.notes:
            keep_notes(repository, *posted.notes)
        upkeep.finish(pull, posted.url, opened=False)
        return Published("unchanged", pull, posted, evidence)

    def source_lines(self, pull: "Pull | None" = None) -> dict[int, TargetLine]:
        current = self._current or require_current(self._repository)
        backport = redactor_for(self._repository).deep(current.backport)
        picks = own_picks(backport, read_stack(pull.body if pull else ""))
        return lines_for(backport, picks, pull.number if pull else None)

    def tell_sources(self, number: int | None) -> None:
        """A series that stopped, or made no commit, has no PR to link."""
        backport = (self._current or require_current(self._repository)).backport
        client = self._connection.client
        pull = None if backport.unfinished or backport.base == backport.head else self._find_pull(number)
        lines = self.source_lines(pull)
        for source, line in lines.items():
            self._listener.did(f"Comment on #{source} {tell_source(client, source, line)}.")
        if not lines:
            self._listener.did("No pick comes from a PR, so there is none to comment on.")

    def _fetch_release(self) -> str | None:
        """Its tip. A job that only comments may have no credentials for git."""
        onto = self._current.backport.onto if self._current else None
        with suppress(GitError):
            if onto and self._branches.fetch(onto):
                return self._branches.published(self._branches.require(onto, "--remote")).commit
        return None

    def _find_pull(self, number: int | None) -> "Pull":
        if number is not None:
            return self._connection.require_pull(number, "--pr")
        branch = self._repository.branch() or "HEAD"
        pull = first_open(
            pulls_of_branch(self._connection, branch, self._current.backport.onto if self._current else None)
        )
        if pull is None:
            raise RefusedError(f"{branch} has no open PR.", hint="Run `backport publish`, or name one with --pr.")
        return pull

    def _evidence(self, head: str | None) -> Evidence:
        repository, current = self._repository, self._current
        evidence = series_evidence(repository, current) if current else latest_evidence(repository, None, head)
        if evidence.run is None:
            raise RefusedError("There is no evidence to post.", hint="Run `backport validate` first.")
        return evidence


def _is_from(pull: "Pull", backport: Backport) -> bool:
    """--pr may name any PR, and another one's draft state, auto-merge and status are not this backport's to set."""
    return pull.head_commit == backport.head or pull.head_branch == backport.branch
