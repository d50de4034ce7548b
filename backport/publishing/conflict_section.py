"""Writes the part of a PR's body that hands a conflict to someone else."""

from collections.abc import Iterator

from backport_evidence.model.backport import Backport, Conflict
from backport_evidence.reports.escaping import code, fence, prose
from backport_evidence.reports.size_limit import DetailLevel
from backport_evidence.text import count, excerpt


def take_over_command(number: int | None, *, signoff: bool = False) -> str:
    return f"backport checkout {number or 'THIS-PR'}{' --signoff' if signoff else ''}"


def conflict_section(backport: Backport, command: str, detail: DetailLevel) -> Iterator[str]:
    stop = backport.stopped_at
    if stop is None:
        return
    yield "### This backport needs a person"
    yield (
        f"{stop.label} conflicts in {count(len(stop.conflicts), 'file')}. The branch holds only the picks before it, "
        "and no conflict markers. To take it over, run this in a clone:"
    )
    yield fence(command, "sh")
    yield "That stops at the conflict, and says how to go on. Then run `backport validate` and `backport publish`."
    causes = list(dict.fromkeys(cause for conflict in stop.conflicts for cause in conflict.caused_by))[: detail.rows]
    lines = []
    for cause in causes:
        where = "only on the release" if cause.on_release else "not on the release"
        title = detail.code(cause.title.removesuffix(f" ({cause.label})"))
        lines.append(f"- {cause.label} is {where}{f': {title}' if title else ''}")
    if lines:
        yield "**Why it conflicts**"
        yield "\n".join(lines)
    for conflict in stop.conflicts[: detail.outputs]:
        yield from _suggestion(conflict, detail)


def _suggestion(conflict: Conflict, detail: DetailLevel) -> Iterator[str]:
    path, suggestion = code(conflict.path), conflict.suggestion
    if suggestion is None:
        if conflict.why_none:
            yield f"**No suggestion** for {path}: {prose(conflict.why_none, detail.width)}"
        return
    yield f"**Suggested** for {path} ({prose(suggestion.rule)} rule, {suggestion.confidence} confidence, not applied):"
    if suggestion.diff:
        yield fence(excerpt(suggestion.diff, detail.output_lines, detail.width), "diff")
    elif not suggestion.left_out:
        yield "Keep the release's side of each conflict."
    yield from (prose(sentence, detail.width) for sentence in suggestion.left_out[: detail.outputs])
