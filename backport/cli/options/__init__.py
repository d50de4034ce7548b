"""Options that several commands share, and the prompt that fills in missing ones."""

from collections.abc import Callable
from typing import Any

Command = Callable[..., Any]


def add_options(command: Command, *options: Callable[[Command], Command]) -> Command:
    """Decorates a command's function with these options, which the help then lists in this order."""
    for option in reversed(options):
        command = option(command)
    return command
