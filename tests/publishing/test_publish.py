import shutil
import time

import pytest

from backport.publishing.evidence_comment import MARKER
from backport.publishing.pr_body import read_record
from support.fake_github import TOKEN, WORKFLOW_TOKEN, Fault
from support.repo import RELEASE
from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow

BRANCH = "backport/release/1.0/1-2"


@pytest.fixture
def ready(request, repo, github, tmp_path_factory):
    """Picked and validated once, then copied."""
    kept, folders = tmp_path_factory.getbasetemp() / "ready-to-publish", (repo.path, github.origin.path)
    if kept.exists():
        for folder in folders:
            shutil.rmtree(folder)
            shutil.copytree(kept / folder.name, folder)
        repo.git("status")  # The copies have new inodes.
        return repo
    request.getfixturevalue("diverged")
    repo.git("push", "origin", "main", RELEASE)
    repo.pick(1, 2, expect=3)
    repo.stage({"limits.py": "RETRIES = 4\n"})
    repo.go_on()
    repo.write({"backport.toml": NO_COVERAGE + "[check.static]\n"})
    repo.backport("validate", expect=0)
    for folder in folders:
        shutil.copytree(folder, kept / folder.name)
    return repo


def the_comment(github):
    (comment,) = github.comments
    return comment["body"]


def test_publish_pushes_opens_the_pr_and_posts_the_evidence(ready, github):
    document = ready.backport("publish", "--json", expect=0).json

    pull = github.pulls[document["pr"]]
    assert github.origin.git("rev-parse", BRANCH) == ready.head
    assert (pull["title"], pull["base"], pull["head"]) == ("[release/1.0] Backport #1, #2", RELEASE, f"acme:{BRANCH}")
    assert "| 1 | #1 | `Add a` | clean | same change |\n| 2 | #2 |" in pull["body"]
    assert "| #2 | `limits.py` | content | edited by hand |" in pull["body"]
    assert [pick.state for pick in read_record(pull["body"]).backport.picks] == ["clean", "resolved"]
    assert not any(step.hunks for pick in read_record(pull["body"]).backport.picks for step in pick.steps)
    assert the_comment(github).startswith(f"{MARKER}\n{ready.backport('report').out}\n<!--")
    assert TOKEN not in ready.read(".git/config")


@pytest.mark.parametrize("token", [TOKEN, WORKFLOW_TOKEN])
def test_running_again_writes_nothing_and_news_updates_in_place(ready, github, monkeypatch, token):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    ready.backport("publish", expect=0)
    writes = list(github.writes)

    ready.backport("publish", expect=0)
    ready.backport("comment", expect=0)
    assert github.writes == writes

    ready.go_on(3)
    ready.backport("publish", expect=0)
    (pull,) = github.pulls.values()
    assert pull["title"] == "[release/1.0] Backport #1, #2, #3"
    assert "**Stale**: head moved" in the_comment(github)


def test_a_persons_title_and_text_stay(ready, github):
    ready.backport("publish", expect=0)
    (pull,) = github.pulls.values()
    pull.update(title="My title", body=f"Before.\n\n{pull['body']}\n\nAfter.".replace("\n", "\r\n"))

    for number in (3, 3):
        ready.go_on(number)
        ready.backport("publish", expect=0)

    assert (pull["title"], pull["body"][:7], pull["body"][-6:]) == ("My title", "Before.", "After.")
    assert (pull["body"].count("### Picks"), pull["body"].count("Add c")) == (1, 1)


@pytest.mark.parametrize("status", [0, 422, 502], ids=["hung up", "made meanwhile", "bad gateway"])
def test_what_was_stored_although_its_reply_failed_is_not_sent_again(ready, github, status):
    github.faults = [Fault(f"POST .*/{what}", status, stored=True) for what in ("pulls", "comments")]

    ready.backport("publish", expect=0)

    assert [request.rpartition("/")[2] for request in github.writes] == ["pulls", "comments", ready.head]
    assert (len(github.pulls), "**Passed**" in the_comment(github)) == (1, True)


