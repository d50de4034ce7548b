"""Decides whether commits of the release hold the whole of a change. The stronger their marker, the more may differ."""

from collections.abc import Sequence
from posixpath import basename
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker
from backport.analysis.already_applied.hunk_coverage import FileComparison, LineCounts
from backport.analysis.source_lines import core_files, is_doc
from backport.git.diff import Patch, patch_between
from backport.git.merge_tree import Span
from backport_validators.system.git import Git

_MOST_NEW_FILES = 300
_MOST_DIFFERING = 1 / 4


class PatchCoverage(NamedTuple):
    doubt: str  # what is lacking, in words; empty if the change is whole
    counts: LineCounts  # in the files that must be there
    missing: tuple[str, ...]  # the files whose change is not all there
    as_applied: Patch  # the change's core files, with the release's paths and line numbers


def patch_coverage(
    git: Git, change: Patch, span: Span, at: str, patches: Sequence[Patch], marker: Marker
) -> PatchCoverage:
    """Compares a change with the `patches` of the commits that may have brought it. `at` is the newest of those."""
    drifts = _drifts(git, [*change, *(file for patch in patches for file in patch)], span[0], at)
    changed_paths = {file.path for file in change}
    # A line in the twin of another of the change's files is that file's, whatever the release calls it.
    changed_paths |= {drift.path for drift in drifts if drift.old_path in {file.old_path for file in change}}
    comparisons = {}
    for file in change:
        # A file that the backport deletes too is gone, even if the release has another that is much like it.
        matching = [
            theirs for theirs in patches[0] if theirs.path == file.path and "deleted file" in theirs.facts & file.facts
        ]
        matching += [drift for drift in drifts if drift.old_path == file.old_path]
        matching += [drift for drift in drifts if drift.path == file.path]
        drift = matching[0] if matching else file._replace(hunks=[], facts=frozenset())
        own = [theirs for patch in patches for theirs in patch if theirs.path == drift.path]
        # Only the newest commit's line numbers are those of `at`.
        others = [other for other in patches[0] if other.path != drift.path and other.path not in changed_paths]
        comparisons[file.path] = FileComparison(git, file, span[1], drift, at, own, others, marker)
    by_path = {path: comparison.count_lines() for path, comparison in comparisons.items()}
    missing = tuple(path for path, lines in by_path.items() if lines.unmade or lines.foreign)
    needed = {file.path: by_path[file.path] for file in (core_files(change) if marker else change)}
    total = LineCounts(*map(sum, zip(*needed.values(), strict=True)))
    lacks_little = total.unmade < (total.made + total.unmade) * _MOST_DIFFERING
    if marker >= Marker.PORT and all(is_doc(file.path) for file in change):
        # Porters fit prose to their release, and no code can be lost with it.
        whole = lacks_little
    elif marker == Marker.COPY:
        whole = lacks_little and not total.skipped
    elif marker == Marker.PORT:
        whole = lacks_little and not (total.skipped or total.differing) and total.foreign <= total.made
    else:
        whole = not total.unmade and total.foreign <= (total.made if marker else 0)
    if whole and total.made:
        as_applied = [part for file in core_files(change) for part in comparisons[file.path].as_applied()]
        seem_whole = (path for path in needed if marker and path not in missing)
        short = (path for path in seem_whole if comparisons[path].falls_short(needed[path]))
        return PatchCoverage("", total, (*missing, *short), as_applied)
    lacking = ", ".join([path for path in missing if path in needed][:5])
    return PatchCoverage(f"lacks a part of it, in {lacking}" if lacking else "lacks a part of it", total, missing, [])


def _drifts(git: Git, files: Patch, parent: str, at: str) -> Patch:
    """Returns how the release at `at` differs from the change's `parent` in these files."""
    paths = {path for file in files for path in (file.path, file.old_path)}
    drifts = patch_between(git, parent, at, paths)
    if any("deleted file" in drift.facts for drift in drifts):  # The release may have it under another name.
        new = git.fields("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", parent, at)
        names = {basename(path) for path in paths}
        new = new if len(new) <= _MOST_NEW_FILES else [path for path in new if basename(path) in names]
        drifts = patch_between(git, parent, at, [*paths, *new]) if new else drifts
    return drifts
