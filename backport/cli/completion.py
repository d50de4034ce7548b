"""Completes the names of branches, remotes and checks in a shell. Only a shell's request imports this."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import BackportError
from backport_validators.config.files import config_files

Names = Callable[[Repository, click.Context], Iterable[str]]


def add_completions(command: click.Command) -> None:
    known: dict[str, Names] = {
        **dict.fromkeys(("--from", "--base", "--head"), lambda repository, _: Branches(repository).names),
        "--onto": lambda repository, _: {*Branches(repository).names, *Branches(repository).tags},
        "--since": lambda repository, _: Branches(repository).tags,
        **dict.fromkeys(("--remote", "--push-remote"), lambda repository, _: Branches(repository).remotes),
        "--only": _checks,
    }
    for parameter in command.params:
        if names := known.get(parameter.opts[0]):
            parameter.type = _Name(names)


class _Name(click.types.StringParamType):
    def __init__(self, names: Names) -> None:
        self._names = names

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        with suppress(BackportError):  # A message would land in the line that is being typed.
            names = sorted(set(self._names(Repository(Path.cwd()), ctx)))
            return [CompletionItem(name) for name in names if name.startswith(incomplete) and _is_plain(name)]
        return []


def _is_plain(name: str) -> bool:
    """Whether the name needs no quotes. click's script for bash adds none, and anyone can name a branch `a;b`."""
    return all(character.isalnum() or character in "/._-+@" for character in name)


def _checks(repository: Repository, context: click.Context) -> Iterable[str]:
    from backport_validators.config.parser import parse_config

    source = Branches(repository).default_source()
    commits = {"the source branch": source.commit} if source else {}
    tables = (file.table() for file in config_files(context.params.get("config"), repository.git, commits))
    return parse_config(next((table for table in tables if table is not None), {}), "", "cpu").checks