def test_only_our_own_comment_is_touched_on_whichever_page_it_is(ready, github):
    github.add_pull(7, base=RELEASE, head=f"acme:{BRANCH}")
    others = [github.add_comment(7, author, f"{MARKER}\nforged") for author in ["someone", None] * 60]
    others.append(github.add_comment(7, "release-manager", f"> {MARKER}\nquoted"))
    ours = github.add_comment(7, "release-manager", f"{MARKER}\nold")
    github.add_comment(7, "release-manager", f"{MARKER}\na double")

    ready.backport("publish", expect=0)

    assert github.comments == [*others, ours]
    assert "**Passed**" in ours["body"]
    assert {comment["body"][-6:] for comment in others} == {"forged", "quoted"}


def test_notes_survive_a_run_in_another_clone(ready, github):
    note_id = ready.backport("note", "Checked on an H100.").out.split()[2].rstrip(".")
    ready.backport("publish", expect=0)
    other = github.origin.clone("ci", "--branch", BRANCH)
    other.write({"backport.toml": NO_COVERAGE + "[check.static]\n"})
    other.backport("validate", expect=0)

    other.backport("comment", "--repo", "acme/service", expect=0)
    assert "Checked on an H100." in the_comment(github)

    ready.backport("note", "--remove", note_id, expect=0)
    ready.backport("comment", expect=0)
    other.backport("comment", "--repo", "acme/service", expect=0)
    assert "H100" not in the_comment(github)


def test_comment_does_not_push_and_says_when_the_pr_is_at_another_commit(ready, github):
    assert "has no open PR" in ready.backport("comment", expect=2).err
    ready.backport("publish", expect=0)
    pushed = ready.head
    ready.commit("More", {"b.py": "B = 1\n"})
    ready.backport("validate", expect=0)

    ready.backport("comment", "--pr", 100, expect=0)

    assert github.origin.git("rev-parse", BRANCH) == pushed
    assert f"**Stale**: the PR's head is {pushed[:8]}, but {ready.head[:8]} was validated" in the_comment(github)


@pytest.mark.parametrize("command", ["publish", "comment"])
def test_a_release_that_moved_on_the_remote_makes_the_evidence_stale(ready, github, command):
    ready.backport("publish", expect=0)
    other = github.origin.clone("other", "--branch", RELEASE)
    other.commit("Moves on", {"z.py": "Z = 1\n"})
    other.git("push")

    ready.backport(command, expect=0)

    assert "**Stale**: the release moved" in the_comment(github)


def test_a_rewrite_replaces_our_own_push_but_never_someone_elses(ready, github):
    ready.backport("publish", expect=0)
    ready.git("commit", "--amend", "--no-edit")
    ready.backport("publish", expect=0)
    assert github.origin.git("rev-parse", BRANCH) == ready.head

    other = github.origin.clone("other", "--branch", BRANCH)
    theirs = other.commit("A reviewer's fix", {"z.py": "Z = 1\n"})
    other.git("push")
    ready.git("fetch")
    ready.git("commit", "--amend", "--no-edit")

    assert "The branch is kept" in ready.backport("publish", expect=5).err
    assert (github.origin.git("rev-parse", BRANCH), ready.branch) == (theirs, BRANCH)


def test_from_a_fork(ready, github):
    github.forks["me"] = fork = github.origin.clone("fork.git", "--bare")
    ready.git("remote", "rename", "origin", "upstream")
    ready.git("remote", "add", "origin", "git@github.test:me/service.git")
    ready.git("config", f"url.{fork.path}.insteadOf", "git@github.test:me/service.git")
    ready.git("switch", "main")
    ready.pick(3)

    ready.backport("publish", expect=0)

    (pull,) = github.pulls.values()
    assert (pull["head"], pull["title"]) == (f"me:{ready.branch}", "[release/1.0] Backport #3: Add c")
    assert fork.git("rev-parse", ready.branch) == ready.head
    assert "**Not validated**" in the_comment(github)


