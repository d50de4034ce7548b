"""Runs the checks on the backport in the workspace, and writes a bundle. It has no token."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from backport.action.configuration import merged_configuration
from backport.action.inputs import ActionInputs
from backport.action.workflow_commands import Workflow
from backport.cli.main import invoke
from backport.git.repository import Repository
from backport.record.reader import require_current
from backport.validating.evidence import series_evidence
from backport_evidence.errors import ExitCode, RefusedError
from backport_evidence.storage.bundle import Bundle
from backport_evidence.verdicts.diff_coverage import with_diff_coverage
from backport_validators.system.env_vars import TOKEN_VARIABLES
from backport_validators.system.git_trees import Tree

_CREDENTIALS = re.compile(r"http\.(.*\.)?extraheader=\s*authorization|(remote|url)\..*://[^/]*:[^/]*@", re.IGNORECASE)


def validate(inputs: ActionInputs, workflow: Workflow) -> int:
    repository = Repository(Path.cwd())
    _require_no_credentials(repository)
    _require_whole_head(repository, inputs)
    current = require_current(repository, hint="Give actions/checkout the backport's head as `ref`.")
    file = inputs.folder / "bundle.zip"
    with merged_configuration(repository, current.backport.onto, inputs.default_branch) as config:
        # A runner that is used again holds results that other PRs' code could write to.
        options = [f"--config={config}", "--in-force", f"--shard={inputs.shard}", f"--export={file}"]
        options += inputs.serve_options
        code = invoke(["validate", "--fresh", *options, *(["--install"] if inputs.install else [])])
    run = Bundle(file.name, file).record.run
    evidence = series_evidence(repository, current)
    evidence = replace(evidence, run=run if run.is_partial else with_diff_coverage(run, evidence.notes))
    workflow.show(evidence, Tree(repository.git, current.backport.head).files)
    own = (finding for result in run.results if not result.pending_on for finding in result.findings)
    if any(finding.blocks for finding in own):
        return code
    if code:  # This job has no token to read waivers with, and sees no other job's results.
        workflow.tell(
            "This job leaves the verdict to `post`: another job or a waiver may make up for what did not run."
        )
    return ExitCode.OK


def _require_no_credentials(repository: Repository) -> None:
    """Refuses a job that has a token at all, since the checks could read it from this process."""
    if any(_CREDENTIALS.match(f"{key}={value}") for key, value in repository.config.items()):
        raise RefusedError(
            "git's credentials are kept in this job, where the PR's code could read them.",
            hint="Give actions/checkout `persist-credentials: false`.",
        )
    if tokens := [name for name in TOKEN_VARIABLES if os.environ.get(name)]:
        raise RefusedError(
            f"{tokens[0]} is set in this job, where the PR's code could read it.",
            hint="Take it out of the `env` of the workflow, the job and the step.",
        )


def _require_whole_head(repository: Repository, inputs: ActionInputs) -> None:
    if repository.shallow_commits():
        raise RefusedError("The checkout lacks the history.", hint="Give actions/checkout `fetch-depth: 0`.")
    pull = inputs.event.pull_request
    if pull and pull.number == inputs.number and pull.head.sha != repository.head():
        raise RefusedError(
            f"The checkout is not the head of #{pull.number}.",
            hint="Give actions/checkout that commit as `ref`, or name the backport with the input `pr`.",
        )
