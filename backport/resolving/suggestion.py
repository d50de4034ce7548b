"""Tries the rules on each conflicted file, and builds the tree that they lead to."""

import tempfile
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from backport import trailers
from backport.picking.forecast import Merge, Span
from backport.repository import Repository
from backport.resolving.hunks import Hunk, Lines, Texts, split_merge
from backport_validators.git import Git, is_binary, nul_joined, to_text
from backport_validators.trees import Entry


class Resolution(NamedTuple):
    rule: str
    confidence: Literal["high", "low"]
    left_out: tuple[str, ...] = ()  # a sentence for each part of the change that the result lacks


class Suggestion(NamedTuple):
    tree: str  # an unresolved file is as git left it
    resolved: dict[str, Resolution]
    unresolved: dict[str, str]  # a sentence that says why

    @property
    def complete(self) -> bool:
        return not self.unresolved


def earlier_picks(repository: Repository, source: str) -> list[str]:
    """The commits on any branch that say they were picked from `source`, newest first."""
    marked = ("--fixed-strings", f"--grep={trailers.picked_line(source)}")
    return repository.git.text("rev-list", "--no-merges", *marked, "--branches", "--remotes", f"^{source}").split()


def suggest(
    repository: Repository,
    span: Span,
    onto: str,
    merge: Merge,
    *,
    resolver: str | None = None,
    earlier: Sequence[str] = (),
) -> Suggestion:
    git = repository.git
    blobs = git.blobs(entry.id for stages in merge.stages.values() for entry in stages.values() if entry.is_file)
    entries: dict[str, Entry | None] = {}
    resolved, unresolved = {}, {}
    for path, stages in merge.stages.items():
        textual = all(entry.is_file and not is_binary(blobs[entry.id]) for entry in stages.values())
        if stages.keys() == {"1", "3"}:
            entries[path] = None
            resolved[path] = Resolution("absent-file", "low", (f"The release has no {path}: its change is left out.",))
        elif len(stages) == 3 and textual and (text := _merged(git, [to_text(blobs[stages[n].id]) for n in "123"])):
            entries[path] = Entry(stages["2"].mode, git.text("hash-object", "-w", "--stdin", stdin=text))
            resolved[path] = Resolution("own-lines", "low")
        else:
            unresolved[path] = "No rule fits."
    return Suggestion(_tree_with(git, merge.tree, entries), resolved, unresolved)


def _merged(git: Git, texts: list[str]) -> str | None:
    if not all(text.endswith("\n") for text in texts):
        return None
    parts = [_own_lines(part) if isinstance(part, Hunk) else part for part in split_merge(git, Texts(*texts))]
    return None if None in parts else "".join(line for part in parts for line in part or ())


def _own_lines(hunk: Hunk) -> Lines | None:
    edits = sorted(
        (start, end, side[first:last])
        for side in (hunk.release, hunk.source)
        for tag, start, end, first, last in SequenceMatcher(None, hunk.base, side, autojunk=False).get_opcodes()
        if tag != "equal"
    )
    lines, position = [], 0
    for start, end, new in edits:
        if start < position:
            return None
        lines += hunk.base[position:start] + new
        position = end
    return lines + hunk.base[position:]


def _tree_with(git: Git, tree: str, entries: Mapping[str, Entry | None]) -> str:
    if not entries:
        return tree
    gone = Entry("0", "0" * len(tree))
    listing = nul_joined(f"{' '.join(entry or gone)}\t{path}" for path, entry in entries.items())
    git = git.configured("core.splitIndex=false", "core.sparseCheckout=false", "core.hooksPath=/dev/null")
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        git.run("read-tree", tree, env=env)
        git.run("update-index", "-z", "--index-info", stdin=listing, env=env)
        return git.text("write-tree", env=env)
