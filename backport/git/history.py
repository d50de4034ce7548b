"""Lists the commits of a range. A range whose commits have all been read already needs no call to git."""

from backport.git.repository import Commit, Repository


class _Mainlines(dict[tuple[str, str], tuple[list[Commit], bool]]):
    """What `first_parents` has read, by tip and base, and whether that reaches down to the base's history."""


def first_parents(repository: Repository, tip: str, base: str, most: int) -> list[Commit]:
    """Returns `tip`, its first parent and so on, while `base` lacks them. Both must be ids."""
    commits = repository.log("--first-parent", f"--max-count={most}", tip, f"^{base}")
    repository.cache(_Mainlines)[tip, base] = commits, len(commits) < most
    return commits


def commits_in_range(repository: Repository, tip: str, without: list[str], most: int) -> list[Commit]:
    """Returns the newest `most` commits that `tip` can reach and `without` cannot. All of them must be ids.

    It answers from memory if `first_parents` has read them for the first of `without`, and no merge is among them.
    """
    if 0 < len(without) <= 2:
        base, start = without[0], without[-1]
        known, is_whole = repository.cache(_Mainlines).get((tip, base), ([], False))
        for number, commit in enumerate(known, 1):
            if len(commit.parents) != 1:  # Only git knows what a merge brought.
                break
            if commit.parents[0] == start or (start == base and is_whole and number == len(known)):
                return known[: min(number, most)]
    return repository.log(f"--max-count={most}", tip, *(f"^{commit}" for commit in without))


def commits_on_top(repository: Repository, base: str, head: str) -> list[Commit]:
    """Returns the commits that `head` has and `base` lacks, each after its parents."""
    line, next_id = [], head
    while next_id != base and (commit := repository.seen.get(next_id)) and len(commit.parents) == 1:
        line.append(commit)
        next_id = commit.parents[0]
    return line[::-1] if next_id == base else repository.log("--reverse", "--topo-order", f"{base}..{head}")
