"""What each part of the `compatibility` check reports."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from backport_validators.system.git_trees import Change


class Severity(Enum):
    NOTE = auto()  # It is only listed.
    CHANGED = auto()  # A promise has changed, perhaps on purpose. It is a warning, unless the check is `strict`.
    BROKEN = auto()  # It cannot work, and blocks.
    UNCHECKED = auto()  # Something could not be looked at. It is a warning, unless the check is `strict`.
    SKIPPED = auto()  # The same, for what is usual in some projects. It is only listed.
    NOT_RUN = auto()  # The same, for what the user has asked for. It blocks.


class Incompatibility(NamedTuple):
    """One thing that a series changes or breaks for the release's users."""

    id: str  # what `accept` calls it, such as "shop.total(currency)" or "--port"
    severity: Severity
    detail: str
    paths: tuple[str, ...]  # the changed files that may have caused it
    output: str = ""


# A part of the check that reads only commits, so that it can be asked about any step of the series.
Search = Callable[[Change], Iterable[Incompatibility]]
