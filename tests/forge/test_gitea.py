"""What only a real forge can show: its own merges, its branch protection, its rights and its pages."""

import re

import pytest

from backport.forge.connection import open_forge
from backport.forge.gitea.address import address_at
from support.browser import Browser
from support.repo import RELEASE
from support.sites import eventually

pytestmark = pytest.mark.slow


def test_each_way_to_merge_gives_the_prs_own_changes_and_no_others(gitea, repo, work):
    methods = ("fast-forward-only", "squash", "rebase", "merge", "rebase-merge")
    for method in methods:
        work.propose(repo, method, {f"{method}-1": "one\n"}, {f"{method}-2": "two\n"})
    work.propose(repo, "stacked", {"stacked-1": "one\n"}, {"stacked-2": "two\n"}, start="rebase")
    repo.git("push", "origin", "--all")
    gitea.api("PATCH", "", has_pull_requests=True, allow_fast_forward_only_merge=True)
    order = [(method, method) for method in methods]
    order.insert(3, ("stacked", "rebase"))
    for branch, method in order:
        number = gitea.open_pull(branch, "main", f"It's '{branch}' (#99)")
        assert gitea.try_merge(number, method, delete_branch_after_merge=True) == ""

    for number, (branch, method) in enumerate(order, 1):
        repo.git("switch", "main")
        (pick,) = repo.pick(f"{gitea.url}/{gitea.slug}/pulls/{number}").json["picks"]
        assert repo.git("diff", "--name-only", RELEASE).split() == [f"{branch}-1", f"{branch}-2"]
        assert (len(pick["commits"]), pick["warnings"]) == (1 if method == "squash" else 2, [])
        assert pick["title"].startswith(f"It's '{branch}' (#99)")


def test_branch_protection_holds_the_merge_until_the_evidence_passes(gitea, repo, work):
    gitea.protect(RELEASE)
    work.start(gitea)
    number = work.publish(repo)["pr"]
    assert "required status checks" in gitea.try_merge(number)

    work.validate(repo, passing=False)
    work.publish(repo)
    assert "required status checks" in gitea.try_merge(number)

    work.validate(repo)
    work.publish(repo)
    assert gitea.try_merge(number, delete_branch_after_merge=True) == ""
    assert f"has been merged as #{number}" in repo.backport("publish", expect=2).err


def test_auto_merge_lands_a_green_backport_but_only_on_a_protected_branch(gitea, repo, work):
    work.start(gitea)
    work.validate(repo)
    published = work.publish(repo, "--auto-merge", "rebase")
    assert "requires no status and no review" in published["warnings"][0]
    path = f"pulls/{published['pr']}"
    assert not gitea.api("GET", path)["merged"]

    gitea.protect(RELEASE)
    repo.commit("More", {"b.py": "B = 1\n"})
    work.publish(repo)
    eventually(lambda: gitea.api("GET", path)["mergeable"])
    work.validate(repo)
    work.publish(repo, "--auto-merge", "rebase")

    eventually(lambda: gitea.api("GET", path)["merged"])


def test_an_outsider_publishes_from_a_fork_and_is_told_what_he_may_not_do(gitea, repo, work, monkeypatch):
    work.merge_a_fix(gitea)
    fork = gitea.api("POST", "forks", "stranger", name=gitea.slug.partition("/")[0])
    clone = gitea.clone("outsider", by="stranger")
    clone.git("remote", "rename", "origin", "upstream")
    clone.git("remote", "add", "origin", fork["clone_url"])
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["stranger"])
    clone.pick(1)

    first, second = work.publish(clone), work.publish(clone)

    assert gitea.api("GET", f"pulls/{first['pr']}")["head"]["repo"]["full_name"] == fork["full_name"]
    assert (second["pr"], len(gitea.look_at(first["pr"]).comments)) == (first["pr"], 1)
    assert f"needs this permission: write access to {gitea.slug}" in first["warnings"][0]


