"""What has become of the PRs that were picked before they were merged."""

from collections.abc import Iterable

from msgspec.structs import replace

from backport.git.branches import Branches
from backport.git.diff_summary import edits_of_commits, net_lines
from backport.git.pr_index import PrIndex
from backport.git.pr_refs import is_pr_merge
from backport.git.repository import Repository
from backport_evidence.model.backport import Backport, Pick
from backport_evidence.model.warnings import PickWarning, WarningKind


def with_merges_flagged(repository: Repository, backport: Backport, remote: str | None) -> Backport:
    """By this clone's copy of the source branch."""
    branches = Branches(repository)
    branches.remote = remote if remote in branches.remotes else branches.remote
    source = branches.find(backport.source)
    if source is None:
        return backport
    history = PrIndex(repository, branches.published(source).commit, backport.base)

    def flagged(pick: Pick) -> Pick:
        marked = history.marked(pick.pr) if pick.unmerged and pick.pr else []
        landed = [commit.id for commit in [each for each in marked if is_pr_merge(each)] or marked]
        if not landed:
            return pick
        merged = f"It has since been merged as {landed[0][:8]}"
        if is_same_change(repository, pick, landed):
            notice = PickWarning(
                WarningKind.MERGED_SINCE, f"{merged}, with the same change. `backport refresh` records that."
            )
        else:
            notice = PickWarning(
                WarningKind.MERGED_DIFFERENTLY, f"{merged}, with other content. `backport refresh` picks that."
            )
        return Pick(tuple(step.with_warnings(notice) for step in pick.steps))

    return replace(backport, picks=tuple(map(flagged, backport.picks)))


def is_same_change(repository: Repository, pick: Pick, landed: Iterable[str]) -> bool:
    """A source that this clone lacks is judged by its picked commit."""
    git = repository.git
    picked = [step.source if git.commit_id(step.source) else step.commit or step.source for step in pick.steps]
    ours, theirs = (edits_of_commits(git, commits).values() for commits in (picked, landed))
    facts = [
        {(path, line) for edits in side for path in edits for line in edits[path] if line[:1] == "\0"}
        for side in (ours, theirs)
    ]
    return net_lines(ours) == net_lines(theirs) and facts[0] == facts[1]
