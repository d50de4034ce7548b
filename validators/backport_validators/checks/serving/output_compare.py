"""Measures the parts of two runs against each other, and keeps them for the report."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Picture
from backport_evidence.verdicts import output
from backport_evidence.verdicts.output import Bounds, ComparedPart, OutputDistance, PartVerdict
from backport_validators.media.decoding import describe, interpret, sound_of
from backport_validators.media.drawing import Drawing
from backport_validators.media.files import PICTURES, Media, MediaKind, Parts
from backport_validators.media.similarity import measure, tensor_fault
from backport_validators.services.messages import ABSENT, Reply, look_up
from backport_validators.workspace.executor import Executor

# OpenAI-style replies differ in these from one request to the next.
_VOLATILE = frozenset({"created", "created_at", "completed_at", "request_id", "system_fingerprint"})
_GENERATED_TEXT = frozenset({"content", "text", "transcript", "revised_prompt"})


def are_identical(first: Parts, second: Parts) -> bool:
    return _names(first) == _names(second) and all(measure(*pair).identical for pair in zip(first, second, strict=True))


def is_bounded(part: Media, bounds: Bounds) -> bool:
    if part.kind == "data":
        return False
    return bounds.for_pictures if part.kind in PICTURES else bounds.for_tensors


class OutputComparer:
    def __init__(self, stated: Bounds, executor: Executor, *, reported: bool) -> None:
        self._stated = stated
        self._reported = reported
        self._executor = executor
        self._sheets: list[str] = []
        self._pictures: list[Picture] = []

    def head_against_base(self, repeats: Sequence[Parts], runs: Sequence[Parts], finding: Finding) -> Finding:
        (head,) = runs
        self._keep(repeats[0], head)
        if mismatch := output.judge_part_names(finding, list(map(_names, repeats)), _names(head)):
            return mismatch
        verdicts = []
        for part, *references in zip(head, *repeats, strict=True):
            distances = ((measure(reference, part), reference) for reference in references)
            gap, nearest = min(distances, key=lambda pair: pair[0].distance)
            needs_noise = not (is_bounded(part, self._stated) or gap.identical)
            noise = [measure(*pair) for pair in combinations(references, 2)] if needs_noise else []
            verdicts.append(output.judge_part(self._pair(nearest, part, gap, noise)))
            self._draw(nearest, part, gap, ("base", "head"))
        return self._conclude(finding, head, verdicts)

    def served_against_offline(
        self, base: Sequence[Parts], head: Sequence[Parts], finding: Finding, *, should_mend: bool
    ) -> Finding:
        """Compares each side's served result with its offline one.

        Without stated bounds, what serving costs on base, such as a lossy codec, is the noise to allow.
        """
        self._keep(*head)
        if len({len(parts) for parts in (*base, *head)}) != 1:
            return output.judge_unpaired_parts(finding, _names(head[0]), _names(head[1]))
        verdicts = []
        for old_offline, old_served, offline, served in zip(*base, *head, strict=True):
            before, gap = measure(old_offline, old_served, same_form=False), measure(offline, served, same_form=False)
            noise = [] if should_mend else [before]
            on_base = self._pair(old_offline, old_served, before, noise)
            verdicts.append(output.judge_served_part(on_base, self._pair(offline, served, gap, noise)))
            self._draw(offline, served, gap, ("offline", "served"))
        return self._conclude(finding, head[1], verdicts)

    def _pair(self, reference: Media, part: Media, gap: OutputDistance, noise: list[OutputDistance]) -> ComparedPart:
        stated = self._stated if is_bounded(part, self._stated) else None
        has_nan, fault = "NaN" in describe(part), partial(tensor_fault, reference, part)
        return ComparedPart(gap, noise, stated, part.kind == "data", has_nan, fault)

    def _keep(self, *runs: Parts) -> None:
        if self._reported:
            self._executor.keep(*(part.path for parts in runs for part in parts))

    def _draw(self, reference: Media, part: Media, gap: OutputDistance, captions: tuple[str, str]) -> None:
        if not (self._reported and reference.kind in PICTURES and part.kind in PICTURES):
            return
        drawing = Drawing(reference, part, gap, captions, self._executor)
        if gap.psnr not in (None, math.inf):
            drawing.keep_sheet()
            self._sheets.append(f"Picture of the difference, in the run's folder: {self._executor.artifacts[-1].path}")
        self._pictures += drawing.keep_panels()

    def _conclude(self, finding: Finding, parts: Parts, verdicts: Sequence[PartVerdict]) -> Finding:
        worst = output.worst_part(finding, _names(parts), verdicts)
        return replace(worst, output="\n".join([finding.output, *self._sheets]), pictures=tuple(self._pictures))


def _names(parts: Parts) -> list[str]:
    return [part.name for part in parts]


def parts_of(reply: Reply, field: str, wanted: MediaKind | None, stem: Path) -> tuple[Media, ...]:
    """Splits a reply into its media and their generated text, or else its JSON or text. Floats become tensors."""
    chosen = [part for part in reply.media if not field or f"{part.name}.".startswith(f"{field}.")]
    media = [interpret(part, wanted) for part in chosen]
    value = look_up((reply.text or ABSENT) if reply.document is None else reply.document, field)
    if media:
        texts = dict(_generated_texts(value, field, {part.name for part in media}))
        return (*media, *filter(None, map(sound_of, media)), *(_save_parts(texts, {}, "text", stem) if texts else ()))
    if value is ABSENT:
        return ()
    if isinstance(value, dict) and not field:
        value = {key: item for key, item in value.items() if key != "id"}
    tensors: dict[str, list[float]] = {}
    return tuple(_save_parts(_without_floats(value, field, tensors), tensors, field or "body", stem))


def _generated_texts(value: Any, name: str, media_names: set[str]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _generated_texts(item, f"{name}.{key}".lstrip("."), media_names)
    elif isinstance(value, str) and name.rpartition(".")[2] in _GENERATED_TEXT and name not in media_names:
        yield name, value


def _without_floats(value: Any, name: str, tensors: dict[str, list[float]]) -> Any:
    """Moves each list of floats into `tensors`, and all the single ones into one more."""
    if isinstance(value, dict):
        # A nested `id` that is a number is a token or a label; one that is a string is made up for the request.
        kept = (key for key in value if key not in _VOLATILE and not (key == "id" and isinstance(value[key], str)))
        return {key: _without_floats(value[key], f"{name}.{key}".lstrip("."), tensors) for key in sorted(kept)}
    if isinstance(value, list):
        if set(map(type, value)) not in ({float}, {float, int}):
            return [_without_floats(item, f"{name}.{index}".lstrip("."), tensors) for index, item in enumerate(value)]
        tensors[name or "numbers"] = value
    elif isinstance(value, float):
        tensors.setdefault("single numbers", []).append(value)
    return "…" if isinstance(value, list | float) else value


def _save_parts(rest: Any, tensors: dict[str, list[float]], name: str, stem: Path) -> Iterator[Media]:
    path = stem.with_suffix(".json")
    path.write_text(json.dumps(rest))
    yield Media(name, "data", path)
    for number, (place, values) in enumerate(tensors.items(), 1):
        path = stem.with_name(f"{stem.name}-{number}.npy")
        numpy.save(path, numpy.array(values, dtype=float))
        yield Media(place, "tensor", path)
