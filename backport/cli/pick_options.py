"""The options that plan, cherry-pick and refresh share."""

from collections.abc import Callable
from typing import TypeVar, get_args

import click

from backport.picking.requesting import Options
from backport.state import Resolve

_Command = TypeVar("_Command", bound=Callable[..., object])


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


def require_usable_resolver(options: Options) -> None:
    if options.resolver is None:
        return
    if options.resolve == "none":
        raise click.UsageError("--resolver has nothing to do with --resolve none.")
    from backport.resolving.resolver import check_resolver

    check_resolver(options.resolver)
