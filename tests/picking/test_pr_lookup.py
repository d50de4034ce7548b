"""Which commits a PR is."""

import pytest

from support.repo import RELEASE


def two_commits(repo):
    return [repo.commit("First", {"a.py": "A = 1\n"}), repo.commit("Second", {"b.py": "B = 1\n"})]


def merge(repo, number):
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "topic", "-m", f"Merge pull request #{number} from someone/topic\n\nThe title")
    return repo.head


def test_a_merge_commit_pr_is_its_own_commits_without_what_it_merged_in(repo):
    repo.git("switch", "-c", "topic")
    first = repo.commit("First", {"a.py": "A = 1\n"})
    repo.commit("Unrelated (#6)", {"other.py": "X = 1\n"}, on="main")
    repo.git("merge", "main", "-m", "Merge main")
    second = repo.commit("Second", {"b.py": "B = 1\n"})
    merge(repo, 7)

    (pick,) = repo.pick(7).json["picks"]

    assert (pick["commits"], pick["title"], pick["state"]) == ([first, second], "The title", "clean")
    assert not (repo.path / "other.py").exists()


def test_changes_made_in_a_merge_are_not_lost(repo):
    repo.git("switch", "-c", "topic")
    repo.commit("First", {"a.py": "A = 1\n"})
    repo.commit("Unrelated (#6)", {"other.py": "X = 1\n"}, on="main")
    repo.git("merge", "--no-commit", "main")
    repo.commit("Merge main", {"a.py": "A = 2\n"})
    landed = merge(repo, 7)

    (pick,) = repo.pick(7).json["picks"]

    assert (pick["commits"], pick["warnings"][0]["kind"], repo.read("a.py")) == ([landed], "picked-as-one", "A = 2\n")


def test_a_merge_commit_given_by_id_is_picked_against_its_first_parent(repo):
    repo.git("switch", "-c", "topic")
    two_commits(repo)

    (pick,) = repo.pick(merge(repo, 7)).json["picks"]

    assert (pick["pr"], len(pick["picked_as"]), pick["differences"]) == (7, 1, [])
    assert repo.git("diff", "main") == ""


def test_a_number_elsewhere_in_a_subject_is_not_the_pr(repo):
    wanted = repo.commit("Fix (#1)", {"a.py": "A = 1\n"})
    repo.commit('Revert "Other (#1)" (#11)', {"b.py": "B = 1\n"})
    repo.commit("Follow up on #1", {"c.py": "C = 1\n"})

    assert repo.pick(1).json["picks"][0]["commits"] == [wanted]


def test_commits_in_a_row_with_one_number_are_one_pr(repo):
    commits = [repo.commit(f"Part {name} (#1)", {name: "text\n"}) for name in "ab"]

    assert repo.pick(1).json["picks"][0]["commits"] == commits


def test_scattered_commits_with_one_number_are_refused(repo):
    for name, number in zip("abc", (1, 2, 1), strict=True):
        repo.commit(f"Add {name} (#{number})", {name: "text\n"})

    assert "Several commits claim to be #1" in repo.pick(1, expect=2).err


def rebase_merged(repo, *messages):
    for name, message in enumerate(messages):
        repo.stage({f"file{name}": "text\n"})
        repo.git("commit", "-m", message, env={"GIT_COMMITTER_DATE": "1800000000 +0000"})
    return repo.git("rev-list", "--reverse", f"-{len(messages)}", "HEAD").split()


@pytest.mark.parametrize("messages", [("First", "Second (#1)"), ("First (#1)", "Second")])
def test_history_says_when_it_cannot_tell_a_rebase_from_a_squash(repo, messages):
    rebase_merged(repo, *messages)

    assert [warning["kind"] for warning in repo.pick(1).json["picks"][0]["warnings"]] == ["maybe-rebased"]


def test_a_rebased_pr_whose_first_commit_has_its_number_is_all_of_its_commits(repo, github):
    commits = rebase_merged(repo, "First (#1)", "Second", "Third")
    repo.git("push", "origin", "main")
    github.add_pull(1, landed=commits)

    assert repo.pick(1).json["picks"][0]["commits"] == commits


