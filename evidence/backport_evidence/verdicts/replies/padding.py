"""Judges how far each side pads the same prompt."""

from collections.abc import Sequence

from backport_evidence.model.modules import Encoding
from backport_evidence.model.run import Measure, Verdict


def judge_padding(
    base: Sequence[Encoding], head: Sequence[Encoding], *, should_shrink: bool
) -> tuple[Verdict, str, tuple[Measure, ...]]:
    """Compares the padded lengths, which are exact. The times only show what the padding costs."""
    if len(base) != len(head):
        # A language model makes a call of one token for each that it writes, so those follow its answer's length.
        base, head = ([call for call in side if call.padded > 1] or side for side in (base, head))
    if len(base) != len(head):
        base, head = [_total(base)], [_total(head)]
    pairs = list(zip(base, head, strict=True))
    grown = [pair for pair in pairs if _pads_further(*pair)]
    shrunk = [pair for pair in pairs if _pads_further(*reversed(pair))]
    before, after = (grown or shrunk or pairs)[0]
    verdict = Verdict.REGRESSED if grown else Verdict.PASSED
    detail = f"Base: {before}. Head: {after}."
    if should_shrink and not grown and shrunk:
        verdict = Verdict.FIXED
    elif should_shrink and not grown and after.padding:
        verdict, detail = Verdict.FAILED, f"{detail} The series should pad it less."
    measures = (
        Measure("real tokens", before.real, after.real),
        Measure("padded length", before.padded, after.padded),
        Measure("encoder seconds", before.seconds, after.seconds),
    )
    return verdict, detail, measures


def _pads_further(short: Encoding, long: Encoding) -> bool:
    """Whether `long` is longer by padding, whatever its mask says. It is not if `short` was full, and so may be cut."""
    return long.padded > short.padded and (long.padding > short.padding or (short.padding > 0 and not long.padding))


def _total(calls: Sequence[Encoding]) -> Encoding:
    return Encoding(
        sum(call.real for call in calls), sum(call.padded for call in calls), sum(call.seconds for call in calls)
    )
