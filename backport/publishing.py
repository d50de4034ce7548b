"""Pushes a backport, opens or updates its pull request, and posts its evidence."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from backport.branches import Branches
from backport.gathering import latest_evidence, series_evidence
from backport.github.address import Address, find_address, remote_slug
from backport.github.comment import Action, Posted, Validated, comment_body, post_evidence
from backport.github.description import Description, describe, read_record
from backport.github.push import push
from backport.notes import keep_notes
from backport.record import Current, find_current, read_backport, require_current
from backport.repository import Repository
from backport.state import save_state
from backport_evidence.errors import GitError, GitHubError, RefusedError
from backport_evidence.evidence import Evidence

if TYPE_CHECKING:
    from backport.github.client import Client, Pull


class Destination(NamedTuple):
    remote: str | None = None
    push_remote: str | None = None
    slug: str | None = None


class Preview(NamedTuple):
    push: str
    description: Description
    comment: str


class Published(NamedTuple):
    action: Action
    pull: "Pull"
    comment: Posted
    evidence: Evidence


class Publication:
    def __init__(self, repository: Repository, destination: Destination) -> None:
        self._repository = repository
        self._destination = destination
        self._current = require_current(repository, destination.remote)
        self.backport = self._current.backport
        if repository.branch() is None:
            raise RefusedError("HEAD is detached.", hint="Give the backport a branch with `git switch -c NAME`.")
        if self.backport.unfinished:
            raise RefusedError("The series has picks left.", hint="Run `backport cherry-pick --continue` first.")
        self._push_remote = _push_remote(repository, self._current.branches, destination)

    @property
    def is_empty(self) -> bool:
        return self.backport.base == self.backport.head

    def preview(self) -> Preview:
        """Touches neither the remote nor GitHub."""
        evidence = series_evidence(self._repository, self._current)
        where = f"{self.backport.branch} to {self._push_remote}"
        return Preview(where, describe(evidence.backport or self.backport), comment_body(evidence))

    def publish(self, on_push: Callable[[str, str | None], None]) -> Published:
        repository, backport = self._repository, self.backport
        client = _client(repository, self._current.branches, self._destination)
        self._require_base_on_remote()
        head = _head_label(repository, client.address, self._push_remote, backport.branch)
        pull = client.open_pull(head, backport.onto)
        if pull is None:
            self._require_unmerged(client, head)
        on_push(self._push_remote, push(repository, self._current, self._push_remote))
        if pull:
            self._take_up_record(pull)
        evidence = series_evidence(repository, self._current)
        existing = Description(pull.title, pull.body) if pull else None
        wanted = describe(evidence.backport or backport, existing)
        action: Action = "unchanged"
        if pull is None:
            pull, action = client.create_pull(head, backport.onto, *wanted), "created"
        elif (wanted.title, wanted.body.replace("\r\n", "\n")) != (pull.title, pull.body.replace("\r\n", "\n")):
            client.edit_pull(pull.number, *wanted)
            action = "updated"
        keep = None if evidence.run and not evidence.stale else self._commits_now()
        return Published(action, pull, _post(repository, client, pull, evidence, keep), evidence)

    def _commits_now(self) -> Validated:
        release = self._current.branches.find(self.backport.onto)
        return Validated(release.commit if release else self.backport.base, self.backport.head)

    def _require_unmerged(self, client: "Client", head: str) -> None:
        """A branch that starts after the merge is new work under an old name."""
        merged = client.merged_pull(head, self.backport.onto)
        if merged and not self._repository.git.is_ancestor(merged.merge_commit or "", self.backport.base):
            raise RefusedError(
                f"This backport has been merged as #{merged.number}: {merged.url}",
                hint=f"For further PRs, start another with `backport cherry-pick REF... --onto {self.backport.onto}`.",
            )

    def _take_up_record(self, pull: "Pull") -> None:
        """The last picks that made no commit may be known only to the PR's body."""
        record = read_record(pull.body)
        if record is None:
            return
        known = {step.source for pick in self.backport.picks for step in pick.steps}
        # What was applied at another head may be missing at this one.
        grown = self._repository.git.is_ancestor(record.backport.head, self.backport.head)
        outcomes = ("skipped", "applied") if grown else ("skipped",)
        steps = (step for pick in record.backport.picks for step in pick.steps)
        if missing := [step for step in steps if step.outcome in outcomes and step.source not in known]:
            state = self._current.state
            state.unnoted = [*missing, *state.unnoted]
            save_state(self._repository, state)
            self.backport = read_backport(self._repository, state, self.backport.base, self.backport.head)
            self._current = self._current._replace(backport=self.backport)

    def _require_base_on_remote(self) -> None:
        branches, onto = self._current.branches, self.backport.onto
        if not branches.fetch(onto):
            raise RefusedError(f"{branches.remote} has no branch {onto}.", hint="Push the release branch first.")
        if not self._repository.git.is_ancestor(self.backport.base, f"refs/remotes/{branches.remote}/{onto}"):
            raise RefusedError(
                f"The backport starts from {self.backport.base[:8]}, which {branches.remote}/{onto} lacks, "
                "so the PR would hold commits that the record does not list.",
                hint=f"Push {onto} first, or rebase onto {branches.remote}/{onto}.",
            )


