"""Compares the work that one request was counted to take on each side."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.cost import Cost, CostSample, Count
from backport_evidence.model.run import Finding, Measure, Observation, Verdict
from backport_evidence.text import first_few
from backport_evidence.verdicts.pass_fail import judge_comparison

DEFAULT_GROWTH = 0.01
_LISTED = 3


class _Quantity(NamedTuple):
    field: str  # of `Cost`
    name: str
    unit: str = ""
    # A sound fix often adds a cast, a mask or a check. Growth must exceed this share and this amount too.
    least_share: float = 0.1
    floor: int = 0

    def of(self, cost: Cost | None) -> int:
        return int(getattr(cost or Cost(), self.field))

    def exceeds(self, added: int, whole: int, max_growth: float) -> bool:
        return added > max(self.floor, whole * max(max_growth, self.least_share))

    def change(self, before: int, after: int) -> str:
        share = f" ({after / before - 1:+.1%})" if before else ""
        return f"from {self.amount(before)} to {self.amount(after)}{share}"

    def amount(self, number: int) -> str:
        if not self.unit:
            return f"{number:,}"
        power = min((len(str(number)) - 1) // 3, 5)
        return f"{number / 1000**power:.4g} {' kMGTP'[power].strip()}{self.unit}"


_QUANTITIES = (
    _Quantity("flops", "arithmetic", "FLOP", least_share=0),
    _Quantity("elements", "elementwise work", floor=1_000_000),
    _Quantity("calls", "calls of operations", floor=200),
    _Quantity("copies", "host-device copies", floor=20),
    _Quantity("synchronisations", "synchronisations", floor=50),
    _Quantity("peak", "peak tensor memory", "B", floor=16_000_000),
)


def judge_cost(check: str, base: Observation | None, head: Observation, max_growth: float = DEFAULT_GROWTH) -> Finding:
    return judge_comparison(check, base, head, partial(compare_costs, max_growth=max_growth))


def compare_costs(base: CostSample, head: CostSample, finding: Finding, max_growth: float = DEFAULT_GROWTH) -> Finding:
    """Fills in `finding`. Growth is that of the whole request, and the components that add most to it are named."""
    old, new = base.count, head.count
    moved = [each for each in _QUANTITIES if each.of(old.total) != each.of(new.total)]
    grown = _grown(old, new, max_growth)
    measures = tuple(Measure(each.name, each.of(old.total), each.of(new.total)) for each in moved or _QUANTITIES[:1])
    sentences = [_describe(each, old, new) for each in (grown or moved)[:_LISTED]] or [_unchanged(new.total)]
    if names := sorted(old.uncounted | new.uncounted):
        sentences.append(f"Not counted: {first_few(names, 5)}.")

    def result(verdict: Verdict, *first: str, warning: bool = False) -> Finding:
        detail = " ".join([*first, *sentences])
        return replace(finding, verdict=verdict, detail=detail, measures=measures, warning=warning)

    if reason := _why_incomparable(base, head, max_growth, has_grown=bool(grown)):
        return result(Verdict.INCONCLUSIVE, reason)
    if gaps := dict.fromkeys(head.gaps + base.gaps):
        sentences += ["The count is incomplete.", *gaps]
    if grown or gaps:
        return result(Verdict.REGRESSED if grown else Verdict.INCONCLUSIVE)
    if more := _more_uncounted(old, new):
        return result(Verdict.INCONCLUSIVE, f"Head makes more use of {more}, whose work only `perf` can judge.")
    if (missed := head.unreached + head.opaque) and not head.reached:
        advice = "Count a request that does, or give the check `paths`."
        return result(Verdict.NOT_RUN, f"The request was not seen to run the changes in {_few(missed)}.", advice)
    if missed:
        sentences.append(f"The request was not seen to run the changes in {_few(missed)}.")
    doubts = _offset_growth(old, new, max_growth)
    if fewer := _more_uncounted(new, old):
        doubts.append(f"Head makes less use of {fewer}.")
    if head.opaque and new.uncounted:
        doubts.append(f"A change in {_few(head.opaque)} may alter what is not counted.")
    return result(Verdict.PASSED, *doubts, warning=bool(doubts))


def _grown(old: Count, new: Count, max_growth: float) -> list[_Quantity]:
    before, after = old.total, new.total
    return [each for each in _QUANTITIES if each.exceeds(each.of(after) - each.of(before), each.of(before), max_growth)]


def _why_incomparable(base: CostSample, head: CostSample, max_growth: float, *, has_grown: bool) -> str:
    for name, side in (("base", base), ("head", head)):
        moved = _grown(side.count, side.repeat, max_growth) + _grown(side.repeat, side.count, max_growth)
        if varying := [each for each in moved if each.field != "peak"]:
            change = varying[0].change(varying[0].of(side.count.total), varying[0].of(side.repeat.total))
            return (
                f"Repeating the request on {name} changed its {varying[0].name} {change}. Seed it, or make it greedy."
            )
    lengths = base.answer_length, head.answer_length
    # A shorter answer that still takes more work needs no second look.
    if all(lengths) and lengths[0] != lengths[1] and not (has_grown and lengths[1] < lengths[0]):
        advice = "Cut both to one length, as with `max_tokens`."
        return f"The answer has {lengths[0]} tokens on base and {lengths[1]} on head. {advice}"
    if has_grown and (hidden := [gap for gap in base.gaps if gap not in head.gaps]):
        return f"Base may do the same work uncounted. {hidden[0]}"
    if has_grown and (replaced := _more_uncounted(head.count, base.count)):
        return f"Base may do the same work in {replaced}."
    return ""


def _more_uncounted(old: Count, new: Count) -> str:
    pairs = ((name, old.uncounted.get(name, Cost()), after) for name, after in new.uncounted.items())
    more = (name for name, before, after in pairs if after.calls > before.calls or after.elements > before.elements)
    return _few(tuple(sorted(more)))


def _offset_growth(old: Count, new: Count, max_growth: float) -> list[str]:
    """Names the components whose added arithmetic would be too much, if others had not saved as much."""
    flops = _QUANTITIES[0]
    both = (
        (name, old.components[name].flops, cost.flops)
        for name, cost in new.components.items()
        if name in old.components
    )
    return [
        f"Savings elsewhere make up for the arithmetic {_place(name)}, which went {flops.change(before, after)}."
        for name, before, after in both
        if name and flops.exceeds(after - before, old.total.flops, max_growth)
    ]


def _describe(quantity: _Quantity, old: Count, new: Count) -> str:
    before, after = quantity.of(old.total), quantity.of(new.total)
    sign = 1 if after > before else -1
    sides = {
        name: (quantity.of(old.components.get(name)), quantity.of(new.components.get(name)))
        for name in sorted(old.components | new.components)
    }
    added = {name: sign * (there - here) for name, (here, there) in sides.items()}
    most = max(added, key=added.__getitem__)
    whole = f"The {quantity.name} {'grew' if sign > 0 else 'fell'} {quantity.change(before, after)}"
    if sides[most] == (before, after):
        return f"{whole}, {_place(most)}."
    return f"{whole}, most of all {_place(most)}: {quantity.change(*sides[most])}."


def _unchanged(total: Cost) -> str:
    return f"The counts equal base's: {_QUANTITIES[0].amount(total.flops)} in {total.calls:,} calls."


def _place(component: str) -> str:
    return f"in {component}" if component else "between the modules"


def _few(names: tuple[str, ...]) -> str:
    return first_few(names, _LISTED)
