"""What the message and the author of a commit say about the change that it carries."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cache

from backport.git.pr_refs import title_of
from backport.git.repository import Commit
from backport.git.trailers import SERIES_START

REVERTING = re.compile(r"\b(revert|roll(s|ed|ing)? ?back|back(s|ed|ing)? ?out|undo)", re.IGNORECASE)
_ID = r"\b([0-9a-f]{7,64})\b"
_ORIGIN = re.compile(rf"(?:picked from|ackport(?:ed)? (?:of|from)|pstream)(?: commit)?:? {_ID}|ommit {_ID} upstream")
# Each way starts with a plain character, which makes the search several times faster.
_NUMBER = re.compile(r"(?:#(?<![\w&]#)|P(?<!\wP)R ?#?|G(?<!\wG)H-|/pull/)([0-9]+)\b")
_CHANGE_ID = re.compile(r"\nChange-Id: (\w+)")
_TAGS = re.compile(r"\[[^]]*\]|\((?:#|GH-)[0-9]+\)")
_PORTING = re.compile(r"back-?port|cherry", re.IGNORECASE)
_RENUMBERED = re.compile(r"\(#[0-9]+\)\.? \(#[0-9]+\)$")
_PARTLY = re.compile(r"\b(partial|partly|part of)", re.IGNORECASE)
_TITLE_START = 30  # GitHub and bots cut long titles short.


class Marker(IntEnum):
    NONE = 0
    MENTION = 1  # It speaks of the change.
    COPY = 2  # It is that commit, picked.


class MarkerIndex:
    """Finds the commits of one branch that are marked with a commit of another."""

    def __init__(self, commits: Iterable[Commit]) -> None:
        self._by_key: dict[str, list[Commit]] = {}
        for commit in commits:
            for key in _identity(commit) | _mentions(commit):
                self._by_key.setdefault(key, []).append(commit)

    def of(self, source: Commit, pr: int | None) -> dict[Commit, Marker]:
        keys = _identity(source) | {f"#{pr}"}
        marks = {commit: _mark(commit, source, pr) for key in sorted(keys) for commit in self._by_key.get(key, ())}
        return {commit: mark for commit, mark in marks.items() if mark}


def own_words(commit: Commit) -> str:
    """The message without our record, and without the release notes that bots quote: both name other PRs."""
    return commit.message.partition(SERIES_START)[0].partition("<details>")[0]


def is_port(commit: Commit) -> bool:
    """Whether it says that it was made on another branch first."""
    return bool(_origins(commit) or _PORTING.search(commit.subject) or _RENUMBERED.search(commit.subject))


def numbers_in(text: str) -> set[int]:
    return set(map(int, _NUMBER.findall(text)))


def ids_in(text: str) -> set[str]:
    return set(re.findall(_ID, text))


def _mark(commit: Commit, source: Commit, pr: int | None) -> Marker:
    ours, theirs = {commit.id, *_origins(commit)}, {source.id, *_origins(source)}
    named = pr in numbers_in(own_words(commit)) or any(map(source.id.startswith, ids_in(commit.subject)))
    authored = (commit.author, commit.authored) == (source.author, source.authored)
    title = _plain(title_of(source))
    titled = _bears(commit, title) or _bears(commit, _plain(source.subject))
    copied = (
        any(one.startswith(other) or other.startswith(one) for one in ours for other in theirs)
        or set(_CHANGE_ID.findall(commit.message)) & set(_CHANGE_ID.findall(source.message))
        or (titled and (named or authored) and ours == {commit.id})
    )
    # A revert quotes the marks of what it reverts.
    words = (REVERTING, _PARTLY)
    reserved = any(len(each.findall(commit.subject)) > len(each.findall(source.subject)) for each in words)
    if copied and not reserved:
        return Marker.COPY
    same_title = title == _plain(title_of(commit)) and title.count(" ") > 1
    return Marker.MENTION if copied or named or same_title else Marker.NONE


def _bears(commit: Commit, title: str) -> bool:
    """Whether it has that title, after nothing but a version or words about backporting."""
    for own in (commit.subject, title_of(commit)):
        before, found, _ = _plain(own).partition(title[:_TITLE_START] or "\0")
        if found and (_PORTING.search(before) or not re.search(r"[a-z]{2}", before)):
            return True
    return False


@cache
def _identity(commit: Commit) -> frozenset[str]:
    ids = (name[:7] for name in (commit.id, *_origins(commit)))
    written = f"{commit.author} {commit.authored}"
    return frozenset((*ids, *_CHANGE_ID.findall(commit.message), written, _plain(title_of(commit))))


@cache
def _mentions(commit: Commit) -> frozenset[str]:
    numbers = (f"#{number}" for number in numbers_in(own_words(commit)))
    return frozenset((*numbers, *(name[:7] for name in ids_in(commit.subject))))


@cache
def _origins(commit: Commit) -> set[str]:
    """The commits that it says it was picked from."""
    message = re.sub(r"(?s)<details>.*</details>", "", commit.message)
    tagged = ids_in(commit.subject) if _PORTING.search(commit.subject) else set()
    return tagged | {"".join(groups) for groups in _ORIGIN.findall(message)}


def _plain(title: str) -> str:
    return " ".join(_TAGS.sub("", title).lower().split())
