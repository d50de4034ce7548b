"""A conflict is published, and someone else finishes it."""

import pytest

from support.fake_github import Fault
from support.repo import RELEASE

SLUG = ("--repo", "acme/service")
BRANCH = f"backport/{RELEASE}/1-2-3"
# With these, any commit passes.
NO_CHECKS = 'diff-coverage = "off"\n[check.static]\nenabled = false\n[check.gate]\nkind = "command"\nrun = "true"\n'
IMPORTS = "import {}\n\nRETRIES = 1\n"


@pytest.fixture
def stopped(repo, github):
    """PRs 1 and 3 are clean; 2 conflicts with PR 9 of the release, and has a suggestion."""
    repo.commit("Use os (#9)", {"limits.py": IMPORTS.format("os"), "backport.toml": NO_CHECKS}, on=RELEASE)
    repo.commit("Add a (#1)", {"a.py": "A = 1\n"})
    repo.commit("Use sys (#2)", {"limits.py": IMPORTS.format("sys")})
    repo.commit("Add c (#3)", {"c.py": "C = 1\n"})
    repo.git("push", "origin", "--all")
    return repo


@pytest.fixture
def published(stopped):
    stopped.pick(1, 2, 3, expect=3)
    stopped.backport("publish", "--with-conflict", expect=0)
    return stopped


def colleague(github, *options):
    clone = github.origin.clone("colleague", *options)
    clone.git("config", "user.name", "Colleague")
    return clone


def state(github):
    pull = github.pulls[100]
    return github.status(github.tip(pull["head"])), pull["draft"]


def subjects(github):
    return github.origin.git("log", "--reverse", "--format=%s", f"{RELEASE}..{BRANCH}").splitlines()


@pytest.mark.slow
def test_a_conflict_is_published_taken_over_and_finished(stopped, github):
    stopped.pick(1, 2, 3, "--signoff", expect=3)
    assert "--with-conflict" in stopped.backport("publish", expect=2).err
    assert "Would keep the PR a draft" in stopped.backport("publish", "--with-conflict", "--dry-run", expect=0).out
    before = stopped.head, stopped.read("limits.py")

    assert "backport checkout 100" in stopped.backport("publish", "--with-conflict", expect=0).out

    body = github.pulls[100]["body"]
    assert "```sh\nbackport checkout 100 --signoff\n```" in body
    assert "- #9 is only on the release: `Use os`" in body
    assert "\n+import sys\n" in body
    assert github.pulls[100]["title"] == f"[{RELEASE}] Backport #1, #2, #3"
    assert "**Conflict**: a person has to pick #2, #3" in github.comments[0]["body"]
    assert state(github) == ("failure", True)
    assert github.origin.git("diff", "--name-only", RELEASE, BRANCH) == "a.py"
    assert (stopped.head, stopped.read("limits.py")) == before
    writes, pushed = list(github.writes), github.tip(f"acme:{BRANCH}")
    stopped.backport("publish", "--with-conflict", expect=0)
    assert (github.writes, github.tip(f"acme:{BRANCH}")) == (writes, pushed)
    stopped.go_on("--abort")
    stopped.git("switch", "--create", BRANCH, pushed)

    other = colleague(github, "--single-branch", "--branch", RELEASE)
    assert "--continue --accept" in other.backport("checkout", 100, "--signoff", *SLUG, expect=3).out
    assert other.go_on("--continue", "--accept").states == [(1, "clean"), (2, "resolved"), (3, "clean")]
    other.backport("publish", *SLUG, expect=0)
    assert state(github) == ("pending", True)
    other.validate(expect=0)
    other.backport("publish", *SLUG, expect=0)

    assert state(github) == ("success", False)
    assert subjects(github) == ["Add a (#1)", "Use sys (#2)", "Add c (#3)"]
    assert "Signed-off-by: Colleague" in github.origin.git("log", "-1", BRANCH)
    assert "needs a person" not in github.pulls[100]["body"]
    stopped.backport("checkout", 100, expect=0)
    assert stopped.head == other.head


@pytest.mark.slow
def test_no_clone_takes_the_picks_before_the_conflict_for_the_whole(published, github):
    other = colleague(github, "--branch", BRANCH)
    placeholder = other.head

    assert other.status().states == [(1, "clean"), (2, "conflict"), (3, "pending")]
    for command in (["validate"], ["publish", *SLUG], ["publish", "--with-conflict", *SLUG], ["refresh"]):
        assert "cherry-pick --continue" in other.backport(*command, expect=2).err
    other.go_on(expect=3)
    other.go_on("--abort")
    assert (other.head, other.status().states[1]) == (placeholder, (2, "conflict"))
    assert state(github) == ("failure", True)


