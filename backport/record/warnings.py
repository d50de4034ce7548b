"""Brings a pick's warnings up to date with what has happened since it was made."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from backport.git import trailers
from backport.git.branches import Branches
from backport.git.conflicts import new_markers
from backport.git.diff_summary import edits_of_commits, file_facts, net_lines
from backport.git.pr_index import PrIndex
from backport.git.pr_refs import is_pr_merge
from backport.git.repository import Repository
from backport_evidence.model.backport import Backport, Pick, Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_validators.system.git_trees import Tree


def without_settled(steps: Sequence[Step]) -> list[Step]:
    """Drops each warning that names a commit which is in the series."""
    settled = {step.source for step in steps if is_in_force(step) or step.outcome not in ("picked", "skipped")}
    return [
        replace(step, warnings=tuple(warning for warning in step.warnings if warning.settled_by not in settled))
        for step in steps
    ]


def without_mended(repository: Repository, step: Step, head: str) -> Step:
    """Checks the step's missing names again, since an amend or a later commit may have mended them."""
    stored = [warning for warning in step.warnings if warning.kind == WarningKind.DANGLING_IMPORT]
    if not (stored and step.commit and repository.git.commit_id(f"{step.source}^")):
        return step
    # The search is slow, so it is repeated only after a person's commit or a change to the file. Other picks that
    # bring the name settle the warning by themselves. A warning from an older release names no path.
    since = repository.log("--no-merges", f"{step.commit}..{head}")
    changed = repository.changed_between(step.commit, head)
    paths = {None, *changed, *(difference.path for difference in step.differences)}
    by_hand = not all(trailers.has_pick(commit.message) for commit in since)
    if not by_hand and not any(warning.path in paths for warning in stored):
        return step
    from backport.analysis.missing_names.finder import MissingNames

    question = repository.commit(step.commit).parents[0], head, step.source
    search = partial(MissingNames(repository, thorough=True).warnings, *question)
    now = repository.start_once(("missing names", question), search).result()  # `validate` reads the record twice.
    return replace(step, warnings=(*(warning for warning in step.warnings if warning not in stored), *now))


def with_markers_flagged(repository: Repository, steps: Sequence[Step], base: str, head: str) -> list[Step]:
    """Warns of conflict markers in the files that conflicted. Plain git commits them, and `static` may be off."""
    git = repository.git
    conflicts = [conflict for step in steps if step.commit for conflict in step.conflicts]
    paths, lines = {conflict.path for conflict in conflicts}, dict[str, int]()
    # A source may bring such lines on purpose, as in a test's data.
    for source in chain([base], (step.source for step in steps if git.commit_id(step.source))):
        if not paths:
            break
        lines = new_markers(conflicts, Tree(git, base), Tree(git, source), Tree(git, head))
        paths &= lines.keys()

    def flag(step: Step) -> Step:
        marked = [conflict.path for conflict in step.conflicts if step.commit and conflict.path in paths]
        messages = (f"A conflict marker is left at {path}:{lines[path]}. Remove it, and commit." for path in marked)
        return step.with_warnings(*(PickWarning(WarningKind.MARKERS, message) for message in messages))

    return list(map(flag, steps)) if paths else list(steps)


def is_in_force(step: Step) -> bool:
    """Returns whether the step made a commit that the branch has not reverted."""
    return step.outcome == "picked" and not any(warning.kind == WarningKind.UNDONE for warning in step.warnings)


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
