import pytest

from support.repo import RELEASE

STATES = [(1, "clean"), (2, "resolved"), (3, "clean")]


@pytest.fixture
def picked(diverged):
    """2 is resolved by hand, 3 is amended, and a release-only commit is on top."""
    diverged.pick(1, 2, 3, expect=3)
    diverged.stage({"limits.py": "RETRIES = 4\n"})
    diverged.go_on("--continue", "--note", "Four.")
    diverged.stage({"c.py": "C = 2\n"})
    diverged.git("commit", "--amend", "-m", "Better" + diverged.git("show", "-s", "--format=%B").removeprefix("Add"))
    diverged.commit("Format", {"a.py": "A = 1  # one\n"}, author="Helper <helper@example.com>")
    return diverged


def refresh(repo, *arguments, expect=0):
    return repo.backport("refresh", *arguments, "--json", expect=expect)


def story(repo):
    return repo.git("log", "--format=%an %at %s", f"{RELEASE}..")


def test_refresh_keeps_resolutions_amendments_notes_and_release_only_commits(picked):
    head, before = picked.head, story(picked)
    picked.backport("note", "Seen on hardware.", expect=0)
    assert "up to date" in refresh(picked).err
    assert picked.head == head
    moved = picked.commit("Moves on", {"z.py": "Z = 1\n"}, on=RELEASE)

    result = refresh(picked)

    assert (result.states, result.json["base"], story(picked)) == (STATES, moved, before)
    assert picked.git("diff", "--name-only", head) == "z.py"
    pick = result.json["picks"][1]
    assert (pick["notes"], pick["conflicts"][0]["resolution"]) == (["Four."], "manual")
    assert picked.git("log", "--format=%B", f"{RELEASE}..").count("(cherry picked from") == 3
    assert picked.clone("fresh").status().json["picks"] == result.json["picks"]
    assert "Seen on hardware" in picked.backport("report", expect=0).out
    assert picked.git("for-each-ref", "--format=%(objectname)", "refs/backport/dropped") == head


def test_a_refresh_stops_at_conflicts_and_can_be_aborted_or_continued(picked):
    picked.commit("Add a too", {"a.py": "A = 1\n"}, on=RELEASE)
    picked.commit("Moves on", {"limits.py": "RETRIES = 3\n", "a.py": "A = 1\nB = 1\n"}, on=RELEASE)
    head, status = picked.head, picked.status().json
    refresh(picked, "--resolve", "none", expect=3)
    assert "in the middle" in refresh(picked, expect=2).err

    picked.go_on("--abort")

    assert (picked.head, picked.status().json, picked.git("status", "--porcelain")) == (head, status, "")
    refresh(picked, "--resolve", "none", expect=3)
    picked.stage({"limits.py": "RETRIES = 6\n"})
    stop = picked.go_on(expect=3)
    assert stop.json["picks"][-1]["title"] == "Format"
    picked.stage({"a.py": "A = 1  # one\nB = 1\n"})
    result = picked.go_on()
    assert (result.states[1:], result.json["picks"][1]["notes"]) == (STATES[1:], ["Four."])
    assert [(each["author"], each["subject"]) for each in result.json["release_only"]] == [("Helper", "Format")]
    assert [picked.read(name) for name in ("limits.py", "c.py")] == ["RETRIES = 6\n", "C = 2\n"]


def test_drop_takes_out_prs_and_release_only_commits(picked):
    before = picked.snapshot()
    assert "#9 is not in this backport" in refresh(picked, "--drop", 9, expect=2).err
    assert picked.snapshot() == before
    own = picked.head
    picked.git("revert", "HEAD^")

    result = refresh(picked, "--drop", "2,3", "--drop", own)

    assert (result.states, result.json["release_only"]) == ([(1, "clean")], [])
    assert picked.git("diff", "--name-only", RELEASE) == "a.py"


