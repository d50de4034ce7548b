"""Runs the step that the workflow asks for."""

from backport.action.inputs import read_inputs
from backport.action.pick import pick
from backport.action.post import post
from backport.action.validate import validate
from backport.action.workflow_commands import Workflow
from backport.cli.main import guarded

_STEPS = {"pick": pick, "validate": validate, "post": post}


def run() -> int:
    with Workflow() as workflow:

        def step() -> int:
            job = read_inputs()
            return _STEPS[job.step](job, workflow)

        return guarded(step, workflow.fail)
