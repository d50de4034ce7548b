"""Finds the PRs that were opened for a backport's branch."""

from collections.abc import Iterable

from backport.forge.connection import Connection
from backport.forge.model import Pull
from backport.publishing.pr_body import read_stack


def pulls_of_branch(connection: Connection, branch: str, onto: str | None) -> list[Pull]:
    """Returns the PRs from `branch`, newest first. With `onto`, only those that lead to that release."""
    pulls = connection.client.pulls_from(connection.pushed_slug, branch, onto)
    return [pull for pull in pulls if not onto or goes_to(pull, onto)]


def goes_to(pull: Pull, onto: str) -> bool:
    """Whether the PR leads to that release, directly or through the parts that it is stacked on."""
    return pull.base == onto or pull.base in read_stack(pull.body).branches


def first_open(pulls: Iterable[Pull]) -> Pull | None:
    return next((pull for pull in pulls if pull.open), None)