def preview_comment(repository: Repository, destination: Destination) -> str:
    return comment_body(_evidence(repository, find_current(repository, destination.remote), None))


def comment(repository: Repository, destination: Destination, number: int | None) -> Published:
    current = find_current(repository, destination.remote)
    branches = current.branches if current else Branches(repository, destination.remote)
    _evidence(repository, current, None)
    client = _client(repository, branches, destination)
    if number is not None:
        pull = client.pull(number)
        if pull is None:
            raise GitHubError(
                f"{client.address.slug} has no #{number}, or the token cannot see it.", hint="Check --pr."
            )
    else:
        branch = repository.branch() or "HEAD"
        head = _head_label(repository, client.address, _push_remote(repository, branches, destination), branch)
        pull = client.open_pull(head, current.backport.onto if current else None)
        if pull is None:
            raise RefusedError(f"{branch} has no open PR.", hint="Run `backport publish`, or name one with --pr.")
    if current:
        with suppress(GitError):  # A job that only comments may have no credentials for git.
            branches.fetch(current.backport.onto)
    evidence = _evidence(repository, current, pull.head_commit)
    if evidence.run and evidence.run.subject.head != pull.head_commit:
        reason = f"the PR's head is {pull.head_commit[:8]}, but {evidence.run.subject.head[:8]} was validated"
        evidence = replace(evidence, stale=(reason,))
    return Published("unchanged", pull, _post(repository, client, pull, evidence), evidence)


def _evidence(repository: Repository, current: Current | None, head: str | None) -> Evidence:
    evidence = series_evidence(repository, current) if current else latest_evidence(repository, None, head)
    if evidence.run is None:
        raise RefusedError("There is no evidence to post.", hint="Run `backport validate` first.")
    return evidence


def _post(
    repository: Repository, client: "Client", pull: "Pull", evidence: Evidence, keep: Validated | None = None
) -> Posted:
    posted = post_evidence(client, pull.number, evidence, keep)
    if posted.notes != evidence.notes:
        keep_notes(repository, *posted.notes)
    return posted


def _client(repository: Repository, branches: Branches, destination: Destination) -> "Client":
    from backport.github.client import Client

    address = find_address(repository, branches.remote, destination.slug)
    if address is None:
        raise RefusedError(
            "The remote's URL does not name a GitHub repository.", hint="Name it with --repo OWNER/NAME."
        )
    client = Client(address)
    client.require_token()
    return client


def _push_remote(repository: Repository, branches: Branches, destination: Destination) -> str:
    config = repository.config
    named = (
        destination.push_remote
        or config.get(f"branch.{repository.branch()}.pushremote")
        or config.get("remote.pushdefault")
    )
    remote = named or ("origin" if "origin" in branches.remotes else branches.remote)
    if remote is None:
        raise RefusedError("This clone has no remote.", hint="Add one with `git remote add origin URL`.")
    return branches.known_remote(remote)


def _head_label(repository: Repository, address: Address, push_remote: str, branch: str) -> str:
    owner = (remote_slug(repository, push_remote) or address.slug).partition("/")[0]
    return f"{owner}:{branch}"
