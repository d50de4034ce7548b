"""Which PRs and releases a `cherry-pick` or `plan` is about."""

from collections.abc import Sequence
from typing import NamedTuple


class PickArguments(NamedTuple):
    """What the command line says, which may leave the PRs or the releases open."""

    refs: Sequence[str]
    onto: Sequence[str]
    labels: Sequence[str]
    milestone: str | None


class PickTargets(NamedTuple):
    by_target: dict[str, Sequence[str]]  # the REFs for each new backport
    here: Sequence[str] = ()  # or those to append to the current one
