"""Merges changes in memory, without touching the checkout."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from backport.git.conflicts import BASE, RELEASE, SOURCE, Stages, read_stages
from backport.git.repository import Commit, Repository
from backport_validators.system.git import Git, is_binary, nul_joined, to_text
from backport_validators.system.git_trees import TreeEntry

NOBODY = "backport"  # makes the commits that never reach a branch
_SCRATCH_IDENTITY = {f"GIT_{role}_{key}": NOBODY for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
Span = tuple[str, str]  # the two commits between which a change lies


class Merge(NamedTuple):
    tree: str  # with markers where it conflicts
    stages: Stages
    clean: bool


def span_of(repository: Repository, commit: str) -> Span:
    parents = repository.commit(commit).parents
    return parents[0] if parents else repository.git.text("mktree"), commit


def commit_like(git: Git, source: Commit, tree: str, parents: Sequence[str], message: str) -> str:
    """Makes a commit by the source's author, which no ref points to."""
    header = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {source.authorship}"]
    text = "\n".join([*header, f"committer {NOBODY} <{NOBODY}> {int(time.time())} +0000", "", message])
    return git.text("hash-object", "-w", "-t", "commit", "--literally", "--stdin", stdin=text)


def scratch_commit(git: Git, tree: str, message: str, parent: str | None = None) -> str:
    """Commits a tree, or a commit's tree, without the user's name or signature. No ref is moved."""
    parents = ("-p", parent) if parent else ()
    return git.text("commit-tree", "--no-gpg-sign", f"{tree}^{{tree}}", *parents, "-m", message, env=_SCRATCH_IDENTITY)


def merge_drivers(repository: Repository) -> list[str]:
    return [key for key in repository.config if key.startswith("merge.") and key.endswith(".driver")]


def merge(repository: Repository, span: Span, onto: str, *, drivers: bool = False, union: bool = True) -> Merge:
    """Applies the span's change to `onto`. Merge drivers run only if asked for, since one may discard the change.

    git's own `union` driver discards nothing, so it runs unless it is switched off.
    """
    plain = [*([] if drivers else merge_drivers(repository)), *([] if union else ["merge.union.driver"])]
    git = repository.git.configured(*(f"{key}=git merge-file %A %O %B" for key in plain))
    # merge-tree takes no base before git 2.40, so the release's side is made a child of the span's start.
    known = repository.seen.get(span[1])
    if known and known.parents[:1] == span[:1]:
        sides = scratch_commit(git, onto, "forecast", span[0]), span[1]
    else:
        parent = scratch_commit(git, span[0], "forecast")
        sides = scratch_commit(git, onto, "forecast", parent), scratch_commit(git, span[1], "forecast", parent)
    merged = git.run("merge-tree", "--write-tree", "-z", "--no-messages", *sides, ok=(0, 1))
    tree, *entries = merged.text.removesuffix("\0").split("\0")
    return Merge(tree, read_stages(entries), merged.code == 0)


def merge_commit(repository: Repository, commit: str, onto: str) -> Merge:
    """Returns what `git cherry-pick` would make of the commit, merge drivers included."""
    return merge(repository, span_of(repository, commit), onto, drivers=True)


def merged_tree(repository: Repository, span: Span, onto: str) -> str | None:
    """Returns the tree of `onto` with the span's change, or None at a conflict."""
    merged = merge(repository, span, onto)
    return merged.tree if merged.clean else None


def effect(repository: Repository, span: Span, onto: str) -> Literal["nothing", "change", "conflict"]:
    tree = merged_tree(repository, span, onto)
    if tree is None:
        return "conflict"
    return "nothing" if tree == repository.git.tree_id(onto) else "change"


@contextmanager
def scratch_index() -> Iterator[dict[str, str]]:
    """Yields the environment in which git uses a temporary index."""
    import tempfile  # Its import is slow, and a clean pick does without it.

    with tempfile.TemporaryDirectory() as folder:
        yield {"GIT_INDEX_FILE": f"{folder}/index"}


def tree_with(git: Git, tree: str, entries: Mapping[str, TreeEntry | None]) -> str:
    """Returns the tree with those entries. A path whose entry is None is removed."""
    if not entries:
        return tree
    gone = TreeEntry("0", "0" * len(tree))
    listing = nul_joined(f"{' '.join(entry or gone)}\t{path}" for path, entry in entries.items())
    git = git.configured("core.splitIndex=false", "core.sparseCheckout=false", "core.hooksPath=/dev/null")
    with scratch_index() as env:
        git.run("read-tree", tree, env=env)
        git.run("update-index", "-z", "--index-info", stdin=listing, env=env)
        return git.text("write-tree", env=env)


def one_sided(git: Git, tree: str, stages: Stages, side: Literal["ours", "theirs"]) -> str:
    """Resolves each conflicting hunk in favour of `side`. A conflict that is not in lines takes the release's file."""
    import tempfile

    blobs = git.blobs(entry.id for sides in stages.values() for entry in sides.values() if entry.is_file)
    entries: dict[str, TreeEntry | None] = {}
    with tempfile.TemporaryDirectory() as folder:
        for path, sides in stages.items():
            entries[path] = sides.get(RELEASE)
            textual = all(entry.is_file and not is_binary(blobs[entry.id]) for entry in sides.values())
            if textual and sides.keys() >= {RELEASE, SOURCE}:
                files = {stage: Path(folder, stage) for stage in (RELEASE, BASE, SOURCE)}
                for stage, file in files.items():
                    file.write_bytes(blobs[sides[stage].id] if stage in sides else b"")
                merged = git.run("merge-file", "--stdout", f"--{side}", *map(str, files.values())).stdout
                blob = git.text("hash-object", "-w", "--stdin", stdin=to_text(merged))
                entries[path] = TreeEntry(sides[RELEASE].mode, blob)
    return tree_with(git, tree, entries)
