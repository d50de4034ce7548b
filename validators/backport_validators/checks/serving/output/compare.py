"""Measures the parts of two runs against each other, and keeps them for the report."""

import json
import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Picture
from backport_evidence.verdicts.replies import output, output_findings
from backport_evidence.verdicts.replies.json_differences import Difference, Kind, compare_json
from backport_evidence.verdicts.replies.output import Bounds, ComparedPart, OutputDistance, PartVerdict
from backport_evidence.verdicts.replies.output_findings import Accept, Judged
from backport_validators.checks.serving.output.parts import WHOLE_JSON
from backport_validators.media.decoding import describe
from backport_validators.media.drawing import Drawing
from backport_validators.media.files import PICTURES, Media, Parts
from backport_validators.media.similarity import measure, tensor_fault
from backport_validators.workspace.executor import Executor


def needs_no_repeat(runs: Sequence[Parts], bounds: Bounds) -> bool:
    """Whether every part has stated bounds, or base has repeated it, apart from ids and times."""
    if len(runs) != 2 or _names(runs[0]) != _names(runs[1]):
        return len(runs) == 1 and all(is_bounded(part, bounds) for part in runs[0])
    return all(
        all(found.kind is Kind.IGNORED for found in _compare_data(pair, pair[0], bounds))
        if pair[0].kind == pair[1].kind == "data"
        else is_bounded(pair[0], bounds) or measure(*pair).identical
        for pair in zip(*runs, strict=True)
    )


def has_nan(runs: Sequence[Parts]) -> bool:
    return any(
        any(found.words == "is NaN" for found in _compare_data([part], part, Bounds()))
        if part.kind == "data"
        else "NaN" in describe(part)
        for parts in runs
        for part in parts
    )


def is_bounded(part: Media, bounds: Bounds) -> bool:
    if part.kind == "data":
        return False
    return bounds.for_pictures if part.kind in PICTURES else bounds.for_tensors


class OutputComparer:
    def __init__(self, stated: Bounds, executor: Executor, *, reported: bool, accept: Accept = None) -> None:
        self._accept = accept
        self._stated = stated
        self._reported = reported
        self._executor = executor
        self._sheets: list[str] = []
        self._pictures: list[Picture] = []

    def head_against_base(self, repeats: Sequence[Parts], runs: Sequence[Parts], finding: Finding) -> Finding:
        (head,) = runs
        self._keep(repeats[0], head)
        bases = [{part.name: part for part in parts} for parts in repeats]
        differences, judged = list[Difference](), list[Judged]()
        for part in head:
            references = [base[part.name] for base in bases if part.name in base]
            if references and all(other.kind == "data" for other in (part, *references)):
                differences += _compare_data(references, part, self._stated)
            elif references:
                judged.append(_named(part, head, self._judge_part(references, part)))
        # The JSON has a mark for each part, so it may have said already that one came or went.
        told = tuple(f"{found.path}." for found in differences if found.kind in (Kind.CHANGED, Kind.ADDED))
        missing = output_findings.part_differences(list(map(_names, repeats)), _names(head))
        differences += [found for found in missing if not f"{found.path}.".startswith(told)]
        return self._conclude(finding, [*judged, *output_findings.judge_differences(differences)])

    def _judge_part(self, references: Sequence[Media], part: Media) -> PartVerdict:
        distances = ((measure(reference, part), reference) for reference in references)
        gap, nearest = min(distances, key=lambda pair: pair[0].distance)
        needs_noise = not (is_bounded(part, self._stated) or gap.identical)
        noise = [measure(*pair) for pair in combinations(references, 2)] if needs_noise else []
        self._draw(nearest, part, gap, ("base", "head"))
        return output.judge_part(self._pair(nearest, part, gap, noise))

    def served_against_offline(
        self, base: Sequence[Parts], head: Sequence[Parts], finding: Finding, *, should_mend: bool
    ) -> Finding:
        """Compares each side's served result with its offline one.

        Without stated bounds, what serving costs on base, such as a lossy codec, is the noise to allow.
        """
        self._keep(*head)
        if len({len(parts) for parts in (*base, *head)}) != 1:
            return output_findings.judge_unpaired_parts(finding, _names(head[0]), _names(head[1]))
        judged = []
        for old_offline, old_served, offline, served in zip(*base, *head, strict=True):
            before, gap = measure(old_offline, old_served, same_form=False), measure(offline, served, same_form=False)
            noise = [] if should_mend else [before]
            on_base = self._pair(old_offline, old_served, before, noise)
            verdict = output.judge_served_part(on_base, self._pair(offline, served, gap, noise))
            judged.append(_named(served, head[1], verdict))
            self._draw(offline, served, gap, ("offline", "served"))
        return self._conclude(finding, judged)

    def _pair(self, reference: Media, part: Media, gap: OutputDistance, noise: list[OutputDistance]) -> ComparedPart:
        stated = self._stated if is_bounded(part, self._stated) else None
        is_nan, fault = "NaN" in describe(part), partial(tensor_fault, reference, part)
        return ComparedPart(gap, noise, stated, part.kind == "data", is_nan, fault)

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

    def _conclude(self, finding: Finding, judged: Sequence[Judged]) -> Finding:
        finding = output_findings.conclude(finding, judged, self._accept)
        if self._reported and finding.passed:
            for path in output_findings.unneeded(self._accept, judged):
                subject = f"`{path}` of {finding.id}" if path else finding.id
                self._executor.remarks.append(f"{subject} did not change, so `accept` was not needed for it.")
        return replace(finding, output="\n".join([finding.output, *self._sheets]), pictures=tuple(self._pictures))


def _compare_data(references: Sequence[Media], part: Media, bounds: Bounds) -> list[Difference]:
    *bases, head = (json.loads(media.path.read_text()) for media in (*references, part))
    stated = (bounds.rtol or 0, bounds.atol or 0) if bounds.for_tensors else None
    return compare_json(bases, head, "" if part.name == WHOLE_JSON else part.name, stated)


def _named(part: Media, parts: Parts, verdict: PartVerdict) -> Judged:
    """Puts the part's name before the verdict's reason, unless it is the only medium."""
    is_alone = len(parts) == 1 or (part.kind != "tensor" and sum(other.kind != "data" for other in parts) == 1)
    return Judged(part.name, verdict if is_alone else verdict._replace(detail=f"{part.name}: {verdict.detail}"))


def _names(parts: Parts) -> list[str]:
    return [part.name for part in parts]
