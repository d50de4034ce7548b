"""Looks for cheap signs that a branch has a change which no message points to. They compare text, not places."""

from backport.analysis.source_lines import added_lines, core_files, removed_lines, signature, substantive
from backport.git.diff import Patch
from backport_validators.system.git import Git, to_text


def looks_applied(git: Git, change: Patch, head: str, *, or_lacks_old: bool) -> bool:
    """Returns whether `head` has much of the change's new code. Optionally, to lack any replaced line is enough."""
    code = core_files(change)
    blobs = git.blobs(f"{head}:{file.path}" for file in code)
    found, lacks_old = set(), False
    for file in code:
        lines = set(map(str.strip, to_text(blobs.get(f"{head}:{file.path}", b"")).split("\n")))
        gone = set(file.worded_removed) - lines
        found |= signature(file) & (lines | {f"-{line}" for line in gone})
        lacks_old |= bool(gone)
    return is_much_of(change, found) or (or_lacks_old and lacks_old)


def shared_lines(change: Patch, other: Patch) -> set[str]:
    lines = {*added_lines(other), *(f"-{line}" for line in removed_lines(other))}
    return {line for file in core_files(change) for line in signature(file) & lines}


def is_much_of(change: Patch, lines: set[str]) -> bool:
    """Returns whether `lines` are half of the change, or all of one file's part. A few may be shared by chance."""
    signatures = [signature(file) for file in core_files(change)]
    covers_a_file = any(of_file <= lines and substantive(of_file) for of_file in signatures)
    return bool(lines) and (covers_a_file or 2 * len(lines) >= len(set().union(*signatures)))