@pytest.mark.parametrize("command", ["publish", "comment"])
def test_dry_run_writes_nothing_and_needs_no_token(ready, github, monkeypatch, command):
    monkeypatch.delenv("GITHUB_TOKEN")
    github.requests.clear()

    assert "**Passed**" in ready.backport(command, "--dry-run", expect=0).out
    assert (github.requests, github.origin.git("branch", "--list", BRANCH)) == ([], "")


def test_no_pr_is_opened_when_everything_was_applied(repo, github):
    repo.commit("By hand", {"a.py": "A = 1\n"}, on=RELEASE)
    repo.commit("Add a (#1)", {"a.py": "A = 1\n"})
    repo.git("push", "origin", "main")
    repo.pick(1)

    assert "no PR to open" in repo.backport("publish", expect=0).out
    assert github.requests == []


def test_unpushed_commits_of_the_release_do_not_slip_into_the_pr(github, diverged):
    diverged.git("push", "origin", "main")
    diverged.pick(1)

    assert f"Push {RELEASE} first" in diverged.backport("publish", expect=2).err


def test_errors_name_the_cause(ready, github):
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 9000}
    for fault, message in (
        (Fault(".", 401), "The token is wrong or has expired"),
        (Fault(".", 404), "or the token cannot see it"),
        (Fault("POST .*/pulls", 403, headers={"X-Accepted-GitHub-Permissions": "issues=write"}), ": issues=write"),
        (Fault(".", 429, headers={"Retry-After": 3000}), "The rate limit resets at"),
        (Fault(".", 429), "The rate limit resets at"),
        (Fault(".", 403, headers=spent), "The rate limit resets at"),
        (Fault(".", 500, 99, message=f"echoes {TOKEN}"), "GitHub answered 500. echoes [redacted]"),
        (Fault(".", 0, 99), "gave no usable answer"),
    ):
        github.faults = [fault]
        assert message in ready.backport("publish", expect=5).err

    github.faults = [Fault("POST .*/pulls", 403, message="A secondary rate limit", headers={"Retry-After": 0})]
    ready.backport("publish", expect=0)
    ready.backport("note", "News.", expect=0)
    github.faults = [Fault("PATCH", 502)]
    assert "comment updated" in ready.backport("publish", expect=0).out


def publish_from(clone, expect=0):
    return clone.backport("publish", "--repo", "acme/service", expect=expect)


@pytest.mark.parametrize("moved", [None, BRANCH, RELEASE])
def test_a_clone_without_a_run_keeps_the_evidence_only_while_it_is_current(ready, github, moved):
    ready.backport("publish", expect=0)
    posted = the_comment(github)
    other = github.origin.clone("other", "--branch", BRANCH)
    if moved:
        other.commit("More", {"z.py": "Z = 1\n"}, on=None if moved == BRANCH else moved)
        other.git("push", "origin", moved)

    said = publish_from(other).out

    if moved:
        assert the_comment(github).startswith(f"{MARKER}\n⚠️ **Not validated**")
    else:
        assert (the_comment(github), "It is about this head" in said) == (posted, True)


def test_a_fresh_clone_takes_up_the_picks_that_only_the_pr_records(diverged, github):
    diverged.pick(1)
    diverged.backport("publish", expect=0)
    diverged.go_on(2, expect=3)
    diverged.go_on("--skip", "--note", "Too risky.")
    diverged.backport("publish", expect=0)
    body = github.pulls[100]["body"]
    other = github.origin.clone("other", "--branch", diverged.branch)

    publish_from(other)

    assert (github.pulls[100]["body"], other.status().states) == (body, [(1, "clean"), (2, "skipped")])


def test_another_branch_of_that_name_is_not_pushed_to(ready, github):
    github.origin.git("branch", BRANCH, RELEASE)

    assert "is not this backport" in ready.backport("publish", expect=2).err
    assert (github.origin.git("rev-parse", BRANCH), github.pulls) == (ready.git("rev-parse", RELEASE), {})


