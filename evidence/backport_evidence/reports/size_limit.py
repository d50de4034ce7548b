"""How much a Markdown report shows, and how it is made to fit."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from backport_evidence.reports.escaping import table

# Safe for both a comment and a PR's body.
GITHUB_LIMIT = 65_536


class DetailLevel(Struct, frozen=True):
    rows: int  # in a table of picks, conflicts or findings that need attention
    extras: int  # in a table of what is only good to know
    outputs: int  # logs and diffs
    output_lines: int
    width: int  # of a title, a reason or a note's line

    @property
    def reduced(self) -> bool:
        return self != _LEVELS[0]


_LEVELS = (
    DetailLevel(rows=100_000, extras=200, outputs=20, output_lines=80, width=300),
    DetailLevel(rows=100_000, extras=40, outputs=8, output_lines=30, width=200),
    DetailLevel(rows=100_000, extras=0, outputs=2, output_lines=15, width=100),
    *(DetailLevel(rows, extras=0, outputs=0, output_lines=0, width=0) for rows in (100_000, 800, 400, 200, 50, 10, 0)),
)


def fit(render: Callable[[DetailLevel], str], limit: int | None) -> str:
    """The most detailed rendering within `limit` characters, or else the shortest."""
    text = ""
    for level in _LEVELS:
        text = render(level)
        if limit is None or len(text) <= limit:
            break
    return text


def capped_table(headers: Sequence[str], rows: Sequence[Sequence[str]], most: int, total: int | None = None) -> str:
    """`total` is for a caller that has formatted only the first `most` rows."""
    extra = (len(rows) if total is None else total) - most
    shown = [table(headers, rows[:most])] if most else []
    left_out = [f"{extra} not listed here."] if extra > 0 else []
    return "\n\n".join(shown + left_out)