def test_what_is_applied_is_decided_anew_and_what_was_skipped_stays_so(diverged):
    diverged.commit("Add a by hand", {"a.py": "A = 1\n"}, on=RELEASE)
    diverged.pick(1, 2, 3, "--signoff", expect=3)
    diverged.go_on("--skip", "--note", "Not needed.")
    diverged.commit("Swap them", {"a.py": None, "c.py": "C = 1\n"}, on=RELEASE)

    refresh(diverged)

    status = diverged.clone("fresh").status()
    assert status.states == [(1, "clean"), (2, "skipped"), (3, "applied")]
    assert (status.json["picks"][1]["notes"], diverged.read("a.py")) == (["Not needed."], "A = 1\n")
    assert diverged.git("show", "-s", "--format=%B").count("Signed-off-by") == 1


def test_a_rules_resolution_stays_unreviewed_until_the_release_no_longer_needs_it(repo):
    repo.commit("Add notes (#1)", {"notes.txt": "old\n"})
    repo.commit("More (#2)", {"notes.txt": "new\n", "limits.py": "RETRIES = 5\n"})
    repo.pick(2, "--resolve", "auto")
    repo.commit("Moves on", {"z.py": "Z = 1\n"}, on=RELEASE)
    assert refresh(repo).json["picks"][0]["unreviewed"]
    repo.commit("Add notes", {"notes.txt": "old\n"}, on=RELEASE)

    (pick,) = refresh(repo).json["picks"]

    assert (pick["state"], [each["kind"] for each in pick["warnings"]]) == ("clean", ["resolution-dropped"])
    assert repo.read("notes.txt") == "new\n"


@pytest.mark.parametrize(("landed", "kind"), [(7, "merged-since"), (0, "merged-differently")])
def test_a_pr_that_merged_after_it_was_picked_is_flagged_and_refreshed(repo, landed, kind):
    repo.git("switch", "--detach")
    repo.git("update-ref", "refs/pull/1/head", repo.commit("Raise the limit", {"limits.py": "RETRIES = 7\n"}))
    repo.git("switch", "main")
    clone = repo.clone("clone")
    clone.pick(1, "--allow-unmerged")
    assert "up to date" in refresh(clone).err
    merged = repo.commit("Set the limit (#1)", {"limits.py": f"RETRIES = {landed}\n"})
    clone.git("fetch")

    assert [each["kind"] for each in clone.status().json["picks"][0]["warnings"]] == ["unmerged", kind]
    assert f"merged as {merged[:8]}" in clone.backport("report", expect=0).out

    (pick,) = refresh(clone).json["picks"]
    assert (pick["commits"], pick["warnings"], clone.read("limits.py")) == ([merged], [], f"RETRIES = {landed}\n")
    assert clone.git("log", "--format=%s", f"origin/{RELEASE}..") == "Set the limit (#1)"


def test_a_refresh_that_git_refuses_to_begin_changes_nothing(picked):
    picked.commit("Track it", {"__pycache__/data": "theirs\n"}, on=RELEASE)
    picked.write({"__pycache__/data": "mine\n"})
    status = picked.status().json

    refresh(picked, expect=2)

    assert (picked.status().json, picked.read("__pycache__/data")) == (status, "mine\n")


def test_squashed_picks_travel_together_and_a_reverted_pick_never_becomes_applied(diverged):
    diverged.commit("Add d (#4)", {"d.py": "D = 1\n"})
    diverged.pick(1, 3, 4)
    diverged.git("rebase", "--interactive", RELEASE, env={"GIT_SEQUENCE_EDITOR": "sed -i.old 2s/pick/squash/"})
    diverged.git("revert", "HEAD")
    diverged.commit("Add d by hand", {"d.py": "D = 1\n"}, on=RELEASE)
    assert "holds #3 too" in refresh(diverged, "--drop", 1, expect=2).err

    assert refresh(diverged).states == [(1, "clean"), (3, "clean")]
    assert diverged.git("diff", "--name-status", RELEASE).split() == ["A", "a.py", "A", "c.py", "D", "d.py"]
