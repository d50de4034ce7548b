import os
import sys
import tempfile
from uuid import uuid4

import pytest

from support.fake_github import SLUG, TOKEN, FakeGitHub
from support.gitea_server import shared_server
from support.programs import SCHEMAS, github_schemas, program
from support.repo import RELEASE, Repo
from support.sites import GiteaSite


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's git settings or token, and none can reach a remote that is not a folder."""
    for name in os.environ:
        if name.startswith(
            ("GIT_", "GITHUB_", "GH_", "GITEA_", "FORGEJO_", "PYTEST_", "PYTHON")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    (home / "tmp").mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\nname = Release Manager\nemail = release@example.com\n[gc]\nauto = 0\n")
    monkeypatch.setattr(tempfile, "tempdir", None)
    for name, value in {
        "HOME": home,
        "XDG_CONFIG_HOME": home,
        "TMPDIR": home / "tmp",
        "GIT_CONFIG_NOSYSTEM": 1,
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CEILING_DIRECTORIES": tmp_path,
        "VIRTUAL_ENV": sys.prefix,
        "OMP_NUM_THREADS": 1,  # torch's idle threads would spin on the other workers' cores.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,  # Each child pytest would load all of our environment's.
    }.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def repo(tmp_path):
    """A project whose release was cut at its first commit."""
    repo = Repo.create(tmp_path / "project")
    repo.commit("Start", {"limits.py": "RETRIES = 1\n", ".gitignore": "__pycache__/\n"})
    repo.git("branch", RELEASE)
    return repo


@pytest.fixture
def diverged(repo):
    """PRs 1 and 3 are clean; 2 conflicts in limits.py."""
    repo.commit("Retry twice", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    repo.commit("Add a (#1)", {"a.py": "A = 1\n"})
    repo.commit("Retry more (#2)", {"limits.py": "RETRIES = 5\n"})
    repo.commit("Add c (#3)", {"c.py": "C = 1\n"})
    return repo


@pytest.fixture
def github(request, repo, monkeypatch):
    """Gives `repo` a remote on the fake GitHub. The remote's URL is rewritten to a folder.

    In a slow test, all that is sent and answered must fit GitHub's schemas, which take a second to load.
    """
    origin = repo.clone("origin.git", "--bare")
    url = f"https://github.test/{SLUG}.git"
    repo.git("config", "--global", f"url.{origin.path}.insteadOf", url)
    repo.git("remote", "add", "origin", url)
    repo.git("fetch", "origin")
    fake = FakeGitHub(origin)
    monkeypatch.setenv("GITHUB_API_URL", fake.url)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setattr("backport.forge.rest.client.PAUSES", (0, 0))
    monkeypatch.setattr(
        "backport.forge.github.client.PACING", {"seconds_between_requests": None, "seconds_between_writes": None}
    )
    yield fake
    fake.close()
    if request.node.get_closest_marker("slow") and SCHEMAS.exists():
        problems_in = github_schemas()
        assert [problem for exchange in fake.exchanges for problem in problems_in(*exchange)] == []


@pytest.fixture(scope="session")
def gitea_server(request, tmp_path_factory):
    folder, is_worker = tmp_path_factory.getbasetemp(), hasattr(request.config, "workerinput")
    with shared_server(program("gitea"), folder.parent if is_worker else folder) as server:
        yield server


@pytest.fixture
def gitea(repo, gitea_server, monkeypatch):
    """Gives `repo` a remote on a real Gitea. Nothing but the remote's URL says what kind of forge it is."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    site = GiteaSite(repo, gitea_server, f"acme-{uuid4().hex[:8]}")
    monkeypatch.setenv("GITEA_TOKEN", site.token)
    return site
