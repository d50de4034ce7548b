"""Diffs as files and hunks, with their places."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from backport.git.repository import Commit, Repository
from backport_validators.system.git import Git, to_bytes, to_text

# Each setting that would change a diff is overridden. `log` reads more of them than `diff-tree` does.
_FILES = ("-r", "--ignore-submodules=none", "-O/dev/null")
_LINES = ("-p", "-U0", "--inter-hunk-context=0", "--diff-algorithm=myers", "--indent-heuristic", "--text")
_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", "--src-prefix=a/", "--dst-prefix=b/")
_PATCH = (*_FILES, "-M", "-l1000", "--full-index", *_LINES, *_PLAIN)
_DIFF = ("--literal-pathspecs", "diff-tree", *_PATCH)
_LOG = ("--literal-pathspecs", "log", "--format=%H", "--no-notes", "--no-merges", *_PATCH)
WORD = re.compile(r"\w")
_PLACES = re.compile(r" -(\d+)(,0\b)?\S* \+(\d+)(,0\b)?")
# A pattern that starts with a newline is found many times faster than one that starts with `^`.
_COMMIT = re.compile(r"\n([0-9a-f]{40,64})(?=\n)")
_FACT = re.compile(r"\n(new mode \d+|new file|deleted file|rename from .*)")
_RENAME = re.compile(r"\nrename from (.*)\nrename to (.*)")


class DiffHunk(NamedTuple):
    """`removed` starts at line `old` of the file before, and `added` at line `new` after. Both count from 0."""

    old: int
    new: int
    removed: list[str]
    added: list[str]
    heading: str = ""  # the last unindented line above it


class _FileFields(NamedTuple):
    path: str
    old_path: str
    hunks: list[DiffHunk]
    facts: frozenset[str]  # what has no lines: "new file", "deleted file", a mode, a rename, binary content


class FilePatch(_FileFields):
    @cached_property
    def worded_added(self) -> list[str]:
        return worded(line for hunk in self.hunks for line in hunk.added)

    @cached_property
    def worded_removed(self) -> list[str]:
        return worded(line for hunk in self.hunks for line in hunk.removed)


Patch = list[FilePatch]


def worded(lines: Iterable[str]) -> list[str]:
    """Without their indentation. Blank lines and lone brackets come and go with any edit, so they are left out."""
    return list(map(str.strip, filter(WORD.search, lines)))


def patch_between(git: Git, before: str, after: str, paths: Iterable[str] = ()) -> Patch:
    return _parse(git.text(*_DIFF, before, after, "--", *paths))


def change_in(repository: Repository, span: tuple[str, str]) -> Patch:
    """Between two ids. Several checks want the same one, so it is read once."""
    return repository.once(("patch", span), lambda: patch_between(repository.git, *span))()


def patches_of(
    git: Git, spans: Iterable[tuple[str, str]], paths: Iterable[str] = (), *options: str
) -> dict[str, Patch]:
    """For pairs of a parent and a commit, by the commit. One that changes none of `paths` is left out."""
    pairs = _pairs(spans)
    return _by_commit(git.text(*_DIFF, *options, "--stdin", "--", *paths, stdin=pairs)) if pairs else {}


def paths_of(git: Git, spans: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """What `patches_of` would name, without reading any file. A renamed file goes by both of its names."""
    paths: dict[str, list[str]] = {}
    fields = iter(git.fields("diff-tree", *_FILES, "-z", "--no-renames", "--stdin", stdin=_pairs(spans)))
    for field in fields:
        if field.startswith(":"):
            paths[next(reversed(paths))].append(next(fields))
        else:
            paths[field] = []
    return paths


def first_parent_spans(commits: Iterable[Commit]) -> Iterator[tuple[str, str]]:
    """A root is left out: in a shallow clone it would seem to add every file."""
    return ((commit.parents[0], commit.id) for commit in commits if commit.parents)


def logged_patches(git: Git, walk: Sequence[str], paths: Iterable[str]) -> dict[str, Patch]:
    return _by_commit(git.text(*_LOG, *walk, "--", *paths))


def _pairs(spans: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{commit} {parent}".rstrip() + "\n" for parent, commit in spans)


def _by_commit(output: str) -> dict[str, Patch]:
    """Reads patches that each follow a line with their commit's id."""
    parts = _COMMIT.split(f"\n{output}\n")
    return {commit: _parse(patch) for commit, patch in zip(parts[1::2], parts[2::2], strict=True)}


def _parse(patch: str) -> Patch:
    return [_file(part) for part in f"\n{patch}".split("\ndiff --git ")[1:]]


def _file(part: str) -> FilePatch:
    heading, *hunks = part.split("\n@@")
    facts = set(_FACT.findall(heading))
    if "\0" in part:
        facts.add(f"binary content {re.findall(r'index [0-9a-f]+[.][.]([0-9a-f]{12})', heading)[0]}")
        hunks = []
    if renamed := _RENAME.search(heading):
        old_path, path = _unquoted(renamed[1]), _unquoted(renamed[2])
    else:
        names = heading.partition("\n")[0]
        old_path = path = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
    return FilePatch(path, old_path, [_hunk(each) for each in hunks], frozenset(facts))


def _hunk(text: str) -> DiffHunk:
    heading, *lines = text.split("\n")
    old, none_removed, new, none_added = _PLACES.findall(heading)[0]
    # An empty side is given by the line before it.
    return DiffHunk(
        int(old) - (not none_removed),
        int(new) - (not none_added),
        [line[1:] for line in lines if line[:1] == "-"],
        [line[1:] for line in lines if line[:1] == "+"],
        heading.partition("@@")[2].strip(),
    )


def _unquoted(name: str) -> str:
    return to_text(codecs.escape_decode(to_bytes(name[1:-1]))[0]) if name.startswith('"') else name
