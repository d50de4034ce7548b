"""Finds the commits of PRs that a merge bot landed by pushing. The forge shows such a PR as closed, not as merged."""

import re
from collections.abc import Collection
from itertools import pairwise

from backport.git.pr_refs import pr_number
from backport.git.repository import Commit, Repository

# The lines that the bots of PyTorch and Meta, Node.js, Copybara and Spark write. A plain "Closes #N" is not among
# them, because a commit that replaces a PR says that too.
_LINK = re.compile(
    r"^(?:(?:Pull[ -]Request(?:[ -]resolved)?|PR-URL|Reviewed-on): *|COPYBARA_INTEGRATE_REVIEW=)"
    r"https?://\S+/(?P<slug>[^/\s]+/[^/\s]+)/pulls?/(?P<linked>[0-9]+)\b|^Closes #(?P<closed>[0-9]+) from \S+/\S",
    re.MULTILINE | re.IGNORECASE,
)
_BORS = re.compile(r"(?:Auto merge of|Merge) #([0-9]+)(?: - |$)")
_MOST_IN_PATTERN = 200


def commits_naming(repository: Repository, tip: str, slug: str, numbers: Collection[int]) -> dict[int, list[Commit]]:
    """Returns the commits before `tip` that say that they are these PRs, newest first. A PR without any is left out."""
    found: dict[int, list[Commit]] = {}
    listed = list(numbers)
    for start in range(0, len(listed), _MOST_IN_PATTERN):
        some = listed[start : start + _MOST_IN_PATTERN]
        pattern = f"(#|/pulls?/)({'|'.join(map(str, some))})([^0-9]|$)"
        for commit in repository.log("--first-parent", "--extended-regexp", f"--grep={pattern}", tip):
            if (number := pr_named_in(commit, slug)) in some:
                found.setdefault(number, []).append(commit)
    return found


def last_landing(repository: Repository, tip: str, commits: list[Commit]) -> list[Commit] | None:
    """Returns the newest of a PR's commits that stand in a row, oldest first. None if an earlier one is in force too.

    These bots land a PR again under the same number after a revert.
    """
    gaps = (index for index, (newer, older) in enumerate(pairwise(commits), 1) if newer.parents != (older.id,))
    size = next(gaps, len(commits))
    for earlier in commits[size:]:
        if not repository.log("--max-count=1", f"--grep=This reverts commit {earlier.id}", f"{earlier.id}..{tip}"):
            return None
    return commits[:size][::-1]


def pr_named_in(commit: Commit, slug: str) -> int:
    """Returns the PR that a commit is, or 0. The subject comes first, since a message may quote another commit's."""
    if number := pr_number(commit):
        return number
    if bors := _BORS.match(commit.subject):
        return int(bors[1])
    links = [link for link in _LINK.finditer(commit.message) if (link["slug"] or slug).lower() == slug.lower()]
    return int(links[-1]["linked"] or links[-1]["closed"]) if links else 0
