"""Diffs as files and hunks, with their places."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backport.repository import Commit
from backport_validators.git import Git, to_bytes, to_text

PATCH = ("-r", "-p", "-U0", "-M", "--full-index", "--no-ext-diff", "--no-textconv", "--text")
_DIFF = ("--literal-pathspecs", "diff-tree", *PATCH)
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_PLACES = re.compile(r" -(\d+)(,0\b)?\S* \+(\d+)(,0\b)?")
_COMMIT = re.compile(r"^([0-9a-f]{40,64})$", re.MULTILINE)


class Hunk(NamedTuple):
    """`removed` starts at line `old` of the file before, and `added` at line `new` after. Both count from 0."""

    old: int
    new: int
    removed: list[str]
    added: list[str]
    heading: str = ""  # the last unindented line above it


class FilePatch(NamedTuple):
    path: str
    old_path: str
    hunks: list[Hunk]
    facts: frozenset[str]  # what has no lines: "new file", "deleted file", a mode, a rename, binary content


Patch = list[FilePatch]


def patch_between(git: Git, before: str, after: str, paths: Iterable[str] = ()) -> Patch:
    return _parse(git.text(*_DIFF, before, after, "--", *paths))


def patches_of(git: Git, spans: Iterable[tuple[str, str]], paths: Iterable[str] = ()) -> dict[str, Patch]:
    """For pairs of a parent and a commit, by the commit. One that changes none of `paths` is left out."""
    pairs = "".join(f"{commit} {parent}\n" for parent, commit in spans)
    return by_commit(git.text(*_DIFF, "--stdin", "--", *paths, stdin=pairs)) if pairs else {}


def first_parent_spans(commits: Iterable[Commit]) -> Iterator[tuple[str, str]]:
    """A root is left out: in a shallow clone it would seem to add every file."""
    return ((commit.parents[0], commit.id) for commit in commits if commit.parents)


def patches_in(git: Git, after: str, until: str, paths: Iterable[str], most: int) -> dict[str, Patch]:
    """What the newest commits of a range did to `paths`, oldest first."""
    # Unlike diff-tree, log reads the user's settings for diffs.
    plain = ("--no-color", "--src-prefix=a/", "--dst-prefix=b/", "--inter-hunk-context=0", "--diff-algorithm=myers")
    walk = ("--no-merges", "--topo-order", "--reverse", f"--max-count={most}", f"{after}..{until}")
    log = ("--literal-pathspecs", "log", "--format=%H", "--no-notes", "--no-follow", "--submodule=short")
    return by_commit(git.text(*log, *PATCH, *plain, *walk, "--", *paths))


def by_commit(output: str) -> dict[str, Patch]:
    """Reads patches that each follow a line with their commit's id."""
    parts = _COMMIT.split(output)
    return {commit: _parse(patch) for commit, patch in zip(parts[1::2], parts[2::2], strict=True)}


def _parse(patch: str) -> Patch:
    return [_file(part) for part in _FILE.split(patch)[1:]]


def _file(part: str) -> FilePatch:
    heading, *hunks = part.split("\n@@")
    facts = set(re.findall(r"^(new mode \d+|new file|deleted file|rename from .*)", heading, re.MULTILINE))
    if "\0" in part:
        facts.add(f"binary content {re.findall(r'index [0-9a-f]+[.][.]([0-9a-f]{12})', heading)[0]}")
        hunks = []
    if renamed := re.search(r"^rename from (.*)\nrename to (.*)$", heading, re.MULTILINE):
        old_path, path = _unquoted(renamed[1]), _unquoted(renamed[2])
    else:
        names = heading.partition("\n")[0]
        old_path = path = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
    return FilePatch(path, old_path, [_hunk(each) for each in hunks], frozenset(facts))


def _hunk(text: str) -> Hunk:
    heading, *lines = text.split("\n")
    old, none_removed, new, none_added = _PLACES.findall(heading)[0]
    # An empty side is given by the line before it.
    return Hunk(
        int(old) - (not none_removed),
        int(new) - (not none_added),
        [line[1:] for line in lines if line[:1] == "-"],
        [line[1:] for line in lines if line[:1] == "+"],
        heading.partition("@@")[2].strip(),
    )


def _unquoted(name: str) -> str:
    return to_text(codecs.escape_decode(to_bytes(name[1:-1]))[0]) if name.startswith('"') else name
