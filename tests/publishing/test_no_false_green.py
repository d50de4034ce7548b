"""Nothing on a PR says that it may be merged unless the evidence is about that PR as it is."""

import shutil

import pytest

from support.fake_github import Fault
from support.repo import RELEASE

BRANCH = "backport/release/1.0/1"
STEERED = 'draft = true\nauto-merge = "squash"\nsource-comment = true'


@pytest.fixture
def passed(project):
    project.pick(1)
    project.validate()
    project.backport("publish", expect=0)
    return project


def test_a_success_does_not_outlive_a_failing_run(passed, github):
    passed.validate(passing=False)
    github.faults = [Fault("statuses", 403)]
    assert "statuses=write" in passed.backport("publish", expect=5).err

    github.faults = [Fault("graphql", 403, after=1)]
    passed.backport("comment", expect=0)
    assert github.status(passed.head) == "failure"


@pytest.mark.parametrize("command", ["publish", "comment"])
def test_the_comment_goes_by_the_prs_base_and_not_by_a_copy_that_is_behind(passed, github, command):
    passed.git("remote", "set-url", "--push", "origin", str(github.origin.path))
    passed.git("remote", "set-url", "origin", str(github.origin.clone("behind.git", "--bare").path))
    moved = passed.git("commit-tree", "-p", RELEASE, "-m", "Moves on", "main^{tree}")
    passed.git("push", str(github.origin.path), f"{moved}:refs/heads/{RELEASE}")

    passed.backport(command, "--repo", "acme/service", expect=0)

    assert f"**Stale**: the PR's base is {moved[:8]}" in github.comments[0]["body"]
    assert github.status(passed.head) == "pending"


def test_a_push_that_does_not_reach_the_pr_posts_nothing(passed, github):
    passed.git("init", "--bare", "../mirror.git")
    passed.git("remote", "add", "mirror", "../mirror.git")
    passed.commit("More", {"b.py": "B = 1\n"})
    passed.validate()
    writes = list(github.writes)

    assert "not at what was pushed to mirror" in passed.backport("publish", "--push-remote", "mirror", expect=5).err
    assert github.writes == writes


def test_a_test_merge_or_another_pr_gets_only_a_stale_comment(passed, github):
    passed.configure(STEERED)
    other = dict(github.add_pull(7, head="acme:main", base=RELEASE))
    statuses = {commit: github.status(commit) for commit in github.statuses}
    passed.backport("comment", "--pr", 7, expect=0)
    # As a pull_request workflow checks it out.
    shutil.rmtree(passed.path / ".git/backport")
    passed.git("switch", "--detach", RELEASE)
    passed.git("merge", "--no-ff", BRANCH)
    passed.backport("validate", "--base", RELEASE, expect=0)
    passed.backport("comment", "--pr", 100, expect=0)

    assert ["**Stale**" in each["body"] or each["body"] for each in github.comments] == [True, True]
    assert (github.pulls[7], {commit: github.status(commit) for commit in github.statuses}) == (other, statuses)


def test_lines_that_a_merge_driver_adds_keep_auto_merge_off(project, github):
    project.commit("Pin", {".gitattributes": "pins merge=union\n", "pins": "beta==0.9.0\n"}, on=RELEASE)
    project.commit("Pin", {"pins": "beta==1.0.0\n"}, on="main")
    commit = project.commit("Update beta", {"pins": "beta==1.0.1\n"}, on="main")
    project.git("push", "origin", "main", RELEASE)
    project.configure(STEERED)
    project.pick(commit)
    project.backport("waive", commit, "--reason", "Only a pin.")
    project.validate()

    assert "a merge driver may have duplicated lines" in project.backport("publish", expect=0).err
    assert github.pulls[100]["auto_merge"] is None


@pytest.mark.parametrize("doubt", ["unmerged", "unreviewed", "reverted"])
def test_passing_checks_do_not_settle_a_doubtful_pick(project, github, doubt):
    project.commit("Use os", {"limits.py": "import os\n\nRETRIES = 1\n"}, on=RELEASE)
    change = {"limits.py": "import sys\n\nRETRIES = 1\n"} if doubt == "unreviewed" else {"b.py": "B = 1\n"}
    project.git("switch", "-C", "topic" if doubt == "unmerged" else "main")
    commit = project.commit("A change", change)
    if doubt == "reverted":
        project.git("revert", commit)
    project.git("push", "origin", "main", RELEASE)
    project.configure(STEERED)
    project.pick(commit, "--resolve", "auto", "--allow-unmerged")
    project.validate()

    assert "Auto-merge stays off" in project.backport("publish", expect=0).err

    (status,), pull = github.statuses[project.head], github.pulls[100]
    assert (pull["draft"], pull["auto_merge"]) == (True, None)
    assert (status["state"], status["description"].partition(" (")[0]) == {
        "unmerged": ("pending", "Unmerged code"),
        "unreviewed": ("success", "Passed, but a resolution needs a review"),
        "reverted": ("success", f"Passed, but {commit[:8]} has been reverted on the source branch"),
    }[doubt]


@pytest.mark.parametrize("command", ["publish", "comment"])
def test_a_fresh_clone_knows_of_a_lost_pick_before_it_decides(passed, github, command):
    passed.git("config", "merge.keep.driver", "true")
    passed.commit("Keep our limits", {".gitattributes": "limits.py merge=keep\n", "limits.py": "RETRIES = 2\n"})
    passed.commit("Retry more (#2)", {"limits.py": "RETRIES = 5\n"}, on="main")
    passed.git("push", "origin", "main", BRANCH)
    assert passed.backport("cherry-pick", 2, "--json", expect=0).states[-1] == (2, "skipped")
    passed.backport("publish", expect=0)
    fresh = github.origin.clone("fresh", "--branch", BRANCH)
    fresh.write({"backport.toml": passed.read("backport.toml") + STEERED})
    fresh.validate(expect=0)

    done = fresh.backport(command, "--repo", "acme/service", expect=0)

    assert "Auto-merge stays off: a merge driver discarded the change of #2" in done.err
    assert (github.pulls[100]["auto_merge"], github.pulls[100]["draft"]) == (None, True)


def test_a_push_that_fails_imports_no_checks(passed, github):
    passed.configure("import-checks = true")
    github.statuses[passed.head].append(
        {"context": "other/ci", "state": "success", "description": "", "target_url": ""}
    )
    passed.hook("pre-push", "exit 1")

    passed.backport("publish", expect=5)

    assert "other/ci" not in passed.backport("report", expect=0).out
    passed.hook("pre-push", "exit 0")
    passed.backport("publish", expect=0)
    assert "other/ci" in passed.backport("report", expect=0).out
