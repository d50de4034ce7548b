"""A merged, labelled PR, from its labels to its backports."""

import time
from copy import deepcopy

import pytest

from backport.forge.connection import Connection, Destination
from backport.forge.merged_prs import merged_pulls, recent_pulls
from backport.forge.settings import GitHubSettings
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError
from support.fake_github import WORKFLOW_TOKEN, Fault
from support.repo import RELEASE

pytestmark = pytest.mark.slow

EVERYTHING = """
labels = ["backport"]
copy = ["labels", "milestone", "assignees", "reviewers"]
request-owners = true
draft = true
auto-merge = "squash"
source-comment = true
import-checks = true
"""
FAULTS = {
    "403": {"status": 403},
    "404": {"status": 404},
    "422": {"status": 422},
    "502": {"status": 502, "times": 3, "stored": True},  # outlasts the retries, and takes effect all the same
    "rate limit": {
        "status": 403,
        "headers": {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 9000},
    },
}


def client_of(repo):
    repository = Repository(repo.path)
    return (
        Connection(repository, Branches(repository), Destination()).client,
        repository,
        Branches(repository).find("main"),
    )


def state(github):
    """What a person sees."""
    comments = [(each["pr"], each["body"]) for each in github.comments]
    pulls = {number: pull | {"events": sorted(map(str, pull["events"]))} for number, pull in github.pulls.items()}
    return deepcopy((pulls, sorted(comments), {commit: github.status(commit) for commit in github.statuses}))


def assert_any_failure_is_mended(repo, github, faults):
    """Spoils each request of a `publish` in turn, from the same start."""
    start = deepcopy((github.pulls, github.comments, github.statuses))
    github.requests.clear()
    repo.backport("publish", expect=0)
    wanted, requests = state(github), list(github.requests)
    for position in range(len(requests)):
        for name in faults:
            github.pulls, github.comments, github.statuses = deepcopy(start)
            github.faults = [fault := Fault(".", after=position, **FAULTS[name])]
            # After a refusal the status is set all the same, and auto-merge needs something else to wait for.
            github.requires_review = refusal = name.startswith("4")
            spoiled = repo.backport("publish")
            assert fault.after < 0
            assert spoiled.code in (0, 5)
            assert spoiled.code or (refusal and "warning" in spoiled.err) or state(github) == wanted

            github.faults = []
            repo.backport("publish", expect=0)

            assert state(github) == wanted, (name, requests[position])


