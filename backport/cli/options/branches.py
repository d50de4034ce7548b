"""The options of the commands that compare a whole release with its source branch."""

import click

from backport.analysis.already_applied.detector import MOST_COMMITS
from backport.cli.options import option_group
from backport.git.branches import Branches, Tip
from backport_evidence.errors import RefusedError

INCOMPLETE = f"Older commits were not read: the clone is shallow, or a branch has {MOST_COMMITS:,} or more of its own."
branch_options = option_group(
    click.option("--onto", metavar="BRANCH", required=True, help="The release: a branch or a tag."),
    click.option(
        "--from", "source", metavar="BRANCH", help="Where PRs land. Default: the remote's HEAD, main or master."
    ),
    click.option("--remote", metavar="NAME", help="The remote that they land on."),
)


def require_branches(branches: Branches, onto: str, source: str | None) -> tuple[Tip, Tip]:
    """Returns the source branch and the release."""
    target = branches.require_release(onto, "--onto")
    main = branches.require_source(source)
    if main.name == target.name:
        raise RefusedError(f"{target.name} is both source and target.", hint="Check --onto, or give --from.")
    return branches.published(main), target
