"""A command dies while git holds its locks and has written only some of the files."""

import errno
import os
import subprocess
import sys

import pytest

from support.repo import RELEASE

pytestmark = pytest.mark.slow

OLDER = "release/0.9"
FIRST = "".join(f"LINE_{number} = {number}\n" for number in range(8))
START = ("cherry-pick", "1", "2", "3", "--onto", RELEASE)
AUTO = (*START, "--resolve", "auto")
GO_ON = ("cherry-pick", "--continue")


@pytest.fixture
def project(repo):
    """PR 2 conflicts, with a suggestion."""
    repo.commit("More", {"limits.py": "TIMEOUT = 1\nRETRIES = 1\n", "old.py": FIRST})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Wait longer", {"limits.py": "TIMEOUT = 10\nRETRIES = 1\n", "only/here": "1.0\n"}, on=RELEASE)
    repo.commit("Add a and b (#1)", {"new/a.py": "A = 1\n", "new/b.py": "B = 1\n", "old.py": None})
    repo.commit("Retry more (#2)", {"limits.py": "TIMEOUT = 1\nRETRIES = 5\n", "d.py": "D = 1\n"})
    repo.commit("Add c (#3)", {"c.py": "C = 1\n"})
    return repo


def killed(repo, when, *arguments):
    """Kills the command and its gits when one first writes that file or moves that ref. `NAME:2` is the second time."""
    name, _, times = when.partition(":")
    seen = repo.path / ".git/seen"
    seen.write_text("")
    trap = f'case "$1" in *{name}) echo >>"{seen}"; [ $(wc -l <"{seen}") = {times or 1} ] && kill -9 0;; esac; true'
    script = repo.hook("trap", f'[ -n "$DOOMED" ] || exit 0\n{trap}')
    repo.hook("reference-transaction", f'while read old new ref; do "{script}" "$ref-$1"; done')
    repo.write({".git/info/attributes": "* filter=trap\n"})
    repo.git("config", "filter.trap.smudge", f'"{script}" %f; cat')
    command = [sys.executable, "-m", "backport", *arguments]
    environment = os.environ | {"DOOMED": "1"}
    done = subprocess.run(command, cwd=repo.path, env=environment, capture_output=True, start_new_session=True)
    for file in ("info/attributes", "hooks/reference-transaction"):
        (repo.path / ".git" / file).unlink()
    assert done.returncode == -9, done.stderr.decode()


def assert_finished(repo, branch="HEAD", unreviewed=True):
    assert repo.git("log", "--format=%s", "-4", branch).split("\n")[:3] == [
        "Add c (#3)",
        "Retry more (#2)",
        "Add a and b (#1)",
    ]
    assert repo.git("show", f"{branch}:limits.py") == "TIMEOUT = 10\nRETRIES = 5"
    record = repo.git("log", "--format=%B", "-4", branch)
    assert (record.count("Backport-Pick:"), '"unreviewed": true' in record) == (3, unreviewed)
    assert (repo.git("status", "--porcelain"), list(repo.path.glob(".git/**/*.lock"))) == ("", [])


@pytest.mark.parametrize(
    ("when", "then"),
    [
        ("only/here", AUTO),
        ("1-2-3-committed:2", GO_ON),
        ("limits.py:4", GO_ON),
        ("limits.py:5", GO_ON),
    ],
)
def test_a_killed_series_is_finished_with_each_pr_once(project, when, then):
    killed(project, when, *AUTO)

    project.backport(*then, expect=0)

    assert_finished(project)


@pytest.mark.parametrize("when", ["limits.py", "1-2-3-committed"])
def test_a_killed_continue_keeps_the_resolution(project, when):
    project.backport(*START, expect=3)
    killed(project, when, *GO_ON, "--accept")

    project.backport(*GO_ON, "--accept", expect=0)

    assert_finished(project, unreviewed=False)


def test_a_half_written_file_is_taken_back_but_not_a_persons_edit(project):
    killed(project, "new/b.py", *AUTO)
    project.write({"new/a.py": "mine\n"})

    assert "would overwrite new/a.py" in project.go_on(expect=5).err
    assert project.read("new/a.py") == "mine\n"

    project.write({"new/a.py": ""})
    project.go_on()
    assert_finished(project)


def test_a_killed_skip_skips_once_and_a_killed_abort_is_not_continued(project):
    before = project.git("branch"), project.git("status", "--porcelain", "--branch")
    project.backport(*START, expect=3)
    killed(project, "c.py", "cherry-pick", "--skip")

    assert "--skip is done" in project.go_on("--skip", expect=2).err

    killed(project, "new/b.py", "cherry-pick", "--abort")
    assert "--abort was cut short" in project.go_on(expect=2).err
    project.go_on("--abort")
    assert (project.git("branch"), project.git("status", "--porcelain", "--branch")) == before


def test_a_killed_refresh_goes_on(project):
    project.backport(*AUTO, expect=0)
    project.commit("Moved", {"z.py": "Z = 1\n"}, on=RELEASE)
    killed(project, "z.py", "refresh")

    project.go_on()

    assert_finished(project)
    assert project.read("z.py") == "Z = 1\n"


def test_the_same_command_finishes_several_targets(project):
    project.git("branch", OLDER, RELEASE)
    for when in ("new/b.py", "only/here"):  # in the first target's pick, then in the making of the second's worktree
        killed(project, when, *AUTO, "--onto", OLDER)

    project.backport(*AUTO, "--onto", OLDER, expect=0)

    for target in (RELEASE, OLDER):
        assert_finished(project, f"backport/{target}/1-2-3")
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_lock_that_no_killed_command_left_is_respected(project):
    project.write({".git/index.lock": ""})

    assert "index.lock" in project.backport(*AUTO, expect=None).err
    assert (project.path / ".git/index.lock").exists()


def test_a_full_disk_after_a_commit_doubles_nothing(project, monkeypatch):
    from backport_evidence.storage.codec import save

    def save_until_a_commit(path, value):
        if project.git("log", "-1", "--format=%s") == "Retry more (#2)":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(path, value)

    with monkeypatch.context() as patch:
        patch.setattr("backport_evidence.storage.codec.save", save_until_a_commit)
        assert "free disk space" in project.backport(*AUTO, expect=5).err

    project.go_on()
    assert_finished(project)
