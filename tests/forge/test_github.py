"""What is particular to GitHub, against the fake. Like every slow test, these are held to GitHub's schemas."""

import pytest

from backport.forge.connection import open_forge
from backport.forge.model import RepoAddress
from support.fake_github import SIBLING, SLUG, FakeGitHub, Fault
from support.programs import github_schemas
from support.sites import FakeSite

pytestmark = pytest.mark.slow


@pytest.fixture
def site(repo, github):
    return FakeSite(repo, github)


def test_a_fork_in_the_same_organization_is_named(site, repo, github, work):
    work.start(site)
    github.forks[SIBLING] = fork = github.origin.clone("fork.git", "--bare")
    repo.git("remote", "add", "fork", f"git@github.test:{SIBLING}.git")
    repo.git("config", f"url.{fork.path}.insteadOf", f"git@github.test:{SIBLING}.git")

    numbers = {work.publish(repo, "--push-remote", "fork")["pr"] for _ in range(2)}

    assert (numbers, github.head_slug(github.pulls[100])) == ({100}, SIBLING)


def test_a_workflow_that_may_not_open_prs_is_told_the_setting(site, repo, github, work):
    work.start(site)
    refusal = "GitHub Actions is not permitted to create or approve pull requests."
    github.faults = [Fault("POST .*/pulls$", 403, message=refusal)]

    assert "'Allow GitHub Actions to create and approve pull requests'" in repo.backport("publish", expect=5).err


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_to_another_server_is_not_followed_and_is_no_success(site, repo, github, work, status):
    work.start(site)
    work.validate(repo)
    work.publish(repo)
    work.validate(repo, passing=False)
    elsewhere = FakeGitHub(github.origin)
    location = f"{elsewhere.url.replace('127.0.0.1', 'localhost')}/repositories/1/statuses/{repo.head}"
    github.faults = [Fault("statuses", status, times=9, headers={"Location": location})]

    failed = repo.backport("publish", expect=5)

    elsewhere.close()
    assert (f"GitHub answered {status}" in failed.err, "failure." in failed.out, elsewhere.requests) == (
        True,
        False,
        [],
    )


def test_an_author_who_cannot_be_assigned_costs_no_label(site, repo, github, work):
    work.start(site, 'assign-author = true\nlabels = ["backport"]\ncopy = ["assignees"]')
    github.outsiders, github.pulls[1]["assignees"] = {"ann"}, ["bob"]

    (warning,) = work.publish(repo)["warnings"]

    assert "did not add ann" in warning
    assert (github.pulls[100]["labels"], github.pulls[100]["assignees"]) == (["backport"], ["bob"])


def test_a_stacked_pr_that_a_bot_landed_is_found_by_label(site, repo, github):
    landed = repo.commit("Add a (#5)", {"a.py": "A = 1\n"})
    repo.git("push", "origin", "main")
    github.add_pull(5, base="gh/ann/1/base", state="closed", labels=["bug"])

    assert repo.pick("--label", "bug").json["picks"][0]["commits"] == [landed]


def test_a_wrong_request_or_an_invented_reply_breaks_the_schemas(github):
    problems_in, pulls = github_schemas(), f"/api/v3/repos/{SLUG}/pulls"
    assert open_forge(RepoAddress(github.url, "github.test", SLUG, trusted=True)).login == "release-manager"
    assert [problems_in(*exchange) for exchange in github.exchanges] == [[]]

    def asking(text, data):
        return "POST", "/api/graphql", {"query": text, "variables": {}}, 200, {"data": data}

    for exchange, words in (
        (("POST", pulls, {"head": "a", "base": "b", "head_repository": "c"}, 201, {}), "'head_repository' was unexp"),
        (("POST", pulls, {"head": "a"}, 201, {}), "'base' is a required"),
        (("GET", f"{pulls}?branch=a", {}, 200, []), "no parameter branch"),
        (("GET", f"{pulls}/1", {}, 200, {"number": "1"}), "not of type 'integer'"),
        (("GET", f"{pulls}/1", {}, 200, {"merge_method": "squash"}), "'merge_method' was unexp"),
        (("DELETE", f"{pulls}/1", {}, 204, None), "There is no DELETE"),
        (asking("{ viewer { nick } }", {}), "Cannot query field 'nick'"),
        (asking("{ viewer { login } }", {"viewer": {}}), "non-nullable"),
        (asking("{ viewer { login } }", {"viewer": {"login": "a", "name": "b"}}), "should be"),
    ):
        assert words in " ".join(problems_in(*exchange))
