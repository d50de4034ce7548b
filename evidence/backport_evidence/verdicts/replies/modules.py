"""Compares the torch modules that one request ran on each side: their padding, devices and dtypes."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from backport_evidence.model.modules import ModuleRun, ModuleSample
from backport_evidence.model.run import RANK, Finding, Observation, Verdict
from backport_evidence.text import count, first_few
from backport_evidence.verdicts.pass_fail import judge_comparison
from backport_evidence.verdicts.replies.padding import judge_padding

_LISTED = 4
_Pair = tuple[ModuleRun, ModuleRun]


def judge_module_padding(check: str, base: Observation | None, head: Observation, *, should_shrink: bool) -> Finding:
    return judge_comparison(check, base, head, partial(compare_padding, should_shrink=should_shrink))


def judge_module_devices(check: str, base: Observation | None, head: Observation) -> Finding:
    finding = judge_comparison(check, base, head, compare_devices)
    return replace(finding, unproven=head.claimed and finding.verdict in (Verdict.PASSED, Verdict.PREEXISTING))


def compare_padding(
    base: ModuleSample, head: ModuleSample, finding: Finding, *, should_shrink: bool = False
) -> Finding:
    """Fills in `finding` for the modules that were given tokens. With `should_shrink`, one must be padded less."""
    pairs, gone, new = _pair(base, head, lambda module: bool(module.encodings))
    if not pairs:
        return _nothing_to_compare(finding, base, head, "was given tokens")
    judged = []
    for before, after in pairs:
        verdict, detail, measures = judge_padding(before.encodings, after.encodings, should_shrink=should_shrink)
        padded = next(measure for measure in measures if measure.name == "padded length")
        if verdict in (Verdict.REGRESSED, Verdict.FIXED):
            moved = "grew" if verdict is Verdict.REGRESSED else "shrank"
            detail = f"The input of {after.name} {moved} from {padded.base} to {padded.head}. {detail}"
        elif len(pairs) > 1:
            detail = f"{after.name}: {detail}"
        judged.append(replace(finding, verdict=verdict, detail=detail, measures=measures))
    # A series that mends one encoder's padding has not failed by leaving another's alone.
    order = (Verdict.REGRESSED, Verdict.FIXED, Verdict.FAILED, Verdict.PASSED)
    first = min(judged, key=lambda each: order.index(each.verdict))
    details = [each.detail for each in judged if each.verdict is first.verdict]
    doubts = [f"Only head gave tokens to {module.name}: {module.encodings[0]}." for module in new]
    return _with_gaps(replace(first, detail=" ".join(details[:_LISTED])), base, head, gone, doubts)


def compare_devices(base: ModuleSample, head: ModuleSample, finding: Finding) -> Finding:
    """Fills in `finding` for the modules that have weights. Without any accelerator it is `skipped`."""
    pairs, gone, new = _pair(base, head, lambda module: bool(module.parameters and module.compute))
    if not pairs:
        return _nothing_to_compare(finding, base, head, "with weights ran")
    moves = sorted(filter(None, (_move(*pair, head) for pair in pairs)), key=lambda move: RANK[move[0]])
    devices = _kinds([module for pair in pairs for module in pair])
    if moves:
        verdict, detail = moves[0][0], " ".join(sentence for _, sentence in moves[:_LISTED])
    elif devices == {"cpu"}:
        verdict, detail = Verdict.SKIPPED, "Every module ran on the CPU on both sides, so only dtypes were compared."
    else:
        verdict, detail = Verdict.PASSED, f"{count(len(pairs), 'module')} ran on {_in_words(devices)}, as on base."
    doubts = [
        f"The dtype of {after.name} changed from {' and '.join(before.dtypes)} to {' and '.join(after.dtypes)}."
        for before, after in pairs
        if before.dtypes != after.dtypes
    ]
    on_cpu = (module for module in new if "cpu" in _kinds([module]) and devices != {"cpu"})
    doubts += [f"{_where(module, head)}. Base did not run it." for module in on_cpu]
    if compiled := [after.name for before, after in pairs if before.compiled or after.compiled]:
        detail += f" The compiled parts of {first_few(compiled, _LISTED)} were seen only by their weights and results."
    return _with_gaps(replace(finding, verdict=verdict, detail=detail), base, head, gone, doubts)


def _move(before: ModuleRun, after: ModuleRun, head: ModuleSample) -> tuple[Verdict, str] | None:
    """Judges one module's devices. Their numbers do not count, since the sides may be given different ones."""
    old, new = _kinds([before]), _kinds([after])
    if _cpu_share(new) != _cpu_share(old):
        verdict = Verdict.REGRESSED if _cpu_share(new) > _cpu_share(old) else Verdict.FIXED
        return verdict, f"{_where(after, head)}. On base it ran on {_in_words(old)}."
    if "cpu" in new and _kinds(head.modules) != {"cpu"}:
        return Verdict.PREEXISTING, f"{_where(after, head)}, as on base."
    return None


