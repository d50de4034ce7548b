"""Judges an `output` check by how far each part is from its reference, against stated bounds or base's own noise."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from backport_evidence.model.run import Verdict
from backport_evidence.verdicts.replies.json_differences import ROUNDING

# Customary bounds are no default: SSIM 0.94 and 28 dB pass a tiny model's video for another prompt.
# A run may stray this many times as far as the furthest two repeats did.
_MARGIN = 2
# Repeats that are further apart than this have too little in common to hold anything to.
_LEAST_SSIM = 0.9
_LARGEST_SHARE = 0.1
# Any noise at all can tip a few values over a rounding step.
_HIGHEST_PSNR = 70


class OutputDistance(Struct, frozen=True):
    """How far an output is from its reference."""

    identical: bool = False
    mismatch: str = ""  # Set when they differ in metadata, or in something that has no distance.
    ssim: float | None = None
    psnr: float | None = None
    worst_frame: int = 0
    largest: float | None = None  # of the differences between two tensors
    scale: float = 0.0  # the largest magnitude in the reference
    is_whole: bool = False  # Both tensors hold whole numbers, which do not round.

    @property
    def distance(self) -> float:
        if self.identical:
            return 0
        if self.mismatch:
            return math.inf
        return 1 - (self.ssim or 0) if self.largest is None else self.largest

    def __str__(self) -> str:
        if self.identical or self.mismatch:
            return self.mismatch or "identical"
        if self.largest is not None:
            return f"largest difference {self.largest:.3g}"
        if self.psnr == math.inf:
            return "The same in 8-bit colour"
        return f"SSIM {self.ssim:.4f}, PSNR {self.psnr:.1f} dB"


class Bounds(Struct, frozen=True):
    """How far an output may be from its reference. With none set, they must be identical."""

    ssim: float | None = None
    psnr: float | None = None
    rtol: float | None = None
    atol: float | None = None

    @property
    def for_pictures(self) -> bool:
        return self.ssim is not None or self.psnr is not None

    @property
    def for_tensors(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def admit_picture(self, gap: OutputDistance) -> bool:
        if gap.psnr == math.inf:  # Moving a layer to another device changes the last bits of a float, and no pixel.
            return True
        pairs = ((gap.ssim, self.ssim), (gap.psnr, self.psnr))
        return self.for_pictures and all(bound is None or (value or 0) >= bound for value, bound in pairs)

    def __str__(self) -> str:
        named = (("SSIM ≥", self.ssim), ("PSNR ≥", self.psnr), ("rtol", self.rtol), ("atol", self.atol))
        return ", ".join(f"{name} {value:.4g}" for name, value in named if value is not None)


def calibrate(repeats: Sequence[OutputDistance]) -> Bounds | None:
    """Derives bounds from the gaps between runs that should be equal. Returns None if those are too wide."""
    noisy = [gap for gap in repeats if not gap.identical]
    if not noisy:
        return Bounds()
    if any(gap.mismatch for gap in noisy):
        return None
    if noisy[0].largest is not None:
        within = all((gap.largest or 0) <= gap.scale * _LARGEST_SHARE for gap in noisy)
        return Bounds(rtol=0, atol=_MARGIN * max(gap.largest or 0 for gap in noisy)) if within else None
    ssim, psnr = min(gap.ssim or 0 for gap in noisy), min(gap.psnr or 0 for gap in noisy)
    if ssim < _LEAST_SSIM:
        return None
    # The filter gives six decimals.
    return Bounds(ssim=1 - _MARGIN * (1 - ssim) - 1e-6, psnr=min(psnr, _HIGHEST_PSNR) - 20 * math.log10(_MARGIN))


class ComparedPart(NamedTuple):
    """One image, video, tensor or text of a result, measured against its reference."""

    distance: OutputDistance
    noise: Sequence[OutputDistance]  # the distances between runs that should be equal
    stated: Bounds | None  # the configured bounds, if they apply to this kind of part
    is_data: bool  # It is text or JSON.
    has_nan: bool
    tensor_fault: Callable[[float, float], str | None]  # given rtol and atol, says which values break them


class PartVerdict(NamedTuple):
    verdict: Verdict
    detail: str
    distance: OutputDistance = OutputDistance()
    warning: bool = False


def judge_part(part: ComparedPart, noise_source: str = "base's repeats") -> PartVerdict:
    distance = part.distance
    if part.has_nan and not distance.mismatch:
        return PartVerdict(Verdict.INCONCLUSIVE, "Both hold NaN, so their likeness shows nothing.")
    if distance.identical:
        return PartVerdict(Verdict.PASSED, "Identical.", distance)
    bounds = part.stated or calibrate(part.noise)
    if bounds is None and (not distance.mismatch or any(repeat.mismatch for repeat in part.noise)):
        widest = max(part.noise, key=lambda repeat: repeat.distance)
        detail = f"{distance}, but {noise_source} are too far apart to judge by ({widest})."
        return PartVerdict(Verdict.INCONCLUSIVE, f"{detail} Check the seed, or state bounds.", distance)
    if bounds is None or distance.mismatch:
        return PartVerdict(Verdict.REGRESSED, f"{distance}." if part.is_data else f"Its {distance}.", distance)
    if distance.largest is None:
        within, found = bounds.admit_picture(distance), str(distance)
    else:
        fault = part.tensor_fault(bounds.rtol or 0, bounds.atol or 0)
        within, found = fault is None, fault or str(distance)
        may_round = fault and not (part.stated or distance.is_whole)
        if may_round and part.tensor_fault(ROUNDING, ROUNDING * min(distance.scale, 1)) is None:
            return PartVerdict(Verdict.PASSED, f"{distance}, which is within rounding.", distance)
    calibrated = f"{noise_source} allow {bounds}" if str(bounds) else f"{noise_source} are identical"
    rule = f"the bound is {bounds}" if part.stated else calibrated
    return PartVerdict(Verdict.PASSED if within else Verdict.REGRESSED, f"{found}; {rule}.", distance)


def judge_served_part(base: ComparedPart, head: ComparedPart) -> PartVerdict:
    """Judges a part that each side served, against the same side's offline result."""
    verdict, detail, *_ = judge_part(head, "base's served and offline results")
    if judge_part(base).verdict is not Verdict.PASSED and verdict is not Verdict.INCONCLUSIVE:
        verdict = Verdict.FIXED if verdict is Verdict.PASSED else Verdict.FAILED
    return PartVerdict(verdict, f"Served against offline: {detail} On base: {base.distance}.", head.distance)
