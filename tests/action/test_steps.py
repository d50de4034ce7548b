"""The Action's entry point, on events, against the fake GitHub and real remotes."""

import os
import re
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest

from backport.action.workflow_commands import Workflow
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import CheckResult, ComparedCommits, Environment, Finding, PlannedCheck, Run, Verdict
from support.fake_github import Fault
from support.repo import RELEASE

pytestmark = pytest.mark.slow

OTHER = "release/2.0"
ONE, BOTH = [f"backport {RELEASE}"], [f"backport {RELEASE}", "bug", f"backport {OTHER}"]


def everything(github):
    return deepcopy((github.pulls, github.comments, github.statuses, github.writes, github.origin.git("branch", "-v")))


def comments(github, number):
    return [each["body"] for each in github.comments if each["pr"] == number]


def test_a_merged_labelled_pr_becomes_two_backports_and_a_rerun_changes_nothing(runner, github):
    runner.merge(1, {"a.py": "A = 1\n"}, BOTH)
    event, ran = runner.event(1), Path.home() / "ran"

    backports = runner.pick(event).outputs["backports"]

    assert [github.pulls[each["pr"]]["base"] for each in backports] == [RELEASE, OTHER]
    assert [github.status(each["head"]) for each in backports] == ["pending", "pending"]
    assert not ran.exists()
    for backport in backports:
        assert "**Passed**" in runner.validate(backport, event).summary
        ran.unlink()
        posted = runner.post(backport, event)
        (evidence,) = comments(github, backport["pr"])
        assert "**Passed**: nothing regressed in 3 checks" in evidence
        assert "**Passed**" in posted.summary
        assert github.tip(github.pulls[backport["pr"]]["head"]) == backport["head"]
        assert github.status(backport["head"]) == "success"
        assert "<html" in (runner.artifacts(backport["pr"]) / "report.html").read_text()
        assert not ran.exists()
    (links,) = comments(github, 1)
    assert f"`{RELEASE}`: #100" in links
    assert f"`{OTHER}`: #101" in links

    before = everything(github)
    again = runner.pick(event)
    assert again.outputs == {"backports": []}
    assert again.summary.count("has passed already") == 2
    assert "<https://github.test/acme/service/pull/101>" in again.summary
    assert everything(github) == before


