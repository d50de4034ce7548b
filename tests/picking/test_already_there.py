import pytest

from support.repo import RELEASE


@pytest.fixture
def fix(repo):
    return repo.commit("Retry more (#1)", {"limits.py": "RETRIES = 5\n"})


def backport_by_hand(repo, *arguments):
    repo.git("switch", RELEASE)
    repo.git("cherry-pick", *arguments)
    repo.git("switch", "main")


def test_the_same_content_is_applied_and_makes_no_commit(repo, fix):
    repo.commit("By hand", {"limits.py": "RETRIES = 5\n"}, on=RELEASE)

    result = repo.pick(1)

    assert (result.states, repo.head) == ([(1, "applied")], repo.git("rev-parse", RELEASE))
    assert repo.status().states == [(1, "applied")]
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize("how", ["marked", "same patch", "ancestor"])
def test_a_fix_whose_lines_changed_since_is_applied(repo, fix, how):
    if how == "ancestor":
        repo.git("branch", "--force", RELEASE, fix)
    else:
        backport_by_hand(repo, *(["-x"] if how == "marked" else []), fix)
    repo.commit("Tune", {"limits.py": "RETRIES = 6\n"}, on=RELEASE)

    (pick,) = repo.pick(1).json["picks"]

    assert (pick["state"], pick["warnings"][0]["kind"]) == ("applied", "changed-since")


def test_a_reverted_backport_is_not_there(repo, fix):
    backport_by_hand(repo, "-x", fix)
    repo.git("switch", RELEASE)
    repo.git("revert", "HEAD")
    repo.commit("Tune", {"limits.py": "RETRIES = 2\n"})

    assert repo.pick(1, expect=3).states == [(1, "conflict")]


def test_a_backport_that_was_undone_without_a_word_is_picked(repo, fix):
    backport_by_hand(repo, "-x", fix)
    repo.commit("Tidy", {"limits.py": "RETRIES = 1\n"}, on=RELEASE)

    (pick,) = repo.pick(1).json["picks"]

    assert (pick["state"], pick["warnings"][0]["kind"], repo.read("limits.py")) == (
        "clean",
        "mentioned",
        "RETRIES = 5\n",
    )


def test_a_mention_alone_is_only_a_warning(repo, fix):
    repo.commit("Work around #1", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)

    (pick,) = repo.pick(1, expect=3).json["picks"]

    assert (pick["state"], pick["warnings"][0]["kind"]) == ("conflict", "mentioned")


def test_a_patch_that_differs_in_indentation_is_another_patch(repo):
    repo.commit("Check (#1)", {"limits.py": "RETRIES = 1\nif A:\n    b()\n    c()\n"})
    repo.commit("Check", {"limits.py": "RETRIES = 1\nif A:\n    b()\nc()\n"}, on=RELEASE)

    assert repo.pick(1, expect=3).states == [(1, "conflict")]


def test_a_pr_of_several_commits_that_was_squashed_onto_the_release(repo):
    repo.commit("Try (#1)", {"limits.py": "RETRIES = 3\n", "scratch.txt": "x\n"})
    repo.commit("Settle (#1)", {"limits.py": "RETRIES = 5\n", "scratch.txt": None})
    repo.commit("By hand", {"limits.py": "RETRIES = 5\n"}, on=RELEASE)

    assert repo.pick(1).states == [(1, "applied")]
    assert repo.head == repo.git("rev-parse", RELEASE)
