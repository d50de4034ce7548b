import contextlib
import io
import json
import os
import re
from dataclasses import dataclass
from itertools import count
from unittest import mock

import pytest

from backport.action.steps import run
from support.fake_github import SLUG, WORKFLOW_TOKEN
from support.repo import RELEASE

OTHER = "release/2.0"
# It fails for a file that says so, and in a job whose checks can reach the runner's files or a token.
CHECKS = """
diff-coverage = "off"
files = ["checks/"]
[check.gate]
kind = "command"
run = "checks/gate"
"""
GATE = """\
#!/bin/sh
touch "$HOME/ran"
! env | grep -E '^GITHUB_(ENV|OUTPUT|STEP_SUMMARY)=|token-of' && ! grep -h BROKEN *.py
"""


@dataclass
class Step:
    code: int
    log: str
    summary: str
    outputs: dict

    @property
    def commands(self):
        """The lines that the runner would obey."""
        first, *lines = re.split(r"[\r\n]", self.log)
        resumed = lines.index(f"::{first.removeprefix('::stop-commands::')}::")
        return [line for line in lines[resumed + 1 :] if line]


class Runner:
    """Starts each step as action.yml does, in a job of its own, and carries the artifacts between them."""

    def __init__(self, repo, github, folder):
        self.repo, self.github, self.folder, self._jobs = repo, github, folder, count()

    def merge(self, number, files, labels, title="A change"):
        landed = self.repo.commit(f"{title} (#{number})", files)
        self.repo.git("push", "origin", "--all")
        self.github.add_pull(number, title=title, landed=[landed], labels=labels)

    def event(self, number, action="closed"):
        pull = self.github.pulls[number]
        shown = {"number": number, "title": pull["title"], "merged": bool(pull["landed"])}
        shown |= {"labels": [{"name": each} for each in pull["labels"]], "head": {"sha": self.github.tip(pull["head"])}}
        return {"action": action, "pull_request": shown}

    def artifacts(self, number):
        return self.folder / f"artifacts-{number}"

    def workspace(self, head):
        clone = self.github.origin.clone(f"workspace-{next(self._jobs)}")
        clone.git("checkout", "--detach", head)
        return clone

    def variables(self, step, event, folder, **inputs):
        job = self.folder / f"job-{next(self._jobs)}"
        job.mkdir()
        folder.mkdir(parents=True, exist_ok=True)
        (job / "event").write_text(json.dumps(event | {"repository": {"default_branch": "main"}}))
        inputs = {"step": step, "folder": folder, "token": "" if step == "validate" else WORKFLOW_TOKEN} | inputs
        return (
            {"GITHUB_SERVER_URL": "https://github.test", "GITHUB_REPOSITORY": SLUG, "GITHUB_EVENT_PATH": f"{job}/event"}
            | {f"GITHUB_{name}": str(job / name) for name in ("STEP_SUMMARY", "OUTPUT", "ENV")}
            | {f"INPUT_{name.upper()}": str(value) for name, value in inputs.items()}
        )

    def step(self, step, event, folder, cwd, expect, **inputs):
        variables = self.variables(step, event, folder, **inputs)
        log = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
        with mock.patch.dict(os.environ, variables), contextlib.chdir(cwd), contextlib.redirect_stdout(log):
            code = run()
        text = log.buffer.getvalue().decode()
        assert code == expect, text
        with open(variables["GITHUB_STEP_SUMMARY"]) as summary, open(variables["GITHUB_OUTPUT"], "a+") as output:
            output.seek(0)
            outputs = {name: json.loads(value) for name, _, value in (line.partition("=") for line in output)}
            return Step(code, text, summary.read(), outputs)

    def pick(self, event, expect=0, **inputs):
        return self.step("pick", event, self.folder, self.folder, expect, **inputs)

    def validate(self, backport, event, expect=0, workspace=None, **inputs):
        folder = self.artifacts(backport["pr"]) / inputs.get("shard", "1/1").replace("/", "-")
        workspace = workspace or self.workspace(backport["head"])
        return self.step("validate", event, folder, workspace.path, expect, pr=backport["pr"], **inputs)

    def post(self, backport, event, expect=0, **inputs):
        folder = self.artifacts(backport["pr"])
        return self.step("post", event, folder, self.folder, expect, pr=backport["pr"], **inputs)


@pytest.fixture
def runner(repo, github, tmp_path, monkeypatch):
    """There are two releases, and only main has the configuration."""
    monkeypatch.delenv("GITHUB_TOKEN")
    repo.git("branch", OTHER, RELEASE)
    repo.write({"checks/gate": GATE})
    (repo.path / "checks/gate").chmod(0o755)
    repo.git("add", "checks")
    repo.commit("Configure", {"backport.toml": CHECKS})
    (tmp_path / "runner").mkdir()
    return Runner(repo, github, tmp_path / "runner")
