"""Compares the parts of two runs, keeps them, and gives the verdict."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Measure, Picture, Verdict
from backport_evidence.verdicts.output import Bounds, OutputDistance, calibrate
from backport_validators.media.decoding import describe, interpret, sound_of
from backport_validators.media.drawing import Drawing
from backport_validators.media.files import PICTURES, Media, MediaKind, Parts
from backport_validators.media.similarity import measure, tensor_fault
from backport_validators.services.messages import ABSENT, Reply, look_up
from backport_validators.workspace.executor import Executor

# OpenAI-style replies differ in these from one request to the next.
_VOLATILE = frozenset({"created", "created_at", "completed_at", "request_id", "system_fingerprint"})
_GENERATED_TEXT = frozenset({"content", "text", "transcript", "revised_prompt"})


class _Ruling(NamedTuple):
    verdict: Verdict
    detail: str
    gap: OutputDistance = OutputDistance()


def are_identical(first: Parts, second: Parts) -> bool:
    return _names(first) == _names(second) and all(measure(*pair).identical for pair in zip(first, second, strict=True))


def is_bounded(part: Media, bounds: Bounds) -> bool:
    if part.kind == "data":
        return False
    return bounds.for_pictures if part.kind in PICTURES else bounds.for_tensors


class Outputs:
    def __init__(self, stated: Bounds, journal: Executor, *, reported: bool) -> None:
        self._stated = stated
        self._reported = reported
        self._journal = journal
        self._sheets: list[str] = []
        self._pictures: list[Picture] = []

    def head_against_base(self, repeats: Sequence[Parts], runs: Sequence[Parts], finding: Finding) -> Finding:
        (head,) = runs
        self._keep(repeats[0], head)
        if any(_names(each) != _names(repeats[0]) for each in repeats):
            return replace(finding, verdict=Verdict.INCONCLUSIVE, detail="Base's repeats differ in their parts.")
        if _names(head) != _names(repeats[0]):
            detail = f"Its parts were {', '.join(_names(repeats[0]))}, and are {', '.join(_names(head))}."
            return replace(finding, verdict=Verdict.REGRESSED, detail=detail)
        rulings = []
        for part, *references in zip(head, *repeats, strict=True):
            gap, nearest = min(((measure(each, part), each) for each in references), key=lambda pair: pair[0].distance)
            stated = is_bounded(part, self._stated)
            noise = [] if stated or gap.identical else [measure(*pair) for pair in combinations(references, 2)]
            rulings.append(self._rule(nearest, part, gap, noise, "base's repeats"))
            self._draw(nearest, part, gap, ("base", "head"))
        return self._conclude(finding, head, rulings)

    def served_against_offline(
        self, base: Sequence[Parts], head: Sequence[Parts], finding: Finding, *, should_mend: bool
    ) -> Finding:
        """Without stated bounds, what serving costs on base, such as a lossy codec, is the noise to allow."""
        self._keep(*head)
        if len({len(each) for each in (*base, *head)}) != 1:
            detail = f"Offline gives {', '.join(_names(head[0]))}; served gives {', '.join(_names(head[1]))}."
            return replace(finding, verdict=Verdict.FAILED, detail=detail)
        rulings = []
        for old_offline, old_served, offline, served in zip(*base, *head, strict=True):
            before, gap = measure(old_offline, old_served, same_form=False), measure(offline, served, same_form=False)
            noise = [] if should_mend else [before]
            ruling = self._rule(offline, served, gap, noise, "base's served and offline results")
            held = self._rule(old_offline, old_served, before, noise, "").verdict is Verdict.PASSED
            verdict = ruling.verdict
            if not held and verdict is not Verdict.INCONCLUSIVE:
                verdict = Verdict.FIXED if verdict is Verdict.PASSED else Verdict.FAILED
            rulings.append(_Ruling(verdict, f"Served against offline: {ruling.detail} On base: {before}.", gap))
            self._draw(offline, served, gap, ("offline", "served"))
        return self._conclude(finding, head[1], rulings)

    def _rule(
        self, reference: Media, part: Media, gap: OutputDistance, noise: Sequence[OutputDistance], source: str
    ) -> _Ruling:
        if "NaN" in describe(part) and not gap.mismatch:
            return _Ruling(Verdict.INCONCLUSIVE, "Both hold NaN, so their likeness shows nothing.")
        if gap.identical:
            return _Ruling(Verdict.PASSED, "Identical.", gap)
        stated = is_bounded(part, self._stated)
        bounds = self._stated if stated else calibrate(noise)
        if bounds is None and (not gap.mismatch or any(each.mismatch for each in noise)):
            widest = max(noise, key=lambda each: each.distance)
            detail = f"{gap}, but {source} are too far apart to judge by ({widest}). Check the seed, or state bounds."
            return _Ruling(Verdict.INCONCLUSIVE, detail, gap)
        if bounds is None or gap.mismatch:
            return _Ruling(Verdict.REGRESSED, f"Its {gap}." if part.kind != "data" else f"{gap}.", gap)
        if gap.largest is None:
            within, found = bounds.admit_picture(gap), str(gap)
        else:
            fault = tensor_fault(reference, part, bounds.rtol or 0, bounds.atol or 0)
            within, found = fault is None, fault or str(gap)
        calibrated = f"{source} allow {bounds}" if str(bounds) else f"{source} are identical"
        rule = f"the bound is {bounds}" if stated else calibrated
        return _Ruling(Verdict.PASSED if within else Verdict.REGRESSED, f"{found}; {rule}.", gap)

    def _keep(self, *runs: Parts) -> None:
        if self._reported:
            self._journal.keep(*(part.path for parts in runs for part in parts))

    def _draw(self, reference: Media, part: Media, gap: OutputDistance, captions: tuple[str, str]) -> None:
        if not (self._reported and reference.kind in PICTURES and part.kind in PICTURES):
            return
        drawing = Drawing(reference, part, gap, captions, self._journal)
        if gap.psnr not in (None, math.inf):
            drawing.keep_sheet()
            self._sheets.append(f"Picture of the difference, in the run's folder: {self._journal.artifacts[-1].path}")
        self._pictures += drawing.keep_panels()

    def _conclude(self, finding: Finding, parts: Parts, rulings: Sequence[_Ruling]) -> Finding:
        output = "\n".join([finding.output, *self._sheets])
        return replace(_worst(finding, parts, rulings), output=output, pictures=tuple(self._pictures))


def _names(parts: Parts) -> list[str]:
    return [part.name for part in parts]


def _worst(finding: Finding, parts: Parts, rulings: Sequence[_Ruling]) -> Finding:
    order = list(Verdict)
    part, ruling = min(
        zip(parts, rulings, strict=True), key=lambda pair: (order.index(pair[1].verdict), pair[1].gap.identical)
    )
    gap = ruling.gap
    named = (("ssim", gap.ssim), ("psnr", gap.psnr), ("largest difference", gap.largest))
    measures = tuple(Measure(name, None, value) for name, value in named if value is not None and math.isfinite(value))
    detail = f"{part.name}: {ruling.detail}" if len(parts) > 1 else ruling.detail
    return replace(finding, verdict=ruling.verdict, detail=detail, measures=measures)


def parts_of(reply: Reply, field: str, wanted: MediaKind | None, stem: Path) -> tuple[Media, ...]:
    """Its media and the text generated with them; or, if it has none, its JSON or text. Floats become tensors."""
    media = [interpret(each, wanted) for each in reply.media if f"{each.name}.".startswith(field and f"{field}.")]
    value = look_up(reply.text or ABSENT if reply.document is None else reply.document, field)
    if media:
        texts = dict(_texts(value, field, {each.name for each in media}))
        return (*media, *filter(None, map(sound_of, media)), *(_save(texts, {}, "text", stem) if texts else ()))
    if value is ABSENT:
        return ()
    if isinstance(value, dict) and not field:
        value = {key: each for key, each in value.items() if key != "id"}
    tensors: dict[str, list[float]] = {}
    return tuple(_save(_without_floats(value, field, tensors), tensors, field or "body", stem))


def _texts(value: Any, name: str, taken: set[str]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(each, f"{name}.{key}".lstrip("."), taken)
    elif isinstance(value, str) and name.rpartition(".")[2] in _GENERATED_TEXT and name not in taken:
        yield name, value


def _without_floats(value: Any, name: str, tensors: dict[str, list[float]]) -> Any:
    """Moves each list of floats into `tensors`, and all the single ones into one more."""
    if isinstance(value, dict):
        # A nested `id` that is a number is a token or a label; one that is a string is made up for the request.
        kept = (key for key in value if key not in _VOLATILE and not (key == "id" and isinstance(value[key], str)))
        return {key: _without_floats(value[key], f"{name}.{key}".lstrip("."), tensors) for key in sorted(kept)}
    if isinstance(value, list) and {type(each) for each in value} not in ({float}, {float, int}):
        return [_without_floats(each, f"{name}.{index}".lstrip("."), tensors) for index, each in enumerate(value)]
    if isinstance(value, list):
        tensors[name or "numbers"] = value
    elif isinstance(value, float):
        tensors.setdefault("single numbers", []).append(value)
    return "…" if isinstance(value, list | float) else value


def _save(rest: Any, tensors: dict[str, list[float]], name: str, stem: Path) -> Iterator[Media]:
    path = stem.with_suffix(".json")
    path.write_text(json.dumps(rest))
    yield Media(name, "data", path)
    for number, (place, values) in enumerate(tensors.items(), 1):
        path = stem.with_name(f"{stem.name}-{number}.npy")
        numpy.save(path, numpy.array(values, dtype=float))
        yield Media(place, "tensor", path)
