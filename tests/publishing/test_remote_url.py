import os

import pytest

from backport.forge.github.address import find_token
from backport.forge.model import RepoAddress
from backport.forge.remote_url import find_address
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError

PUBLIC = RepoAddress("https://api.github.com", "github.com", "acme/service", trusted=True)
COMPANY = RepoAddress("https://git.example.test/api/v3", "git.example.test", "acme/service", trusted=False)


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://github.com/acme/service", PUBLIC),
        ("https://user:secret@github.com/acme/service.git/", PUBLIC),
        ("git@github.com:acme/service.git", PUBLIC),
        ("git@github.com-work:acme/service.git", PUBLIC),
        ("ssh://git@ssh.github.com:443/acme/service.git", PUBLIC),
        ("git@git.example.test:acme/service.git", COMPANY),
        ("https://gitlab.com/acme/service.git", None),
        ("/srv/git/service.git", None),
        ("../acme/service", None),
    ],
)
def test_the_address_comes_from_the_remote(repo, url, address):
    repo.git("remote", "add", "origin", url)

    assert find_address(Repository(repo.path), "origin") == address


def test_an_api_address_without_a_scheme_is_refused(repo, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", "git.example.test/api/v3")

    with pytest.raises(RefusedError, match="not a URL"):
        find_address(Repository(repo.path), None, "acme/service")


def test_a_token_goes_only_to_the_host_that_it_is_for(tmp_path, monkeypatch):
    gh = tmp_path / "gh"
    gh.write_text('#!/bin/sh\necho "stored-for-$4$GH_TOKEN"\n')
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GITHUB_TOKEN", "")
    assert find_token(PUBLIC) == "stored-for-github.com"

    monkeypatch.setenv("GH_TOKEN", "from-the-environment")
    assert find_token(PUBLIC) == "from-the-environment"
    assert find_token(COMPANY) == "stored-for-git.example.test"
