"""Chooses the forge that holds a clone's PRs, and the remote that holds their branches."""

from functools import cached_property
from typing import NamedTuple

from backport.forge.interface import Forge
from backport.forge.model import Pull, RepoAddress
from backport.forge.remote_url import find_address, remote_slug
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import GitHubError, RefusedError


def open_forge(address: RepoAddress) -> Forge:
    from backport.forge.github.forge import GitHubForge

    return GitHubForge(address)


class Destination(NamedTuple):
    remote: str | None = None
    push_remote: str | None = None
    slug: str | None = None


class Connection:
    def __init__(self, repository: Repository, branches: Branches, destination: Destination) -> None:
        self._repository, self._branches, self._destination = repository, branches, destination

    @cached_property
    def reader(self) -> Forge:
        """The forge, with or without a token. A public repository's PRs can be read without one."""
        address = find_address(self._repository, self._branches.remote, self._destination.slug)
        if address is None:
            raise RefusedError(
                "The remote's URL does not name a GitHub repository.", hint="Name it with --repo OWNER/NAME."
            )
        return open_forge(address)

    @property
    def client(self) -> Forge:
        """The forge, with a token."""
        self.reader.require_token()
        return self.reader

    @cached_property
    def push_remote(self) -> str:
        config, branches = self._repository.config, self._branches
        named = (
            self._destination.push_remote
            or config.get(f"branch.{self._repository.branch()}.pushremote")
            or config.get("remote.pushdefault")
        )
        remote = named or ("origin" if "origin" in branches.remotes else branches.remote)
        if remote is None:
            raise RefusedError("This clone has no remote.", hint="Add one with `git remote add origin URL`.")
        return branches.known_remote(remote)

    @cached_property
    def pushed_slug(self) -> str:
        return remote_slug(self._repository, self.push_remote, pushing=True) or self.reader.address.slug

    def require_pull(self, number: int, option: str) -> Pull:
        pull = self.reader.pull(number)
        if pull is None:
            slug = self.reader.address.slug
            raise GitHubError(f"{slug} has no #{number}, or the token cannot see it.", hint=f"Check {option}.")
        return pull
