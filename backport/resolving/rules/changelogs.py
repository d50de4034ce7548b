"""The rules for changelogs and lists of names, whose entries do not depend on their neighbours."""

import heapq
import re
from itertools import pairwise

from backport.resolving.base.edits import edits
from backport.resolving.base.indentation import non_blank
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, ending_of, split_lines

_ENDING = r"(\.(md|rst|txt))?$"
_NAME_LIST = re.compile(rf"(^|/)(AUTHORS|CONTRIBUTORS|CREDITS|THANKS|[^/]*wordlist){_ENDING}", re.IGNORECASE)
_CHANGELOG = re.compile(rf"(^|/)(CHANGE(S|LOG)|NEWS|HISTORY|RELEASE[-_]?NOTES){_ENDING}", re.IGNORECASE)
_HEADING = re.compile(r"^(?:#+ *)?\[?(?:(?:version |v)?\d+\.\d+|unreleased).*\n", re.IGNORECASE | re.MULTILINE)
_ENTRY = re.compile(r"^[-*] .*\n(?:[ \t]+\S.*\n)*(\r?\n(?=[-*] ))?", re.MULTILINE)


def merge_names(path: str, hunk: ConflictHunk, texts: FileVersions) -> Lines | None:
    """Returns the release's names and the pick's, in order. None unless the pick only adds to a sorted list."""
    added = _added(hunk) if _NAME_LIST.search(path) and _is_sorted(texts.release) else None
    if not added or non_blank(added) != added or non_blank(hunk.release) != hunk.release:
        return None
    return list(heapq.merge(hunk.release, [name for name in added if name not in hunk.release], key=str.casefold))


def entries_without_section(path: str, hunk: ConflictHunk, texts: FileVersions) -> str | None:
    """Returns the pick's new changelog entries, if the release lacks the version that they are listed under."""
    added = _added(hunk) if _CHANGELOG.search(path) else None
    entries = "".join(added or ()).strip("\r\n")
    if not _ENTRY.match(f"{entries}\n") or _HEADING.search(f"{entries}\n") or not _ENTRY.search(texts.release):
        return None
    headings = _HEADING.findall(texts.source[: max(texts.source.find(entries), 0)])
    return entries if headings and headings[-1] not in split_lines(texts.release) else None


def with_entries(text: str, entries: str) -> str:
    """Puts the entries first under the newest version."""
    first = _ENTRY.search(text)
    if first is None or entries in text:
        return text
    return text[: first.start()] + entries + ending_of(first[0]) + (first[1] or "") + text[first.start() :]


def _is_sorted(text: str) -> bool:
    """Returns whether a list is sorted but for a heading and a few slips. One that goes by date scores about half."""
    rising = [a <= b for a, b in pairwise(non_blank(split_lines(text.casefold())))]
    return sum(rising) >= 0.8 * len(rising)


def _added(hunk: ConflictHunk) -> Lines | None:
    """Returns the lines that the pick inserts, or None if it does anything else."""
    changes = edits(hunk.base, hunk.source)
    return [line for edit in changes for line in edit.new] if all(edit.inserts for edit in changes) else None
