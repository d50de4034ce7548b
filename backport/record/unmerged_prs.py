"""Finds what has become of the PRs that were picked before they were merged."""

from collections.abc import Iterable

from msgspec.structs import replace

from backport.git.branches import Branches
from backport.git.diff_summary import edits_of_commits, file_facts, net_lines
from backport.git.pr_index import PrIndex
from backport.git.pr_refs import is_pr_merge
from backport.git.repository import Repository
from backport_evidence.model.backport import Backport, Pick
from backport_evidence.model.warnings import PickWarning, WarningKind


def with_merges_flagged(repository: Repository, backport: Backport, remote: str | None) -> Backport:
    """Adds a warning to each unmerged pick whose PR has since landed on this clone's copy of the source branch."""
    branches = Branches(repository)
    branches.remote = remote if remote in branches.remotes else branches.remote
    source = branches.find(backport.source)
    if source is None:
        return backport
    index = PrIndex(repository, branches.published(source).commit, backport.base)

    def flag(pick: Pick) -> Pick:
        marked = index.marked(pick.pr) if pick.unmerged and pick.pr else []
        merges = [commit for commit in marked if is_pr_merge(commit)]
        landed = [commit.id for commit in merges or marked]
        if not landed:
            return pick
        if is_same_change(repository, pick, landed):
            kind, detail = WarningKind.MERGED_SINCE, "with the same change. `backport refresh` records that."
        else:
            kind, detail = WarningKind.MERGED_DIFFERENTLY, "with other content. `backport refresh` picks that."
        warning = PickWarning(kind, f"It has since been merged as {landed[0][:8]}, {detail}")
        return Pick(tuple(step.with_warnings(warning) for step in pick.steps))

    return replace(backport, picks=tuple(map(flag, backport.picks)))


def is_same_change(repository: Repository, pick: Pick, landed: Iterable[str]) -> bool:
    """Returns whether the landed commits make the pick's change. A source that is missing is judged by its pick."""
    git = repository.git
    picked = [step.source if git.commit_id(step.source) else step.commit or step.source for step in pick.steps]
    ours, theirs = (edits_of_commits(git, commits).values() for commits in (picked, landed))
    return net_lines(ours) == net_lines(theirs) and file_facts(ours) == file_facts(theirs)
