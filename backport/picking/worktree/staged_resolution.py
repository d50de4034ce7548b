"""Checks and describes what a person made of a conflict."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import describe_resolutions, new_markers, with_attribution
from backport.git.diff_summary import compare, edits_between, edits_of_commits
from backport.git.repository import Commit, Repository
from backport_evidence.errors import UnresolvedError
from backport_evidence.model.backport import Step
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Tree

CONTINUE = "`backport cherry-pick --continue`"


def with_resolution(git: Git, step: Step, before: str, after: str) -> Step:
    """Records on the step how the change from `before` to `after` resolves it, and how that differs from its source."""
    edits = edits_between(git, before, after)
    described = describe_resolutions(step.conflicts, *_trees(git, step, before, after))
    conflicts = tuple(with_attribution(conflict, edits) for conflict in described)
    differences = compare(edits_of_commits(git, [step.source])[step.source], edits)
    return replace(step, conflicts=conflicts, differences=differences).without_advice()


def refuse_markers(git: Git, step: Step, before: str, after: str, advice: str) -> None:
    if marked := new_markers(step.conflicts, *_trees(git, step, before, after)):
        raise unresolved_error("Conflict markers remain", [f"{path}:{line}" for path, line in marked.items()], advice)


def _trees(git: Git, step: Step, before: str, after: str) -> tuple[Tree, Tree, Tree]:
    return Tree(git, before), Tree(git, step.applies), Tree(git, after)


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
