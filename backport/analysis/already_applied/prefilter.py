"""The cheap signs that a branch may have a change which no message points to. They look at text, not at places."""

from typing import NamedTuple

from backport.analysis.source_lines import added_lines, essence, removed_lines, signature, telling
from backport.git.diff import Patch
from backport_validators.system.git import Git, to_text


class TextSignals(NamedTuple):
    has_new: bool  # much of the code that the change brings
    lacks_old: bool  # some of the code that it replaces


def text_signals(git: Git, change: Patch, head: str) -> TextSignals:
    code = essence(change)
    blobs = git.blobs(f"{head}:{file.path}" for file in code)
    found, lacks_old = set(), False
    for file in code:
        lines = set(map(str.strip, to_text(blobs.get(f"{head}:{file.path}", b"")).split("\n")))
        gone = set(removed_lines([file])) - lines
        found |= signature(file) & (lines | {f"-{line}" for line in gone})
        lacks_old |= bool(gone)
    return TextSignals(is_much_of(change, found), lacks_old)


def shared_lines(change: Patch, other: Patch) -> set[str]:
    lines = {*added_lines(other), *(f"-{line}" for line in removed_lines(other))}
    return {line for file in essence(change) for line in signature(file) if line in lines}


def is_much_of(change: Patch, lines: set[str]) -> bool:
    """Half of its lines, or all that it does to one file. Any two changes share a line now and then."""
    signatures = [each for file in essence(change) if (each := signature(file))]
    whole = set().union(*signatures)
    return bool(lines) and (2 * len(lines) >= len(whole) or any(each <= lines and telling(each) for each in signatures))
