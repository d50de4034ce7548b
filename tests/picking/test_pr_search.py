"""Choosing by label, by milestone and from a list; and what a shell completes."""

import os
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from support.fake_github import Fault
from support.processes import BACKPORT
from support.repo import RELEASE

OTHER = "release/2.0"
DOWN = "\x1b[B"


@pytest.fixture
def labelled(repo, github):
    """Merged in the order 3, 1, 2, 4. This clone has not fetched the last."""
    repo.git("branch", OTHER)
    github.milestones[1] = "1.0.1"
    for day, (number, targets) in enumerate(((3, [RELEASE]), (1, [RELEASE, OTHER]), (2, []), (4, [OTHER])), 1):
        landed = repo.commit(f"Change (#{number})", {f"m{number}.py": f"M = {number}\n"})
        labels = [*(f"backport {each}" for each in targets), *["bug"] * (number != 1)]
        facts = {"title": f"Title {number}", "labels": labels, "milestone": 1, "merged_at": f"2026-01-0{day}T00:00:00Z"}
        github.add_pull(number, landed=[landed], **facts)
    repo.git("push", "origin", "--all")
    repo.git("reset", "--hard", "HEAD^")
    repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
    return repo


def series(result):
    documents = result.json.get("backports") or [result.json]
    return {each["onto"]: [pick["pr"] for pick in each["picks"]] for each in documents}


def test_labels_and_milestones_choose_prs_and_targets(labelled, github):
    def plan(*arguments):
        return labelled.backport("plan", *arguments, "--json", expect=0)

    before = labelled.snapshot()
    assert series(plan("--label", "bug", "--onto", RELEASE)) == {RELEASE: [3, 2, 4]}
    assert series(plan("--label", "bug", "--label", f"backport {OTHER}")) == {OTHER: [4]}
    assert series(plan("1")) == {RELEASE: [1], OTHER: [1]}
    planned = plan("--milestone", "1.0.1")
    assert "Left out. No label of the form 'backport {name}' is on #2." in planned.err
    assert f"Next: backport cherry-pick 1 4 --onto {OTHER}" in planned.err
    assert labelled.snapshot() == before

    picked = labelled.backport("cherry-pick", "--milestone", "1.0.1", "--json", expect=0)
    assert series(picked) == series(planned) == {RELEASE: [3, 1], OTHER: [1, 4]}

    labelled.git("switch", f"backport/{RELEASE}/3-1")
    assert series(plan("4")) == {RELEASE: [3, 1, 4]}
    assert series(plan("--label", f"backport {OTHER}")) == {OTHER: [1, 4]}
    assert series(labelled.backport("cherry-pick", "--label", "bug", "--json", expect=0)) == {RELEASE: [3, 1, 2, 4]}


def test_what_cannot_be_chosen_is_refused(labelled, github, monkeypatch):
    def refusal(*arguments):
        return labelled.backport("cherry-pick", *arguments, expect=2).err

    before = labelled.snapshot()
    assert "Name the PRs to pick" in refusal("--onto", RELEASE)
    assert "Name the PRs to pick" in labelled.backport("plan", expect=2).err
    assert "not both" in refusal("1", "--label", "bug")
    assert "cannot be empty" in refusal("--milestone", "")
    assert "is on #2, and this is not a backport branch" in refusal("1", "2")
    assert "Did you mean 'bug'?" in refusal("--label", "bugs")
    assert "No PR that was merged into release/2.0 has the label" in refusal("--label", "bug", "--from", OTHER)
    github.faults = [Fault(".", 403)]
    assert "the labels cannot be read" in refusal("1")
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "a token" in refusal("--label", "bug")
    assert "main is not a backport branch" in refusal("1")
    assert labelled.snapshot() == before


def terminal(repo, *arguments):
    variables = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = [*BACKPORT[1:], *arguments]
    return pexpect.spawn(BACKPORT[0], command, cwd=repo.path, env=variables, encoding="utf-8", timeout=120)


def ending(child):
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus


def test_the_list_from_the_local_history(diverged):
    diverged.commit("Add a (#1)", {"a.py": "A = 1\n"}, on=RELEASE)
    diverged.commit("Add \x1b]0;x\x07 d (#4)", {"d.py": "D = 1\n"})
    child = terminal(diverged, "cherry-pick", "--onto", RELEASE)
    child.expect_exact("Add \\x1b]0;x\\x07 d")
    child.expect("applied")
    assert child.before.count("missing") >= 1

    child.send(f"\t{DOWN}add C #3\t\r")

    assert ending(child) == 0
    assert diverged.branch == f"backport/{RELEASE}/3-4"


def test_the_list_from_github_and_leaving_it(labelled):
    child = terminal(labelled, "plan")
    child.expect("Title 4")
    child.expect(f"{OTHER}: missing")
    child.send("title 3\r")
    child.expect(f"Next: backport cherry-pick 3 --onto {RELEASE}")
    assert ending(child) == 0

    before = labelled.snapshot()
    child = terminal(labelled, "cherry-pick", "--onto", RELEASE)
    child.expect("Title 4")
    child.send("\tnothing like it\x1b")
    child.expect("Nothing was chosen")
    assert ending(child) == 2
    assert labelled.snapshot() == before


def test_completion_knows_branches_and_checks(labelled):
    labelled.git("branch", "-D", OTHER)
    labelled.git("branch", "release/$(id)")
    labelled.write({"backport.toml": '[check.smoke]\nkind = "command"\nrun = "true"\n', "bad.toml": "["})

    script = """eval "$(_BACKPORT_COMPLETE=bash_source backport)"
        offer() {
            COMP_WORDS=(backport "$@") COMP_CWORD=$# COMPREPLY=()
            _backport_completion backport; echo "${COMPREPLY[*]}"
        }
        offer cherry-pick 1 --onto rel; offer validate --only s; offer validate --config bad.toml --only ''"""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script], cwd=labelled.path, env=os.environ | path, capture_output=True, text=True
    )

    assert (done.stdout.split("\n"), done.stderr) == ([f"{RELEASE} {OTHER}", "smoke static", "", ""], "")
