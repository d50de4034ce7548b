import pytest

BRANCH = "v1.0-patch"


@pytest.fixture
def tagged(project, github):
    """#1 is picked onto the annotated tag v1.0, which this clone had to fetch, and passes."""
    github.origin.git("tag", "--message=First", "v1.0", "main^")
    before = project.snapshot()
    assert project.backport("plan", 1, "--onto", "v1.0", "--json", expect=0).json["onto"] == "v1.0"
    assert project.snapshot() == before
    project.backport("cherry-pick", 1, "--onto", "v1.0", expect=0)
    project.validate()
    return project


def test_a_backport_onto_a_tag_is_published_to_a_branch_made_there_and_keeps_its_evidence(tagged, github):
    head, tag = tagged.head, tagged.git("rev-parse", "v1.0^{commit}")
    assert "publish --onto BRANCH" in tagged.backport("publish", expect=2).err
    assert "cannot name the release's branch" in tagged.backport("publish", "--onto", "main", expect=2).err
    preview = tagged.backport("publish", "--onto", BRANCH, "--dry-run", expect=0).out
    assert f"Would make the branch {BRANCH}" in preview
    assert not github.tip(f"acme:{BRANCH}")

    number = tagged.backport("publish", "--onto", BRANCH, "--json", expect=0).json["pr"]

    assert (github.pulls[number]["base"], github.tip(f"acme:{BRANCH}")) == (BRANCH, tag)
    assert (tagged.head, github.status(head)) == (head, "success")
    assert "unchanged" in tagged.backport("publish", expect=0).out


@pytest.mark.slow
def test_another_clone_takes_the_backport_over_and_follows_the_branch(tagged, github):
    number = tagged.backport("publish", "--onto", BRANCH, "--json", expect=0).json["pr"]
    other = github.origin.clone("other")
    other.git("switch", BRANCH)
    moved = other.commit("Meanwhile", {"b.py": "B = 1\n"})
    other.git("push", "origin", BRANCH)

    other.backport("checkout", number, "--repo", "acme/service", expect=0)
    other.backport("refresh", expect=0)

    status = other.status().json
    assert (status["onto"], status["base"], other.status().states) == (BRANCH, moved, [(1, "clean")])
    assert f'"onto":"{BRANCH}"' in other.git("log", "-1").replace(" ", "")


def test_a_branch_wins_over_a_tag_and_a_misspelt_tag_is_named(project, github):
    project.git("tag", "v1.0", "main^")
    project.git("tag", "release/1.0", "main")

    assert project.pick(1).states == [(1, "clean")]
    assert "not onto a tag" in project.backport("publish", "--onto", BRANCH, expect=2).err
    assert project.backport("audit", "--onto", "v1.0", "--json").json["left_out"] == {"new-code": 1}
    assert "Did you mean 'v1.0'?" in project.backport("plan", 1, "--onto", "v1.O", expect=2).err
    assert "no such tag" in project.backport("plan", 1, "--onto", "v1.0~1", expect=2).err
