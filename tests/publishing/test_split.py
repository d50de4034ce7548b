import pytest

from support.repo import RELEASE

pytestmark = pytest.mark.slow

SERIES = "backport/release/1.0/1-2-3-4"


@pytest.fixture
def series(project, github):
    """3 edits the file of 1, and 4 imports what 2 adds."""
    project.commit("Add b (#2)", {"helpers.py": "def double(x):\n    return 2 * x\n"})
    project.commit("Change a (#3)", {"a.py": "A = 3\n"})
    project.commit("Use b (#4)", {"d.py": "from helpers import double\n"})
    project.git("push", "origin", "main")
    project.pick(1, 2, 3, 4)
    return project


def part(number):
    return f"{SERIES}-part-{number}"


def split(repo, *options):
    parts = repo.backport("publish", "--split", "--json", *options, expect=0).json["parts"]
    return {each["branch"].removeprefix(part("")): each["base"].removeprefix(part("")) for each in parts}


def comment_on(github, number):
    (body,) = [each["body"] for each in github.comments if each["pr"] == number]
    return body


def test_parts_are_stacked_where_they_depend_and_pass_only_by_their_own_runs(series, github):
    series.commit("Adapt a to the release", {"a.py": "A = 4\n"})
    series.configure('source-comment = true\nauto-merge = "squash"')
    series.validate()
    before = series.snapshot()
    assert series.backport("publish", "--split", "--dry-run", expect=0).out.count("Would push") == 4
    assert (series.snapshot(), github.requests) == (before, [])

    assert split(series) == {"1": RELEASE, "3": "1", "2": RELEASE, "4": "2"}

    changed = [github.origin.git("diff", "--name-only", RELEASE, part(number)) for number in (1, 3, 2, 4)]
    assert changed == ["a.py", "a.py", "helpers.py", "d.py\nhelpers.py"]
    assert github.origin.git("show", f"{part(3)}:a.py") == "A = 4"
    assert (series.branch, github.pulls[101]["title"]) == (SERIES, "[release/1.0] Backport #3: Change a")
    assert {github.status(commit) for commit in github.statuses} == {"pending"}
    assert "**Not validated**" in comment_on(github, 101)
    assert "The whole series (#1, #2, #3, #4) was validated together" in comment_on(github, 101)
    assert f"`{RELEASE}`: #100." in comment_on(github, 1)

    writes = list(github.writes)
    advice = series.backport("publish", "--split", expect=0).out.splitlines()[-4:]
    assert github.writes == writes
    for command in advice[:2]:
        series.backport(*command.split()[1:], expect=0)
    split(series)
    states = [github.status(github.tip(f"acme:{part(number)}")) for number in (1, 3, 2, 4)]
    assert states == ["success", "success", "pending", "pending"]
    assert [github.pulls[number]["auto_merge"] for number in (100, 101)] == ["SQUASH", None]
    assert "cover all commits from the release to this head" in comment_on(github, 101)

    # A part can be worked on like any backport, and a later split does not throw that work away.
    series.git("switch", part(3))
    writes = list(github.writes)
    series.backport("publish", expect=0)
    assert github.writes == writes
    mine = series.commit("Mine", {"a.py": "A = 5\n"})
    series.backport("publish", expect=0)
    series.git("switch", SERIES)
    assert f"lacks, {mine[:8]}" in series.backport("publish", "--split", expect=2).err
    assert series.git("rev-parse", part(3)) == mine
    series.git("cherry-pick", mine)
    split(series)
    assert github.origin.git("show", f"{part(3)}:a.py") == "A = 5"


def test_parts_move_when_the_stacks_change_and_a_merged_one_is_left(series, github):
    split(series)

    assert split(series, "--stack") == {"1": RELEASE, "2": "1", "3": "2", "4": "3"}
    assert (github.tip(f"acme:{part(4)}"), len(github.pulls)) == (series.head, 5)

    landed = series.commit("Backport (#100)", {"a.py": "A = 1\n"}, on=RELEASE)
    series.git("push", "origin", RELEASE, f":{part(1)}")
    github.pulls[100].update(state="closed", landed=[landed])
    assert split(series, "--stack") == {"2": RELEASE, "3": "2", "4": "3"}
    assert github.tip(f"acme:{part(1)}") == ""

    # Merging it into the branch of a part that has been merged would never bring it to the release.
    series.commit("Backport (#102)", {"helpers.py": "def double(x):\n    return 2 * x\n"}, on=RELEASE)
    series.git("push", "origin", RELEASE)
    series.git("switch", part(3))
    series.backport("refresh", expect=0)
    series.backport("publish", expect=0)
    assert (github.pulls[101]["base"], "builds on" in github.pulls[101]["body"]) == (RELEASE, False)


def test_from_a_fork_every_part_goes_to_the_release_and_can_be_taken_over(series, github):
    github.forks["me"] = fork = github.origin.clone("fork.git", "--bare")
    series.git("config", "--global", f"url.{fork.path}.insteadOf", "https://github.test/me/service.git")
    series.git("remote", "add", "mine", "https://github.test/me/service.git")

    assert set(split(series, "--push-remote", "mine").values()) == {RELEASE}
    assert "This builds on the backport of #1" in github.pulls[101]["body"]

    reviewer = github.origin.clone("reviewer")
    reviewer.git("remote", "set-url", "origin", "https://github.test/acme/service.git")
    assert reviewer.backport("checkout", 101, "--json", expect=0).states == [(1, "clean"), (3, "clean")]
    reviewer.commit("A reviewer's fix", {"z.py": "Z = 1\n"})
    assert reviewer.backport("publish", "--json", expect=0).json["pr"] == 101
    assert fork.git("rev-parse", part(3)) == reviewer.head
