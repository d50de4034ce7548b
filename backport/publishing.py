"""Pushes a backport, opens or updates its pull request, and posts its evidence."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from backport.branches import Branches
from backport.gathering import latest_evidence, series_evidence
from backport.github.address import Address, find_address, remote_slug
from backport.github.comment import Action, Posted, comment_body, post_evidence
from backport.github.description import Description, describe
from backport.notes import keep_notes
from backport.record import Current, find_current, require_current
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
        push = f"{self.backport.branch} to {self._push_remote}"
        return Preview(push, describe(evidence.backport or self.backport), comment_body(evidence))

    def publish(self, on_push: Callable[[str], None]) -> Published:
        repository, backport = self._repository, self.backport
        client = _client(repository, self._current.branches, self._destination)
        self._require_base_on_remote()
        head = _head_label(repository, client.address, self._push_remote, backport.branch)
        pull = client.open_pull(head, backport.onto)
        self._push()
        on_push(self._push_remote)
        evidence = series_evidence(repository, self._current)
        existing = Description(pull.title, pull.body) if pull else None
        wanted = describe(evidence.backport or backport, existing)
        action: Action = "unchanged"
        if pull is None:
            pull, action = client.create_pull(head, backport.onto, *wanted), "created"
        elif (wanted.title, wanted.body.replace("\r\n", "\n")) != (pull.title, pull.body.replace("\r\n", "\n")):
            client.edit_pull(pull.number, *wanted)
            action = "updated"
        return Published(action, pull, _post(repository, client, pull, evidence), evidence)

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

    def _push(self) -> None:
        """After an amend or a rebase it replaces what we pushed last, and never anything else."""
        git, state = self._repository.git, self._current.state
        ref = f"refs/heads/{state.branch}"
        arguments = ("--", self._push_remote, f"{self.backport.head}:{ref}")
        result = git.attempt("push", "--no-follow-tags", *arguments)
        if result.code and state.pushed and not git.is_ancestor(state.pushed, self.backport.head):
            result = git.attempt("push", "--no-follow-tags", f"--force-with-lease={ref}:{state.pushed}", *arguments)
        if result.code:
            raise GitError(
                f"The push to {self._push_remote} failed:\n{result.reason}",
                hint="The branch is kept. If someone else has pushed to it, merge their commits; then publish again.",
            )
        state.pushed = self.backport.head
        save_state(self._repository, state)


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


def _post(repository: Repository, client: "Client", pull: "Pull", evidence: Evidence) -> Posted:
    posted = post_evidence(client, pull.number, evidence)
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
