"""Fits a Markdown report into a size limit by rendering it with less and less detail."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from backport_evidence.reports.escaping import code, table

# Safe for both a comment and a PR's body.
GITHUB_LIMIT = 65_536


class DetailLevel(Struct, frozen=True):
    """The most that a report shows of each thing."""

    rows: int  # in a table of picks, conflicts or findings that need attention
    extras: int  # in a table of what is only good to know
    outputs: int  # logs and diffs
    output_lines: int
    width: int  # of a title, a reason or a note's line

    @property
    def reduced(self) -> bool:
        return self != _LEVELS[0]

    def code(self, text: str) -> str:
        """Returns a title or a reason as a code span of this level's width, or "" if the level leaves them out."""
        return code(text, self.width) if self.width else ""


_LEVELS = (
    DetailLevel(rows=100_000, extras=200, outputs=20, output_lines=80, width=300),
    DetailLevel(rows=100_000, extras=40, outputs=8, output_lines=30, width=200),
    DetailLevel(rows=100_000, extras=0, outputs=2, output_lines=15, width=100),
    *(DetailLevel(rows, extras=0, outputs=0, output_lines=0, width=0) for rows in (100_000, 800, 400, 200, 50, 10, 0)),
)


def fit(render: Callable[[DetailLevel], str], limit: int | None) -> str:
    """Returns the most detailed rendering within `limit` characters, or else the shortest."""
    for level in _LEVELS:
        text = render(level)
        if limit is None or len(text) <= limit:
            break
    return text


def capped_table(headers: Sequence[str], rows: Sequence[Sequence[str]], most: int, total: int | None = None) -> str:
    """Returns a table of `most` rows and a count of the rest. Give `total` if `rows` is cut short already."""
    extra = (len(rows) if total is None else total) - most
    shown = [table(headers, rows[:most])] if most else []
    left_out = [f"{extra} not listed here."] if extra > 0 else []
    return "\n\n".join(shown + left_out)
