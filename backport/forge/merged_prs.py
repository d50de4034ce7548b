"""Lists a branch's merged PRs in the order of their merges."""

from collections import Counter
from collections.abc import Sequence

from backport.forge.interface import Forge
from backport.forge.model import ListedPull
from backport.git.repository import Repository


def merged_pulls(
    forge: Forge, repository: Repository, base: str, *, labels: Sequence[str] = (), milestone: str | None = None
) -> list[ListedPull]:
    """Returns the PRs merged into `base` that have all of the labels and the milestone."""
    return _in_merge_order(repository, forge.merged_pulls(base, labels, milestone))


def recent_pulls(forge: Forge, repository: Repository, base: str, most: int) -> list[ListedPull]:
    """Returns the last `most` PRs that were merged into `base`."""
    found: dict[int, ListedPull] = {}
    for listed in forge.recent_pulls(base):
        # A forge cannot sort by merge, but no PR was merged after its last update.
        if sum(pull.merged_at > listed.updated_at for pull in found.values()) >= most:
            break
        found[listed.number] = listed
    ordered = _in_merge_order(repository, list(found.values()))
    return ordered[max(len(ordered) - most, 0) :]


def _in_merge_order(repository: Repository, pulls: Sequence[ListedPull]) -> list[ListedPull]:
    """Sorts by time of merge. A merge queue lands several in a second; this clone's history then decides."""
    moments = Counter(pull.merged_at for pull in pulls)

    def depth(pull: ListedPull) -> int:
        if moments[pull.merged_at] == 1 or pull.commit is None:
            return 0
        return int(repository.git.attempt("rev-list", "--count", "--end-of-options", pull.commit, "--").text or 0)

    return sorted(pulls, key=lambda pull: (pull.merged_at, depth(pull), pull.number))
