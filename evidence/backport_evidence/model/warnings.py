"""Warnings about a pick. Logic reads a warning's kind and fields, never its message.

To add one, add a `WarningKind` and its row in the manual, and attach it with `Step.with_warnings` in the sequencer.
"""

from enum import StrEnum

from msgspec import Struct


class WarningKind(StrEnum):
    """What a warning is about. The values are public, and docs/reference/warnings.md explains each."""

    UNMERGED = "unmerged"
    MERGED_SINCE = "merged-since"
    MERGED_DIFFERENTLY = "merged-differently"
    REVERTED = "reverted"
    FOLLOW_UP = "follow-up"
    UNCHECKED = "unchecked"
    DANGLING_IMPORT = "dangling-import"
    PREREQUISITES = "prerequisites"
    ORDER = "order"
    ASSUMED = "assumed"
    LEFT_OUT = "left-out"
    RESOLVER = "resolver"
    NOT_TAKEN = "not-taken"
    RESOLUTION_KEPT = "resolution-kept"
    RESOLUTION_DROPPED = "resolution-dropped"
    INCOMPLETE = "incomplete"
    PARTLY_APPLIED = "partly-applied"
    MENTIONED = "mentioned"
    CHANGED_SINCE = "changed-since"
    MAYBE_APPLIED = "maybe-applied"
    DISCARDED = "discarded"
    EXTRA_LINES = "extra-lines"
    MARKERS = "markers"
    LFS = "lfs"
    PARTIAL = "partial"
    EMPTIED = "emptied"
    UNDONE = "undone"
    PICKED_AS_ONE = "picked-as-one"
    MERGE_CHANGES = "merge-changes"
    MAYBE_REBASED = "maybe-rebased"
    NOT_VERIFIED = "not-verified"
    BROUGHT_ALONG = "brought-along"
    OUTSIDE_EDITS = "outside-edits"
    TESTS_CHANGED = "tests-changed"

    @classmethod
    def _missing_(cls, value: object) -> "WarningKind":
        """Accepts an unknown kind, because a later release may have written the record."""
        unknown = str.__new__(cls, value)
        unknown._name_, unknown._value_ = "UNKNOWN", str(value)
        return unknown


# These help a person at a conflict, and are dropped once the step is resolved or tried again.
ADVICE_KINDS = (
    *(WarningKind.MAYBE_APPLIED, WarningKind.CHANGED_SINCE, WarningKind.INCOMPLETE),
    *(WarningKind.DANGLING_IMPORT, WarningKind.NOT_TAKEN, WarningKind.NOT_VERIFIED),
)


class PickWarning(Struct, frozen=True, omit_defaults=True):
    """Something that a reviewer should know about a pick."""

    kind: WarningKind
    message: str
    settled_by: str | None = None  # the source commit that, once picked, leaves nothing to warn of
    path: str | None = None  # the file that uses a missing name, or that a resolution wrote
    offers_command: bool = False  # whether the message ends in a command that avoids the conflict