@pytest.mark.slow
def test_a_first_pick_a_cut_run_and_a_second_conflict(stopped, github):
    stopped.commit("Other c", {"c.py": "C = 2\n"}, on=RELEASE)
    stopped.git("push", "origin", RELEASE)
    stopped.pick(2, 3, 1, "--branch", BRANCH, expect=3)
    for request in ("POST .*/pulls$", "PATCH .*/pulls/100", "POST .*/statuses"):
        github.faults = [Fault(request, 500, times=9)]
        stopped.backport("publish", "--with-conflict", expect=5)
    github.faults = []
    stopped.backport("publish", "--with-conflict", expect=0)
    assert (state(github), "backport checkout 100" in github.pulls[100]["body"]) == (("failure", True), True)

    other = colleague(github)
    other.backport("checkout", 100, *SLUG, expect=3)
    other.go_on("--skip", "--note", "Not needed.", expect=3)
    other.backport("publish", "--with-conflict", *SLUG, expect=0)
    assert "#3 conflicts in 1 file" in github.pulls[100]["body"]

    # The first clone has not seen that, and must not overwrite it.
    stopped.backport("publish", "--with-conflict", expect=5)
    stopped.go_on("--abort")
    stopped.backport("checkout", 100, expect=3)
    stopped.stage({"c.py": "C = 3\n"})
    assert stopped.go_on().states == [(2, "skipped"), (3, "resolved"), (1, "clean")]
    stopped.backport("publish", expect=0)
    assert subjects(github) == ["Add c (#3)", "Add a (#1)"]
    assert "Not needed." in github.pulls[100]["body"]


@pytest.mark.slow
def test_work_that_was_pushed_with_plain_git_is_adopted_but_not_with_markers(published, github):
    other = colleague(github, "--branch", BRANCH)
    other.git("cherry-pick", "origin/main^", check=False)
    other.git("commit", "--all", "--no-edit")
    other.git("push")

    assert "Conflict markers remain" in other.backport("checkout", 100, *SLUG, expect=3).err
    other.stage({"limits.py": IMPORTS.format("os, sys")})
    other.git("commit", "--amend", "--no-edit")
    assert [pr for pr, state in other.go_on().states if state in ("clean", "resolved")] == [1, 2, 3]
    other.validate(expect=0)
    other.backport("publish", *SLUG, expect=0)
    assert state(github) == ("success", False)

    other.commit("Move on", {"z.py": "Z = 1\n"}, on=RELEASE)
    other.git("push", "origin", RELEASE)
    other.backport("refresh", expect=0)
    other.backport("publish", *SLUG, expect=0)
    assert subjects(github) == ["Add a (#1)", "Use sys (#2)", "Add c (#3)"]


@pytest.mark.slow
def test_markers_never_pass_even_without_a_check_that_sees_them(stopped, github):
    stopped.pick(2, "--branch", BRANCH, expect=3)
    stopped.git("commit", "--all", "--no-edit")
    stopped.git("push", "origin", BRANCH)
    other = colleague(github, "--branch", BRANCH)
    assert "Do not merge" in other.backport("validate").out

    other.backport("publish", "--auto-merge", "squash", *SLUG, expect=0)

    assert (state(github)[0], github.pulls[100]["auto_merge"]) == ("failure", None)
    assert "limits.py:1" in github.pulls[100]["body"]
    other.commit("Remove the markers", {"limits.py": IMPORTS.format("os, sys")})
    other.validate(expect=0)
    other.backport("publish", *SLUG, expect=0)
    assert state(github)[0] == "success"


def test_a_refresh_or_a_split_is_not_published_at_a_conflict(stopped, github):
    stopped.pick(1)
    stopped.commit("Other a", {"a.py": "A = 2\n"}, on=RELEASE)
    stopped.git("push", "origin", RELEASE)
    stopped.backport("refresh", expect=3)

    assert "would lose" in stopped.backport("publish", "--with-conflict", expect=2).err
    assert "--split" in stopped.backport("publish", "--with-conflict", "--split", expect=2).err
    assert not github.writes
