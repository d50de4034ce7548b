"""Turns the verdicts on the parts and the fields of a result into the finding of an `output` check."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import RANK, Finding, Measure, Observation, Outcome, Verdict
from backport_evidence.text import first_few
from backport_evidence.verdicts.pass_fail import judge, judge_comparison
from backport_evidence.verdicts.replies.json_differences import Difference, Kind
from backport_evidence.verdicts.replies.output import OutputDistance, PartVerdict

Accept = str | Mapping[str, str] | None  # the reason for any change, or a reason for each path
_LISTED = 5
_MOST_IN_OUTPUT = 50


class Judged(NamedTuple):
    path: str
    result: PartVerdict


def judge_output(
    check: str,
    base: Observation | None,
    head: Observation,
    compare: Callable[[Any, Any, Finding], Finding],
    has_nan: Callable[[Any], bool],
) -> Finding:
    """Judges a request that may have failed on either side. One that only base fails is `fixed`."""
    finding, by_outcome = judge_comparison(check, base, head, compare), judge(check, base, head)
    if by_outcome.verdict is not Verdict.FIXED or base is None:
        return replace(finding, unproven=by_outcome.unproven) if finding.verdict is Verdict.PASSED else finding
    if base.outcome is Outcome.FAILED and base.sample is None:
        if has_nan(head.sample):
            return replace(by_outcome, verdict=Verdict.INCONCLUSIVE, detail=f"It holds NaN. {by_outcome.detail}")
        return replace(by_outcome, detail=f"It works, but base gives nothing to compare with. {by_outcome.detail}")
    if finding.verdict is Verdict.PASSED:
        return replace(finding, verdict=Verdict.FIXED, detail=f"{finding.detail} {by_outcome.detail}")
    return finding


def judge_differences(differences: Sequence[Difference]) -> Iterator[Judged]:
    for found in differences:
        if found.kind is Kind.CHANGED:
            yield Judged(found.path, PartVerdict(Verdict.REGRESSED, f"{found}."))
        elif found.kind is Kind.UNSTABLE:
            advice = "Check the seed and the temperature, or compare another `field`."
            yield Judged(found.path, PartVerdict(Verdict.INCONCLUSIVE, f"{found}. {advice}"))
        elif found.kind is not Kind.IGNORED:
            yield Judged(found.path, PartVerdict(Verdict.PASSED, f"{found}.", warning=found.kind is Kind.ADDED))
    ignored = [f"`{found.path}`" for found in differences if found.kind is Kind.IGNORED]
    detail = f"Ignored, since they vary by themselves: {first_few(ignored, _LISTED)}." if ignored else "Identical."
    yield Judged("", PartVerdict(Verdict.PASSED, detail, OutputDistance(identical=True)))


def part_differences(repeats: Sequence[Sequence[str]], head: Sequence[str]) -> Iterator[Difference]:
    """Compares the names of the parts. One more item of a list is a change, and any other new part is an addition."""
    known = dict.fromkeys(name for names in repeats for name in names)
    for name in known:
        if not all(name in names for names in repeats):
            yield Difference(name, Kind.UNSTABLE, "is in only some of base's results")
        elif name not in head:
            yield Difference(name, Kind.CHANGED, "is gone")
    lists = {re.sub(r"\d+", "", name) for name in known}
    for name in head:
        if name not in known:
            is_change = re.sub(r"\d+", "", name) in lists or name.endswith("(sound)")
            yield Difference(name, Kind.CHANGED if is_change else Kind.ADDED, "is new")


def judge_unpaired_parts(finding: Finding, offline: list[str], served: list[str]) -> Finding:
    """Returns the finding for a server and a pipeline that give different numbers of parts."""
    detail = f"Offline gives {', '.join(offline)}; served gives {', '.join(served)}."
    return replace(finding, verdict=Verdict.FAILED, detail=detail)


def conclude(finding: Finding, judged: Sequence[Judged], accept: Accept = None) -> Finding:
    """Fills in the finding from the worst verdicts, or else from the warnings, or from what is not identical."""
    results = [_excuse(entry, accept) for entry in judged]
    worst = min(results, key=_rank)
    details = list(dict.fromkeys(result.detail for result in results if _rank(result) == _rank(worst)))
    if worst.distance.identical:
        details = ["Identical."]
    most = _LISTED if worst.verdict is Verdict.REGRESSED or worst.warning else 1
    detail = " ".join(details[:most]) + (f" And {len(details) - most} more." if len(details) > most else "")
    lines = dict.fromkeys(result.detail for result in sorted(results, key=_rank))
    unlisted = [line for line in lines if line not in details[:most] and not line.endswith("Identical.")]
    gap = worst.distance
    figures = (("ssim", gap.ssim), ("psnr", gap.psnr), ("largest difference", gap.largest))
    measures = [Measure(label, None, value) for label, value in figures if value is not None and math.isfinite(value)]
    output = "\n".join([finding.output, *unlisted[:_MOST_IN_OUTPUT]])
    finding = replace(finding, verdict=worst.verdict, detail=detail, output=output, measures=tuple(measures))
    return replace(finding, warning=worst.warning)


def unneeded(accept: Accept, judged: Sequence[Judged]) -> list[str]:
    """Returns the paths in `accept` that excuse nothing. For a single reason, the path is ""."""
    reasons = {"": accept} if isinstance(accept, str) else accept or {}
    return [path for path in reasons if all(_excuse(entry, {path: "-"}) == entry.result for entry in judged)]


def _rank(result: PartVerdict) -> tuple[int, bool, bool]:
    return RANK[result.verdict], not result.warning, result.distance.identical


def _excuse(entry: Judged, accept: Accept) -> PartVerdict:
    """Lets an accepted change pass. It stays a warning, since the reason would excuse any later change as well."""
    result = entry.result
    for path, reason in ({"": accept} if isinstance(accept, str) else accept or {}).items():
        keys, found = path.split(".") if path else [], entry.path.removesuffix(" (sound)").split(".")
        covers = len(keys) <= len(found) and all(key in ("*", own) for key, own in zip(keys, found, strict=False))
        # Only a path excuses what cannot be judged, since a reason for everything would leave nothing checked.
        is_excusable = result.verdict is Verdict.REGRESSED or (path and result.verdict is Verdict.INCONCLUSIVE)
        if covers and (is_excusable or (path and result.warning)):
            return result._replace(verdict=Verdict.PASSED, warning=True, detail=f"Accepted: {reason} ({result.detail})")
    return result
