"""How the PRs' descriptions reach a check."""

import pytest

from backport_evidence.model.run import Observation, Outcome
from backport_validators.checks.command import CommandCheck
from support.fake_github import Fault

CONFIG = """
diff-coverage = "off"
[check.static]
enabled = false
[check.compatibility]
enabled = false
[check.reader]
kind = "command"
run = "true"
"""
MESSAGES = {"#1": "Add a (#1)\n\nIn the message.\n", "#2": "Add b (#2)\n\n\nMend b (#2)\n"}


@pytest.fixture
def seen(repo, monkeypatch):
    """The descriptions that a check was given, each time that it ran on head."""
    seen = []

    def observe(self, context, only=None):
        seen.append(dict(context.project.descriptions))
        return [Observation("it", Outcome.PASSED)]

    monkeypatch.setattr(CommandCheck, "reads_descriptions", True)
    monkeypatch.setattr(CommandCheck, "observe", observe)
    repo.commit("Add a (#1)\n\nIn the message.", {"a.txt": ""})
    repo.commit("Add b (#2)", {"b.txt": ""})
    repo.commit("Mend b (#2)", {"b.txt": "b"})
    repo.write({"backport.toml": CONFIG})
    return seen


def validate(repo):
    return repo.backport("validate", "--base", "HEAD~3", expect=0).out


def test_without_a_forge_the_messages_serve_and_nothing_is_said(repo, seen):
    assert "commit messages" not in validate(repo)
    assert seen == [MESSAGES]


@pytest.mark.parametrize(("token", "requests"), [(True, 1), (False, 2)])
def test_the_forge_adds_the_bodies_which_are_not_stored(repo, github, seen, monkeypatch, token, requests):
    github.add_pull(1, body="On the forge.")
    github.add_pull(2)
    if not token:
        monkeypatch.setattr("backport.forge.github.client.find_token", lambda address: None)

    assert "commit messages" not in validate(repo)

    assert seen[0]["#1"] == f"On the forge.\n\n{MESSAGES['#1']}"
    assert len(github.requests) == requests
    assert "On the forge" not in repo.read(next(repo.path.glob(".git/backport/runs/*/run.json")))


@pytest.mark.parametrize(("status", "reason"), [(0, "no usable answer"), (403, "answered 403")])
def test_a_forge_that_fails_is_a_warning(repo, github, seen, status, reason):
    github.faults.append(Fault("graphql", status, times=9))

    out = " ".join(validate(repo).split())

    assert "For #1 and 1 other PR, examples come from the commit messages alone" in out
    assert reason in out
    assert seen == [MESSAGES]


def test_an_unknown_pr_does_not_hide_the_others(repo, github, seen):
    github.add_pull(2, body="Second.")

    assert "For #1, examples come" in validate(repo)
    assert seen[0]["#2"].startswith("Second.")


def test_the_forge_is_not_asked_unless_a_check_reads_descriptions(repo, github, seen, monkeypatch):
    monkeypatch.setattr(CommandCheck, "reads_descriptions", False)

    validate(repo)

    assert (seen, github.requests) == ([{}], [])


def test_an_edited_example_makes_the_check_run_again(repo, github, seen):
    pull, other = github.add_pull(1, body="curl localhost/a"), github.add_pull(2)
    validate(repo)
    other["body"] = "Only prose."
    validate(repo)
    assert len(seen) == 1

    pull["body"] = "curl localhost/b"
    validate(repo)

    assert len(seen) == 2
