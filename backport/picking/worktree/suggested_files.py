"""Writes suggested resolutions into the checkout, where no person has been at work."""

from collections.abc import Iterable

from backport.git.conflicts import unmerged_stages
from backport.git.repository import Repository
from backport.picking.worktree.crash_recovery import edited_by_hand
from backport.picking.worktree.files import FROM_INPUT, in_the_way, restore
from backport_evidence.errors import UnresolvedError
from backport_evidence.model.backport import Conflict
from backport_validators.system.git import nul_joined
from backport_validators.system.git_trees import Tree


def untouched(repository: Repository, conflicts: Iterable[Conflict], as_left: str) -> list[Conflict]:
    """The conflicts whose suggestions would overwrite only `as_left`, the tree that git wrote when it stopped."""
    git = repository.git
    unmerged = unmerged_stages(git)
    waiting = [(each, each.suggestion) for each in conflicts if each.suggestion and each.path in unmerged]
    if git.attempt("cat-file", "-e", as_left).code or any(
        git.attempt("cat-file", "-e", s.tree).code for _, s in waiting
    ):
        raise UnresolvedError(
            "git has cleaned the suggestion away since the series stopped.",
            hint="Run `git cherry-pick --abort`, then `backport cherry-pick --continue` to get it again.",
        )
    listing = ("--name-only", "-z", "--no-renames", "--ignore-submodules=all", as_left, "--")
    touched = {*git.fields("diff", *listing), *git.fields("diff", "--cached", "--diff-filter=u", *listing)}
    free = []
    for conflict, suggestion in waiting:
        paths = {conflict.path, *suggestion.elsewhere}
        files = Tree(git, suggestion.tree).files
        written = {path: files[path].mode for path in paths if path in files}
        if conflict.resolution:  # Writing it was cut short.
            free += [] if edited_by_hand(repository, paths, [as_left, suggestion.tree]) else [conflict]
        elif not paths & touched and not in_the_way(repository, written):
            free.append(conflict)
    return free


def write_suggestions(repository: Repository, conflicts: Iterable[Conflict]) -> None:
    """To the files and the index."""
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
