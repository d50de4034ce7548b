"""Runs one real `git cherry-pick`, and checks what a person has made of it if it stopped."""

import os

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import new_markers, unmerged_stages, with_attribution, with_kept_sides
from backport.git.diff_summary import compare, edits_between, edits_of_commits
from backport.git.merge_tree import NOBODY, Merge, commit_like, merge_commit
from backport.git.repository import Commit, Repository
from backport.picking.worktree.files import FileModes, in_the_way, restore
from backport_evidence.errors import GitError, UnresolvedError
from backport_evidence.model.backport import Step
from backport_validators.system.git import Git, GitResult
from backport_validators.system.git_trees import Tree

CONTINUE = "`backport cherry-pick --continue`"
_PICK = ("cherry-pick", "--strategy=ort")  # pull.twohead would choose another


def pick(repository: Repository, git: Git, step: Step, message: str, written: FileModes) -> str | Merge | None:
    """Returns the new commit, or what git left at a conflict, or None if there is nothing to commit."""
    if untracked := in_the_way(repository, written):
        hint = f"Move that away, then run {CONTINUE}. To give up, use --abort."
        raise GitError(f"{step.label} would overwrite {', '.join(untracked[:5])}, which git does not track.", hint=hint)
    # git picks a twin of the source whose message has the record, so that the one commit that it makes is complete.
    source = repository.commit(step.commit_to_pick)
    twin = commit_like(git, source, source.tree, source.parents[:1], message)
    options = ["--allow-empty"] if step.release_only else []
    result = git.attempt(*_PICK, *options, twin)
    if result.code == 0:
        return repository.commit("HEAD").id
    if git.commit_id("CHERRY_PICK_HEAD") != twin:
        raise git_failure(f"git cannot pick {step.label}", result)
    if unmerged_stages(git):
        return _redo_conflict(repository, git, step)
    if staged_files(git):
        git.run("update-ref", "CHERRY_PICK_HEAD", source.id)
        raise git_failure(f"git cannot commit {step.label}", result)
    git.run("cherry-pick", "--abort")
    # To call a missing change applied is the worst mistake, so git's silence is not proof enough.
    if merge_commit(repository, step.commit_to_pick, "HEAD").tree != git.tree_id("HEAD"):
        raise git_failure(f"git left nothing to commit for {step.label}, although the branch lacks its change", result)
    return None


def _redo_conflict(repository: Repository, git: Git, step: Step) -> Merge:
    """Picks the source instead of its twin, so that the markers name a known commit. The editor forbids a commit."""
    git.run("cherry-pick", "--abort")
    result = git.attempt(*_PICK, "--edit", "--mainline=1", step.commit_to_pick, env={"GIT_EDITOR": "false"})
    stages = unmerged_stages(git)
    if not stages:
        raise git_failure(f"git cannot pick {step.label}", result)
    tree = git.text("rev-parse", "--verify", "AUTO_MERGE")
    # A sparse checkout may hide the very files that need a person.
    hidden = {path for path in stages if not os.path.lexists(repository.root / path)}
    if hidden and (hidden := hidden & Tree(git, tree).files.keys()):
        restore(repository, tree, hidden)
    return Merge(tree, stages, clean=False)


def is_waiting_at(repository: Repository, step: Step) -> bool:
    """Returns whether git waits at the step. If a kill left it waiting at the twin, points it at the source."""
    waiting = repository.git.commit_id("CHERRY_PICK_HEAD")
    if waiting is None or waiting == step.commit_to_pick:
        return waiting is not None
    commit = repository.commit(waiting)
    is_twin = commit.committed.rpartition(" ")[0] == NOBODY
    if is_twin and commit.parents == repository.commit(step.commit_to_pick).parents[:1]:
        repository.git.run("update-ref", "CHERRY_PICK_HEAD", step.commit_to_pick)
        return True
    return False


def staged_files(git: Git) -> list[str]:
    return git.fields("diff-index", "--cached", "--name-only", "-z", "--ignore-submodules=none", "HEAD")


def git_failure(what: str, result: GitResult) -> GitError:
    return GitError(f"{what}:\n{result.reason}", hint=f"Mend that, then run {CONTINUE}. To give up, use --abort.")


def with_resolution(git: Git, step: Step, before: str, after: str) -> Step:
    """Records on the step how the change from `before` to `after` resolves it, and how that differs from its source."""
    edits = edits_between(git, before, after)
    described = with_kept_sides(step.conflicts, *_trees(git, step, before, after))
    conflicts = tuple(with_attribution(conflict, edits) for conflict in described)
    differences = compare(edits_of_commits(git, [step.source])[step.source], edits)
    return replace(step, conflicts=conflicts, differences=differences).without_advice()


def refuse_markers(git: Git, step: Step, before: str, after: str, advice: str) -> None:
    if marked := new_markers(step.conflicts, *_trees(git, step, before, after)):
        raise unresolved_error("Conflict markers remain", [f"{path}:{line}" for path, line in marked.items()], advice)


def _trees(git: Git, step: Step, before: str, after: str) -> tuple[Tree, Tree, Tree]:
    return Tree(git, before), Tree(git, step.commit_to_pick), Tree(git, after)


def find_manual_commit(repository: Repository, step: Step, since: str) -> Commit | None:
    """Finds the step's commit above `since`, by its cherry-pick line or by the author and date, which git keeps."""
    source = repository.commit(step.source)
    for commit in repository.log("--reverse", "--first-parent", f"{since}..HEAD"):
        marked = trailers.picked_line(source.id) in commit.message
        other = not step.release_only and trailers.PICKED_START in commit.message
        if marked or (not other and (commit.author, commit.authored) == (source.author, source.authored)):
            return commit
    return None


def unresolved_error(what: str, paths: list[str], advice: str) -> UnresolvedError:
    return UnresolvedError("\n  ".join([f"{what}:", *paths]), hint=f"{advice}. Then run {CONTINUE}.")
