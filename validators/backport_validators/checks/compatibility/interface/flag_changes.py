"""Pairs each flag of base with what it has become on head."""

from collections.abc import Callable, Iterator, Sequence

from backport_validators.checks.compatibility.interface.argparse_flags import argparse_flags
from backport_validators.checks.compatibility.interface.click_flags import click_flags
from backport_validators.checks.compatibility.interface.declarations import Command, Declaration, Pair
from backport_validators.checks.compatibility.interface.modules import Module


def flags(module: Module) -> list[Declaration]:
    """Returns flags, "<positional>" arguments and subcommands. Each command also declares the name "" for itself."""
    return [*argparse_flags(module), *click_flags(module)]


def flag_pairs(
    base: Sequence[Declaration], head: Sequence[Declaration], newly_uses: Callable[[str, Command], bool]
) -> Iterator[Pair]:
    """`newly_uses` tells whether the file at a path has begun to use a shared command."""
    before = {(flag.command, name): flag for flag in base for name in flag.names}
    after = {(flag.command, name): flag for flag in head for name in flag.names}
    commands_before, commands_after = {command for command, _ in before}, {command for command, _ in after}
    paired = set()
    for (command, name), old in before.items():
        if not name or command is None:
            continue
        new = after.get((command, name))
        for (other, other_name), candidate in after.items() if new is None else ():
            if other is None or (other_name != name and not name[0] == other_name[:1] == "<"):
                continue
            if (other, other_name) in before:
                is_same = other_name == name and other.is_shared and newly_uses(old.path, other)
            else:
                is_same = other == command or (other_name == name and _may_move(command, other, commands_after))
            if is_same and (new is None or other.words == command.words):
                new = candidate
        paired.add(new)
        # Where a whole subcommand is gone, that says it all.
        if new or not command.words or any(other and other.words == command.words for other in commands_after):
            yield name, old, new
    for new in head:
        if new.names and new not in paired and new.command in commands_before:
            yield max(new.names, key=len), None, new


def _may_move(old: Command, new: Command, remaining: set[Command | None]) -> bool:
    """Whether a flag that left one command and came to another can still be given in the same way."""
    if old.is_shared or new.is_shared:
        return True
    return old not in remaining and (old.words == new.words or not old.words or not new.words)
