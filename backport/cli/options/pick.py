"""The options that plan, cherry-pick and refresh share."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, get_args

import click

from backport.git.repository import Repository
from backport.picking.request import PickOptions
from backport.record.state import Resolve, load_state

_Command = TypeVar("_Command", bound=Callable[..., object])


class PickArguments(NamedTuple):
    refs: Sequence[str]
    onto: Sequence[str]
    labels: Sequence[str]
    milestone: str | None

    def require_usable(self, command: str) -> None:
        filtered = self.labels or self.milestone is not None
        if "" in (*self.labels, self.milestone):
            raise click.UsageError("--label and --milestone cannot be empty.")
        if self.refs and filtered:
            raise click.UsageError("Name the PRs, or give --label or --milestone, but not both.")
        if not (self.refs or filtered or (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())):
            raise click.UsageError(f"Name the PRs to pick: backport {command} 12 15 --onto release/1.0")


class PickTargets(NamedTuple):
    by_target: dict[str, Sequence[str]]  # the REFs for each new backport
    here: Sequence[str] = ()  # or those to append to the current one


def wanted(repository: Repository, asked: PickArguments, options: PickOptions) -> PickTargets:
    if asked.refs and asked.onto:
        return PickTargets(dict.fromkeys(asked.onto, asked.refs))
    if asked.refs and (branch := repository.branch()) and load_state(repository, branch):
        return PickTargets({}, asked.refs)
    from backport.cli.options.pr_prompt import choose

    return choose(repository, asked, options)


def choosing_options(command: _Command) -> _Command:
    for option in (
        click.option("--milestone", metavar="TITLE", help="Take the merged PRs of this milestone, in merge order."),
        click.option(
            "--label", "labels", metavar="NAME", multiple=True, help="Take the merged PRs that have every such label."
        ),
    ):
        command = option(command)
    return command


def source_options(command: _Command) -> _Command:
    for option in (
        click.option("--allow-unmerged", is_flag=True, help="Pick what is not merged yet; the report says so."),
        click.option(
            "--remote", metavar="NAME", help="The remote that they landed on. Default: upstream, else origin."
        ),
        click.option(
            "--from", "source", metavar="BRANCH", help="Where the PRs landed. Default: the remote's default branch."
        ),
    ):
        command = option(command)
    return command


def resolve_options(command: _Command) -> _Command:
    modes = "At a conflict: suggest a resolution (the default), commit it unreviewed, or offer none."
    for option in (
        click.option("--resolver", metavar="COMMAND", help="A merge tool to ask first: 'PROGRAM %O %A %B'."),
        click.option("--resolve", type=click.Choice(get_args(Resolve)), help=modes),
    ):
        command = option(command)
    return command


def require_usable_resolver(options: PickOptions) -> None:
    if options.resolver is None:
        return
    if options.resolve == "none":
        raise click.UsageError("--resolver has nothing to do with --resolve none.")
    from backport.resolving.external_command import check_resolver

    check_resolver(options.resolver)
