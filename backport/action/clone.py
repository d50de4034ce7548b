"""Makes a clone for a step that holds a write token, so that the workspace's hooks and settings are not used."""

import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from backport.git.repository import Repository
from backport_evidence.errors import RefusedError
from backport_validators.system.git import Git

_BOT = {"NAME": "github-actions[bot]", "EMAIL": "41898282+github-actions[bot]@users.noreply.github.com"}


@contextmanager
def own_clone() -> Iterator[Repository]:
    token = os.environ["GITHUB_TOKEN"] = os.environ.pop("INPUT_TOKEN", "").strip()
    if not token:
        raise RefusedError("The input `token` is empty.", hint="Check the secret's name, or leave the input out.")
    server = os.environ["GITHUB_SERVER_URL"]
    credentials = b64encode(f"x-access-token:{token}".encode()).decode()
    _configure_git(f"http.{server}/.extraHeader", f"Authorization: Basic {credentials}")
    # A runner's own settings may name programs by a path in the project.
    _configure_git("core.hooksPath", os.devnull)
    _configure_git("core.fsmonitor", "false")
    for role in ("AUTHOR", "COMMITTER"):
        for key, value in _BOT.items():
            os.environ.setdefault(f"GIT_{role}_{key}", value)
    with TemporaryDirectory(prefix="backport-") as folder, chdir(folder):
        url = f"{server}/{os.environ['GITHUB_REPOSITORY']}.git"
        Git(Path(folder)).run("clone", "--quiet", "--no-tags", "--origin=origin", "--", url, ".")
        yield Repository(Path(folder))


def _configure_git(key: str, value: str) -> None:
    """Adds a git setting to the environment, so that the token is in no file and on no command line."""
    index = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    os.environ.update({f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value})
    os.environ["GIT_CONFIG_COUNT"] = str(index + 1)