def test_it_signs_off_and_checks_a_server(runner, github, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    server = (Path(__file__).parents[1] / "support/chat_server.py").read_text()
    repo.commit("Serve", {"server.py": server}, on=RELEASE)
    runner.merge(1, {"a.py": "A = 1\n"}, ONE)
    event, serve = runner.event(1), "\r\npython server.py {port}\r\n"

    (backport,) = runner.pick(event, signoff="true").outputs["backports"]
    runner.validate(backport, event, serve=serve)

    assert "\nSigned-off-by: github-actions[bot] <" in github.origin.git("log", "-1", "--format=%B", backport["head"])
    assert "another configuration" in runner.post(backport, event, expect=2).summary
    assert "nothing regressed in 4 checks" in runner.post(backport, event, serve=serve).summary
    assert github.status(backport["head"]) == "success"


def test_events_that_ask_for_nothing(runner, github):
    runner.merge(1, {"a.py": "A = 1\n"}, ["bug", "backport main"])
    github.add_pull(2, labels=ONE, state="closed")

    assert "has no label of the form" in runner.pick(runner.event(1)).summary
    unmerged = runner.pick(runner.event(2))
    assert (unmerged.outputs, unmerged.commands) == (
        {"backports": []},
        ["::notice ::#2 is not merged, so there is nothing to backport."],
    )
    assert "not about a PR" in runner.pick({}, expect=2).summary
    assert "An input is wrong" in runner.pick({}, expect=2, pr="1; id").summary
    assert "token" in runner.pick({}, expect=2, pr=1, token="").summary
    assert not github.writes


def test_a_label_after_the_merge_a_cut_run_a_moved_release_and_a_closed_backport(runner, github, repo):
    runner.merge(1, {"a.py": "A = 1\n"}, ONE)
    event = runner.event(1, "labeled")
    github.faults = [Fault("POST .*/pulls$", 403)]
    assert runner.pick(event, expect=5).outputs == {"backports": []}
    pushed = github.tip(f"acme:backport/{RELEASE}/1")

    (backport,) = runner.pick(event).outputs["backports"]
    assert backport["head"] == pushed

    runner.validate(backport, event)
    moved = repo.commit("Move on", {"b.py": "B = 1\n"}, on=RELEASE)
    repo.git("push", "origin", RELEASE)
    assert "stale" in runner.post(backport, event, expect=4).summary
    assert github.status(pushed) == "pending"

    (refreshed,) = runner.pick(event).outputs["backports"]
    assert (refreshed["pr"], github.origin.git("rev-parse", f"{refreshed['head']}^")) == (100, moved)
    assert f"is about {pushed[:8]}" in runner.post(refreshed, event, expect=2).summary
    assert github.status(refreshed["head"]) == "pending"

    github.pulls[100]["state"] = "closed"
    later = runner.pick({}, pr=1, onto=f"{OTHER} {RELEASE}")
    assert "Reopen it" in later.summary
    assert [github.pulls[each["pr"]]["base"] for each in later.outputs["backports"]] == [OTHER]


def test_a_conflict_an_unknown_target_and_hostile_text_stop_no_other_target(runner, github, repo):
    repo.commit("Retry twice", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    title = '::error::x ##[error]y $(touch ~/owned) `id` <img src=x> @all "%0A'
    labels = ["backport release/9", "backport --upload-pack=id", "backport $(touch${IFS}~/owned)<b>%0A::x::", *BOTH]
    runner.merge(1, {"limits.py": "RETRIES = 5\n"}, labels, title)

    step = runner.pick(runner.event(1), expect=3)

    (backport,) = step.outputs["backports"]
    assert github.pulls[backport["pr"]]["base"] == OTHER
    assert [re.match(r"::(\w+) ::(.{12})", each).groups() for each in step.commands] == [
        ("error", "release/9: T"),
        ("error", "$(touch${IFS"),
        ("error", "release/1.0:"),
        ("notice", "The backport"),
    ]
    assert "<b>%250A" in step.commands[1]
    assert "#1 conflicts in limits.py" in step.commands[2]
    assert not re.search("<img|<b>|@all", re.sub(r"(`+).+?\1", "", step.summary))
    assert "<img" in step.summary
    assert f"backport cherry-pick 1 --onto={RELEASE}" in comments(github, 1)[0]
    assert not github.tip(f"acme:backport/{RELEASE}/1")
    assert not (Path.home() / "owned").exists()


def test_a_conflict_becomes_a_draft_that_a_rerun_completes_and_then_leaves_alone(runner, github, repo):
    repo.commit("Retry twice", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    runner.merge(1, {"limits.py": "RETRIES = 5\n"}, ONE)
    event, branch = runner.event(1), f"acme:backport/{RELEASE}/1"
    for request in ("POST .*/pulls$", "POST .*/comments$"):
        github.faults = [Fault(request, 403)]
        runner.pick(event, expect=5, with_conflict="true")

    step = runner.pick(event, with_conflict="true")

    assert (step.outputs, "backport checkout 100" in step.summary) == ({"backports": []}, True)
    assert (github.status(github.tip(branch)), github.pulls[100]["draft"]) == ("failure", True)
    assert "backport checkout 100" in comments(github, 1)[0]
    before = everything(github)
    runner.pick(event, with_conflict="true")
    assert everything(github) == before


def test_a_pr_chooses_neither_its_checks_nor_what_runs_beside_the_token(runner, github, repo):
    runner.merge(1, {"a.py": "A = 1\n"}, ONE)
    (backport,) = runner.pick(runner.event(1)).outputs["backports"]
    author, branch = runner.workspace(backport["head"]), f"backport/{RELEASE}/1"
    own = '[check.gate]\nkind = "command"\nrun = "true"\n[github]\nstatus = false\n'
    author.write({"hooks/post-checkout": "#!/bin/sh\ntouch ~/owned\n"})
    (author.path / "hooks/post-checkout").chmod(0o755)
    author.git("add", "hooks")
    files = {"a.py": "A = 1  # BROKEN\n", "backport.toml": own, "checks/gate": "", "backport/__init__.py": "1 / 0\n"}
    backport["head"] = author.commit("Mine", files)
    author.git("push", "origin", f"HEAD:refs/heads/{branch}")
    event = runner.event(100, "synchronize")

    # As action.yml starts it, in a checkout that has a package of our name.
    variables = runner.variables("validate", event, runner.artifacts(100) / "a", shard="2/2")
    command = [sys.executable, "-I", "-m", "backport.action"]
    done = subprocess.run(command, cwd=author.path, env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "\n::error title=regressed in gate::" in done.stdout

    repo.git("config", "--global", "core.hooksPath", "hooks")
    posted = runner.post(backport, event, expect=1)
    assert github.status(backport["head"]) == "failure"
    assert "::warning title=not-run in static::" in "".join(posted.commands)
    assert not (Path.home() / "owned").exists()

    before = everything(github)
    (runner.artifacts(100) / "bundle.zip").write_text("no zip")
    assert "not a sound bundle" in runner.post(backport, event, expect=2).summary
    assert "No job has left a bundle" in runner.post({"pr": 7}, event, expect=4).summary
    github.pulls[100]["base"] = OTHER
    assert "were picked onto" in runner.post(backport, event, expect=2).summary
    github.pulls[100]["base"] = RELEASE
    assert everything(github) == before

    repo.commit("Move on", {"b.py": "B = 1\n"}, on=RELEASE)
    repo.git("push", "origin", RELEASE)
    assert "needs a person" in runner.pick(runner.event(1), expect=2).summary
    assert github.tip(f"acme:{branch}") == backport["head"]


def test_validate_refuses_credentials_and_leaves_other_hardware_to_post(runner, github, repo, monkeypatch):
    needs = '[check.big]\nkind = "command"\nrun = "true"\nneeds = "npu"\n'
    repo.commit("Need hardware", {"backport.toml": needs})
    runner.merge(1, {"a.py": "A = 1\n"}, ONE)
    event = runner.event(1)
    (backport,) = runner.pick(event).outputs["backports"]
    workspace = runner.workspace(backport["head"])

    def refusal(event=event):
        return runner.validate(backport, event, expect=2, workspace=workspace).summary

    for key, value in (
        ("http.https://github.test/.extraheader", "AUTHORIZATION: basic eA=="),
        ("remote.origin.pushurl", "https://x-access-token:secret@github.test/a/b"),
    ):
        workspace.git("config", key, value)
        assert "persist-credentials" in refusal()
        workspace.git("config", "--unset", key)
    with monkeypatch.context() as patch:
        patch.setenv("GH_TOKEN", "some-token")
        assert "is set in this job" in refusal()
    assert "not the head" in refusal({"pull_request": {"number": 100, "head": {"sha": repo.head}}})

    assert "**Incomplete**" in runner.validate(backport, event, workspace=workspace).summary
    runner.post(backport, event, expect=4)
    assert github.status(backport["head"]) == "pending"


def test_a_huge_run_fits_the_summary_and_its_ids_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    name = "t,:.py::test[\n::set-output name=a::b\r%0A]"
    findings = tuple(Finding("unit", f"{name}{n}", Verdict.FAILED, "🐛" * 300) for n in range(1000))
    check = PlannedCheck("unit", "pytest", "")
    subject, environment = ComparedCommits("a" * 40, "b" * 40, "", ""), Environment("", "", "cpu", (), {})
    run = Run("1", "", subject, "", environment, (check,), (CheckResult(check, findings, "cpu"),))

    with Workflow() as workflow:
        workflow.show(Evidence(None, run), {"t,:.py"})

    summary = (tmp_path / "summary").read_bytes()
    assert len(summary) <= 2**20
    assert b"1000 failed" in summary
    annotations = capsys.readouterr().out.splitlines()[3:]
    start = "::error title=failed in unit,file=t%2C%3A.py::t,:.py::test[%0A::set-output name=a::b\\x0d%250A]"
    assert [each.startswith(start) for each in annotations] == [True] * 10


def test_the_job_with_the_write_token_refuses_to_verify(runner, github):
    runner.merge(1, {"a.py": "A = 1\n"}, ONE)
    before = everything(github)

    assert "holds a write token" in runner.pick(runner.event(1), expect=2, resolve="verified").log
    assert everything(github) == before
