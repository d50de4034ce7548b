"""Reads a REF as people type it, and the PR number in a commit's subject."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from backport.git.repository import Commit, Repository
from backport_evidence.errors import RefusedError

_NUMBER = re.compile(r"#?([0-9]{1,64})")
_URL = re.compile(r"(?:(?:https?://)?(?:[^/]+/)+?([^/]+/[^/]+)/pulls?/|([\w.-]+/[\w.-]+)#)([0-9]{1,18})(?:[/?#].*)?")
# As GitHub writes it, and as Gitea does.
_MERGED = re.compile(r"Merge pull request (?:#|'(?P<title>.*)' \([#!](?=[0-9]+\) from ))(?P<number>[0-9]+)\b")
_SQUASHED = re.compile(r"\(#(?P<number>[0-9]+)\)$")
_SHORTEST_COMMIT_ID = 7


class Ref(NamedTuple):
    pr: int | None = None
    commit: str | None = None
    slug: str | None = None  # the repository that a URL names


def parse_refs(repository: Repository, words: Iterable[str]) -> list[Ref]:
    return [_parse(repository, word) for word in dict.fromkeys(split_refs(words))]


def split_refs(lists: Iterable[str]) -> list[str]:
    return [word for text in lists for word in re.split(r"[,\s]+", text) if word]


def pr_number(commit: Commit) -> int | None:
    match = _MERGED.match(commit.subject) or _SQUASHED.search(commit.subject)
    return int(match["number"]) if match else None


def is_pr_merge(commit: Commit) -> bool:
    return len(commit.parents) > 1 and _MERGED.match(commit.subject) is not None


def title_of(commit: Commit) -> str:
    """Returns the PR's title, which a merge commit has in its subject or below it, or else the subject."""
    if (merged := _MERGED.match(commit.subject)) and merged["title"]:
        return merged["title"]
    body = commit.message.strip().partition("\n")[2].strip() if is_pr_merge(commit) else ""
    return body.partition("\n")[0] or commit.subject


def _parse(repository: Repository, word: str) -> Ref:
    if url := _URL.fullmatch(word):
        return Ref(pr=int(url[3]), slug=url[1] or url[2])
    number = _NUMBER.fullmatch(word)
    # An abbreviated commit id may be all digits.
    if not number or (word.isdecimal() and len(word) >= _SHORTEST_COMMIT_ID):
        commit = repository.git.commit_id(word)
        if commit:
            return Ref(commit=commit)
    if number and int(number[1]):
        return Ref(pr=int(number[1]))
    hint = "Give each PR or commit by itself. Run `git fetch` if the commit is new."
    raise RefusedError(f"'{word}' is not a PR number, a PR's URL or a commit of this clone.", hint=hint)
