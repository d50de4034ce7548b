"""Tells whether a failure's message on head is the one that base gives, apart from base's own noise."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TOKEN = re.compile(rf"(?<!\w){_NUMBER}(?=[a-zA-Z]{{0,3}}\b)|\w+|\S")  # A number may have a unit.
_MARGIN = 3  # how far a noisy number may lie outside base's range, in widths of that range


def is_same_message(head: str, base: Sequence[str]) -> bool:
    """Whether `head` differs from base's messages only where, and about as much as, they differ from one another."""
    if head in base:
        return True
    if len(set(base)) == 1:
        return False
    first, *others = map(_TOKEN.findall, dict.fromkeys(base))
    tokens = _TOKEN.findall(head)
    if all(sorted(tokens) == sorted(other) for other in (first, *others)):
        return True  # Only the order varies, as that of a set does.
    variants: dict[int, list[str]] = {}
    for other in others:
        for place, token in _differences(first, other):
            variants.setdefault(place, [first[place // 2] if place % 2 else ""]).append(token)
    return all(place in variants and _is_noise(token, variants[place]) for place, token in _differences(first, tokens))


def _differences(old: list[str], new: list[str]) -> Iterator[tuple[int, str]]:
    """Yields what `new` has in each place where it differs. Token N of `old` is at 2N + 1, with a gap on each side."""
    old_shape, new_shape = (["0" if _is_number(token) else token for token in tokens] for tokens in (old, new))
    # Equal numbers in different places must not be paired up.
    matcher = SequenceMatcher(None, old_shape, new_shape, autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        if end - start == new_end - new_start:
            pairs = enumerate(new[new_start:new_end], start)
            yield from ((2 * index + 1, token) for index, token in pairs if token != old[index])
        else:
            places = range(2 * start + 1, 2 * end, 2) or [2 * start]
            yield from ((place, " ".join(new[new_start:new_end])) for place in places)


def _is_noise(token: str, variants: list[str]) -> bool:
    if not all(map(_is_number, variants)):
        return True
    low, high = min(map(float, variants)), max(map(float, variants))
    margin = _MARGIN * (high - low)
    return _is_number(token) and low - margin <= float(token) <= high + margin


def _is_number(token: str) -> bool:
    return re.fullmatch(_NUMBER, token) is not None
