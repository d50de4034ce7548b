"""Arranges a run's checks and findings as rows, with a cell for each platform."""

from collections import Counter
from typing import NamedTuple

from backport_evidence.model.external_results import OUTCOMES, ExternalResult, ExternalResults
from backport_evidence.model.run import RANK, CheckResult, Finding, Run, Verdict
from backport_evidence.text import excerpt

_FLAGS = ("warning", "flaky", "quarantined", "unproven", "carried over")
# All outputs together, in characters. What blocks comes first, and so has the first claim.
_ROOM_FOR_OUTPUT = 4_000_000
_OUTPUT_LINES, _OUTPUT_WIDTH = 200, 500


class Cell(NamedTuple):
    result: CheckResult
    finding: Finding

    @property
    def flags(self) -> list[str]:
        finding = self.finding
        values = (finding.warning, finding.flaky, finding.quarantined, finding.unproven, self.result.carried_from)
        return [flag for flag, is_set in zip(_FLAGS, values, strict=True) if is_set]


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
        self.entries = sorted(entries, key=lambda entry: (*urgency(entry.finding), RANK[entry.finding.verdict]))
        self.timed = [entry for entry in self.entries if entry.finding.timings]
        by_test: dict[tuple[str, str], list[Cell]] = {}
        for entry in self.entries:  # A row stands where its worst finding would.
            by_test.setdefault((entry.result.check.label, entry.finding.id), []).append(entry)
        self.rows = []
        for (check, name), cells in by_test.items():
            tags = dict.fromkeys(tag for cell in cells for tag in (cell.finding.verdict, *cell.flags))
            self.rows.append(Row(check, name, cells, list(tags)))
        counts = Counter(tag for row in self.rows for tag in row.tags)
        self.tags = {tag: counts[tag] for tag in (*Verdict, *_FLAGS) if counts[tag]}
        self._room = _ROOM_FOR_OUTPUT

    def spend_on_output(self, finding: Finding) -> str:
        """Returns an excerpt of the finding's output, as long as the page has room for outputs."""
        if self._room <= 0:
            return "The report has no room for more output. `backport report --format json` has all of it."
        text = excerpt(finding.output, _OUTPUT_LINES, _OUTPUT_WIDTH)
        self._room -= len(text)
        return text


def urgency(finding: Finding | None) -> tuple[bool, bool]:
    """Returns a key that sorts what blocks first, and warnings next."""
    return (not finding.blocks, not finding.warning) if finding else (True, True)


def worst_first(imported: ExternalResults) -> list[ExternalResult]:
    return sorted(imported.results, key=lambda result: OUTCOMES.index(result.outcome))
