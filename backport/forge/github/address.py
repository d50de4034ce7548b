"""Finds the URL of GitHub's API for a host, and the token for it."""

import os
import re
import subprocess
from urllib.parse import urlsplit

from backport.forge.model import RepoAddress
from backport_evidence.errors import RefusedError

_PUBLIC = "github.com"
# With ssh.github.com, and the ssh aliases that people make for a second account.
_PUBLIC_ALIAS = re.compile(r"(?:ssh\.|www\.)?github\.com(?:-[\w-]+)?")
_OTHER_FORGES = ("gitlab", "bitbucket", "gitee", "sr.ht")


def api_address(host: str | None, site: str | None, slug: str) -> RepoAddress | None:
    """Returns the API's address, or None on another forge. An unknown host is taken to be GitHub Enterprise."""
    if api := os.environ.get("GITHUB_API_URL", "").strip().rstrip("/"):
        parts = urlsplit(api)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise RefusedError("GITHUB_API_URL is not a URL.", hint="Write it as https://HOST/api/v3.")
        return RepoAddress(api, parts.hostname.removeprefix("api."), slug, trusted=True)
    if host is None or _PUBLIC_ALIAS.fullmatch(host):
        host = _PUBLIC
    if any(forge in host for forge in _OTHER_FORGES):
        return None
    hosted = host == _PUBLIC or host.endswith(".ghe.com")
    api = f"https://api.{host}" if hosted else f"https://{host}/api/v3"
    trusted = host in (_PUBLIC, os.environ.get("GH_HOST"))
    return RepoAddress(api, host, slug, trusted, unknown_site=None if hosted or trusted else site)


def find_token(address: RepoAddress) -> str | None:
    """Returns the environment's token if the host is trusted, or else the one that `gh` has stored for the host."""
    for name in ("GITHUB_TOKEN", "GH_TOKEN"):
        if address.trusted and (token := os.environ.get(name, "").strip()):
            return token
    # gh would hand its enterprise token to any host, so it is asked only for what it has stored.
    env = {name: value for name, value in os.environ.items() if address.trusted or not name.endswith("_TOKEN")}
    try:
        command = ["gh", "auth", "token", "--hostname", address.host]
        asked = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return asked.stdout.decode(errors="replace").strip() or None