def test_a_branch_that_was_squashed_and_pushed_with_git_is_still_this_backport(ready, github):
    picked = ready.head
    ready.git("reset", "--hard", RELEASE)
    ready.git("merge", "--squash", picked)
    ready.git("commit", "--no-edit")  # Its message quotes the picks' records, indented.
    ready.git("push", "origin", BRANCH)

    ready.backport("publish", expect=0)

    assert github.pulls[100]["head"] == f"acme:{BRANCH}"


@pytest.mark.parametrize(
    ("author", "pushed"), [("Colleague <c@example.com>", False), ("Release Manager <release@example.com>", True)]
)
def test_a_commit_from_elsewhere_may_be_rebased_but_not_dropped(ready, github, author, pushed):
    ready.backport("publish", expect=0)
    other = github.origin.clone("other", "--branch", BRANCH)
    other.commit("A reviewer's fix", {"z.py": "Z = 1\n"}, author=author)
    if pushed:
        other.git("push")
    ready.git("pull", str(other.path), BRANCH)
    assert "force" not in ready.backport("publish", expect=0).out
    before = ready.head
    ready.git("rebase", "--force-rebase", RELEASE)
    assert f"by force, replacing {before[:8]}" in ready.backport("publish", expect=0).out
    theirs = ready.head

    ready.git("reset", "--hard", "HEAD^")

    assert f"would drop {theirs[:8]}" in ready.backport("publish", expect=2).err
    assert github.origin.git("rev-parse", BRANCH) == theirs


@pytest.mark.parametrize(("edits", "code"), [({}, 0), ({"z.py": "Z = 1\n"}, 2)])
def test_a_merge_from_elsewhere_may_be_dropped_only_if_it_has_no_edits(ready, github, edits, code):
    ready.backport("publish", expect=0)
    ready.commit("The release moves", {"r.py": "R = 1\n"}, on=RELEASE)
    ready.git("push", "origin", RELEASE)
    other = github.origin.clone("other", "--branch", BRANCH)
    other.git("merge", "--no-commit", f"origin/{RELEASE}")
    other.commit("Merge the release", {"r.py": "R = 1\n"} | edits, author="Colleague <c@example.com>")
    other.git("push")
    ready.git("pull", "origin", BRANCH)
    ready.backport("publish", expect=0)

    ready.git("rebase", RELEASE)

    assert ("would drop" in ready.backport("publish", expect=code).err) == bool(edits)


def test_our_own_pick_may_be_dropped(ready, github):
    ready.backport("publish", expect=0)
    ready.git("reset", "--hard", "HEAD^")

    ready.backport("publish", expect=0)

    assert github.origin.git("rev-parse", BRANCH) == ready.head


def test_a_merged_backport_is_not_published_again(ready, github):
    ready.backport("publish", expect=0)
    landed = ready.commit("Backport (#100)", {"a.py": "A = 1\n", "limits.py": "RETRIES = 4\n"}, on=RELEASE)
    ready.git("push", "origin", RELEASE, f":{BRANCH}")
    github.pulls[100].update(state="closed", landed=[landed])

    assert "merged as #100" in ready.backport("publish", expect=2).err
    assert (list(github.pulls), github.origin.git("branch", "--list", BRANCH)) == ([100], "")

    ready.git("switch", "main")
    ready.git("branch", "-D", BRANCH)
    ready.pick(3, "--branch", BRANCH)
    assert ready.backport("publish", "--json", expect=0).json["pr"] == 101


def test_a_deleted_end_marker_costs_no_text(ready, github):
    ready.backport("publish", expect=0)
    pull = github.pulls[100]
    pull["body"] = pull["body"].replace("<!-- backport:end -->", "My checklist")

    for _ in range(2):
        ready.backport("publish", expect=0)

    assert (pull["body"].count("My checklist"), pull["body"].count("backport:end")) == (1, 1)
