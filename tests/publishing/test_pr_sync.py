"""The status, the draft state, auto-merge, people and wording of a backport's PR."""

import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from backport.publishing.codeowners import owners_of
from support.fake_github import Fault
from support.repo import RELEASE

pytestmark = pytest.mark.slow

BRANCH = "backport/release/1.0/1"


def standing(github):
    pull = github.pulls[100]
    return github.status(github.tip(pull["head"])), pull["draft"], pull["auto_merge"]


def publish(repo, *options):
    return repo.backport("publish", "--repo", "acme/service", *options, expect=0)


def test_status_draft_and_auto_merge_follow_the_evidence(project, github):
    project.configure('draft = true\nauto-merge = "rebase"')
    project.pick(1)
    assert "Auto-merge stays off: the evidence does not pass (Not validated)" in publish(project).err
    assert standing(github) == ("pending", True, None)

    project.validate()
    assert "Would switch auto-merge on (rebase)" in publish(project, "--dry-run").out
    assert standing(github) == ("pending", True, None)
    project.backport("comment", expect=0)
    assert standing(github) == ("success", False, "REBASE")

    # A clone without a run leaves all that alone, until the release moves.
    other = github.origin.clone("other", "--branch", BRANCH)
    other.write({"backport.toml": project.read("backport.toml")})
    writes = list(github.writes)
    publish(other)
    assert github.writes == writes
    other.commit("Moves on", {"z.py": "Z = 1\n"}, on=RELEASE)
    other.git("push", "origin", RELEASE)

    # This job cannot fetch, so only GitHub can tell it.
    project.git("remote", "set-url", "origin", "/nowhere")
    project.backport("comment", "--repo", "acme/service", expect=0)
    assert standing(github) == ("pending", True, None)


def test_new_commits_are_not_pushed_while_our_auto_merge_is_on(project, github):
    project.pick(1)
    project.validate()
    publish(project, "--auto-merge", "squash")
    passed = project.head
    project.commit("More", {"b.py": "B = 1\n"})

    project.backport("comment", expect=0)
    assert standing(github) == ("success", False, "SQUASH")

    for fault in (Fault("graphql", 403, after=1), Fault("graphql", 403, after=2)):
        github.faults = [fault]
        project.backport("publish", expect=5)
        assert github.origin.git("rev-parse", BRANCH) == passed
    publish(project)
    assert standing(github) == ("pending", False, None)

    project.validate(passing=False)
    assert "stays off" in publish(project, "--auto-merge", "squash").err
    assert standing(github) == ("failure", False, None)


def test_a_persons_choices_are_not_undone(project, github):
    project.configure('draft = true\nauto-merge = "merge"\ncopy = ["labels", "milestone", "assignees", "reviewers"]')
    project.pick(1)
    project.validate()
    publish(project)
    pull = github.pulls[100]
    assert pull["requested"] == ["bob", "cy"]

    github.set_auto_merge(pull, None)
    github.set_triage(pull, labels=["mine"], assignees=[], milestone=None)
    pull["requested"].clear()
    github.pulls[1]["labels"].append("new")
    assert "someone switched it off" in publish(project).err
    assert (pull["labels"], pull["assignees"], pull["milestone"], pull["requested"]) == (["mine", "new"], [], None, [])

    github.requires_review = True
    publish(project, "--auto-merge", "squash")
    assert standing(github) == ("success", False, "SQUASH")

    github.set_draft(pull, True)
    publish(project)
    assert standing(github) == ("success", True, None)

    github.set_draft(pull, False)
    github.set_auto_merge(pull, "MERGE")
    project.validate(passing=False)
    assert "A person switched auto-merge on" in publish(project).err
    assert standing(github) == ("failure", False, "MERGE")


def test_what_the_token_or_the_repository_lacks_is_a_warning(project, github):
    github.denied, github.has_drafts, github.outsiders = {"statuses", "checks", "contents", "triage"}, False, {"bob"}
    project.configure('draft = true\nimport-checks = true\ncopy = ["labels", "reviewers"]')
    project.pick(1)
    project.git("push", "origin", BRANCH)

    warnings = "\n".join(publish(project, "--json").json["warnings"])

    for words in ("checks=read", "no draft PRs", "did not add bug", "would not ask bob", "statuses=write"):
        assert words in warnings
    assert (standing(github), github.pulls[100]["requested"]) == ((None, False, None), ["cy"])
    project.validate()
    assert "Cannot switch auto-merge on" in project.backport("comment", "--auto-merge", "merge", expect=0).err
    assert "**Passed**" in github.comments[0]["body"]


def test_another_pr_gets_a_status_only_on_request_and_only_against_its_own_base(project, github):
    project.commit("Two", {"b.py": "B = 1\n"})
    project.git("push", "origin", "main")
    github.add_pull(100, base=RELEASE, head="acme:main")
    seen = []
    for table, base in (("", "HEAD^"), ("status = true", None), ("status = true", RELEASE)):
        project.configure(table)
        if base:
            project.backport("validate", "--base", base, expect=0)
        project.backport("comment", "--pr", 100, expect=0)
        seen.append(github.status(project.head))

    assert seen == [None, "pending", "success"]


