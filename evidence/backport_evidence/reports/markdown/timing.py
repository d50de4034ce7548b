"""Writes the Markdown tables of `perf` checks, with a row for each metric and stage."""

from collections.abc import Iterator

from backport_evidence.model.run import Run
from backport_evidence.model.timing import Timing
from backport_evidence.reports import timing_summary as words
from backport_evidence.reports.escaping import code
from backport_evidence.reports.size_limit import DetailLevel, capped_table

_NOT_BLOCKING = ("passed", None)
_HEADERS = ("Measured", "Base", "Head", "Change", "Worse by", "Added to the total", "Bound", "Verdict")


def timing_sections(run: Run, detail: DetailLevel) -> Iterator[str]:
    timed = [finding for finding in run.findings if finding.timings][: detail.extras]
    if timed:
        yield "### Performance"
    for finding in timed:
        effort = words.effort(finding.timings[0])
        yield f"{code(finding.check)}: typical values of {effort}, with {words.CONFIDENCE} confidence intervals."
        worst_first = sorted(finding.timings, key=lambda timing: timing.verdict in _NOT_BLOCKING)
        yield capped_table(_HEADERS, [_row(timing) for timing in worst_first], detail.extras)


def _row(timing: Timing) -> tuple[str, ...]:
    bounds = [] if timing.bound is None else [words.percentage(timing.bound - 1)]
    if timing.share_bound is not None:
        bounds.append(f"{words.percentage(timing.share_bound)} of the total")
    medians = [words.quantity(median, timing.unit) for median in timing.typical] if timing.pairs else ["", ""]
    return (
        code(timing.name),
        *medians,
        words.change(timing),
        words.span(timing.ratio, 1) if timing.ratio else "",
        words.span(timing.share, 0) if timing.share else "",
        ", ".join(bounds),
        (timing.verdict or "") if timing.verdict in _NOT_BLOCKING else f"**{timing.verdict}**",
    )
