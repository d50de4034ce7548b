"""Runs the step that the workflow asks for."""

from backport.action.inputs import read_inputs
from backport.action.pick import pick
from backport.action.post import post
from backport.action.validate import validate
from backport.action.workflow_commands import Workflow
from backport.cli.main import handle_errors

_STEPS = {"pick": pick, "validate": validate, "post": post}


def run() -> int:
    with Workflow() as workflow:

        def step() -> int:
            inputs = read_inputs()
            return _STEPS[inputs.step](inputs, workflow)

        return handle_errors(step, workflow.fail)
