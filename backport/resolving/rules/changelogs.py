"""The rules for changelogs and lists of names, whose entries do not depend on their neighbours."""

import heapq
import re
from itertools import islice, pairwise

from backport.git.diff import significant_lines
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.edits import edits
from backport.resolving.base.indentation import non_blank
from backport.resolving.base.proposal import File, Proposal
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, ending_of, split_lines, unify_endings

_ENDING = r"(\.(md|rst|txt))?$"
_NAME_LIST = re.compile(rf"(^|/)(AUTHORS|CONTRIBUTORS|CREDITS|THANKS|[^/]*wordlist){_ENDING}", re.IGNORECASE)
_CHANGELOG = re.compile(rf"(^|/)(CHANGE(S|LOG)|NEWS|HISTORY|RELEASE[-_]?NOTES){_ENDING}", re.IGNORECASE)
_HEADING = re.compile(
    r"^(?:#+ *)?\[?(?:(?:version |v)?\d+\.\d+|unreleased).*\n(?:[-=~]{3,}\s*?\n)?", re.IGNORECASE | re.MULTILINE
)
_KIND = re.compile(r"^#{3,} +[^\W\d]+\s*?\n", re.MULTILINE)  # such as "### Fixed"
_ENTRY = re.compile(r"^[-*] +\S.*\n(?:[ \t]+\S.*\n)*", re.MULTILINE)
_EMPTY_ENTRY = re.compile(r"^[-*][ \t]*\r?\n", re.MULTILINE)


def merge_names(path: str, hunk: ConflictHunk, texts: FileVersions) -> Lines | None:
    """Returns the release's names and the pick's, in order. None unless the pick only adds to a sorted list."""
    added = _added(hunk) if _NAME_LIST.search(path) and _is_sorted(texts.release) else None
    if not added or non_blank(added) != added or non_blank(hunk.release) != hunk.release:
        return None
    return list(heapq.merge(hunk.release, [name for name in added if name not in hunk.release], key=str.casefold))


def new_entries(context: ConflictContext, path: str) -> Proposal | None:
    """Puts the pick's entries under the release's newest version, if the pick only adds entries under main's."""
    if not _CHANGELOG.search(path) or context.sides(path) != {"base", "release", "source"}:
        return None
    texts, restore_ending = unify_endings(context.require_mergeable(path))
    versions, own_versions = _HEADING.findall(texts.source), _HEADING.findall(texts.release)
    entries = _added_entries(texts) if versions and own_versions else []
    if not entries:
        return None
    text, unlikely = texts.release, ""
    for entry in entries:
        kinds = _KIND.findall(texts.source, _newest_version(texts.source)[0], entry.start())
        start, end = _newest_version(text)
        if kinds and kinds[-1] not in text[start:end]:
            text = text[:end] + kinds[-1] + ending_of(kinds[-1]) + text[end:]
            unlikely = f"The release's newest version has no heading `{kinds[-1].strip()}`. Put the entries in by hand."
        if entry[0] not in texts.release:
            text = _with_entry(text, kinds[-1] if kinds else "", entry[0])
    if own_versions[0] in versions[1:]:
        unlikely = "The release's changelog has no unreleased version for the entries. Put them in by hand."
    return Proposal("changelog", False, {path: File(context.mode(path), restore_ending(text))}, (), unlikely)


def _added_entries(texts: FileVersions) -> list[re.Match[str]]:
    """Returns the entries that the pick adds under main's newest version, or none if it changes other words too."""
    known = set(_ENTRY.findall(texts.base))
    entries = [
        entry for entry in _ENTRY.finditer(texts.source, *_newest_version(texts.source)) if entry[0] not in known
    ]
    rest = texts.source
    for entry in reversed(entries):
        rest = rest[: entry.start()] + rest[entry.end() :]
    before, after = (significant_lines(split_lines(_KIND.sub("", text))) for text in (texts.base, rest))
    return entries if before == after else []


def _newest_version(text: str) -> tuple[int, int]:
    """Returns where the text under the first version's heading starts and ends."""
    first, *later = islice(_HEADING.finditer(text), 2)
    return first.end(), later[0].start() if later else len(text)


def _with_entry(text: str, kind: str, entry: str) -> str:
    """Adds an entry to the newest version, after the last one of its kind or in the place of an empty one."""
    start, end = _newest_version(text)
    if kind:
        start = text.index(kind, start) + len(kind)
        end = following.start() if (following := _KIND.search(text, start, end)) else end
    others = list(_ENTRY.finditer(text, start, end))
    start = others[-1].end() if others else start
    if empty := _EMPTY_ENTRY.search(text, start, end):
        return text[: empty.start()] + entry + text[empty.end() :]
    is_tight = len(others) > 1 and others[-2].end() == others[-1].start()
    return text[:start] + ("" if is_tight else ending_of(entry)) + entry + text[start:]


def _is_sorted(text: str) -> bool:
    """Returns whether a list is sorted but for a heading and a few slips. One that goes by date scores about half."""
    rising = [a <= b for a, b in pairwise(non_blank(split_lines(text.casefold())))]
    return sum(rising) >= 0.8 * len(rising)


def _added(hunk: ConflictHunk) -> Lines | None:
    """Returns the lines that the pick inserts, or None if it does anything else."""
    changes = edits(hunk.base, hunk.source)
    return [line for edit in changes for line in edit.new] if all(edit.inserts for edit in changes) else None
