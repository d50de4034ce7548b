"""A repository whose refs are in a reftable, where CHERRY_PICK_HEAD, the reflogs and the refs' locks are no files."""

import os
import subprocess
import sys

import pytest

from support.programs import program
from support.repo import RELEASE

pytestmark = pytest.mark.slow


@pytest.fixture
def project(diverged, monkeypatch):
    """`tools/dev.py` puts a new git at the end of PATH."""

    def migrates(folder):
        git = os.path.join(folder, "git")
        command = [git, "refs", "migrate", "--ref-format=reftable"]
        return os.path.isfile(git) and not subprocess.run(command, cwd=diverged.path, capture_output=True).returncode

    folder = next(filter(migrates, os.get_exec_path()), None) or program("git 2.48 or later")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    assert diverged.git("rev-parse", "--show-ref-format") == "reftable"
    return diverged


@pytest.mark.parametrize("operation", ["cherry-pick", "revert"])
def test_no_series_starts_inside_the_users_own_operation(project, operation):
    project.git("switch", "--create", "mine", RELEASE)
    project.git(operation, "main^", check=False)
    project.git("checkout", "HEAD", "--", "limits.py")

    assert f"A git {operation} is in progress" in project.backport("cherry-pick", "1", "--onto", RELEASE, expect=2).err


@pytest.mark.parametrize("then", ["--continue", "--abort"])
@pytest.mark.parametrize("in_worktree", [False, True])
def test_the_lock_that_a_kill_leaves_is_removed(project, tmp_path, then, in_worktree):
    is_pick = 'git cat-file commit "$new" 2>/dev/null | grep -q Backport-Pick'
    hook = f'while read old new ref; do [ "$1" = prepared ] && {is_pick} && kill -9 0; done; true'
    script = project.hook("reference-transaction", hook)
    folder = tmp_path / "beside" if in_worktree else project.path
    command = [sys.executable, "-m", "backport", "cherry-pick", "1", "3", "--onto", RELEASE]
    command += ["--worktree", folder] * in_worktree
    assert subprocess.run(command, cwd=project.path, capture_output=True, start_new_session=True).returncode == -9
    assert list(project.path.glob(".git/**/tables.list.lock"))
    script.unlink()

    project.backport("cherry-pick", then, cwd=folder, expect=0)

    picked = project.git("log", "--format=%s", "--branches=backport", f"^{RELEASE}")
    assert picked == ("Add c (#3)\nAdd a (#1)" if then == "--continue" else "")
    assert not list(project.path.glob(".git/**/*.lock"))


def test_a_series_follows_its_renamed_branch_and_not_a_namesake(project):
    project.pick(1, 2, 3, expect=3)
    project.git("branch", "--move", "better")
    project.stage({"limits.py": "RETRIES = 4\n"})
    assert project.go_on().states == [(1, "clean"), (2, "resolved"), (3, "clean")]

    project.backport("cherry-pick", "2", "--onto", RELEASE, "--branch", "again", expect=3)
    project.git("cherry-pick", "--abort")
    project.git("switch", "main")
    project.git("branch", "-D", "again")
    project.git("switch", "--create", "again")
    assert "No series is in progress" in project.go_on(expect=2).err
