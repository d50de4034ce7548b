"""Measures how far two outputs are apart."""

import json
import math
from fractions import Fraction

import av
import av.filter
import numpy
from msgspec.structs import replace

from backport_evidence.text import first_few
from backport_evidence.verdicts.replies.json_differences import Kind, compare_json
from backport_evidence.verdicts.replies.output import OutputDistance
from backport_validators.media.decoding import describe, frames, numbers
from backport_validators.media.files import PICTURES, Media

_ROUNDING = 2 / 255


def measure(reference: Media, other: Media, *, same_form: bool = True) -> OutputDistance:
    """Returns the distance. Without `same_form`, one may be an array and one a file, so only shared facts count."""
    if reference.kind != other.kind and (same_form or (reference.kind in PICTURES) != (other.kind in PICTURES)):
        return OutputDistance(mismatch=f"{reference.kind} became {other.kind}")
    ours, theirs = describe(reference), describe(other)
    keys = {**ours, **theirs} if same_form else [key for key in ("size", "frames", "NaN") if key in ours | theirs]
    if changed := [key for key in keys if ours.get(key) != theirs.get(key)]:
        changes = (f"{key} {ours.get(key, 0)} became {theirs.get(key, 0)}" for key in changed)
        return OutputDistance(mismatch=", ".join(changes))
    if reference.kind == "data":
        differences = compare_json([json.loads(reference.path.read_text())], json.loads(other.path.read_text()))
        words = [str(found) for found in differences if found.kind not in (Kind.IGNORED, Kind.TOLERATED)]
        return OutputDistance(identical=not words, mismatch=first_few(words, 3, "; "))
    if reference.kind not in PICTURES:
        return _number_gap(reference, other)
    gap = _picture_gap(reference, other)
    if not (gap.identical and same_form and reference.path.suffix == other.path.suffix == ".npy"):
        return gap
    # Frames are clipped and rounded to bytes, which must not make two different arrays identical.
    raw = _number_gap(reference, other)
    if (raw.largest or 0) > max(raw.scale, 1) * _ROUNDING:
        return OutputDistance(mismatch="values beyond the range of a picture changed")
    return replace(gap, identical=raw.identical)


def tensor_fault(reference: Media, other: Media, rtol: float, atol: float) -> str | None:
    """Returns torch's account of how two tensors differ beyond the tolerances, or None if they do not."""
    import torch

    expected, actual = (torch.from_numpy(numpy.array(numbers(media)).squeeze()) for media in (reference, other))
    try:
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, check_dtype=False, equal_nan=True)
    except AssertionError as error:
        return "; ".join(line for line in str(error).splitlines()[1:] if line)
    return None


def _number_gap(reference: Media, other: Media) -> OutputDistance:
    ours, theirs = numbers(reference).squeeze(), numbers(other).squeeze()
    if ours.shape != theirs.shape:
        return OutputDistance(mismatch=f"shape {ours.shape} became {theirs.shape}")
    unequal = (ours != theirs) & ~(numpy.isnan(ours) & numpy.isnan(theirs))
    if not unequal.any():
        return OutputDistance(identical=True)
    wide = numpy.result_type(ours, theirs, numpy.float64)
    largest = numpy.abs(ours[unequal].astype(wide) - theirs[unequal].astype(wide)).max()
    scale = numpy.abs(ours[numpy.isfinite(ours)].astype(wide)).max(initial=0)
    is_whole = all(array.dtype.kind in "biu" or (array == array.round()).all() for array in (ours, theirs))
    return OutputDistance(largest=float(largest), scale=float(scale), is_whole=is_whole)


def _picture_gap(reference: Media, other: Media) -> OutputDistance:
    """Compares as the ffmpeg command does: SSIM is averaged over the frames, and for PSNR the squared error is."""
    similarities, errors, identical = [], [], True
    for first, second in zip(frames(reference), frames(other), strict=True):
        # The filters take planar formats. An encoded video stays in its own, and an array joins it there.
        native = [frame.format.name for frame in (first, second) if frame.format.name.startswith("yuv4")]
        form = next((name for name in native if name.endswith("p")), "gbrap" if first.format.name == "rgba" else "gbrp")
        pair = [frame.reformat(format=form) for frame in (first, second)]
        if numpy.array_equal(pair[0].to_ndarray(format="rgba"), pair[1].to_ndarray(format="rgba")):
            similarities.append(1.0)
            errors.append(0.0)
            continue
        identical = False
        similarities.append(_run_filter("ssim", "lavfi.ssim.All", [_large_enough(frame) for frame in pair]))
        errors.append(_run_filter("psnr", "lavfi.psnr.mse_avg", pair))
    error = sum(errors) / len(errors)
    return OutputDistance(
        identical=identical,
        ssim=sum(similarities) / len(similarities),
        psnr=10 * math.log10(255**2 / error) if error else math.inf,
        worst_frame=errors.index(max(errors)),
    )


def _large_enough(frame: av.VideoFrame) -> av.VideoFrame:
    """Enlarges a tiny frame, because SSIM is taken over windows of 8 pixels in every plane."""
    width, height = (side if side >= 16 else side * 16 for side in (frame.width, frame.height))
    return frame.reformat(width, height, interpolation="POINT")


def _run_filter(name: str, key: str, pair: list[av.VideoFrame]) -> float:
    graph = av.filter.Graph()
    comparer = graph.add(name)
    sources = []
    for index, frame in enumerate(pair):
        frame.pts, frame.time_base = 0, Fraction(1)
        source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
        source.link_to(comparer, 0, index)
        sources.append(source)
    sink = graph.add("buffersink")
    comparer.link_to(sink)
    graph.configure()
    for source, frame in zip(sources, pair, strict=True):
        source.push(frame)
    return float(sink.pull().metadata[key])
