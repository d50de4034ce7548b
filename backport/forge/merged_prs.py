"""Lists a branch's merged PRs in the order of their merges. Those that a merge bot landed are among them."""

from collections import Counter
from collections.abc import Sequence

from backport.forge.interface import Forge
from backport.forge.merge_bots import commits_naming
from backport.forge.model import ListedPull
from backport.git.branches import Tip
from backport.git.repository import Repository


def merged_pulls(
    forge: Forge, repository: Repository, base: Tip, *, labels: Sequence[str] = (), milestone: str | None = None
) -> list[ListedPull]:
    """Returns the PRs merged into `base` that have all of the labels and the milestone."""
    return _in_merge_order(
        repository, _landed(forge, repository, base, forge.closed_pulls(base.name, labels, milestone))
    )


def recent_pulls(forge: Forge, repository: Repository, base: Tip, most: int) -> list[ListedPull]:
    """Returns those of the last `most` closed PRs that were merged into `base`."""
    found: dict[int, ListedPull] = {}
    for listed in forge.recent_pulls(base.name):
        # A forge cannot sort by merge, but no PR was merged after its last update.
        if sum(pull.merged_at > listed.updated_at for pull in found.values()) >= most:
            break
        found[listed.number] = listed
    ordered = _in_merge_order(repository, _landed(forge, repository, base, list(found.values())))
    return ordered[max(len(ordered) - most, 0) :]


def _landed(forge: Forge, repository: Repository, base: Tip, pulls: Sequence[ListedPull]) -> list[ListedPull]:
    closed = [pull.number for pull in pulls if not pull.merged]
    by_bot = commits_naming(repository, base.commit, forge.address.slug, closed)
    return [
        pull if pull.merged else pull._replace(commit=by_bot[pull.number][0].id, merged=True)
        for pull in pulls
        if pull.merged or pull.number in by_bot
    ]


def _in_merge_order(repository: Repository, pulls: Sequence[ListedPull]) -> list[ListedPull]:
    """Sorts by time of merge. A merge queue lands several in a second; this clone's history then decides."""
    moments = Counter(pull.merged_at for pull in pulls)

    def depth(pull: ListedPull) -> int:
        if moments[pull.merged_at] == 1 or pull.commit is None:
            return 0
        return int(repository.git.attempt("rev-list", "--count", "--end-of-options", pull.commit, "--").text or 0)

    return sorted(pulls, key=lambda pull: (pull.merged_at, depth(pull), pull.number))
