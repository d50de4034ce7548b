import os

import pytest

from backport.forge.gitea import address as gitea
from backport.forge.github.address import find_token
from backport.forge.model import RepoAddress
from backport.forge.remote_url import find_address
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError

PUBLIC = RepoAddress("https://api.github.com", "github.com", "acme/service", trusted=True)
COMPANY = RepoAddress("https://git.example.test/api/v3", "git.example.test", "acme/service", trusted=False)
COMPANY = COMPANY._replace(unknown_site="https://git.example.test")


def gitea_at(site, host):
    return RepoAddress(f"{site}/api/v1", host, "acme/service", trusted=True, forge="gitea")


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://github.com/acme/service", PUBLIC),
        ("https://user:secret@github.com/acme/service.git/", PUBLIC),
        ("git@github.com:acme/service.git", PUBLIC),
        ("git@github.com-work:acme/service.git", PUBLIC),
        ("ssh://git@ssh.github.com:443/acme/service.git", PUBLIC),
        ("git@git.example.test:acme/service.git", COMPANY),
        ("git@codeberg.org:acme/service.git", gitea_at("https://codeberg.org", "codeberg.org")),
        ("ssh://git@forgejo.a.test:2222/acme/service", gitea_at("https://forgejo.a.test", "forgejo.a.test")),
        ("http://me:pw@gitea.test:3000/git/acme/service.git", gitea_at("http://gitea.test:3000/git", "gitea.test")),
        ("https://gitlab.com/acme/service.git", None),
        ("https://git.example.test/group/acme/service.git", None),
        ("/srv/git/service.git", None),
        ("../acme/service", None),
    ],
)
def test_the_address_comes_from_the_remote(repo, url, address):
    repo.git("remote", "add", "origin", url)

    assert find_address(Repository(repo.path), "origin") == address


def test_gitea_url_names_one_server_and_keeps_the_token_from_all_others(repo, monkeypatch):
    def address_of(url):
        repo.git("config", "remote.origin.url", url)
        return find_address(Repository(repo.path), "origin")

    monkeypatch.setenv("GITEA_TOKEN", " secret\n")
    monkeypatch.setenv("GITEA_URL", "https://git.example.test:3000/code/")

    own = address_of("git@git.example.test:acme/service.git")
    assert (own, gitea.find_token(own)) == (
        gitea_at("https://git.example.test:3000/code", "git.example.test"),
        "secret",
    )
    assert gitea.find_token(address_of("https://codeberg.org/acme/service")) is None
    assert address_of("https://github.com/acme/service") == PUBLIC
    monkeypatch.setenv("GITEA_URL", "git.example.test")
    with pytest.raises(RefusedError, match="GITEA_URL is not a URL"):
        address_of("git@git.example.test:acme/service.git")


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
