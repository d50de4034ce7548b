import os
import shlex

import pytest

from support.repo import RELEASE, Repo

pytestmark = pytest.mark.slow

RESOLVED = {"limits.py": "RETRIES = 4\n"}
ALL_PICKED = [(1, "clean"), (2, "resolved"), (3, "clean")]
TEXT = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def stopped(diverged):
    diverged.pick(1, 2, 3, expect=3)
    return diverged


def test_a_stop_says_what_conflicts_and_what_to_type(diverged):
    result = diverged.backport("cherry-pick", 1, 2, 3, "--onto", RELEASE, "--resolve", "none", expect=3)

    cause = diverged.git("rev-parse", RELEASE)[:8]
    assert result.out.splitlines()[1:] == [
        "  #1  clean     Add a",
        "  #2  conflict  Retry more",
        f"        limits.py  content, caused by {cause}",
        f"        {cause} is only on the release: Retry twice",
        "  #3  pending   Add c",
        "",
        f"#2 ({diverged.git('rev-parse', 'main^')[:8]}) conflicts in 1 file. To go on:",
        "  edit the conflicts away, then: git add limits.py",
        '  backport cherry-pick --continue [--note "what you did"]',
        "To leave this commit out, use --skip; to undo the whole command, --abort.",
    ]
    assert diverged.backport("status", expect=0).out == result.out


