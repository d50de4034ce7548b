"""Finds the earlier test, or the import, after which a test fails that passes alone."""

from collections.abc import Callable, Sequence


def find_polluter(earlier: Sequence[str], likely: Sequence[str], fails_after: Callable[[Sequence[str]], bool]) -> str:
    """The test fails after all of `earlier`. Returns "" if no one of them is enough, time after time."""
    for candidate in dict.fromkeys(likely):
        if candidate in earlier and fails_after([candidate]) and fails_after([candidate]):
            return candidate
    left = list(earlier)
    while len(left) > 1:
        middle = len(left) // 2
        left = left[middle:] if fails_after(left[middle:]) else left[:middle]
    return left[0] if left and fails_after(left) and fails_after(left) else ""
