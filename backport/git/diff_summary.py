"""Compares two changes by the lines that they add and remove, whatever the lines around those."""

from collections import Counter
from collections.abc import Iterable

from backport.git.diff import Patch, patch_between, patches_of
from backport_evidence.model.backport import Difference
from backport_validators.system.git import Git

# For each path, each added line counted up and each removed line counted down.
Edits = dict[str, Counter[str]]


def patches_of_commits(git: Git, commits: Iterable[str]) -> dict[str, Patch]:
    """Returns the patch of each commit, given by its full id, against its first parent. Missing ones are left out."""
    spans = (("", commit) for commit in commits)  # Where no parent is given, git takes the commit's own.
    return patches_of(git, spans, (), "--root", "--always", "--diff-merges=first-parent")


def edits_of_commits(git: Git, commits: Iterable[str]) -> dict[str, Edits]:
    return {commit: edits_of(patch) for commit, patch in patches_of_commits(git, commits).items()}


def edits_between(git: Git, before: str, after: str) -> Edits:
    return edits_of(patch_between(git, before, after))


def edits_of(patch: Patch) -> Edits:
    edits: Edits = {}
    for file in patch:
        lines = edits.setdefault(file.path, Counter())
        # What is not a line of the file starts with NUL.
        lines.update(f"\0({fact})" for fact in sorted(file.facts - {"new file"}))
        for hunk in file.hunks:
            lines.subtract(hunk.removed)
            lines.update(hunk.added)
    return edits


def net_lines(changes: Iterable[Edits]) -> dict[str, int]:
    """Returns the lines that the changes add up to. Paths are left out, since files may be renamed on the way."""
    total: Counter[str] = Counter()
    for edits in changes:
        for lines in edits.values():
            total.update(lines)
    return {line: number for line, number in total.items() if number and not line.startswith("\0")}


def file_facts(changes: Iterable[Edits]) -> set[tuple[str, str]]:
    """Returns what the changes do besides editing lines, such as "(rename from a.py)", each with its path."""
    files = (file for edits in changes for file in edits.items())
    return {(path, line[1:]) for path, lines in files for line in lines if line.startswith("\0")}


def compare(source: Edits, pick: Edits) -> tuple[Difference, ...]:
    differences = []
    extra = {path: lines for path, lines in pick.items() if path not in source}
    for path, lines in source.items():
        if path in pick:
            if lines != pick[path]:
                differences.append(Difference(path, "adapted"))
        elif twin := next((other for other in extra if extra[other] == lines), None):
            differences.append(Difference(twin, "moved"))
            del extra[twin]
        else:
            differences.append(Difference(path, "dropped"))
    return (*differences, *(Difference(path, "added") for path in extra))
