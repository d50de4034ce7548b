"""The options that plan, cherry-pick and refresh share."""

import sys
from contextlib import AbstractContextManager
from functools import wraps
from typing import TYPE_CHECKING, Any, get_args

import click

from backport.cli.options import Command, option_group
from backport.git.repository import Repository
from backport.picking.request import PickArguments, PickOptions, PickTargets
from backport.record.state import Agent, Resolve, load_state
from backport.verifying.permission import Permission, allow_project_code
from backport_validators.system.durations import seconds

if TYPE_CHECKING:
    from backport_validators.workspace.executor import Progress


def _duration(text: str) -> float:
    return seconds(float(text) if text.isdecimal() else text)


_AT_A_CONFLICT = (
    "At a conflict: suggest a resolution (the default), commit it unreviewed, "
    "commit one only if the pick's own tests prove it, or offer none."
)
_resolve_options = option_group(
    click.option("--resolve", type=click.Choice(get_args(Resolve)), help=_AT_A_CONFLICT),
    click.option("--resolver", metavar="COMMAND", help="A merge tool to ask first: 'PROGRAM %O %A %B'."),
    click.option("--agent", metavar="COMMAND", help="A program to resolve each conflicted pick; its answer is tested."),
    click.option("--agent-tries", metavar="N", type=click.IntRange(min=1), help="How often to ask it. Default: 3."),
    click.option("--agent-timeout", metavar="TIME", type=_duration, help="The limit for each try. Default: 15m."),
)
_source_options = option_group(
    click.argument("refs", metavar="[REF]...", nargs=-1),
    click.option("--label", "labels", metavar="NAME", multiple=True, help="Take the merged PRs with every such label."),
    click.option("--milestone", metavar="TITLE", help="Take the merged PRs of this milestone, in merge order."),
    click.option("--from", "source", metavar="BRANCH", help="Where PRs landed. Default: the remote's default branch."),
    click.option("--remote", metavar="NAME", help="The remote that they landed on. Default: upstream, else origin."),
    click.option("--allow-unmerged", is_flag=True, help="Pick what is not merged yet; the report says so."),
)


def resolve_options(command: Command) -> Command:
    """Adds the options for conflicts. The command gets `resolve`, `resolver` and an `agent` that holds its limits."""

    @wraps(command)
    def bundled(agent: str | None, agent_tries: int | None, agent_timeout: float | None, **given: Any) -> Any:
        if agent is None and (agent_tries or agent_timeout):
            raise click.UsageError("--agent-tries and --agent-timeout go with --agent.")
        if agent is None:
            return command(agent=None, **given)
        if not agent.strip():
            raise click.UsageError("--agent needs a command, which gets the brief on its standard input.")
        if given["resolve"] in ("auto", "none"):
            raise click.UsageError(
                f"--agent commits only what tests verify, so leave out --resolve {given['resolve']}."
            )
        usual = Agent(agent)
        return command(agent=Agent(agent, agent_tries or usual.tries, agent_timeout or usual.timeout), **given)

    return _resolve_options(bundled)


def may_run_project_code(repository: Repository) -> AbstractContextManager[None]:
    """Lets the picks within it carry out --resolve verified and --agent."""

    def show_progress() -> AbstractContextManager["Progress"]:
        from backport.cli.ui import progress  # It is slow to import.

        return progress.show_progress()

    return allow_project_code(Permission(repository, show_progress))


def pick_options(command: Command) -> Command:
    """Adds the options of `plan` and `cherry-pick`.

    The command gets these, and any of its own that are fields of the two, as a PickArguments and a PickOptions.
    """

    @wraps(command)
    def bundled(**given: Any) -> Any:
        asked = PickArguments(**{name: given.pop(name) for name in PickArguments._fields})
        options = PickOptions(**{name: given.pop(name) for name in PickOptions._fields if name in given})
        return command(asked, options, **given)

    return _source_options(resolve_options(bundled))


def require_usable_arguments(asked: PickArguments, command: str) -> None:
    filtered = asked.labels or asked.milestone is not None
    if "" in (*asked.labels, asked.milestone):
        raise click.UsageError("--label and --milestone cannot be empty.")
    if asked.refs and filtered:
        raise click.UsageError("Name the PRs, or give --label or --milestone, but not both.")
    if not (asked.refs or filtered or (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())):
        raise click.UsageError(f"Name the PRs to pick: backport {command} 12 15 --onto release/1.0")


def require_usable_resolver(options: PickOptions) -> None:
    if options.resolver is None:
        return
    if options.resolve == "none":
        raise click.UsageError("--resolver has nothing to do with --resolve none.")
    from backport.resolving.external_command import check_resolver

    check_resolver(options.resolver)


def find_targets(repository: Repository, asked: PickArguments, options: PickOptions) -> PickTargets:
    """Decides which REFs go where. The slow search for PRs is imported only if the command line leaves that open."""
    if asked.refs and asked.onto:
        return PickTargets(dict.fromkeys(asked.onto, asked.refs))
    if asked.refs and (branch := repository.branch()) and load_state(repository, branch):
        return PickTargets({}, asked.refs)
    from backport.cli.options.pr_prompt import choose

    return choose(repository, asked, options)
