"""Which GitHub a remote is on, and the token for it."""

import os
import re
import subprocess
from typing import NamedTuple
from urllib.parse import urlsplit

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError

_PUBLIC = "github.com"
_SLUG = re.compile(r"[\w.-]+/[\w.-]+", re.ASCII)
_REMOTE_URL = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/@]+@)?([^/:]+):(?!//)/?)(.+?)(?:\.git)?/?"
)
_OTHER_FORGES = ("gitlab", "bitbucket", "codeberg", "gitee", "sr.ht")


class RepoAddress(NamedTuple):
    api: str
    host: str
    slug: str
    # Whether the user's GITHUB_TOKEN is meant for this host, and not merely for some GitHub.
    trusted: bool


class _Location(NamedTuple):
    host: str
    slug: str


def remote_slug(repository: Repository, remote: str | None, *, pushing: bool = False) -> str | None:
    location = _locate(repository, remote, pushing=pushing)
    return location.slug if location else None


def find_address(repository: Repository, remote: str | None, slug: str | None = None) -> RepoAddress | None:
    location = _locate(repository, remote)
    slug = slug or (location.slug if location else os.environ.get("GITHUB_REPOSITORY"))
    if not slug:
        return None
    if not _SLUG.fullmatch(slug):
        raise RefusedError(f"'{slug}' does not name a repository.", hint="Write it as OWNER/NAME.")
    if api := os.environ.get("GITHUB_API_URL", "").strip().rstrip("/"):
        parts = urlsplit(api)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise RefusedError("GITHUB_API_URL is not a URL.", hint="Write it as https://HOST/api/v3.")
        return RepoAddress(api, parts.hostname.removeprefix("api."), slug, trusted=True)
    host = location.host if location else _PUBLIC
    if any(forge in host for forge in _OTHER_FORGES):
        return None
    hosted = host == _PUBLIC or host.endswith(".ghe.com")
    api = f"https://api.{host}" if hosted else f"https://{host}/api/v3"
    return RepoAddress(api, host, slug, trusted=host in (_PUBLIC, os.environ.get("GH_HOST")))


def require_same_repository(repository: Repository, branches: Branches, slug: str) -> None:
    """The same number is another PR in another repository."""
    address = find_address(repository, branches.remote)
    if address and address.slug.lower() != slug.lower():
        raise RefusedError(
            f"That URL is a PR of {slug}, but the source remote is {address.slug}.",
            hint=f"Add {slug} as a remote and name it with --remote.",
        )


def find_token(address: RepoAddress) -> str | None:
    for name in ("GITHUB_TOKEN", "GH_TOKEN") if address.trusted else ():
        if token := os.environ.get(name, "").strip():
            return token
    # gh would hand its enterprise token to any host, so it is asked only for what it has stored.
    env = {name: value for name, value in os.environ.items() if address.trusted or not name.endswith("_TOKEN")}
    try:
        command = ["gh", "auth", "token", "--hostname", address.host]
        asked = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return asked.stdout.decode(errors="replace").strip() or None


def _locate(repository: Repository, remote: str | None, *, pushing: bool = False) -> _Location | None:
    """Tries the URL as it is written, then as `insteadOf` rewrites it."""
    if remote is None:
        return None
    written = (pushing and repository.config.get(f"remote.{remote}.pushurl")) or repository.config[
        f"remote.{remote}.url"
    ]
    for url in (written, repository.git.text("remote", "get-url", *["--push"] * pushing, "--", remote)):
        match = _REMOTE_URL.fullmatch(url)
        host = (match[1] or match[2]).lower() if match else ""
        if match and "." in host and _SLUG.fullmatch(match[3]):
            # ssh.github.com, and the ssh aliases that people make for a second account.
            public = re.fullmatch(r"(?:ssh\.|www\.)?github\.com(?:-[\w-]+)?", host)
            return _Location(_PUBLIC if public else host, match[3])
    return None