@pytest.mark.parametrize("reachable", [True, False])
def test_an_unpushed_commit_of_the_source_is_not_merged(repo, reachable):
    clone = repo.clone("clone")
    commit = clone.commit("Unreviewed (#9)", {"u.py": "U = 1\n"})
    if not reachable:
        clone.git("remote", "set-url", "origin", str(repo.path / "gone"))

    assert "Not merged into origin/main:\n  #9" in clone.pick(9, expect=2).err
    assert "is not on that branch" in clone.pick(commit, expect=2).err


def test_the_source_is_fetched_before_a_refusal(repo):
    clone = repo.clone("clone")
    repo.commit("New (#9)", {"u.py": "U = 1\n"})

    assert clone.pick(9).states == [(9, "clean")]


def test_a_squashed_pr_needs_no_request(diverged, github):
    diverged.pick(1)

    assert github.requests == []


def test_a_rebased_pr_is_all_of_its_commits(repo, github):
    github.add_pull(3, head="acme:other")
    github.add_pull(4, landed=[repo.commit("Earlier", {"other.py": "X = 1\n"})])
    commits = two_commits(repo)
    github.add_pull(5, landed=commits, title="Two steps", commits=3)
    repo.git("push", "origin", "main")

    (pick,) = repo.pick(5).json["picks"]

    assert (pick["commits"], pick["title"]) == (commits, "Two steps")
    assert repo.status().json["picks"][0]["title"] == "Two steps"


def test_a_squashed_pr_without_its_number_is_one_commit(repo, github):
    commits = two_commits(repo)
    github.add_pull(5, landed=commits[1:], commits=4)
    repo.git("push", "origin", "main")

    assert repo.pick(5).json["picks"][0]["commits"] == commits[1:]


def test_a_pr_merged_since_the_last_fetch_is_fetched(repo, github):
    other = github.origin.clone("other")
    github.add_pull(5, landed=[other.commit("New (#5)", {"a.py": "A = 1\n"})])
    other.git("push")

    assert repo.pick(5).states == [(5, "clean")]


def test_a_merged_pr_without_a_merge_commit_is_an_error(repo, github):
    github.add_pull(5, landed=two_commits(repo), hides_merge_commit=True)

    assert "does not say which commit" in repo.pick(5, expect=5).err


def test_the_url_of_another_repository_is_refused(github, diverged):
    assert "PR of other/project" in diverged.pick("https://github.test/other/project/pull/1", expect=2).err


@pytest.fixture
def proposed(repo, github):
    repo.git("switch", "-c", "topic")
    commits = two_commits(repo)
    repo.git("push", "origin", "HEAD:refs/pull/8/head")
    repo.git("switch", "main")
    github.add_pull(8)
    return commits


def test_every_unmerged_pr_is_named(repo, github, proposed):
    github.add_pull(9, state="closed")
    github.add_pull(10, landed=proposed[:1], base="topic")
    repo.commit("Merged (#1)", {"c.py": "C = 1\n"})
    repo.git("push", "origin", "main")

    result = repo.pick(8, 1, 9, 10, 11, proposed[1], expect=2)

    assert result.err.splitlines()[:6] == [
        "error: Not merged into main:",
        "  #8 is open",
        "  #9 is closed, and was not merged",
        "  #10 was merged into topic",
        "  #11 does not exist, or the token cannot see it",
        f"  {proposed[1][:8]} is not on that branch",
    ]
    assert repo.branch == "main"


def test_without_github_a_number_that_history_lacks_is_refused(repo):
    result = repo.pick(8, 9, expect=2)

    assert "#8 is not in its history" in result.err
    assert "#9 is not in its history" in result.err


def test_allow_unmerged_puts_it_at_the_top_of_the_report_in_any_clone(repo, proposed):
    (pick,) = repo.pick(8, "--allow-unmerged").json["picks"]

    assert (pick["commits"], pick["warnings"][0]["kind"]) == (proposed, "unmerged")
    for checkout in (repo, repo.clone("fresh", "--single-branch")):
        first_line = checkout.backport("report", expect=0).out.splitlines()[0]
        assert first_line.startswith("⚠️ **Unmerged code**: #8 had not been merged when picked.")


def test_from_names_another_source(repo):
    repo.git("branch", "develop", RELEASE)
    repo.commit("Add a (#1)", {"a.py": "A = 1\n"}, on="develop")

    repo.pick(1, expect=2)
    assert repo.pick(1, "--from", "develop").states == [(1, "clean")]
