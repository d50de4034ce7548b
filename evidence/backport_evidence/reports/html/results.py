"""A run's checks and findings as rows, with a cell for each platform."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from backport_evidence.model.external_results import OUTCOMES, ExternalResult, ExternalResults
from backport_evidence.model.run import RANK, CheckResult, Finding, Run, Verdict
from backport_evidence.text import excerpt

_FLAGS = ("warning", "flaky", "quarantined", "unproven", "carried over")
# All outputs together, in characters. What blocks comes first, and so has the first claim.
_ROOM_FOR_OUTPUT = 4_000_000
_OUTPUT_LINES, _OUTPUT_WIDTH = 200, 500
_NO_ROOM = "The report has no room for more output. `backport report --format json` has all of it."


class Cell(NamedTuple):
    result: CheckResult
    finding: Finding

    @property
    def flags(self) -> list[str]:
        each = self.finding
        raised = (each.warning, each.flaky, each.quarantined, each.unproven, self.result.carried_from)
        return [flag for flag, is_raised in zip(_FLAGS, raised, strict=True) if is_raised]

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return not self.finding.blocks, not self.finding.warning, RANK[self.finding.verdict]


class Row(NamedTuple):
    check: str
    id: str
    entries: list[Cell]
    tags: list[str]  # what the verdict filter finds it by


class Results:
    def __init__(self, run: Run) -> None:
        self.platforms = run.platforms
        self.checks: dict[str, list[CheckResult]] = {}
        for result in run.results:
            self.checks.setdefault(result.check.label, []).append(result)
        entries = (Cell(result, finding) for result in run.results for finding in result.findings)
        self.entries = sorted(entries, key=lambda entry: entry.rank)
        self.rows = list(self._rows())
        self._room = _ROOM_FOR_OUTPUT

    @property
    def tags(self) -> dict[str, int]:
        counts = Counter(tag for row in self.rows for tag in row.tags)
        return {tag: counts[tag] for tag in (*Verdict, *_FLAGS) if counts[tag]}

    def spend_on_output(self, finding: Finding) -> str:
        if self._room <= 0:
            return _NO_ROOM
        text = excerpt(finding.output, _OUTPUT_LINES, _OUTPUT_WIDTH)
        self._room -= len(text)
        return text

    def _rows(self) -> Iterator[Row]:
        """A row stands where its worst finding would."""
        grouped: dict[tuple[str, str], list[Cell]] = {}
        for entry in self.entries:
            grouped.setdefault((entry.result.check.label, entry.finding.id), []).append(entry)
        for (check, name), entries in grouped.items():
            tags = dict.fromkeys(tag for entry in entries for tag in (entry.finding.verdict, *entry.flags))
            yield Row(check, name, entries, list(tags))


def worst_first(imported: ExternalResults) -> list[ExternalResult]:
    return sorted(imported.results, key=lambda result: OUTCOMES.index(result.outcome))
