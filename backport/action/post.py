"""Joins the bundles, and posts the evidence. The PR's files and the bundles are data here: nothing in them is run."""

from backport.action.clone import own_clone
from backport.action.configuration import merged_configuration
from backport.action.inputs import ActionInputs
from backport.action.workflow_commands import Workflow
from backport.cli.main import invoke
from backport.forge.connection import Destination
from backport.publishing.checkout_pr import check_out
from backport.publishing.commenter import Commenter
from backport.publishing.publisher import PublishOptions
from backport_evidence.errors import ExitCode, RefusedError
from backport_evidence.verdicts.readiness import readiness
from backport_validators.system.git_trees import Tree


def post(inputs: ActionInputs, workflow: Workflow) -> int:
    """Merges the bundles and posts the result. A bundle that is refused stops it, because the rest might pass."""
    bundles = sorted(inputs.folder.rglob("bundle.zip"))
    if not bundles:
        workflow.fail(f"No job has left a bundle for #{inputs.number}.", "The log of `validate` says why.")
        return ExitCode.INCOMPLETE
    with own_clone() as repository:
        pull, (backport, *_) = check_out(repository, f"#{inputs.number}", Destination())
        # The commits name the release, and so the configuration; whoever pushed them chose that name.
        if backport.onto != pull.base:
            raise RefusedError(
                f"#{pull.number} goes to {pull.base}, but its commits were picked onto {backport.onto}.",
                hint="Change the PR's base, or validate and comment from a clone.",
            )
        with merged_configuration(repository, pull.base, inputs.default_branch) as config:
            invoke(["merge", f"--config={config}", "--in-force", *inputs.serve_options, "--", *map(str, bundles)])
        with merged_configuration(repository, inputs.default_branch) as config:
            published = Commenter(repository, PublishOptions(config=config), workflow).post(pull.number)
        evidence = published.evidence
        workflow.tell("The evidence is on the PR:", published.comment.url)
        workflow.show(evidence, Tree(repository.git, backport.head).files)
        invoke(["report", "--format=html", f"--output={inputs.folder / 'report.html'}"])
    if evidence.stale or not evidence.run:
        workflow.fail(f"The evidence is stale: {' and '.join(evidence.stale)}.", "Run all jobs again.")
        return ExitCode.INCOMPLETE
    return readiness(evidence).exit_code
