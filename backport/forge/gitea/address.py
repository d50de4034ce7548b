"""Recognises a Gitea or Forgejo server, and finds the token for it."""

import os
from urllib.parse import urlsplit

from backport.forge.model import RepoAddress
from backport_evidence.errors import RefusedError

_KNOWN_NAMES = {"gitea", "forgejo", "codeberg"}


def api_address(host: str | None, site: str | None, slug: str) -> RepoAddress | None:
    """Returns the API's address if GITEA_URL or the host's name shows that it is Gitea. `site` is the remote's."""
    named = _named_site()
    if named and (host is None or host == urlsplit(named).hostname):
        return address_at(named, slug)
    return address_at(site, slug) if site and _KNOWN_NAMES & set((host or "").split(".")[:-1]) else None


def address_at(site: str, slug: str) -> RepoAddress:
    trusted = _named_site() in (None, site)
    return RepoAddress(f"{site}/api/v1", urlsplit(site).hostname or "", slug, trusted, forge="gitea")


def is_gitea(site: str) -> bool:
    """Asks the server, without a token. One that shows nothing to strangers refuses in words of its own."""
    import requests

    try:
        document = requests.get(f"{site}/api/v1/version", timeout=10, allow_redirects=False).json()
    except (requests.RequestException, ValueError):
        return False
    return isinstance(document, dict) and ("version" in document or "signed in user" in str(document.get("message")))


def find_token(address: RepoAddress) -> str | None:
    tokens = (os.environ.get(name, "").strip() for name in ("GITEA_TOKEN", "FORGEJO_TOKEN"))
    return next(filter(None, tokens), None) if address.trusted else None


def _named_site() -> str | None:
    site = os.environ.get("GITEA_URL", "").strip().rstrip("/").removesuffix("/api/v1")
    parts = urlsplit(site)
    if site and (parts.scheme not in ("http", "https") or not parts.hostname):
        raise RefusedError("GITEA_URL is not a URL.", hint="Write it as https://HOST.")
    return site or None
