"""action.yml and the example pipelines."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from backport.action.inputs import ActionInputs
from support.fake_github import TOKEN
from support.programs import program
from support.repo import RELEASE

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = {name: (ROOT / "examples/ci" / name).read_text() for name in ("backport.yml", "hardware.yml")}
PLACEHOLDER = "YOUR-ORG/backport@COMMIT"


def test_actionlint_accepts_the_workflows_and_the_steps_of_the_action(repo):
    # It checks a local action's inputs and outputs, but reads steps only in a workflow.
    files = {name: text.replace(PLACEHOLDER, "./") for name, text in WORKFLOWS.items()}
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    files["steps.yml"] = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}})
    repo.write({f".github/workflows/{name}": text for name, text in files.items()})
    repo.write({"action.yml": (ROOT / "action.yml").read_text()})
    repo.write({".github/actionlint.yaml": "self-hosted-runner: {labels: [gpu]}"})

    def lint():
        return subprocess.run([program("actionlint")], cwd=repo.path, capture_output=True, text=True)

    done = lint()
    assert (done.returncode, done.stdout) == (0, "")
    repo.write({".github/workflows/hardware.yml": files["hardware.yml"].replace("shard: $", "shards: $")})
    assert 'input "shards" is not defined' in lint().stdout


def test_no_job_has_both_the_code_and_a_write_token_and_no_script_has_an_expression():
    steps = list(ACTION["runs"]["steps"])
    given = {name.removeprefix("INPUT_").lower() for step in steps for name in step.get("env", ()) if "INPUT_" in name}
    declared = {name.replace("-", "_") for name in ACTION["inputs"]}
    assert (
        given == {*declared, "folder"} - {"python", "extras"} == {*ActionInputs.__struct_fields__, "token"} - {"event"}
    )
    for workflow in map(yaml.safe_load, WORKFLOWS.values()):
        assert workflow["permissions"] == {}
        assert "pull_request_target" not in workflow[True]  # YAML reads the key `on` as true.
        for name, job in workflow["jobs"].items():
            steps += job["steps"]
            if name == "validate":
                assert job["permissions"] == {"contents": "read"}
                assert job["steps"][0]["with"]["persist-credentials"] is False
            else:
                assert [(step["uses"], step["with"]["step"]) for step in job["steps"]] == [(PLACEHOLDER, name)]
    used = {step["uses"] for step in steps if "uses" in step} - {PLACEHOLDER}
    assert [re.sub("@[0-9a-f]{40}$", "", each) for each in sorted(used)] == [
        f"actions/{name}" for name in ("checkout", "download-artifact", "upload-artifact")
    ]
    assert not [step for step in steps if "${{" in step.get("run", "")]


def test_the_buildkite_scripts_post_the_evidence(runner, github, repo, tmp_path):
    """The scripts run as they are, but for the project's installation. A folder stands for the artifact store."""
    runner.merge(1, {"a.py": "A = 1\n"}, [f"backport {RELEASE}"])
    (backport,) = runner.pick(runner.event(1)).outputs["backports"]
    workspace = runner.workspace(backport["head"])
    agent = tmp_path / "home/buildkite-agent"
    agent.write_text('#!/bin/sh\nif [ "$1" = annotate ]; then cat > ~/annotation; else cp $3 "$4"; fi\n')
    agent.chmod(0o755)
    variables = os.environ | {"PATH": f"{agent.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    variables |= {"BUILDKITE_PARALLEL_JOB": "0", "BUILDKITE_PARALLEL_JOB_COUNT": "1", "BUILDKITE_PULL_REQUEST": "100"}
    cpu, _, post = yaml.safe_load((ROOT / "examples/ci/buildkite.yml").read_text())["steps"]

    for step, secrets in ((cpu, {}), (post, {"GITHUB_TOKEN": TOKEN, "GITHUB_REPOSITORY": "acme/service"})):
        script = "\n".join(line for line in step["command"].replace("$$", "$").split("\n") if "pip install" not in line)
        subprocess.run(["bash", "-ec", script], cwd=workspace.path, env=variables | secrets, check=True)

    assert github.status(backport["head"]) == "success"
    assert "**Passed**" in (tmp_path / "home/annotation").read_text()