def test_a_labelled_pr_becomes_two_backports_and_running_again_changes_nothing(project, github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", WORKFLOW_TOKEN)
    project.git("push", "origin", f"{RELEASE}:refs/heads/release/2.0")
    project.configure(EVERYTHING)
    client, repository, main = client_of(project)
    (source,) = merged_pulls(client, repository, main, labels=["bug"])
    targets = GitHubSettings().targets(source.labels)
    assert targets == [RELEASE, "release/2.0"]

    branches = []
    for target in targets:
        project.backport("cherry-pick", source.number, "--onto", target, expect=0)
        project.validate()
        assert project.backport("publish", "--json", expect=0).json["warnings"] == []
        branches.append(project.branch)

    for number, target, branch in zip((100, 101), targets, branches, strict=True):
        pull, (comment,) = github.pulls[number], [each for each in github.comments if each["pr"] == number]
        (status,) = github.statuses[github.origin.git("rev-parse", branch)][-1:]
        assert (pull["base"], pull["draft"], pull["auto_merge"]) == (target, False, "SQUASH")
        assert (pull["labels"], pull["milestone"], pull["assignees"]) == (["backport", "bug"], 7, ["ann"])
        assert pull["requested"] == ["bob", "release-manager", "cy"]
        assert "**Passed**" in comment["body"]
        assert (status["state"], status["target_url"][-4:]) == ("success", str(comment["id"]))
    (on_source,) = [each["body"] for each in github.comments if each["pr"] == 1]
    assert "Backport to `release/1.0`: #100.\n\nBackport to `release/2.0`: #101." in on_source

    before = list(github.writes), github.origin.git("for-each-ref", "refs/heads")
    for branch in branches:
        project.git("switch", branch)
        project.backport("publish", expect=0)
        project.backport("comment", expect=0)
    assert (github.writes, github.origin.git("for-each-ref", "refs/heads")) == before


@pytest.mark.parametrize(("table", "requests"), [("", 5), (EVERYTHING, 9)], ids=["defaults", "everything"])
def test_one_pr_takes_at_most_twelve_requests(project, github, table, requests):
    """The dearest to pick is a rebase merge, whose commits only GitHub knows."""
    landed = [project.commit(f"Step {step}", {f"step{step}.py": "X = 1\n"}) for step in range(6)]
    project.git("push", "origin", "main")
    github.add_pull(2, landed=landed, labels=["bug"], milestone=7, assignees=["ann"], reviewed=["bob"])
    project.configure(table)

    assert project.pick(2).json["picks"][0]["commits"] == landed
    picking = len(github.requests)
    project.validate()
    project.backport("publish", expect=0)

    assert (picking, len(github.requests) - picking) == (3, requests)


def test_a_failure_at_any_request_of_a_first_publish_is_mended_by_the_next(project, github):
    project.configure(EVERYTHING)
    project.pick(1)
    project.validate()

    assert_any_failure_is_mended(project, github, FAULTS)


def test_a_failure_at_any_request_of_an_update_is_mended_by_the_next(project, github):
    project.configure(EVERYTHING)
    project.pick(1)
    project.validate()
    project.backport("publish", expect=0)
    project.validate(passing=False)

    assert_any_failure_is_mended(project, github, ["403", "502"])

    assert (github.pulls[100]["draft"], github.pulls[100]["auto_merge"]) == (True, None)


def test_merged_prs_come_in_merge_order(project, github):
    first = github.pulls[1]["landed"]
    second, third = (project.commit(name, {name: name}) for name in ("second", "third"))
    github.milestones = {number: f"1.{number}" for number in range(1, 150)}
    # A merge queue landed 9 and then 3 in the same second.
    github.add_pull(3, landed=[third], labels=["Bug", "gpu"], milestone=7, merged_at="2026-03-01T00:00:00Z")
    github.add_pull(9, landed=[second], labels=["bug", "gpu"], merged_at="2026-03-01T00:00:00Z")
    github.add_pull(4, labels=["bug"], milestone=7)
    github.add_pull(5, landed=first, labels=["bug"], base=RELEASE)
    for number in range(200, 450):  # old, and the first 120 talked about lately
        updated = "2026-04-01T00:00:00Z" if number < 320 else "2025-06-01T00:00:00Z"
        github.add_pull(number, landed=first, merged_at=f"{1575 + number}-01-01T00:00:00Z", updated_at=updated)
    client, repository, main = client_of(project)

    def numbers(**wanted):
        return [pull.number for pull in merged_pulls(client, repository, main, **wanted)]

    assert numbers(labels=["bug"]) == [1, 9, 3]
    assert numbers(labels=["bug", "gpu"]) == [9, 3]
    assert (numbers(milestone="1.7"), numbers(milestone="1.7", labels=["gpu"])) == ([1, 3], [3])
    assert numbers(milestone="1.149") == []
    github.requests.clear()
    assert [pull.number for pull in recent_pulls(client, repository, main, 3)] == [1, 9, 3]
    assert len(github.requests) == 2
    for wanted, message in (({"labels": ["bgu"]}, "has no label 'bgu'"), ({"milestone": "9"}, "has no milestone '9'")):
        with pytest.raises(RefusedError, match=message):
            numbers(**wanted)


def test_labels_map_to_targets_by_the_pattern():
    labels = ["Backport release/1.2", "backport --upload-pack=x", "backport", "backport a b", "v3.1 [bp]", "bug"]

    assert GitHubSettings().targets(labels) == ["release/1.2"]
    assert GitHubSettings(target_label="v{name} [bp]", target_branch="release/{name}").targets(labels) == [
        "release/3.1"
    ]
