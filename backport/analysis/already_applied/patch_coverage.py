"""Whether a commit of the release holds the whole of a change. The stronger its mark, the more it may differ."""

from collections.abc import Sequence
from posixpath import basename
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker
from backport.analysis.already_applied.hunk_coverage import FileComparison, LineCounts
from backport.analysis.source_lines import essence
from backport.git.diff import Patch, patch_between
from backport.git.merge_tree import Span
from backport_validators.system.git import Git

_MOST_NEW_FILES = 300
_MOST_DIFFERING = 1 / 4


class PatchCoverage(NamedTuple):
    doubt: str  # empty if the change is whole
    begun: bool
    adapted: bool
    missing: tuple[str, ...]
    held: Patch  # its code, as the release has it


def patch_coverage(
    git: Git, change: Patch, span: Span, at: str, carried: Sequence[Patch], mark: Marker
) -> PatchCoverage:
    """`carried` is what each of the commits that may have brought the change did; `at` is the newest of them."""
    files = _comparisons(git, change, span, at, carried, mark)
    counted = {path: each.tally() for path, each in files.items()}
    missing = tuple(path for path, each in counted.items() if each.skipped or each.differing or each.foreign)
    needed = {file.path: counted[file.path] for file in (essence(change) if mark else change)}
    total = LineCounts(*map(sum, zip(*needed.values(), strict=True)))
    if mark == Marker.COPY:
        whole = not total.skipped and total.differing < (total.made + total.differing) * _MOST_DIFFERING
    else:
        whole = not (total.skipped or total.differing) and total.foreign <= (total.made if mark else 0)
    lacking = ", ".join([path for path in missing if path in needed][:5])
    doubt = "" if whole and total.made else f"lacks a part of it{f', in {lacking}' if lacking else ''}"
    held = [] if doubt else [each for file in essence(change) for each in files[file.path].held()]
    return PatchCoverage(doubt, total.made > 0, total.adapted > 0, missing, held)


def _comparisons(
    git: Git, change: Patch, span: Span, at: str, patches: Sequence[Patch], mark: Marker
) -> dict[str, FileComparison]:
    carried = [file for patch in patches for file in patch]
    paths = {path for file in (*change, *carried) for path in (file.path, file.old_path)}
    drifts = patch_between(git, span[0], at, paths)
    if any("deleted file" in each.facts for each in drifts):  # The release may have it under another name.
        new = git.fields("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", span[0], at)
        names = {basename(path) for path in paths}
        new = new if len(new) <= _MOST_NEW_FILES else [path for path in new if basename(path) in names]
        drifts = patch_between(git, span[0], at, [*paths, *new]) if new else drifts
    elsewhere = {file.path for file in change}
    counted = {}
    for file in change:
        drift = next((each for each in drifts if each.old_path == file.old_path), None) or next(
            (each for each in drifts if each.path == file.path), file._replace(hunks=[], facts=frozenset())
        )
        own = [each for each in carried if each.path == drift.path]
        # Only the newest commit's places are those of `at`.
        others = [each for each in patches[0] if each.path != drift.path and each.path not in elsewhere]
        counted[file.path] = FileComparison(git, file, span[1], drift, at, own, others, mark)
    return counted
