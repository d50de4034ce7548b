"""A pick beside its source, hunk by hunk."""

from typing import Literal

from msgspec import Struct

HunkState = Literal["same", "adapted", "dropped", "added"]


class Hunk(Struct, frozen=True, omit_defaults=True):
    """Changed lines without context. Each side has the number, from 1, that its first line has or would have.

    A change that has no lines, such as a new mode or binary content, has only its `heading`.
    """

    path: str
    old_start: int = 0
    new_start: int = 0
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    heading: str = ""  # the function that git names

    @property
    def lines(self) -> list[str]:
        """As a diff shows them."""
        return [*(f"-{line}" for line in self.removed), *(f"+{line}" for line in self.added)] or [f"({self.heading})"]


class HunkMatch(Struct, frozen=True, omit_defaults=True):
    """One change as the source makes it and as the pick does. Either may take several hunks for it, or none."""

    state: HunkState
    source: tuple[Hunk, ...] = ()
    pick: tuple[Hunk, ...] = ()

    @property
    def path(self) -> str:
        return (self.pick or self.source)[0].path
