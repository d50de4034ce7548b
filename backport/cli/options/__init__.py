"""Options that several commands share, and the prompt that fills in missing ones."""

from collections.abc import Callable
from typing import Any

Command = Callable[..., Any]


def option_group(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Returns one decorator for several options, which the help lists in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
