"""Judges how far each side pads the same prompt."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Measure, Observation, Verdict
from backport_evidence.verdicts.pass_fail import judge_comparison


class Encoding(Struct, frozen=True):
    """One call of a text encoder."""

    real: int
    padded: int
    seconds: float

    @property
    def padding(self) -> int:
        return self.padded - self.real

    def __str__(self) -> str:
        return f"{self.real} tokens in {self.padded}, {self.seconds * 1000:.3g} ms"


def judge_encodings(check: str, base: Observation | None, head: Observation, *, should_shrink: bool) -> Finding:
    """Judges two observations whose samples are the calls of the encoder."""

    def compare(before: Sequence[Encoding], after: Sequence[Encoding], finding: Finding) -> Finding:
        verdict, detail, measures = judge_padding(before, after, should_shrink=should_shrink)
        return replace(finding, verdict=verdict, detail=detail, measures=measures)

    return judge_comparison(check, base, head, compare)


def judge_padding(
    base: Sequence[Encoding], head: Sequence[Encoding], *, should_shrink: bool
) -> tuple[Verdict, str, tuple[Measure, ...]]:
    """Compares the padded lengths, which are exact. The times only show what the padding costs."""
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
