"""A pick's time goes to starting git, so the starts are counted."""

import psutil

from backport_validators.system.git import Git


def test_a_clean_pick_starts_few_gits_and_leaves_none(diverged, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE2_EVENT", str(tmp_path / "events"))
    before = psutil.Process().children()

    diverged.pick(1, 3)

    starts = [line for line in (tmp_path / "events").read_text().splitlines() if line.startswith('{"event":"start"')]
    assert sum('"cat-file"' in line for line in starts) == 1
    assert len(starts) <= 30
    assert psutil.Process().children() == before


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
