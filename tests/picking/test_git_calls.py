"""A pick's time goes to starting git, so the starts are counted."""

import psutil
import pytest

from backport.git.history import commits_in_range, commits_on_top, first_parents
from backport.git.repository import Repository
from backport_validators.system.git import Git
from support.repo import RELEASE


def test_a_clean_pick_starts_few_gits_and_leaves_none(diverged, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE2_EVENT", str(tmp_path / "events"))
    before = psutil.Process().children()

    diverged.pick(1, 3)

    starts = [line for line in (tmp_path / "events").read_text().splitlines() if line.startswith('{"event":"start"')]
    assert sum('"cat-file"' in line for line in starts) == 1
    assert sum('"--max-count=10000"' in line and '"--topo-order"' not in line for line in starts) == 1  # main's log
    assert len(starts) <= 25  # It is 24, unless a patch is asked for before the call that reads them all.
    assert psutil.Process().children() == before


@pytest.mark.parametrize(("has_merge", "read"), [(True, 100), (False, 100), (False, 2)])
def test_a_range_from_memory_is_the_one_that_git_lists(diverged, has_merge, read):
    repo = diverged
    for branch in "merged", "unmerged":
        repo.git("branch", branch, "main~1")
        repo.commit(f"Work on {branch}", {f"{branch}.py": "X = 1\n"}, on=branch)
    if has_merge:
        repo.git("merge", "--no-edit", "merged")
    repo.commit("Add d (#4)", {"d.py": "D = 1\n"})
    repository, tip, base = Repository(repo.path), repo.head, repo.git("rev-parse", RELEASE)
    first_parents(repository, tip, base, most=read)

    for other in [base, *repo.git("rev-list", "--all").split()]:
        found = commits_in_range(repository, tip, [base, other], most=100)
        assert {commit.id for commit in found} == set(repo.git("rev-list", tip, f"^{base}", f"^{other}").split())
        listed = repo.git("rev-list", "--reverse", "--topo-order", f"{base}..{other}").split()
        assert [commit.id for commit in commits_on_top(repository, base, other)] == listed


def test_a_pr_is_found_beyond_the_messages_that_are_kept(diverged, monkeypatch):
    monkeypatch.setattr("backport.git.pr_index._MOST_MESSAGES", 2)
    diverged.commit("Add more to a (#1)", {"a.py": "A = 2\n"})

    assert "Several commits claim to be #1" in diverged.pick(1, expect=2).err


def test_a_kept_reader_sees_new_objects_and_moved_refs_and_may_die(repo):
    git, before = Git(repo.path), set(psutil.Process().children())
    with git.keeping_reader():
        assert git.blobs([f"{repo.head}:limits.py", f"{repo.head}:no such"]).popitem()[1] == b"RETRIES = 1\n"
        repo.commit("Next", {"limits.py": "x" * 200_000})
        repo.git("gc", "--quiet")
        names = [f"{repo.head}:limits.py", "HEAD:limits.py"]
        assert [git.blobs([name])[name] for name in names] == [b"x" * 200_000] * 2

        (reader,) = set(psutil.Process().children()) - before
        reader.kill()

        assert git.blobs(names[:1]) == {names[0]: b"x" * 200_000}