def test_a_token_without_a_scope_is_told_which(gitea, repo, work, monkeypatch):
    work.start(gitea)
    narrow = gitea.new_token("bob", ["read:repository"])
    monkeypatch.setenv("GITEA_TOKEN", narrow)

    assert "this permission: the scope write:repository" in repo.backport("publish", expect=5).err


def test_who_may_write_and_lists_longer_than_a_page(gitea, monkeypatch):
    monkeypatch.setattr("backport.forge.gitea.client._PAGE_SIZE", 2)
    forge, commit = open_forge(address_at(gitea.url, gitea.slug)), gitea.repo.head
    issue = gitea.api("POST", "issues", title="Talk")["number"]
    for name in "abcde":
        gitea.set_status(commit, name, "warning" if name == "e" else "success")
        gitea.comment(issue, "ann", name)
        gitea.api("POST", "labels", name=name, color="#336699")

    assert [each.outcome for each in forge.read_checks(commit).results] == ["passed"] * 4 + ["failed"]
    assert [each.body for each in forge.comments(issue)] == list("abcde")
    assert forge.closed_pulls("main", ["e"], None) == []
    assert (forge.read_checks("f" * 40), forge.pull(issue)) == (None, None)
    assert list(filter(forge.can_write, ["release-manager", "ann", "stranger", "nobody"])) == ["release-manager", "ann"]


def test_a_conflict_is_published_taken_over_in_another_clone_and_finished(gitea, repo, work, monkeypatch):
    work.merge_a_fix(gitea)
    repo.commit("Another a", {"a.py": "A = 0\n"}, on=RELEASE)
    repo.git("push", "origin", RELEASE)
    gitea.protect(RELEASE)
    repo.pick(1, expect=3)
    number = work.publish(repo, "--with-conflict")["pr"]
    seen = gitea.look_at(number)
    assert (seen.draft, seen.status, f"backport checkout {number}" in seen.body) == (True, "failure", True)
    assert gitea.try_merge(number) != ""

    bobs = gitea.clone("bobs", by="bob")
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["bob"])
    assert f"To work on that one: backport checkout {number}" in bobs.pick(1, "--branch", "mine", expect=3).err
    bobs.go_on("--abort")
    bobs.backport("checkout", number, expect=3)
    bobs.stage({"a.py": "A = 1\n"})
    bobs.go_on()
    work.configure(bobs)
    work.validate(bobs)
    published = work.publish(bobs)

    seen = gitea.look_at(number)
    assert (published["warnings"], seen.draft, seen.status) == ([], False, "success")
    handed_over, evidence = seen.comments
    assert ("**Conflict**" in handed_over, published["comment_url"] in handed_over) == (False, True)
    assert "**Passed**" in evidence
    assert gitea.try_merge(number) == ""
    bobs.git("fetch")
    assert bobs.git("show", f"origin/{RELEASE}:a.py") == "A = 1"


def test_a_browser_shows_the_comment_with_other_peoples_words_as_text(gitea, repo, work):
    words = "Ask @bob about !1 [[Home]] <b>now</b> :tada: $x$ | www.a.test"
    work.start(gitea)
    repo.backport("note", words, expect=0)
    work.validate(repo)
    published = work.publish(repo)

    with Browser() as browser:
        browser.get(published["comment_url"])
        comment = f"#{published['comment_url'].partition('#')[2]} .markup"
        (text,), links = browser.texts(comment), browser.texts(f"{comment} a:not(.anchor)")
        rows, folds = browser.texts(f"{comment} tr"), browser.each(f"{comment} details", "each.open")

    assert ("Passed: nothing regressed" in text[:40], words in text, "backport:" in text) == (True, True, False)
    assert "1 #1 Add a clean same change" in rows
    assert {link for link in links if not re.fullmatch("[0-9a-f]{8,}", link)} == {"#1"}
    assert set(folds) == {False}
