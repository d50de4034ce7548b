"""Reads the server and the repository's OWNER/NAME, its slug, from a remote's URL."""

import os
import re
from typing import NamedTuple

from backport.forge.gitea import address as gitea
from backport.forge.github import address as github
from backport.forge.model import SLUG, RepoAddress
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError

_REMOTE_URL = re.compile(
    r"(?:(?P<scheme>https?|ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?P<port>:\d+)?/|(?:[^/@]+@)?(?P<scp>[^/:]+):(?!//)/?)"
    r"(?P<folder>(?:[^/]+/)*?)(?P<slug>[^/]+/[^/]+?)(?:\.git)?/?"
)


class _Location(NamedTuple):
    host: str | None = None
    site: str | None = None  # the URL of the server's web pages, as far as the remote tells
    slug: str | None = None
    in_folder: bool = False  # whether the path has more than the slug, which on GitHub it never has


def remote_slug(repository: Repository, remote: str | None, *, pushing: bool = False) -> str | None:
    return _locate(repository, remote, pushing).slug


def find_address(repository: Repository, remote: str | None, slug: str | None = None) -> RepoAddress | None:
    """Returns where the remote's API is, or None if it is on no forge that we know. `slug` overrides the URL's.

    It sends no request. An unknown host is taken to be GitHub Enterprise, until `connection.open_forge` asks it.
    """
    place = _locate(repository, remote)
    if slug and not SLUG.fullmatch(slug):
        raise RefusedError(f"'{slug}' does not name a repository.", hint="Write it as OWNER/NAME.")
    if (named := slug or place.slug) and (address := gitea.api_address(place.host, place.site, named)):
        return address
    place = _Location() if place.in_folder else place
    slug = slug or place.slug or os.environ.get("GITHUB_REPOSITORY")
    return github.api_address(place.host, place.site, slug) if slug else None


def _locate(repository: Repository, remote: str | None, pushing: bool = False) -> _Location:
    """Parses the URL as it is written, or else as `insteadOf` rewrites it."""
    if remote is None:
        return _Location()
    push_url = repository.config.get(f"remote.{remote}.pushurl") if pushing else None
    written = push_url or repository.config[f"remote.{remote}.url"]
    rewritten = repository.git.text("remote", "get-url", *(["--push"] if pushing else []), "--", remote)
    for match in filter(None, map(_REMOTE_URL.fullmatch, (written, rewritten))):
        host, scheme = (match["host"] or match["scp"]).lower(), match["scheme"] or ""
        is_web = scheme.startswith("http")
        # Over ssh, a name without a dot is an alias from the user's own configuration.
        if (is_web or "." in host) and SLUG.fullmatch(match["slug"]):
            site = f"{scheme}://{host}{match['port'] or ''}/{match['folder']}" if is_web else f"https://{host}"
            return _Location(host, site.rstrip("/"), match["slug"], bool(match["folder"]))
    return _Location()