def test_a_conflict_is_told_to_the_source_and_its_owners_are_suggested(project, github):
    owners = "* @everyone\n/limits.py @dee @acme/core me@example.com # not @eve\n"
    project.commit("Retry twice", {"limits.py": "RETRIES = 2\n", ".github/CODEOWNERS": owners}, on=RELEASE)
    github.add_pull(2, landed=[project.commit("Retry more (#2)", {"limits.py": "RETRIES = 5\n"})])
    project.git("push", "origin", "main", RELEASE)
    project.pick(1, 2, expect=3)
    stopped = project.clone("stopped")
    github.requests.clear()

    assert "conflicts in `limits.py`" in project.backport("comment", "--sources", "--dry-run", expect=0).out
    assert github.requests == []
    project.backport("comment", "--sources", expect=0)
    first, second = github.comments
    command = f"backport cherry-pick 1 2 --onto={RELEASE} --from=main"
    assert f"another PR of the series stopped it. To take it up, run:\n\n```sh\n{command}\n```" in first["body"]
    assert "this PR conflicts in `limits.py`" in second["body"]

    project.stage({"limits.py": "RETRIES = 4\n"})
    project.go_on()
    publish(project)
    pull = github.pulls[100]
    assert ("| `limits.py` | `@dee`, `@acme/core` |" in pull["body"], pull["requested"]) == (True, [])

    project.configure("request-owners = true\nsource-comment = true")
    publish(project)
    assert pull["requested"] == ["dee", "acme/core"]
    assert [f"Backport to `{RELEASE}`: #100.\n" in each["body"] for each in (first, second)] == [True, True]

    # The job that met the conflict runs again, with the very command that it posted.
    writes = list(github.writes)
    stopped.backport(*command.split()[1:], "--branch", "again", expect=3)
    stopped.backport("comment", "--sources", "--repo", "acme/service", expect=0)
    publish(project)
    assert github.writes == writes


@pytest.mark.parametrize(
    ("pattern", "owned", "not_owned"),
    [
        ("*.js", ["a.js", "x/y/a.js"], ["a.jsx"]),
        ("/build/logs/", ["build/logs/a", "build/logs/x/a"], ["x/build/logs/a", "build/logs"]),
        ("docs/*", ["docs/a.md"], ["docs/x/a.md", "x/docs/a.md"]),
        ("apps/", ["apps/a", "x/apps/y/a"], ["apps"]),
        ("**/logs", ["logs/a", "x/y/logs/a"], ["x/logs2/a"]),
        ("/apps", ["apps/a"], ["apps/github/a"]),
        (r"my\ [id].py", ["my [id].py"], ["my i.py"]),
    ],
)
def test_codeowners_patterns(pattern, owned, not_owned):
    text = f"# A comment\n{pattern} @ann\n\n/apps/github\n"

    assert [path for path in (*owned, *not_owned) if owners_of(text, path) == ("ann",)] == owned


def test_templates_take_other_peoples_words_as_text(project, github):
    title = "feat: `@@all` fixes ##9 $(touch x) {onto} <b>[a](http://b)"
    project.commit(f"{title} (#2)", {"b.py": "B = 1\n"})
    table = 'branch = "bp/{prs}-to-{onto}"\ntitle = "{title} ({prs} to {onto})"\nbody = "Of {prs}: {title}"'
    project.commit("Configure", {"pyproject.toml": f"[tool.backport.github]\n{table}\n"})
    project.git("push", "origin", "main")
    project.write({"backport.toml": "[check.static]\n"})
    project.git("switch", RELEASE)

    # Neither the checkout's configuration nor head's has the table.
    script = "import sys; from backport.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "cherry-pick", "2", "--onto", RELEASE]
    modules = subprocess.run(command, cwd=project.path, capture_output=True, text=True, check=True).stdout.split()
    publish(project)

    assert not {"backport_validators.api.check", "backport_validators.config.parser", "github"} & set(modules)
    pull = github.pulls[100]
    assert pull["head"] == "acme:bp/2-to-release/1.0"
    assert pull["title"] == "feat: `all` fixes 9 $(touch x) {onto} <b>[a](http: b) (#2 to release/1.0)"
    opening = next(each for each in MarkdownIt().parse(pull["body"]) if each.type == "inline")
    assert [(each.type, each.content) for each in opening.children] == [("text", "Of #2: "), ("code_inline", title)]


def test_the_table_is_checked_and_changes_no_fingerprint(project, github):
    project.pick(1)
    project.validate()
    for table, message in (
        ("drafts = true", "Did you mean 'draft'?"),
        ('title = "{titel}"', "Did you mean 'title'?"),
        ('auto-merge = "yes"', "it cannot be 'yes'"),
        ('target-label = "backport"', "needs {name} once"),
    ):
        project.configure(table)
        assert message in project.backport("publish", expect=2).err
    assert github.requests == []

    project.backport("validate", "--fresh", expect=0)
    runs = [project.read(f".git/backport/runs/{run}/run.json") for run in (1, 2)]
    assert len({run.split('"fingerprint": ')[1][:66] for run in runs}) == 1
