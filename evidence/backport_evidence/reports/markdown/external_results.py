"""Writes the Markdown section about the results of other CI systems."""

from collections.abc import Iterator, Sequence

from backport_evidence.model.external_results import OUTCOMES, ExternalResult, ExternalResults
from backport_evidence.reports.escaping import code, folded, prose
from backport_evidence.reports.size_limit import DetailLevel, capped_table
from backport_evidence.text import count


def imported_warnings(imported: Sequence[ExternalResults]) -> list[str]:
    failed = sum(batch.tally.get("failed", 0) for batch in imported)
    return [f"Other CI reports {count(failed, 'failure')}, listed under Imported results."] if failed else []


def imported_counts(imported: ExternalResults) -> str:
    return ", ".join(f"{number} {outcome}" for outcome, number in imported.tally.items()) or "none"


def imported_section(imported: Sequence[ExternalResults], detail: DetailLevel) -> Iterator[str]:
    if not imported:
        return
    yield "### Imported results"
    yield "Other CI produced these. They were not compared with base, and do not count towards the verdict."
    sources = [(code(batch.source), batch.commit[:8], imported_counts(batch)) for batch in imported]
    yield capped_table(("Imported from", "Commit", "Results"), sources, detail.rows)
    listed = [(batch, result) for batch in imported for result in batch.results]
    listed.sort(key=lambda pair: OUTCOMES.index(pair[1].outcome))
    if unsettled := [(batch, result) for batch, result in listed if result.outcome in ("failed", "pending")]:
        # Our own findings have the first claim to the room.
        yield _table(unsettled, min(detail.rows, max(detail.extras, 10)), detail)
    checks = [(batch, result) for batch, result in listed[len(unsettled) :] if batch.kind == "github"]
    if checks and detail.extras:
        title = f"Imported checks that passed or were skipped ({len(checks)})"
        yield folded(title, _table(checks, detail.extras, detail))


def _table(listed: Sequence[tuple[ExternalResults, ExternalResult]], most: int, detail: DetailLevel) -> str:
    rows = []
    for batch, result in listed[:most]:
        text = f"{detail.code(result.detail)} {prose(result.url)}".strip() if detail.width else ""
        rows.append((result.outcome, code(batch.source), code(result.id), text))
    return capped_table(("Imported result", "From", "Test or check", "Detail"), rows, most, len(listed))
