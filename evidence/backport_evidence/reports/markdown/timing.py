"""The Markdown tables of `perf` checks: a row for each metric and stage."""

from collections.abc import Iterator

from backport_evidence.model.run import Run, Verdict
from backport_evidence.model.timing import Timing
from backport_evidence.reports import timing_summary as words
from backport_evidence.reports.escaping import code
from backport_evidence.reports.size_limit import DetailLevel, capped_table
from backport_evidence.verdicts.timing import ERROR

_HEADERS = ("Measured", "Base", "Head", "Change", "Worse by", "Added to the total", "Bound", "Verdict")


def timing_sections(run: Run, detail: DetailLevel) -> Iterator[str]:
    timed = [finding for finding in run.findings if finding.timings][: detail.extras]
    if timed:
        yield "### Performance"
    for finding in timed:
        effort = words.effort(finding.timings[0])
        yield f"{code(finding.check)}: medians of {effort}, with {words.percentage(1 - ERROR)} confidence intervals."
        worst_first = sorted(finding.timings, key=lambda each: not _blocks(each))
        yield capped_table(_HEADERS, [_row(each) for each in worst_first], detail.extras)


def _row(timing: Timing) -> tuple[str, ...]:
    bounds = [] if timing.bound is None else [words.percentage(timing.bound - 1)]
    bounds += [] if timing.share_bound is None else [f"{words.percentage(timing.share_bound)} of the total"]
    return (
        code(timing.name),
        *((words.quantity(each, timing.unit) for each in timing.medians) if timing.pairs else ("", "")),
        words.change(timing),
        words.span(timing.ratio, 1) if timing.ratio else "",
        words.span(timing.share, 0) if timing.share else "",
        ", ".join(bounds),
        f"**{timing.verdict}**" if _blocks(timing) else timing.verdict or "",
    )


def _blocks(timing: Timing) -> bool:
    return timing.verdict is not None and Verdict(timing.verdict).blocks
