"""Reads conflicts, and their resolutions, from git's index."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from backport.git.diff_summary import Edits
from backport_evidence.model.backport import Conflict, ConflictKind, Kept
from backport_validators.system.conflict_markers import find_markers, marker_sizes
from backport_validators.system.git import Git, is_binary
from backport_validators.system.git_trees import SUBMODULE_MODE, Tree, TreeEntry

BASE, RELEASE, SOURCE = "1", "2", "3"
SUBMODULE = "a submodule"
UNLIKE_TYPES = "a file on one side, a folder or link on the other"
_Entries = dict[str, TreeEntry]
Stages = dict[str, _Entries]  # by conflicted path, then by git's number for the side


def unmerged_stages(git: Git) -> Stages:
    return read_stages(git.fields("ls-files", "--unmerged", "-z"))


def read_stages(lines: Sequence[str]) -> Stages:
    stages: Stages = defaultdict(dict)
    for line in lines:
        facts, path = line.split("\t", 1)
        mode, blob, stage = facts.split()
        stages[path][stage] = TreeEntry(mode, blob)
    return stages


def read_conflicts(git: Git, stages: Stages, source: str, onto: str) -> tuple[Conflict, ...]:
    blobs = git.blobs(sides[SOURCE].id for sides in stages.values() if SOURCE in sides)
    binary = {blob for blob, content in blobs.items() if is_binary(content)}
    trees = [_list_files(git, commit, stages) for commit in (f"{source}^", onto, source)]
    return tuple(Conflict(path, *_classify(path, sides, binary, trees)) for path, sides in stages.items())


def _list_files(git: Git, commit: str, paths: Collection[str]) -> _Entries:
    """Lists only those paths of the commit, since a whole listing is slow. The parent of a root commit has none."""
    listing = git.attempt("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *paths).text
    lines = (line.split("\t", 1) for line in listing.split("\0") if line)
    return {path: TreeEntry(*facts.split()[::2]) for facts, path in lines}


def with_kept_sides(conflicts: Sequence[Conflict], release: Tree, source: Tree, result: Tree) -> Iterator[Conflict]:
    """Yields each conflict with `kept`, which says whose version of the file `result` has."""
    for conflict in conflicts:
        entry = result.files.get(conflict.path)
        kept: Kept = "edited"
        if entry is None:
            kept = "removed"
        elif entry == release.files.get(conflict.path):
            kept = "release"
        elif entry == source.files.get(conflict.path):
            kept = "source"
        yield replace(conflict, kept=kept)


def with_attribution(conflict: Conflict, edits: Edits) -> Conflict:
    """Marks the resolution as manual, unless `edits`, those of its commit, are still the ones that a rule made."""
    if conflict.digest and conflict.digest == digest_of(conflict, edits):
        return conflict
    return Conflict(conflict.path, conflict.kind, conflict.detail, "manual", conflict.kept, conflict.caused_by)


def digest_of(conflict: Conflict, edits: Edits) -> str:
    """Hashes the resolution's changed lines. A hash of its files would not survive a rebase."""
    from hashlib import sha256  # A clean pick is spared its import.

    paths = sorted({conflict.path, *conflict.elsewhere} & edits.keys())
    lines = sorted((path, line, number) for path in paths for line, number in edits[path].items() if number)
    return sha256(ascii(lines).encode()).hexdigest()[:12]


def new_markers(conflicts: Sequence[Conflict], release: Tree, source: Tree, result: Tree) -> dict[str, int]:
    """Returns, by path, the first line with a conflict marker that neither side had."""
    paths = [path for path, entry in result.files.items() if entry != release.files.get(path)]
    sizes = marker_sizes(result.git, paths)
    conflicted = {conflict.path for conflict in conflicts}
    sides = release.read(paths), source.read(paths)
    found = {}
    for path, content in result.read(paths).items():
        ours, theirs, now = (
            list(find_markers(path, text, sizes[path], conflicted=path in conflicted))
            for text in (sides[0].get(path, b""), sides[1].get(path, b""), content)
        )
        allowed = Counter(marker for _, marker in ours) | Counter(marker for _, marker in theirs)
        surplus = Counter(marker for _, marker in now) - allowed
        if surplus:
            found[path] = next(line for line, marker in now if marker in surplus)
    return found


def _classify(path: str, stages: _Entries, binary: set[str], trees: Sequence[_Entries]) -> tuple[ConflictKind, str]:
    parent, release, source = trees
    if any(entry.mode == SUBMODULE_MODE for entry in stages.values()):
        return "other", SUBMODULE
    ours, theirs = release.get(path), source.get(path)
    if ours and theirs and ours.is_file != theirs.is_file:
        return "other", UNLIKE_TYPES
    if RELEASE in stages and SOURCE in stages:
        return ("content" if BASE in stages else "add/add"), ("binary" if stages[SOURCE].id in binary else "")
    if "~" in path and path not in release and path not in source:
        return "other", UNLIKE_TYPES
    if BASE in stages and len(stages) == 2 and path in parent:
        return "modify/delete", ("not on the release" if SOURCE in stages else "deleted by the pick")
    return "rename", ""
