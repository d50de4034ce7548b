"""Reads the host and the repository's OWNER/NAME, its slug, from a remote's URL."""

import re

from backport.forge.github.address import api_address
from backport.forge.model import SLUG, RepoAddress
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError

_REMOTE_URL = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/@]+@)?([^/:]+):(?!//)/?)(.+?)(?:\.git)?/?"
)


def remote_slug(repository: Repository, remote: str | None, *, pushing: bool = False) -> str | None:
    return _host_and_slug(repository, remote, pushing)[1]


def find_address(repository: Repository, remote: str | None, slug: str | None = None) -> RepoAddress | None:
    """Returns where the remote's API is, or None if it is on no forge that we know. `slug` overrides the URL's."""
    host, slug_in_url = _host_and_slug(repository, remote)
    return api_address(host, slug or slug_in_url)


def require_same_repository(repository: Repository, branches: Branches, slug: str) -> None:
    """Refuses a PR of another repository than the source remote's, where its number would mean another PR."""
    address = find_address(repository, branches.remote)
    if address and address.slug.lower() != slug.lower():
        raise RefusedError(
            f"That URL is a PR of {slug}, but the source remote is {address.slug}.",
            hint=f"Add {slug} as a remote and name it with --remote.",
        )


def _host_and_slug(repository: Repository, remote: str | None, pushing: bool = False) -> tuple[str | None, str | None]:
    """Parses the URL as it is written, or else as `insteadOf` rewrites it."""
    if remote is None:
        return None, None
    push_url = repository.config.get(f"remote.{remote}.pushurl") if pushing else None
    written = push_url or repository.config[f"remote.{remote}.url"]
    rewritten = repository.git.text("remote", "get-url", *(["--push"] if pushing else []), "--", remote)
    for match in filter(None, map(_REMOTE_URL.fullmatch, (written, rewritten))):
        host, slug = (match[1] or match[2]).lower(), match[3]
        if "." in host and SLUG.fullmatch(slug):
            return host, slug
    return None, None
