"""Judges how the longest prompt that a model accepts, or its cap on images, has moved."""

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Verdict
from backport_evidence.text import count
from backport_evidence.verdicts.pass_fail import judge


class Limit(Struct, frozen=True):
    size: int
    unit: str  # "token", "word" or "image"
    exact: bool  # If not, this is the largest size that was tried, and it was accepted.

    def __str__(self) -> str:
        return count(self.size, self.unit) if self.exact else f"none up to {count(self.size, self.unit)}"


def judge_limit(check: str, base: Observation | None, head: Observation) -> Finding:
    """Compares the limits where both sides have one for their sample, and otherwise only their outcomes."""
    finding = judge(check, base, head)
    if base is None or base.sample is None or head.sample is None:
        return finding
    before, after = base.sample, head.sample
    if before == after:
        return replace(finding, detail=f"The limit is {after} on both sides. {finding.detail}".strip())
    finding = replace(finding, detail=f"The limit moved from {before} to {after}. {finding.detail}".strip())
    if after.size >= before.size or finding.verdict.blocks:
        return finding
    # A first limit mends silent truncation, but it also turns away prompts that used to be served.
    return replace(finding, verdict=Verdict.REGRESSED) if before.exact else replace(finding, warning=True)
