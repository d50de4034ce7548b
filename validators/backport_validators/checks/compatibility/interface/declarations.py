"""The flags, variables and routes that are found in source code."""

from typing import NamedTuple

from backport_validators.checks.compatibility.interface.values import Value


class Command(NamedTuple):
    """The parser or the function that a flag belongs to."""

    path: str
    place: str  # its function and its variable, which tell it from the others in the file
    words: str = ""  # what the user types for a subcommand, such as "bench serve"
    is_shared: bool = False  # It is a helper or a parent, which adds its flags to commands that are made elsewhere.


class Declaration(NamedTuple):
    names: tuple[str, ...]  # with its aliases. There is none if only running the code would tell.
    path: str
    command: Command | None = None
    default: Value | None = None  # None if it is not known
    choices: frozenset[str] | None = None  # None if they are not known, and empty if any value will do
    required: bool = False


# A name, and its declarations on base and on head. The first is None for a new one, the second for one that is gone.
Pair = tuple[str, Declaration | None, Declaration | None]
