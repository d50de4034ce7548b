"""One real `git cherry-pick`."""

from backport.picking.checkout import in_the_way
from backport.picking.conflicts import unmerged_stages
from backport.picking.forecast import NOBODY, Merge, commit_like, merge, span_of
from backport.picking.resolution import CONTINUE
from backport.repository import Repository
from backport_evidence.errors import GitError
from backport_evidence.series import Step
from backport_validators.git import Git, Result

_PICK = ("cherry-pick", "--no-rerere-autoupdate")


def apply(repository: Repository, git: Git, step: Step, message: str, written: dict[str, str]) -> str | Merge | None:
    """The new commit; or what git left at a conflict; or None, if there is nothing to commit."""
    if untracked := in_the_way(repository, written):
        raise GitError(
            f"{step.label} would overwrite {', '.join(untracked[:5])}, which git does not track.",
            hint=f"Move that away, then run {CONTINUE}. To give up, use --abort.",
        )
    # git is given a twin that has the record, so the one commit that it makes is complete.
    source = repository.commit(step.applies)
    twin = commit_like(git, source, source.tree, source.parents[:1], message)
    result = git.attempt(*_PICK, *["--allow-empty"] * step.release_only, twin)
    if result.code == 0:
        return repository.head()
    if git.commit_id("CHERRY_PICK_HEAD") != twin:
        raise failure(f"git cannot pick {step.label}", result)
    if unmerged_stages(git):
        return _conflict(repository, git, step)
    if staged_files(git):
        git.run("update-ref", "CHERRY_PICK_HEAD", source.id)
        raise failure(f"git cannot commit {step.label}", result)
    git.run("cherry-pick", "--abort")
    return None


def _conflict(repository: Repository, git: Git, step: Step) -> Merge:
    """Picks the commit itself, so that the markers name one that a person knows. The editor forbids a commit."""
    git.run("cherry-pick", "--abort")
    result = git.attempt(*_PICK, "--edit", "--mainline=1", step.applies, env={"GIT_EDITOR": "false"})
    stages = unmerged_stages(git)
    if not stages:
        raise failure(f"git cannot pick {step.label}", result)
    # Only git's default strategy keeps the tree that it wrote.
    tree = git.attempt("rev-parse", "--verify", "--quiet", "AUTO_MERGE").text
    tree = tree or merge(repository, span_of(repository, step.applies), "HEAD", drivers=True).tree
    return Merge(tree, stages, clean=False)


def is_waiting_at(repository: Repository, step: Step) -> bool:
    """A kill may have left git waiting at the twin."""
    waiting = repository.git.commit_id("CHERRY_PICK_HEAD")
    if waiting is None or waiting == step.applies:
        return waiting is not None
    commit = repository.commit(waiting)
    is_twin = commit.committed.rpartition(" ")[0] == NOBODY
    if is_twin and commit.parents == repository.commit(step.applies).parents[:1]:
        repository.git.run("update-ref", "CHERRY_PICK_HEAD", step.applies)
        return True
    return False


def staged_files(git: Git) -> list[str]:
    return git.fields("diff-index", "--cached", "--name-only", "-z", "--ignore-submodules=none", "HEAD")


def failure(what: str, result: Result) -> GitError:
    return GitError(f"{what}:\n{result.reason}", hint=f"Mend that, then run {CONTINUE}. To give up, use --abort.")