@pytest.mark.parametrize(
    ("release", "source", "path", "kind"),
    [
        ({"f": None}, {"f": TEXT + "more\n"}, "f", "modify/delete"),
        ({"f": TEXT + "more\n"}, {"f": None}, "f", "modify/delete"),
        ({"g": "ours\n"}, {"g": "theirs\n"}, "g", "add/add"),
        ({"f": b"\0ours"}, {"f": b"\0theirs"}, "f", "content"),
        ({"f": None, "ours": TEXT}, {"f": None, "theirs": TEXT}, "theirs", "rename"),
        ({"f": None}, {"f": None, "moved": TEXT}, "moved", "rename"),
        ({"old/x": None, "new/x": "x\n"}, {"old/y": "y\n"}, "new/y", "rename"),
        ({"g": "a file\n"}, {"g/inner": "a folder\n"}, "g~HEAD", "other"),
    ],
)
def test_kinds_of_conflict_wait_for_a_person(repo, release, source, path, kind):
    repo.commit("More", {"f": TEXT, "old/x": "x\n"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Ours", release, on=RELEASE)
    repo.commit("Theirs (#1)", source)

    conflicts = repo.pick(1, expect=3).json["picks"][0]["conflicts"]

    assert (path, kind) in [(conflict["path"], conflict["kind"]) for conflict in conflicts]
    assert repo.go_on(expect=3).states == [(1, "conflict")]


def test_continue_records_the_resolution_and_picks_the_rest(stopped):
    stopped.stage(RESOLVED)

    result = stopped.go_on("--continue", "--note", "Four is enough.\nReally.")

    pick = result.json["picks"][1]
    assert result.states == ALL_PICKED
    assert (pick["conflicts"][0]["resolution"], pick["conflicts"][0]["kept"]) == ("manual", "edited")
    assert pick["notes"] == ["Four is enough.\nReally."]
    assert pick["differences"] == [{"path": "limits.py", "kind": "adapted"}]
    assert stopped.git("show", "-s", "--format=%an", "HEAD^") == "Contributor"
    assert "Conflicts:" not in stopped.git("show", "-s", "HEAD^")


@pytest.mark.parametrize("text", [None, "RETRIES = 2\n=======\nRETRIES = 5\n", "RETRIES = 5\r\n>>>>>>> theirs\r\n"])
def test_markers_are_never_committed(stopped, text):
    head = stopped.head
    stopped.stage({"limits.py": text.encode() if text else stopped.read("limits.py")})

    assert "Conflict markers remain:\n  limits.py:" in stopped.go_on(expect=3).err
    assert stopped.head == head


def test_markers_that_a_file_had_already_are_no_obstacle(repo):
    example = "<<<<<<< ours\n=======\n>>>>>>> theirs\n" + TEXT
    repo.commit("Document", {"guide.py": example})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Ours", {"guide.py": example + "ours\n"}, on=RELEASE)
    repo.commit("Theirs (#1)", {"guide.py": example + "theirs\n"})
    repo.pick(1, expect=3)
    repo.stage({"guide.py": example + "both\n"})

    assert repo.go_on().states == [(1, "resolved")]


def test_an_edit_after_git_add_is_not_left_behind(stopped):
    stopped.stage(RESOLVED)
    stopped.write({"limits.py": "RETRIES = 3\n"})

    assert "Edited since `git add`" in stopped.go_on(expect=3).err


def test_running_again_keeps_a_staged_resolution(stopped):
    stopped.stage(RESOLVED)

    assert "--continue" in stopped.pick(1, 2, 3, expect=2).err
    assert "--continue" in stopped.go_on(3, expect=2).err
    assert stopped.go_on().states == ALL_PICKED


def test_a_resolution_that_keeps_nothing_is_skipped_and_not_applied(stopped):
    stopped.stage({"limits.py": "RETRIES = 2\n"})

    pick = stopped.go_on().json["picks"][1]

    assert (pick["state"], pick["conflicts"][0]["kept"], pick["warnings"][0]["kind"]) == (
        "skipped",
        "release",
        "emptied",
    )


def test_skip_goes_on_and_the_pr_can_be_picked_later(stopped):
    assert stopped.go_on("--skip", "--note", "Not needed.").states == [(1, "clean"), (2, "skipped"), (3, "clean")]
    assert stopped.read("limits.py") == "RETRIES = 2\n"

    stopped.go_on(2, expect=3)
    stopped.stage(RESOLVED)
    assert stopped.go_on().states == [(1, "clean"), (3, "clean"), (2, "resolved")]


def test_a_conflict_within_a_pr_forgets_none_of_its_commits(repo):
    repo.commit("Ours", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    for files in ({"a": "a\n"}, {"limits.py": "RETRIES = 5\n"}, {"c": "c\n"}):
        repo.commit("Part (#1)", files)
    repo.pick(1, expect=3)

    (pick,) = repo.go_on("--skip").json["picks"]

    assert (pick["state"], len(pick["picked_as"])) == ("resolved", 2)
    assert pick["warnings"] == [{"kind": "partial", "message": "The branch lacks 1 of its 3 commits."}]


@pytest.mark.parametrize("detached", [False, True])
def test_abort_restores_the_start_and_says_how_to_get_the_work_back(diverged, detached):
    if detached:
        diverged.git("switch", "--detach", "main^")
    before = diverged.head, diverged.branch, diverged.git("branch")
    diverged.pick(1, 2, 3, expect=3)
    diverged.stage(RESOLVED)
    diverged.write({"limits.py": "RETRIES = 44\n", "untracked.txt": "mine\n"})

    result = diverged.backport("cherry-pick", "--abort", expect=0)

    assert (diverged.head, diverged.branch, diverged.git("branch")) == before
    assert diverged.git("status", "--porcelain") == "?? untracked.txt"
    diverged.git(*result.out.split(": git ")[1].split())
    assert (diverged.read("limits.py"), diverged.git("show", "HEAD^:limits.py")) == ("RETRIES = 44\n", "RETRIES = 4")


def test_abort_of_an_append_keeps_the_earlier_picks(diverged):
    diverged.pick(1)
    head = diverged.head
    diverged.go_on(3, 2, expect=3)

    diverged.go_on("--abort")

    assert (diverged.head, diverged.status().states) == (head, [(1, "clean")])


@pytest.mark.parametrize("finish", [("cherry-pick", "--continue"), ("commit", "-m", "My own words")])
@pytest.mark.parametrize("follow_up", [False, True])
def test_a_pick_finished_with_plain_git_is_recorded_once(stopped, finish, follow_up):
    stopped.stage(RESOLVED)
    stopped.git(*finish)
    if follow_up:
        stopped.commit("Format", {"x.py": "X = 1\n"})

    stopped.go_on()

    status = stopped.clone("fresh").status()
    assert status.states == ALL_PICKED
    assert status.json["picks"][1]["conflicts"][0]["resolution"] == "manual"
    assert [each["subject"] for each in status.json["release_only"]] == ["Format"] * follow_up


def test_markers_committed_with_plain_git_stop_the_series(stopped):
    stopped.git("add", "limits.py")
    stopped.git("cherry-pick", "--continue")

    assert "Conflict markers remain" in stopped.go_on(expect=3).err


def test_a_pick_aborted_with_plain_git_is_tried_again(stopped):
    stopped.git("cherry-pick", "--abort")
    stopped.commit("Prepare", {"limits.py": "RETRIES = 1\n"})

    assert stopped.go_on().states == [(1, "clean"), (2, "clean"), (3, "clean")]


def test_a_failing_hook_keeps_the_resolution(stopped):
    hook = stopped.hook("pre-commit", "echo the hook objects; exit 1")
    stopped.stage(RESOLVED)

    assert "the hook objects" in stopped.go_on("--continue", "--note", "Kept.", expect=5).err

    hook.unlink()
    result = stopped.go_on()
    assert (result.states, result.json["picks"][1]["notes"]) == (ALL_PICKED, ["Kept."])


def test_a_failure_to_sign_is_not_taken_for_an_empty_pick(diverged):
    diverged.git("config", "commit.gpgSign", "true")
    diverged.git("config", "gpg.program", "false")

    assert "sign" in diverged.pick(1, expect=5).err

    diverged.git("config", "commit.gpgSign", "false")
    assert diverged.go_on().states == [(1, "clean")]
    assert diverged.read("a.py") == "A = 1\n"


@pytest.mark.parametrize("name", ["with space.txt", "größe.txt", 'qu"ote\t.txt', "-dash", os.fsdecode(b"caf\xe9.txt")])
def test_odd_paths(repo, name):
    repo.commit("Ours", {name: "ours\n"}, on=RELEASE)
    repo.commit("Theirs (#1)", {name: "theirs\n"})
    repo.pick(1, expect=3)
    repo.stage({name: "both\n"})

    (pick,) = repo.go_on().json["picks"]

    assert (pick["conflicts"][0]["path"], pick["differences"]) == (name, [{"path": name, "kind": "adapted"}])
    assert "add/add" in repo.backport("report", expect=0).out


def test_a_pick_that_was_unstaged_after_its_commit_failed_is_picked_again(diverged):
    diverged.git("config", "commit.gpgSign", "true")
    diverged.git("config", "gpg.program", "false")
    diverged.pick(1, expect=5)
    diverged.git("config", "commit.gpgSign", "false")
    diverged.git("restore", "--staged", "--worktree", ".")

    assert (diverged.go_on().states, diverged.read("a.py")) == ([(1, "clean")], "A = 1\n")


@pytest.mark.parametrize(("path", "code"), [("a.py", 3), (".gitignore", 0)])
def test_unstaged_edits_are_refused_in_the_picks_files_and_named_in_others(repo, path, code):
    repo.commit("Ours", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    repo.commit("Theirs (#1)", {"limits.py": "RETRIES = 5\n", "a.py": "A = 1\n"})
    repo.pick(1, expect=3)
    repo.stage(RESOLVED)
    repo.write({path: "edited\n"})

    said = repo.go_on(expect=code).err

    assert (f"Edited since `git add`:\n  {path}" if code else f"Edits to {path} were not staged") in said
    assert repo.read(path) == "edited\n"


def test_abort_keeps_nothing_if_there_is_no_work(diverged):
    diverged.pick(2, expect=3)

    assert (diverged.go_on("--abort").json["dropped"], diverged.git("for-each-ref", "refs/backport")) == (None, "")


def test_abort_in_a_worktree_says_how_to_remove_it(diverged, tmp_path):
    diverged.pick(2, "--worktree", tmp_path / "aside", expect=3)

    said = Repo(tmp_path / "aside").go_on("--abort").err

    diverged.git(*said.split(": git ")[-1].split())
    assert not (tmp_path / "aside").exists()


def follow_advice(repo):
    for line in repo.backport("status").out.splitlines():
        if ": git " in line:
            repo.git(*shlex.split(line.split(": git ")[1]))


@pytest.mark.parametrize("action", ["--abort", "--skip", "--continue"])
def test_a_conflict_in_a_submodule_that_is_not_checked_out(repo, action):
    def point(digit, message):
        (repo.path / "sub").mkdir(exist_ok=True)
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},sub")
        repo.git("commit", "-m", message)

    point("1", "Add")
    repo.git("switch", "--force-create", RELEASE)
    point("2", "Ours")
    repo.git("switch", "main")
    point("3", "Theirs (#1)")
    repo.pick(1, expect=3)
    if action == "--continue":
        follow_advice(repo)

    repo.go_on(action)

    assert repo.git("rev-parse", "HEAD:sub") == ("2" if action == "--skip" else "3") * 40
    assert repo.git("status", "--porcelain") == ""


def test_the_advice_for_a_rename_keeps_the_file(repo):
    repo.commit("More", {"f": TEXT})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Ours", {"f": None, "ours": TEXT}, on=RELEASE)
    repo.commit("Theirs (#1)", {"f": None, "theirs": TEXT})
    repo.pick(1, expect=3)
    repo.write({"ours": None})

    follow_advice(repo)

    assert (repo.go_on().states, repo.git("show", "HEAD:theirs")) == ([(1, "resolved")], TEXT.strip())


def test_a_file_against_a_link_is_of_another_kind_and_the_advice_keeps_both(repo):
    repo.commit("Ours", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    repo.write({"limits.py": None})
    (repo.path / "limits.py").symlink_to(".gitignore")
    repo.git("commit", "--all", "-m", "Link (#1)")

    assert {each["kind"] for each in repo.pick(1, expect=3).json["picks"][0]["conflicts"]} == {"other"}

    (repo.path / "limits.py~HEAD").rename(repo.path / "old.py")
    repo.git("add", "old.py")
    follow_advice(repo)
    assert (repo.go_on().states, repo.git("show", "HEAD:old.py")) == ([(1, "resolved")], "RETRIES = 2")


def test_nothing_goes_on_before_a_last_pick_made_with_plain_git_is_checked(diverged):
    diverged.pick(2, expect=3)
    diverged.git("add", "limits.py")
    diverged.git("cherry-pick", "--continue")

    assert diverged.status().states == [(2, "pending")]
    for command in (["publish"], ["validate"], ["cherry-pick", 3]):
        assert "--continue" in diverged.backport(*command, expect=2).err
    assert "Conflict markers remain" in diverged.go_on(expect=3).err
