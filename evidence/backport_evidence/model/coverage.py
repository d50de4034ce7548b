"""The code that a series changes, and the probes which tell whether it ran.

A probe is a number within one file on head. N stands for the running of line N, -N for a call of the function that
starts on line N, and 0 for the loading of the file.
"""

from collections.abc import Iterable

from msgspec import Struct

LOADED = 0
Probes = dict[str, tuple[int, ...]]  # by path


class ChangedStatement(Struct, frozen=True, array_like=True):
    line: int  # the first that changed; for a deletion, the one after it
    text: tuple[str, ...]  # of its changed lines; empty for a deletion
    probes: tuple[int, ...]  # Any one shows that it ran.

    @property
    def size(self) -> int:
        return len(self.text) or 1


class ChangedFile(Struct, frozen=True, omit_defaults=True):
    """What one step of the series changes in a file that is neither prose nor a test."""

    path: str
    statements: tuple[ChangedStatement, ...] = ()
    opaque: bool = False  # No probe can see the change, as in C, a data file or a compiled kernel.
    acts_on_import: bool = False  # It changes a value that is set on import, which a test may use without running it.


class LinesRun(Struct, frozen=True, omit_defaults=True):
    """The changed code that ran in whatever passed."""

    seen: Probes = {}
    assumed: Probes = {}  # These may have run where we could not look. An opaque file has only LOADED.

    def __or__(self, other: "LinesRun") -> "LinesRun":
        return LinesRun(_union(self.seen, other.seen), _union(self.assumed, other.assumed))

    def __bool__(self) -> bool:
        return bool(self.seen or self.assumed)


def assuming_all(files: Iterable[ChangedFile]) -> LinesRun:
    """Returns what a pass stands for where nothing at all could be recorded."""
    lines = LinesRun()
    for file in files:
        probes = [probe for statement in file.statements for probe in statement.probes]
        lines |= LinesRun(assumed={file.path: (*probes, LOADED) if file.opaque else tuple(probes)})
    return lines


def _union(first: Probes, second: Probes) -> Probes:
    return {path: tuple(sorted({*first.get(path, ()), *second.get(path, ())})) for path in first | second}
