import pytest

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.analysis.conflict_causes.prerequisites import prerequisites
from backport.git import merge_tree
from backport.git.pr_refs import pr_number
from backport.git.repository import Repository
from backport_evidence.model.backport import Step
from support.repo import RELEASE


def settings(**changed):
    """Twenty lines, from `a = 0`. One that is None is left out."""
    values = dict.fromkeys("abcdefghijklmnopqrst", 0) | changed
    return "".join(f"{name} = {value}\n" for name, value in values.items() if value is not None)


@pytest.fixture
def repo(repo):
    repo.commit("Add settings", {"settings.py": settings(), "old.txt": "old\n", "lib/one.txt": "one\n"})
    repo.git("branch", "--force", RELEASE)
    return repo


def explain(repo, *sources):
    """The causes by path for the last of `sources`, a release's marked with *, and the series' prerequisites."""
    repository = Repository(repo.path)
    base = onto = repo.git("rev-parse", RELEASE)
    causes = CauseFinder(
        repository, base, [Step(each, "pending", pr_number(repository.commit(each))) for each in sources]
    )
    for source in sources[:-1]:
        onto = merge_tree.merged_tree(repository, merge_tree.span_of(repository, source), onto)
    stages = merge_tree.merge(repository, merge_tree.span_of(repository, sources[-1]), onto).stages
    found = causes.find(sources[-1], onto, stages)
    labels = {path: [cause.label + "*" * cause.on_release for cause in each] for path, each in found.items()}
    return labels, prerequisites(causes, sources, [cause for each in found.values() for cause in each], repo.head)


def test_only_the_lines_in_the_way_count_and_a_causes_own_causes_come_first(repo):
    repo.commit("Far from the pick (#1)", {"settings.py": settings(t=1)})
    repo.commit("In the way of the next (#2)", {"settings.py": settings(t=1, c=2)})
    repo.commit("Two lines (#3)", {"settings.py": settings(t=1, c=3, d=3)})
    repo.commit("Remove a line (#4)", {"settings.py": settings(t=1, c=3, d=3, k=None)})
    pick = repo.commit("Fix (#5)", {"settings.py": settings(t=1, c=5, d=3, k=None, j=5)})
    before = repo.snapshot()

    assert explain(repo, pick) == ({"settings.py": ["#3", "#4"]}, ["2", "3", "4"])
    assert repo.snapshot() == before
    assert {state for _, state in repo.pick(2, 3, 4, 5).states} == {"clean"}


def test_the_releases_own_commits_are_named_and_leave_no_command(repo):
    repo.commit("Tune (#8)", {"settings.py": settings(b=8)}, on=RELEASE)
    repo.commit("Remove (#9)", {"settings.py": settings(b=8, m=None), "old.txt": None}, on=RELEASE)
    repo.commit("Add the same file (#10)", {"new.txt": "ours\n"}, on=RELEASE)
    repo.commit("On main (#1)", {"settings.py": settings(g=1)})
    pick = repo.commit("Fix (#2)", {"settings.py": settings(b=2, g=2, m=2), "old.txt": "new\n", "new.txt": "theirs\n"})

    causes = {"new.txt": ["#10*"], "old.txt": ["#9*"], "settings.py": ["#1", "#8*", "#9*"]}
    assert explain(repo, pick) == (causes, [])


def test_backported_commits_and_the_series_own_are_left_out(repo):
    backported = repo.commit("Raise the timeout (#1)", {"settings.py": settings(b="timeout + 10")})
    message = f"Raise the timeout (#1) (#7)\n\n(cherry picked from commit {backported})"
    repo.commit(message, {"settings.py": settings(b="timeout + 11")}, on=RELEASE)
    own = repo.commit("Earlier pick (#2)", {"settings.py": settings(b="timeout + 10", m=2)})
    repo.commit("Missing (#3)", {"settings.py": settings(b="timeout + 10", m=3)})
    pick = repo.commit("Fix (#4)", {"settings.py": settings(b=4, m=4)})

    assert explain(repo, own, pick) == ({"settings.py": ["#3", "#7*"]}, [])


def test_a_merged_pr_is_one_cause_and_is_picked_by_its_merge(repo):
    repo.git("switch", "--create", "features")
    repo.git("switch", "--create", "topic")
    repo.commit("First half", {"settings.py": settings(b=1)})
    repo.commit("Second half", {"settings.py": settings(b=1, c=1)})
    repo.git("switch", "features")
    repo.git("merge", "--no-ff", "topic", "--message", "Merge pull request #1 from someone/topic")
    merge = repo.head
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "features")
    plain = repo.commit("No PR", {"added.txt": "1\n"})
    pick = repo.commit("Fix (#2)", {"settings.py": settings(b=2, c=1), "added.txt": "2\n"})

    assert explain(repo, pick) == ({"added.txt": [plain[:8]], "settings.py": ["#1"]}, [merge[:12], plain[:12]])


def test_renamed_deleted_and_binary_files(repo):
    repo.commit("Add a picture", {"a.png": b"\0one"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Change (#1)", {"settings.py": settings(b=1)})
    repo.commit("Rename (#2)", {"settings.py": None, "config.py": settings(b=1)})
    repo.commit("Rename the folder (#3)", {"lib/one.txt": None, "src/one.txt": "one\n"})
    repo.commit("Redraw (#4)", {"a.png": b"\0two"})
    repo.commit("Extend (#5)", {"old.txt": "old\nmore\n"})
    files = {"config.py": settings(b=6), "src/two.txt": "two\n", "a.png": b"\0three", "old.txt": None}
    pick = repo.commit("Fix (#6)", files)

    causes = {"a.png": ["#4"], "lib/two.txt": ["#3"], "old.txt": ["#5"], "settings.py": ["#1"]}
    assert explain(repo, pick) == (causes, ["1", "3", "4", "5"])


def test_more_than_five_prerequisites_are_too_many(repo):
    commits = [repo.commit(f"Tune (#{number})", {"settings.py": settings(b=number)}) for number in range(1, 8)]

    assert explain(repo, commits[5])[1] == ["1", "2", "3", "4", "5"]
    assert explain(repo, commits[6]) == ({"settings.py": ["#6"]}, [])


def test_a_clone_that_lacks_old_versions_gives_no_cause_and_no_error(repo):
    commits = [repo.commit(f"Tune (#{number})", {"settings.py": settings(b=number)}) for number in range(1, 4)]
    blob = repo.git("rev-parse", f"{commits[0]}:settings.py")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()

    assert explain(repo, commits[2]) == ({"settings.py": []}, [])
