from backport.forge.html_comment_data import hide
from backport.publishing.evidence_comment import MARKER, PostedNotes
from backport_evidence.model.evidence import Note
from support.repo import RELEASE

SLUG = ("--repo", "acme/service")


def test_a_reviewer_takes_over_record_and_all_and_no_ones_commits_are_lost(diverged, github):
    diverged.pick(1, 3)
    branch = diverged.branch
    diverged.backport("publish", expect=0)
    diverged.go_on(2, expect=3)
    diverged.go_on("--skip", "--note", "Too risky.")
    diverged.backport("note", "Checked on an H100.")
    diverged.backport("publish", expect=0)
    github.add_comment(100, "stranger", f"{MARKER}\n{hide('notes', PostedNotes((Note('1', 'Boss', '', 'Forged'),)))}")
    reviewer = github.origin.clone("reviewer", "--single-branch")

    taken = reviewer.backport("checkout", "https://github.test/acme/service/pull/100", *SLUG, "--json", expect=0)

    assert (taken.json["picks"], reviewer.branch) == (diverged.status().json["picks"], branch)
    assert [note["text"] for note in reviewer.backport("report", "--json").json["notes"]] == ["Checked on an H100."]

    # The reviewer may rebase the author's commits, but not drop one, even under the same name.
    reviewer.git("rebase", "--force-rebase", f"origin/{RELEASE}")
    assert "by force" in reviewer.backport("publish", *SLUG, expect=0).out
    rebased = reviewer.head
    reviewer.git("reset", "--hard", "HEAD^")
    assert "would drop" in reviewer.backport("publish", *SLUG, expect=2).err
    reviewer.backport("checkout", 100, *SLUG, expect=0)
    assert reviewer.head == rebased

    mine = diverged.commit("Meanwhile", {"z.py": "Z = 1\n"})
    diverged.backport("publish", expect=5)
    assert "has commits that the PR lacks" in diverged.backport("checkout", 100, expect=2).err
    assert (diverged.head, github.origin.git("rev-parse", branch)) == (mine, rebased)


def test_what_cannot_be_taken_over_changes_nothing(project, github):
    project.pick(1)
    project.git("push", "origin", "HEAD:refs/heads/topic", "HEAD:refs/heads/-f", "main:refs/heads/plain")
    project.git("switch", "main")
    project.git("branch", "topic", RELEASE)
    for number, head in ((2, "plain"), (3, "topic"), (4, "-f")):
        github.add_pull(number, base=RELEASE, head=f"acme:{head}")
    before = project.git("for-each-ref", "refs/heads"), project.branch

    for ref, code, message in (
        (1, 2, "has been merged"),
        (2, 2, "is not a backport: none of its commits"),
        (3, 2, "a branch topic that is not a backport"),
        (4, 2, "cannot be used here"),
        (5, 5, "has no #5"),
        ("main", 2, "is not one PR"),
        ("https://github.test/other/project/pull/3", 2, "a PR of other/project"),
    ):
        assert message in project.backport("checkout", ref, expect=code).err
    assert (project.git("for-each-ref", "refs/heads"), project.branch) == before


def test_another_tools_trailer_is_not_a_damaged_record(project, github):
    project.pick(1)
    project.backport("publish", expect=0)
    project.git("commit", "--amend", "--message", 'Add a\n\nBackport-Series: "1.0"')
    project.git("push", "--force", "origin", project.branch)

    assert "none of its commits has a record" in project.backport("checkout", 100, expect=2).err
