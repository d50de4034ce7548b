"""Reads what a commit's message and author say about where its change came from."""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from functools import cache

from backport.git import trailers
from backport.git.pr_refs import title_of
from backport.git.repository import Commit
from backport_evidence.errors import BackportError

REVERTING = re.compile(r"\b(revert|roll(s|ed|ing)? ?back|back(s|ed|ing)? ?out|undo)", re.IGNORECASE)
_ID = r"\b([0-9a-f]{7,64})\b"
_ORIGIN = re.compile(rf"(?:picked from|ackport(?:ed)? (?:of|from)|pstream)(?: commit)?:? {_ID}|ommit {_ID} upstream")
# Each alternative starts with a plain character, which makes the search several times faster.
_NUMBER = re.compile(r"(?:#(?<![\w&]#)|P(?<!\wP)R ?#?|G(?<!\wG)H-|/pull/)([0-9]+)\b")
_CHANGE_ID = re.compile(r"\nChange-Id: (\w+)")
_TAGS = re.compile(r"\[[^]]*\]|\((?:#|GH-)[0-9]+\)")
_PORTING = re.compile(r"back-?port|cherry|\[bp]|^cp:|^port of\b", re.IGNORECASE)
_PORT_OF = re.compile(
    r"^(?:this (?:pr )?(?:is a )?)?(?:back-?port|cherry|pick\w*[ -]from).*", re.IGNORECASE | re.MULTILINE
)
_RENUMBERED = re.compile(r"\(#[0-9]+\)\.? \(#[0-9]+\)$")
_PARTLY = re.compile(r"\b(partial|partly|part of)", re.IGNORECASE)
_LEAST_TITLE_WORDS = 5  # People use a shorter title again, such as "Bump the version".
_TITLE_START = 30  # GitHub and bots cut long titles short.


class Marker(IntEnum):
    NONE = 0
    MENTION = 1  # The commit speaks of the change.
    PORT = 2  # The commit is meant to bring the change, though in other words or along with others.
    COPY = 3  # The commit claims to be a cherry-pick of the change.


class MarkerIndex:
    """Finds the commits of one branch that are marked with a commit of another."""

    def __init__(self, commits: Iterable[Commit]) -> None:
        self._by_key: dict[str, list[Commit]] = {}
        for commit in commits:
            for key in _identity_keys(commit) | _mention_keys(commit):
                self._by_key.setdefault(key, []).append(commit)

    def find(self, source: Commit, pr: int | None) -> dict[Commit, Marker]:
        keys = _identity_keys(source) | {f"#{pr}"}
        markers = {commit: _marker(commit, source, pr) for key in sorted(keys) for commit in self._by_key.get(key, ())}
        return {commit: marker for commit, marker in markers.items() if marker}


def own_words(commit: Commit) -> str:
    """Returns the message without our trailers and without the release notes that bots quote. Both name other PRs."""
    return commit.message.partition(trailers.SERIES_START)[0].partition("<details>")[0]


def name_of(commit: Commit) -> str:
    """Names a commit in a warning. A pick goes by its PR, since `plan` makes its id up and a note changes it."""
    with suppress(ValueError, BackportError):
        record = trailers.parse(commit.message)
        picked = [step for step in record.steps if step.outcome == "picked" and not step.commit] if record else []
        if len(picked) == 1:
            return f"the pick of {picked[0].label}"
    return commit.id[:8]


def is_port(commit: Commit) -> bool:
    """Returns whether the commit says that it was made on another branch first."""
    return bool(_origins(commit) or _PORTING.search(commit.subject) or _RENUMBERED.search(commit.subject))


def numbers_in(text: str) -> set[int]:
    return set(map(int, _NUMBER.findall(text)))


def ids_in(text: str) -> tuple[str, ...]:
    """Returns the words that may be commit ids, whole or abbreviated, in the form that `str.startswith` takes."""
    return tuple(re.findall(_ID, text))


def _marker(commit: Commit, source: Commit, pr: int | None) -> Marker:
    ours, theirs = {commit.id, *_origins(commit)}, {source.id, *_origins(source)}
    same_origin = any(one.startswith(other) or other.startswith(one) for one in ours for other in theirs)
    same_change_id = not set(_CHANGE_ID.findall(commit.message)).isdisjoint(_CHANGE_ID.findall(source.message))
    named = pr in numbers_in(own_words(commit)) or source.id.startswith(ids_in(commit.subject))
    same_author = (commit.author, commit.authored) == (source.author, source.authored)
    title = _plain(title_of(source))
    titled = _has_title(commit, title) or _has_title(commit, _plain(source.subject))
    copied = same_origin or same_change_id or (titled and (named or same_author) and ours == {commit.id})
    same_title = title == _plain(title_of(commit)) and title.count(" ") > 1
    # Where people open one PR for each branch, the two share nothing but their title and their author.
    twin = same_title and commit.author == source.author and len(title.split()) >= _LEAST_TITLE_WORDS
    # A revert or a partial backport quotes the markers of the original, but is no copy of it.
    if all(len(word.findall(commit.subject)) <= len(word.findall(source.subject)) for word in (REVERTING, _PARTLY)):
        if copied:
            return Marker.COPY
        if twin or pr in _ported_prs(commit):
            return Marker.PORT
    return Marker.MENTION if copied or named or same_title else Marker.NONE


def _ported_prs(commit: Commit) -> set[int]:
    """Returns the PRs that the commit says it is a backport of, whatever its title."""
    in_subject = numbers_in(commit.subject) if _PORTING.search(commit.subject) else set()
    in_body = numbers_in(" ".join(_PORT_OF.findall(own_words(commit))))
    return in_subject | in_body


def _has_title(commit: Commit, title: str) -> bool:
    """Returns whether the commit has that title, after nothing but a version or words about backporting."""
    for own in (commit.subject, title_of(commit)):
        before, found, _ = _plain(own).partition(title[:_TITLE_START] or "\0")
        if found and (_PORTING.search(before) or not re.search(r"[a-z]{2}", before)):
            return True
    return False


@cache
def _identity_keys(commit: Commit) -> frozenset[str]:
    """Returns what a commit may have in common with its copies: an origin, a Change-Id, authorship and a title."""
    ids = (commit_id[:7] for commit_id in (commit.id, *_origins(commit)))
    authorship = f"{commit.author} {commit.authored}"
    return frozenset((*ids, *_CHANGE_ID.findall(commit.message), authorship, _plain(title_of(commit))))


@cache
def _mention_keys(commit: Commit) -> frozenset[str]:
    numbers = (f"#{number}" for number in numbers_in(own_words(commit)))
    return frozenset((*numbers, *(commit_id[:7] for commit_id in ids_in(commit.subject))))


@cache
def _origins(commit: Commit) -> set[str]:
    """Returns the ids of the commits that this one says it was picked from."""
    message = re.sub(r"(?s)<details>.*</details>", "", commit.message)
    in_subject = ids_in(commit.subject) if _PORTING.search(commit.subject) else ()
    return {*in_subject, *map("".join, _ORIGIN.findall(message))}


def _plain(title: str) -> str:
    return " ".join(_TAGS.sub("", title).lower().split())
