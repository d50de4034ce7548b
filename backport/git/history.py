"""Lists the commits of a range. A range whose commits have all been read already needs no call to git."""

from collections.abc import Collection, Mapping

from backport.git.repository import Commit, Repository


class _WholeRanges(list[tuple[str, frozenset[str], dict[str, Commit]]]):
    """The ranges that were read to their end: the tip of each, the commits that it excludes, and those that it has."""


def commits_in_range(repository: Repository, tip: str, without: Collection[str], most: int) -> list[Commit]:
    """Returns the newest `most` commits that `tip` can reach and `without` cannot. All of them must be ids."""
    excluded = frozenset(without)
    ranges = repository.cache(_WholeRanges)
    for known_tip, known_excluded, known in ranges:
        if known_tip == tip and known_excluded <= excluded:
            # A parent that the range lacks is excluded already. Of any other commit, only git knows the ancestors.
            parents = (parent for commit in known.values() for parent in commit.parents)
            if not excluded.difference(known_excluded, known, parents):
                return _without_ancestors(known, excluded)[:most]
    commits = repository.log(f"--max-count={most}", tip, *(f"^{commit}" for commit in without))
    if len(commits) < most:
        ranges.append((tip, excluded, {commit.id: commit for commit in commits}))
    return commits


def commits_on_top(repository: Repository, base: str, head: str) -> list[Commit]:
    """Returns the commits that `head` has and `base` lacks, each after its parents."""
    line, next_id = [], head
    while next_id != base and (commit := repository.seen.get(next_id)) and len(commit.parents) == 1:
        line.append(commit)
        next_id = commit.parents[0]
    return line[::-1] if next_id == base else repository.log("--reverse", "--topo-order", f"{base}..{head}")


def first_parents(commits: Mapping[str, Commit], tip: str) -> list[Commit]:
    """Returns `tip`, its first parent and so on, as far as they are among `commits`."""
    line, next_id = [], tip
    while commit := commits.get(next_id):
        line.append(commit)
        next_id = commit.parents[0] if commit.parents else ""
    return line


def _without_ancestors(commits: Mapping[str, Commit], excluded: Collection[str]) -> list[Commit]:
    left, waiting = dict(commits), list(excluded)
    while waiting:
        if commit := left.pop(waiting.pop(), None):
            waiting += commit.parents
    return list(left.values())
