"""The user's settings, hooks and kind of clone."""

import os
import re

import pytest

from support.repo import RELEASE, Repo

pytestmark = pytest.mark.slow

TEXT = "".join(f"VALUE_{number} = {number}\n" for number in range(20))
HOSTILE = """
[core]
abbrev = 20
autocrlf = true
commentChar = B
quotePath = true
pager = false
editor = false
[color]
ui = always
diff = always
grep = always
status = always
[merge]
conflictStyle = zdiff3
renames = false
directoryRenames = false
default = union
[pull]
twohead = ours
[rerere]
enabled = true
autoUpdate = true
[diff]
noprefix = true
mnemonicPrefix = true
renames = false
algorithm = patience
context = 9
interHunkContext = 9
external = false
orderFile = missing
autoRefreshIndex = false
indentHeuristic = false
submodule = log
[log]
date = relative
decorate = full
follow = true
showRoot = false
abbrevCommit = true
showSignature = true
[format]
pretty = oneline
[grep]
patternType = perl
lineNumber = true
column = true
[blame]
ignoreRevsFile = .git-blame-ignore-revs
showEmail = true
blankBoundary = true
[status]
short = true
branch = true
showUntrackedFiles = no
showStash = true
[commit]
template = missing
cleanup = strip
verbose = true
[i18n]
commitEncoding = ISO-8859-1
logOutputEncoding = UTF-16
[branch]
autoSetupMerge = always
sort = -committerdate
[submodule]
recurse = true
[index]
version = 4
"""


@pytest.fixture
def project(repo):
    """PR 2 conflicts, 3 follows a rename and lacks 5's name, 4 is there already, and 6 reverts 1."""
    repo.commit("More", {"limits.py": "TIMEOUT = 1\nRETRIES = 1\n", "старый код/a b.py": TEXT})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Wait longer", {"limits.py": "TIMEOUT = 10\nRETRIES = 1\n"}, on=RELEASE)
    first = repo.commit("Add a (#1)", {"a.py": "A = 1\n"})
    repo.commit(
        "Retry more, Zoë (#2)\n\nBecause.", {"limits.py": "TIMEOUT = 1\nRETRIES = 5\n", "docs/日本 語.md": "Five\n"}
    )
    repo.commit("Move (#5)", {"старый код/a b.py": None, "new.py": TEXT, "helper.py": "def help():\n    pass\n"})
    repo.commit("Use it (#3)", {"new.py": f"{TEXT}MORE = 1\n", "user.py": "from helper import help\n"})
    repo.commit("Add d (#4)", {"d.py": "D = 1\n"})
    repo.commit("Add d too", {"d.py": "D = 1\n"}, on=RELEASE)
    repo.commit(f'Revert "Add a (#1)" (#6)\n\nThis reverts commit {first}.', {"a.py": None})
    return repo


def results(clone):
    """Of each command, without the ids of the commits that it makes."""
    documents = [clone.backport("plan", 1, 2, 3, 4, "--onto", RELEASE, "--json", expect=3).out]
    documents.append(clone.pick(1, 2, 3, 4, expect=3).out)
    documents.append(clone.go_on("--continue", "--accept").out)
    documents.append(clone.backport("refresh", "--drop", 4, "--json", expect=0).out)
    documents.append(clone.backport("audit", "--onto", clone.branch, "--json").out)
    assert clone.git("-c", "status.branch=false", "status", "--porcelain") == ""
    return re.sub(r"\b[0-9a-f]{40}\b", "", "\n".join(documents)).split("\n"), clone.git("rev-parse", "HEAD^{tree}")


def test_settings_hooks_locale_and_the_kind_of_clone_change_nothing(project, monkeypatch):
    expected = results(project.clone("plain"))
    for word in ("own-lines", "moved", "applied", "reverted", "dangling-import"):
        assert any(word in line for line in expected[0])

    project.git("config", "uploadpack.allowFilter", "true")
    assert results(project.clone("partial", "--filter=blob:none")) == expected

    sparse = project.clone("sparse")
    sparse.git("sparse-checkout", "set", "--no-cone", "/a.py")
    assert results(sparse) == expected
    assert not (sparse.path / "docs").exists()

    hostile = project.clone("hostile")
    hostile.write({".git/config": hostile.read(".git/config") + HOSTILE})
    hostile.hook("prepare-commit-msg", 'echo "Our template" >"$1"')
    hostile.hook("post-checkout", "echo Switched; exit 1")
    hostile.hook("post-commit", "echo Committed; exit 1")
    for name, value in {"LANGUAGE": "de", "LC_ALL": "de_DE.UTF-8", "GIT_DIFF_OPTS": "-u9"}.items():
        monkeypatch.setenv(name, value)
    assert results(hostile) == expected


def test_abort_in_a_sparse_checkout_keeps_an_untracked_file_that_it_replaces(repo):
    repo.commit("More", {"out/side.py": "A = 1\n", "gone.py": "G = 1\n"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Two", {"out/side.py": "A = 2\n"}, on=RELEASE)
    repo.commit("Three (#1)", {"out/side.py": "A = 3\n", "gone.py": None})
    repo.git("sparse-checkout", "set", "in")
    repo.pick(1, expect=3)
    repo.write({"gone.py": "mine\n"})

    dropped = repo.go_on("--abort").json["dropped"]

    assert (repo.branch, repo.git("show", f"{dropped}:gone.py")) == ("main", "mine")


def test_a_series_beyond_the_limit_is_refused_before_any_look_up(repo):
    assert "1,001 REFs; one command takes at most 1,000" in repo.pick(*range(1, 1002), expect=2).err


def test_history_is_never_read_from_the_checkout(repo):
    """git reads a blob from a file that the index says is that blob, which a switch may replace just then."""
    fix = repo.commit("Retry more (#1)", {"limits.py": "RETRIES = 5\n"})
    repo.commit(f"Port\n\n(cherry picked from commit {fix})", {"limits.py": "RETRIES = 5\n"}, on=RELEASE)
    repo.commit("Tidy", {"limits.py": "RETRIES = 1\n"}, on=RELEASE)
    repo.commit("Tune", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    repo.git("config", "core.trustctime", "false")
    os.utime(repo.path / "limits.py", (1, 1))
    repo.git("status")
    repo.write({"limits.py": "RETRIES = 2\n"})
    os.utime(repo.path / "limits.py", (1, 1))

    (pick,) = repo.backport("plan", 1, "--onto", RELEASE, "--json", expect=3).json["picks"]

    assert "may have undone it" in pick["warnings"][-1]["message"]


def test_a_moved_submodule_is_not_taken_for_an_edit_or_staged_again(diverged, tmp_path):
    library = Repo.create(tmp_path / "library")
    old, new = (library.commit(text, {"version": text}) for text in ("1", "2"))
    library.git("switch", "--detach", old)
    diverged.git("switch", RELEASE)
    diverged.git("submodule", "add", library.path, "library")
    diverged.git("commit", "--message", "Add the library")
    diverged.git("switch", "main")
    diverged.git("cherry-pick", RELEASE)
    diverged.git("update-index", "--cacheinfo", f"160000,{new},library")
    diverged.git("commit", "--message", "Update the library (#4)")

    diverged.pick(4, 2, expect=3)
    diverged.stage({"limits.py": "RETRIES = 4\n"})
    diverged.go_on()

    assert diverged.go_on(3).states == [(4, "clean"), (2, "resolved"), (3, "clean")]
    assert (diverged.git("rev-parse", "HEAD:library"), diverged.read("library/version")) == (new, "1")
