"""What holds on every forge. Each test runs against the fake GitHub and against a real Gitea."""

import pytest

from backport.publishing.evidence_comment import MARKER
from support.repo import RELEASE

pytestmark = pytest.mark.slow

EVERYTHING = """
labels = ["backport"]
copy = ["labels", "milestone", "reviewers"]
assign-author = true
source-comment = true
import-checks = true
"""


def test_a_labelled_pr_becomes_a_backport_with_one_comment_and_a_status(site, repo, work):
    work.merge_a_fix(site, labels=["bug", f"backport {RELEASE}"], milestone="1.0.1", reviewers=["bob"])
    work.configure(repo, EVERYTHING)
    assert "Did you mean 'bug'?" in repo.backport("plan", "--label", "bugs", expect=2).err
    assert "no milestone '2'" in repo.backport("plan", "--milestone", "2", expect=2).err
    picked = repo.backport("cherry-pick", "--label", "Bug", "--milestone", "1.0.1", "--json", expect=0)
    assert (picked.states, picked.json["onto"]) == ([(1, "clean")], RELEASE)

    published = work.publish(repo)
    number = published["pr"]
    seen = site.look_at(number)
    assert (published["warnings"], seen.title, seen.base) == ([], "[release/1.0] Backport #1: Add a", RELEASE)
    assert (seen.labels, seen.milestone) == (["backport", "bug"], "1.0.1")
    assert (seen.assignees, seen.reviewers, seen.status) == (["ann"], ["bob"], "pending")
    assert f"Backport to `{RELEASE}`: #{number}." in site.look_at(1).comments[0]

    site.comment(number, "stranger", f"{MARKER}\nforged")
    site.set_status(repo.head, "other/ci", "failure")
    site.clear_triage(number)
    work.validate(repo)
    work.publish(repo)
    seen = site.look_at(number)
    ours, forged = seen.comments
    assert ("**Passed**" in ours, "other/ci" in ours, forged, seen.status) == (
        True,
        True,
        f"{MARKER}\nforged",
        "success",
    )
    assert (seen.labels, seen.milestone, seen.assignees) == ([], None, [])

    said = repo.backport("publish", expect=0).out
    assert (said.count("unchanged"), "Status" in said, site.look_at(number)) == (2, False, seen)
    assert len(site.look_at(1).comments) == 1


def test_the_draft_state_and_auto_merge_follow_the_evidence_until_a_person_steps_in(site, repo, work):
    def standing():
        seen = site.look_at(number)
        return seen.status, seen.draft, seen.auto_merge

    site.protect(RELEASE, approvals=1)
    work.start(site, 'draft = true\nauto-merge = "squash"')
    number = work.publish(repo)["pr"]
    assert standing() == ("pending", True, False)

    work.validate(repo)
    assert (work.publish(repo)["warnings"], standing()) == ([], ("success", False, True))

    work.validate(repo, passing=False)
    work.configure(repo, 'draft = true\nauto-merge = "squash"\ntitle = "Another title"')
    work.publish(repo)
    assert standing() == ("failure", True, False)
    work.configure(repo, 'draft = true\nauto-merge = "squash"\ntitle = "A third title"')
    work.publish(repo)
    assert (standing(), site.look_at(number).title) == (("failure", True, False), "A third title")

    site.mark_ready(number)
    work.publish(repo)
    assert standing() == ("failure", False, False)


def test_under_a_repositorys_old_name_a_success_is_withdrawn_all_the_same(site, repo, work):
    work.start(site)
    work.validate(repo)
    number = work.publish(repo)["pr"]
    slug = site.rename()

    work.validate(repo, passing=False)
    assert work.publish(repo)["pr"] == number

    seen = site.look_at(number)
    assert (seen.status, len(seen.comments), "**Passed**" in seen.comments[0]) == ("failure", 1, False)
    repo.backport("checkout", f"{slug}#{number}", expect=0)
    assert repo.git("remote") == "origin"
    site.close(number)
    repo.git("switch", "main")
    repo.backport("cherry-pick", f"{slug}#1", "--onto", RELEASE, "--branch", "again", expect=0)
    assert work.publish(repo)["pr"] == number + 1


def test_a_pr_that_a_bot_landed_counts_as_merged_and_one_that_was_turned_down_does_not(site, repo, work):
    work.propose(repo, "fix", {"a.py": "A = 1\n"})
    work.propose(repo, "rejected", {"b.py": "B = 1\n"})
    landed = repo.commit(f"Add a\n\nPR-URL: https://forge.test/{site.slug}/pull/1", {"a.py": "A = 1\n"})
    repo.commit("Do it another way\n\nCloses #2", {"b.py": "B = 2\n"})
    repo.git("push", "origin", "fix", "rejected")
    numbers = [site.open_pull(branch, "main", "Add it", labels=["bug"]) for branch in ("fix", "rejected")]
    for number in numbers:
        site.close(number)
    repo.git("push", "origin", "main")

    (pick,) = repo.pick("--label", "bug").json["picks"]

    assert (pick["pr"], pick["commits"], pick["warnings"]) == (1, [landed], [])
    assert "#2 is closed, and was not merged" in repo.pick(2, expect=2).err


def test_someone_elses_open_backport_is_named_at_a_conflict_and_when_publishing(site, repo, work):
    work.merge_a_fix(site)
    repo.commit("Another a", {"a.py": "A = 0\n"}, on=RELEASE)
    for branch in ("theirs", "unrelated"):
        work.propose(repo, branch, {"a.py": f"A = '{branch}'\n"}, start=RELEASE)
    repo.git("push", "origin", RELEASE, "theirs", "unrelated")
    theirs = site.open_pull("theirs", RELEASE, "Add a", author="bob", body="This is a backport of PR #1.")
    site.open_pull("unrelated", RELEASE, "Backport #11", body="It is needed because of #1.")

    (warning,) = [line for line in repo.pick(1, expect=3).err.splitlines() if "open backport" in line]
    assert warning.startswith(f"warning: bob has an open backport of #1 to {RELEASE} (")
    assert warning.endswith(f"/{theirs}).")

    repo.stage({"a.py": "A = 1\n"})
    repo.go_on()
    assert work.publish(repo)["warnings"] == [warning.removeprefix("warning: ")]
    assert work.publish(repo)["warnings"] == []


def test_a_missing_or_wrong_token_is_explained_and_a_rerun_completes_the_job(site, repo, work, monkeypatch):
    work.start(site)

    monkeypatch.delenv(site.token_variable)
    assert f"Set {site.token_variable}" in repo.backport("publish", expect=2).err
    monkeypatch.setenv(site.token_variable, "0" * 40)
    assert f"has expired. Renew {site.token_variable}" in repo.backport("publish", expect=5).err
    monkeypatch.setenv(site.token_variable, site.token)

    assert site.look_at(work.publish(repo)["pr"]).status == "pending"
