"""Defines the exit codes, and errors that say what happened and what to do next."""

from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    REFUSED = 2
    CONFLICT = 3
    INCOMPLETE = 4
    EXTERNAL = 5
    BUG = 70
    INTERRUPTED = 130


class BackportError(Exception):
    """The base of our errors. The message says what happened, and `hint` what to do next."""

    exit_code = ExitCode.BUG

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class RefusedError(BackportError):
    """The usage, the configuration or the repository's state is wrong. Nothing was changed."""

    exit_code = ExitCode.REFUSED


class UnresolvedError(BackportError):
    """A conflict still needs a person."""

    exit_code = ExitCode.CONFLICT


class ExternalError(BackportError):
    """Something that we depend on failed."""

    exit_code = ExitCode.EXTERNAL


class GitError(ExternalError):
    """A git command failed."""


class GitHubError(ExternalError):
    """A request to GitHub, or to another forge, failed."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that suggests the nearest known word, with a space after it, or "" if none is near."""
    from difflib import get_close_matches
    from unicodedata import normalize

    known = list(known)
    nearest = get_close_matches(word, known, n=1) or get_close_matches(normalize("NFKC", word).lower(), known, n=1)
    return f"Did you mean '{nearest[0]}'? " if nearest else ""
