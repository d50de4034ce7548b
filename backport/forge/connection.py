"""Chooses the forge that holds a clone's PRs, and the remote that holds their branches."""

from functools import cached_property
from typing import NamedTuple

from backport.forge.gitea import address as gitea
from backport.forge.interface import Forge
from backport.forge.merge_bots import commits_naming
from backport.forge.model import Pull, RepoAddress
from backport.forge.remote_url import find_address, remote_slug
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import GitHubError, RefusedError


def open_forge(address: RepoAddress) -> Forge:
    """Returns the forge at that address. A server that its name does not give away is asked whether it is Gitea."""
    if address.unknown_site and gitea.is_gitea(address.unknown_site):
        address = gitea.address_at(address.unknown_site, address.slug)
    if address.forge == "gitea":
        from backport.forge.gitea.forge import GiteaForge

        return GiteaForge(address)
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
                "The remote's URL does not name a repository on GitHub, Gitea or Forgejo.",
                hint="If it is on one, name it with --repo OWNER/NAME, and a Gitea or Forgejo server with GITEA_URL.",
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

    def with_bot_merge(self, pull: Pull) -> Pull:
        """Returns a closed PR as merged if a merge bot has put it on its base, or on the default branch."""
        if pull.open or pull.merge_commit:
            return pull
        for tip in filter(None, (self._branches.find(pull.base), self._branches.default_source())):
            published, slug = self._branches.published(tip).commit, self.reader.address.slug
            if commits := commits_naming(self._repository, published, slug, [pull.number]).get(pull.number):
                return pull._replace(base=tip.name, merge_commit=commits[0].id)
        return pull
