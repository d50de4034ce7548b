"""Opens a PR for each release that a merged PR asks for.

It pushes before anything is validated, since a second pick would make other ids. So the job that posts needs only
results from the one that ran the code.
"""

from backport.action import slash_command
from backport.action.backporter import Backporter
from backport.action.clone import own_clone
from backport.action.configuration import merged_configuration
from backport.action.inputs import ActionInputs
from backport.action.triggers import Triggers
from backport.action.workflow_commands import Workflow
from backport.forge.connection import Connection, Destination
from backport.forge.settings import load_settings
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import BackportError, ExitCode, RefusedError


def pick(inputs: ActionInputs, workflow: Workflow) -> int:
    """Backports to each target, and outputs the PRs that wait for evidence. One that fails does not stop the rest."""
    waiting: list[dict[str, object]] = []
    try:
        if inputs.resolve == "verified":
            raise RefusedError(
                "`resolve: verified` runs the project's code, which this job must not, since it holds a write token.",
                hint="Use `resolve: auto`, whose result the validate job tests, or verify the pick in a clone.",
            )
        with own_clone() as repository:
            connection = Connection(repository, Branches(repository), Destination())
            try:
                code = _backport_all(inputs, workflow, repository, connection, waiting)
            except BackportError as error:
                workflow.fail(str(error), error.hint)
                code = error.exit_code
            if inputs.event.comment and inputs.command is not None:
                slash_command.reply(connection.client, inputs.number, inputs.event.comment.id, workflow.notes)
    finally:
        workflow.output("backports", waiting)
    return code


def _backport_all(
    inputs: ActionInputs,
    workflow: Workflow,
    repository: Repository,
    connection: Connection,
    waiting: list[dict[str, object]],
) -> ExitCode:
    """Adds to `waiting` as it goes, so that what was published is validated even if something later fails."""
    code = ExitCode.OK
    with merged_configuration(repository, inputs.default_branch) as config:
        settings = load_settings(repository, repository.head(), None, config)
        for pull, targets in Triggers(inputs, workflow, repository, connection, settings).requests():
            for onto in targets:
                try:
                    waiting += Backporter(inputs, workflow, repository, config, pull).backport(onto)
                except BackportError as error:
                    workflow.fail(f"{onto}: {error}", error.hint)
                    code = max(code, error.exit_code)
    return code
