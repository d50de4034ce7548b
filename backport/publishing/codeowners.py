"""Looks up in CODEOWNERS who owns the files that conflicted."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from backport.git.repository import Repository
from backport_evidence.model.backport import Backport
from backport_validators.system.git import to_text

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # in the order that GitHub looks
_WORD = re.compile(r"(?:\\.|\S)+")
_HANDLE = re.compile(r"@([A-Za-z0-9][\w-]*(?:/[\w.-]+)?)", re.ASCII)


def conflict_owners(repository: Repository, backport: Backport, source: str | None) -> dict[str, tuple[str, ...]]:
    """Returns logins and ORG/TEAM names by path. It reads the release's file, else that of `source`, never head's."""
    paths = dict.fromkeys(conflict.path for pick in backport.picks for conflict in pick.conflicts)
    files = [f"{commit}:{place}" for commit in (backport.base, source) if commit and paths for place in _PLACES]
    text = to_text(next(iter(repository.git.blobs(files).values()), b""))
    return {path: owners for path in paths if (owners := owners_of(text, path))}


def owners_of(codeowners: str, path: str) -> tuple[str, ...]:
    """Returns the owners on the last line that matches, if any, without email addresses, which cannot be asked."""
    for line in reversed(codeowners.splitlines()):
        words = _WORD.findall(re.sub(r"(?:^|\s)#.*", "", line))
        if words and _matches(re.sub(r"\\(.)", r"\1", words[0]), path):
            return tuple(match[1] for match in map(_HANDLE.fullmatch, words[1:]) if match)
    return ()


def _matches(pattern: str, path: str) -> bool:
    """Matches as .gitignore does, but without `!` and `[ ]`, and `docs/*` does not reach into the folders of docs."""
    parts = [part.replace("[", "[[]") for part in pattern.strip("/").split("/")]
    parts = parts if "/" in pattern.rstrip("/") else ["**", *parts]
    inside = [*parts, "*", "**"]
    names = path.split("/")
    if pattern.endswith("/"):
        return _glob_matches(inside, names)
    return _glob_matches(parts, names) or (parts[-1] != "*" and _glob_matches(inside, names))


def _glob_matches(parts: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}  # how many of the names the parts so far can stand for
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1)) if reached else reached
        else:
            reached = {index + 1 for index in reached if index < len(names) and fnmatchcase(names[index], part)}
    return len(names) in reached
