"""What an earlier release left on GitHub, or imported from it, must open whole. The fixtures never change."""

from pathlib import Path

from backport.publishing.pr_body import Handled, Stack, read_handled, read_stack

FIXTURES = Path(__file__).parents[1] / "fixtures/github-1"


def test_a_stacked_parts_body():
    body = (FIXTURES / "pull-body.txt").read_text()

    assert (read_stack(body), read_handled(body)) == (Stack(("#1",), ("b-part-1",)), Handled(drafts=2, merges=1))


def test_a_source_comment_and_imported_results(project, github):
    posted = (FIXTURES / "source-comment.txt").read_text().strip()
    comment = github.add_comment(1, "release-manager", posted)
    project.configure("source-comment = true")
    project.pick(1)
    project.write({f".git/backport/imported/{project.head}/a.json": (FIXTURES / "imported.json").read_bytes()})

    project.backport("publish", expect=0)

    assert ": #100." in comment["body"]
    assert "conflicts in `a.py`" in comment["body"]
    assert "--onto=release/2.0" in comment["body"]
    assert "| failed | `H100` | `t::a` | `Boom` |" in github.comments[-1]["body"]