def _cpu_share(kinds: set[str]) -> float:
    return ("cpu" in kinds) / len(kinds)


def _where(module: ModuleRun, sample: ModuleSample) -> str:
    own, rest = _kinds([module]), _kinds([other for other in sample.modules if other != module and other.parameters])
    contrast = f" while the rest ran on {_in_words(rest)}" if own == {"cpu"} and rest and "cpu" not in rest else ""
    return f"{module.name} ran on {_in_words(own)}{contrast}"


def _kinds(modules: Sequence[ModuleRun]) -> set[str]:
    return {device.partition(":")[0] for module in modules for device in module.compute}


def _in_words(kinds: set[str]) -> str:
    return " and ".join({"cpu": "the CPU", "meta": "meta"}.get(kind, kind.upper()) for kind in sorted(kinds))


def _pair(
    base: ModuleSample, head: ModuleSample, counts: Callable[[ModuleRun], bool]
) -> tuple[list[_Pair], list[ModuleRun], list[ModuleRun]]:
    """Returns the modules that both sides ran, those of base alone and those of head alone."""
    gone, new = list(filter(counts, base.modules)), list(filter(counts, head.modules))
    pairs = []
    # The series may have renamed the holder or the attribute.
    keys: tuple[Callable[[ModuleRun], str], ...] = (
        lambda module: module.name,
        lambda module: module.name.rpartition(".")[2],
        lambda module: module.class_name,
    )
    for key in keys:
        for before in list(gone):
            matches = [after for after in new if key(after) == key(before) != ""]
            if len(matches) == 1 and sum(key(other) == key(before) for other in gone) == 1:
                pairs.append((before, matches[0]))
                gone.remove(before)
                new.remove(matches[0])
    return pairs, gone, new


def _nothing_to_compare(finding: Finding, base: ModuleSample, head: ModuleSample, did: str) -> Finding:
    detail = " ".join([f"No module {did} on both sides.", *dict.fromkeys(head.gaps + base.gaps)])
    return replace(finding, verdict=Verdict.NOT_RUN, detail=detail)


def _with_gaps(
    finding: Finding, base: ModuleSample, head: ModuleSample, gone: Sequence[ModuleRun], doubts: Sequence[str]
) -> Finding:
    """Adds what was not compared, as a warning. A module that head may have run unobserved leaves the question open."""
    notes = [*doubts[:_LISTED], *dict.fromkeys(head.gaps + base.gaps)]
    verdict = finding.verdict
    if gone:
        notes.insert(0, f"Only base was seen to run {first_few([module.name for module in gone], _LISTED)}.")
        verdict = Verdict.NOT_RUN if head.gaps and not verdict.blocks else verdict
    warning = bool(notes) and not verdict.blocks
    return replace(finding, verdict=verdict, detail=" ".join([finding.detail, *notes]), warning=warning)
