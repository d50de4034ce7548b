"""The Markdown about other CI systems' results."""

from collections.abc import Iterator, Sequence

from backport_evidence.model.external_results import OUTCOMES, ExternalResult, ExternalResults
from backport_evidence.reports.escaping import code, folded, prose
from backport_evidence.reports.size_limit import DetailLevel, capped_table
from backport_evidence.text import count


def imported_warning(imported: Sequence[ExternalResults]) -> Iterator[str]:
    if failed := sum(each.tally.get("failed", 0) for each in imported):
        yield f"⚠️ Other CI reports {count(failed, 'failure')}, listed under Imported results."


def imported_counts(imported: ExternalResults) -> str:
    return ", ".join(f"{number} {outcome}" for outcome, number in imported.tally.items()) or "none"


def imported_sections(imported: Sequence[ExternalResults], detail: DetailLevel) -> Iterator[str]:
    if not imported:
        return
    yield "### Imported results"
    yield "Other CI produced these. They were not compared with base, and do not count towards the verdict."
    sources = [(code(each.source), each.commit[:8], imported_counts(each)) for each in imported]
    yield capped_table(("Imported from", "Commit", "Results"), sources, detail.rows)
    listed = [(each, result) for each in imported for result in each.results]
    listed.sort(key=lambda pair: OUTCOMES.index(pair[1].outcome))
    if open_ones := [pair for pair in listed if pair[1].outcome in ("failed", "pending")]:
        # Our own findings have the first claim to the room.
        yield _table(open_ones, min(detail.rows, max(detail.extras, 10)), detail)
    checks = [pair for pair in listed[len(open_ones) :] if pair[0].kind == "github"]
    if checks and detail.extras:
        yield folded(
            f"Imported checks that passed or were skipped ({len(checks)})", _table(checks, detail.extras, detail)
        )


def _table(listed: Sequence[tuple[ExternalResults, ExternalResult]], most: int, detail: DetailLevel) -> str:
    rows = [
        (
            result.outcome,
            code(imported.source),
            code(result.id),
            " ".join(filter(None, (code(result.detail, detail.width), prose(result.url)))) if detail.width else "",
        )
        for imported, result in listed[:most]
    ]
    return capped_table(("Imported result", "From", "Test or check", "Detail"), rows, most, len(listed))
