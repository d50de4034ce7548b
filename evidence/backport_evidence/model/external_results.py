"""Results that other CI systems produced. They are shown, and never judged."""

from collections import Counter
from typing import Literal

from msgspec import Struct

ImportedOutcome = Literal["failed", "pending", "passed", "skipped"]
OUTCOMES: tuple[ImportedOutcome, ...] = ("failed", "pending", "passed", "skipped")


class ExternalResult(Struct, frozen=True):
    id: str
    outcome: ImportedOutcome
    detail: str = ""
    url: str = ""


class ExternalResults(Struct, frozen=True):
    """What one source says of one commit."""

    source: str
    kind: Literal["junit", "github"]
    commit: str
    results: tuple[ExternalResult, ...]

    @property
    def tally(self) -> dict[ImportedOutcome, int]:
        counts = Counter(result.outcome for result in self.results)
        return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}
