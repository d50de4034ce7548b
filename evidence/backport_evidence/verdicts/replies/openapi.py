"""Compares the routes and fields that two servers describe."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.text import count, in_short
from backport_evidence.verdicts.replies.output import PartVerdict
from backport_evidence.verdicts.replies.output_findings import Accept, Judged, conclude


class Field(NamedTuple):
    required: bool
    default: Any


Description = dict[str, dict[str, Field]]  # by route, and then by a dotted path. A reply's paths begin with "reply."


def compare_descriptions(base: Description, head: Description, finding: Finding, accept: Accept) -> Finding:
    """Fills in `finding`. `accept` names a route or a field."""
    same = Judged(
        "", PartVerdict(Verdict.PASSED, f"Head describes base's {count(len(base), 'route')} and their fields.")
    )
    return conclude(finding, [*_changes(base, head), same], accept)


def _changes(base: Description, head: Description) -> Iterator[Judged]:
    for route, fields in base.items():
        if route not in head:
            yield Judged(route, PartVerdict(Verdict.REGRESSED, f"{route} is gone."))
            continue
        for name in {**fields, **head[route]}:
            parent, old, new = name.rpartition(".")[0], fields.get(name), head[route].get(name)
            if parent not in ("", "reply") and not (parent in fields and parent in head[route]):
                continue
            if new is None:
                yield Judged(name, PartVerdict(Verdict.REGRESSED, f"`{name}` of {route} is gone."))
            elif new.required and not (old and old.required):
                yield Judged(name, PartVerdict(Verdict.REGRESSED, f"`{name}` of {route} is now required."))
            elif old and old.default != new.default:
                detail = (
                    f"The default of `{name}` in {route} was {in_short(old.default)}, and is {in_short(new.default)}."
                )
                yield Judged(name, PartVerdict(Verdict.PASSED, detail, warning=True))
