"""Reads git's diffs as files and hunks."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from threading import Lock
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
_MODE = re.compile(r"\n(?:new (?:file )?mode|index \S+) (\d+)")
_RENAME = re.compile(r"\nrename from (.*)\nrename to (.*)")


class DiffHunk(NamedTuple):
    """Changed lines. `removed` starts at line `old` of the file before, and `added` at `new` after, both from 0."""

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
    mode: str = ""  # as it is afterwards; git does not give that of a file that is only renamed


class FilePatch(_FileFields):
    @cached_property
    def worded_added(self) -> list[str]:
        return significant_lines(line for hunk in self.hunks for line in hunk.added)

    @cached_property
    def worded_removed(self) -> list[str]:
        return significant_lines(line for hunk in self.hunks for line in hunk.removed)


Patch = list[FilePatch]


class PatchCache(dict[tuple[str, str], Patch]):
    """Patches, by the two commits between which each lies."""

    def __init__(self) -> None:
        self.lock = Lock()  # It is held while git reads, so that no other thread asks for the same patch.


def significant_lines(lines: Iterable[str]) -> list[str]:
    """Returns the lines that hold a word, stripped. Blank lines and lone brackets come and go with any edit."""
    return list(map(str.strip, filter(WORD.search, lines)))


def patch_between(git: Git, before: str, after: str, paths: Iterable[str] = ()) -> Patch:
    return _parse(git.text(*_DIFF, before, after, "--", *paths))


def cached_patch(repository: Repository, span: tuple[str, str]) -> Patch:
    """Returns the patch between two commit ids. Several analyses want the same one, so it is read once."""
    cache = repository.cache(PatchCache)
    with cache.lock:
        if span not in cache:
            cache[span] = patch_between(repository.git, *span)
    return cache[span]


def cache_patches(repository: Repository, spans: Iterable[tuple[str, str]]) -> None:
    """Reads ahead for `cached_patch`, with one call to git for all the (parent, commit) pairs."""
    cache = repository.cache(PatchCache)
    with cache.lock:
        unread = {span[1]: span for span in spans if span not in cache}  # git labels each by its commit.
        patches = patches_of(repository.git, unread.values())
        cache.update((span, patches.get(commit, [])) for commit, span in unread.items())


def patches_of(
    git: Git, spans: Iterable[tuple[str, str]], paths: Iterable[str] = (), *options: str
) -> dict[str, Patch]:
    """Returns the patch of each (parent, commit) pair by its commit, unless it changes none of `paths`."""
    pairs = _stdin_for(spans)
    return _parse_by_commit(git.text(*_DIFF, *options, "--stdin", "--", *paths, stdin=pairs)) if pairs else {}


def paths_of(git: Git, spans: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Returns the paths that `patches_of` would name, without reading a file. A renamed file has both names."""
    paths: dict[str, list[str]] = {}
    fields = iter(git.fields("diff-tree", *_FILES, "-z", "--no-renames", "--stdin", stdin=_stdin_for(spans)))
    for field in fields:
        if field.startswith(":"):
            paths[next(reversed(paths))].append(next(fields))
        else:
            paths[field] = []
    return paths


def first_parent_spans(commits: Iterable[Commit]) -> Iterator[tuple[str, str]]:
    """Pairs each commit with its first parent. A root is left out: in a shallow clone it seems to add every file."""
    return ((commit.parents[0], commit.id) for commit in commits if commit.parents)


def logged_patches(git: Git, walk: Sequence[str], paths: Iterable[str]) -> dict[str, Patch]:
    return _parse_by_commit(git.text(*_LOG, *walk, "--", *paths))


def _stdin_for(spans: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{commit} {parent}".rstrip() + "\n" for parent, commit in spans)


def _parse_by_commit(output: str) -> dict[str, Patch]:
    """Reads patches that each follow a line with their commit's id."""
    parts = _COMMIT.split(f"\n{output}\n")
    return {commit: _parse(patch) for commit, patch in zip(parts[1::2], parts[2::2], strict=True)}


def _parse(patch: str) -> Patch:
    return [_parse_file(part) for part in f"\n{patch}".split("\ndiff --git ")[1:]]


def _parse_file(part: str) -> FilePatch:
    heading, *hunks = part.split("\n@@")
    facts = set(_FACT.findall(heading))
    if "\0" in part:
        facts.add(f"binary content {re.findall(r'index [0-9a-f]+[.][.]([0-9a-f]{12})', heading)[0]}")
        hunks = []
    mode = _MODE.search(heading)
    if renamed := _RENAME.search(heading):
        old_path, path = _unquote(renamed[1]), _unquote(renamed[2])
    else:
        names = heading.partition("\n")[0]
        old_path = path = _unquote(names[len(names) // 2 + 1 :]).removeprefix("b/")
    return FilePatch(path, old_path, [_parse_hunk(hunk) for hunk in hunks], frozenset(facts), mode[1] if mode else "")


def _parse_hunk(text: str) -> DiffHunk:
    heading, *lines = text.split("\n")
    old, none_removed, new, none_added = _PLACES.findall(heading)[0]
    # git counts from 1, but gives an empty side by the line before it.
    old_start = int(old) if none_removed else int(old) - 1
    new_start = int(new) if none_added else int(new) - 1
    removed = [line[1:] for line in lines if line[:1] == "-"]
    added = [line[1:] for line in lines if line[:1] == "+"]
    return DiffHunk(old_start, new_start, removed, added, heading.partition("@@")[2].strip())


def _unquote(name: str) -> str:
    return to_text(codecs.escape_decode(to_bytes(name[1:-1]))[0]) if name.startswith('"') else name
