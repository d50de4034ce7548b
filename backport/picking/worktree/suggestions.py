"""Makes the suggested resolutions of a step's conflicts, and writes them where no person has been at work."""

import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import digest_of, unmerged_stages
from backport.git.diff_summary import edits_between
from backport.git.merge_tree import Merge, one_sided, span_of
from backport.git.repository import Repository
from backport.picking.worktree.crash_recovery import edited_by_hand
from backport.picking.worktree.files import FROM_INPUT, in_the_way, restore
from backport.record.state import Batch
from backport_evidence.errors import UnresolvedError
from backport_evidence.model.backport import Conflict, Step, Suggested
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_validators.system.git import Git, nul_joined
from backport_validators.system.git_trees import Tree

if TYPE_CHECKING:
    from backport.resolving.suggestion import Suggestion


def with_suggestions(repository: Repository, batch: Batch, step: Step, merge: Merge) -> tuple[Step, str]:
    """Returns the step with a suggestion or a reason for each conflict, and the merged tree with the suggestions."""
    if batch.resolve == "none":
        return step, merge.tree
    from backport.resolving.suggestion import earlier_picks, suggest
    from backport_evidence.storage.redaction import Redactor

    earlier = [] if step.replays or step.release_only else earlier_picks(repository, step.source)
    # A clean pick holds no resolution, and would only stand in the way of a surer rule.
    earlier = [commit for commit in earlier if not trailers.is_clean_pick(repository.commit(commit).message)]
    span = span_of(repository, step.commit_to_pick)
    found = suggest(repository, span, batch.head, merge, resolver=batch.resolver, earlier=earlier)
    # The remarks hold whatever the resolver printed, and may reach a commit message.
    remarks = Redactor(os.environ.items(), [repository.root]).deep(found.remarks)
    warnings = (PickWarning(WarningKind.RESOLVER, remark) for remark in remarks)
    return with_resolutions_offered(repository.git, step, merge, found).with_warnings(*warnings), found.tree


def with_resolutions_offered(git: Git, step: Step, merge: Merge, found: "Suggestion") -> Step:
    unchanged = one_sided(git, merge.tree, {path: merge.stages[path] for path in found.resolved}, "ours")

    def with_suggestion(conflict: Conflict) -> Conflict:
        resolution = found.resolved.get(conflict.path)
        if resolution is None:
            return replace(conflict, suggestion=None, why_none=found.unresolved.get(conflict.path, ""))
        elsewhere = resolution.elsewhere
        options = ("-p", "--abbrev=7", "--no-renames", "--no-ext-diff", "--no-textconv", unchanged, found.tree)
        diff = git.text("--literal-pathspecs", "diff-tree", *options, "--", conflict.path, *elsewhere)
        suggestion = Suggested(resolution.rule, resolution.confidence, found.tree, diff, resolution.left_out, elsewhere)
        return replace(conflict, suggestion=suggestion, why_none="")

    return replace(step, conflicts=tuple(map(with_suggestion, step.conflicts)))


def with_suggestions_taken(git: Git, step: Step, head: str, taken: Collection[Conflict], *, unreviewed: bool) -> Step:
    """Records the suggestions for the conflicts in `taken` as their resolutions. No file is written."""
    trees = {conflict.suggestion.tree for conflict in taken if conflict.suggestion}
    edits = {tree: edits_between(git, head, tree) for tree in trees}

    def take(conflict: Conflict) -> Conflict:
        if not (suggestion := conflict.suggestion) or conflict not in taken:
            return conflict
        conflict = replace(conflict, resolution=suggestion.rule, confidence=suggestion.confidence)
        conflict = replace(
            conflict, left_out=suggestion.left_out, elsewhere=suggestion.elsewhere, warnings=suggestion.warnings
        )
        return replace(conflict, unreviewed=unreviewed, digest=digest_of(conflict, edits[suggestion.tree]))

    return replace(step, conflicts=tuple(map(take, step.conflicts)))


def is_untouched(repository: Repository, step: Step, as_left: str) -> bool:
    """Returns whether the checkout is still `as_left`, the tree that git wrote as it stopped at the step."""
    is_open = unmerged_stages(repository.git).keys() == {conflict.path for conflict in step.conflicts}
    return is_open and not _touched(repository.git, as_left)


def _touched(git: Git, as_left: str) -> set[str]:
    listing = ("--name-only", "-z", "--no-renames", "--ignore-submodules=all", as_left, "--")
    return {*git.fields("diff", *listing), *git.fields("diff", "--cached", "--diff-filter=u", *listing)}


def safe_to_write(repository: Repository, conflicts: Iterable[Conflict], as_left: str) -> list[Conflict]:
    """Returns the conflicts whose suggestions would overwrite only `as_left`, the tree that git wrote as it stopped."""
    git = repository.git
    unmerged = unmerged_stages(git)
    waiting = [(file, file.suggestion) for file in conflicts if file.suggestion and file.path in unmerged]
    trees = [as_left, *(suggestion.tree for _, suggestion in waiting)]
    if any(git.attempt("cat-file", "-e", tree).code for tree in trees):
        hint = "Run `git cherry-pick --abort`, then `backport cherry-pick --continue` to get it again."
        raise UnresolvedError("git has cleaned the suggestion away since the series stopped.", hint=hint)
    touched, safe = _touched(git, as_left), []
    for conflict, suggestion in waiting:
        paths = {conflict.path, *suggestion.elsewhere}
        files = Tree(git, suggestion.tree).files
        written = {path: files[path].mode for path in paths if path in files}
        if conflict.resolution:  # Writing it was cut short.
            if not edited_by_hand(repository, paths, [as_left, suggestion.tree]):
                safe.append(conflict)
        elif not paths & touched and not in_the_way(repository, written):
            safe.append(conflict)
    return safe


def write_suggestions(repository: Repository, conflicts: Iterable[Conflict]) -> None:
    """Writes each conflict's suggestion to the files and the index."""
    git = repository.git
    for conflict in conflicts:
        if not (suggestion := conflict.suggestion):
            continue
        paths = {conflict.path, *suggestion.elsewhere}
        kept = paths & Tree(git, suggestion.tree).files.keys()
        # The conflict stays open until all else is written, so that a kill cannot leave a part that looks whole.
        if conflict.path not in kept:
            restore(repository, suggestion.tree, kept, "--staged")
        if paths - kept:
            remove = ("rm", "--quiet", "--force", "--sparse", "--ignore-unmatch")
            git.run("--literal-pathspecs", *remove, *FROM_INPUT, stdin=nul_joined(paths - kept))
        if conflict.path in kept:
            restore(repository, suggestion.tree, kept, "--staged")
