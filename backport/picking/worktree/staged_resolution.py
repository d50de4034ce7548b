"""Checks and describes what a person made of a conflict."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import attributed, describe_resolutions, new_markers
from backport.git.diff_summary import compare, edits_between, edits_of_commits
from backport.git.repository import Commit, Repository
from backport_evidence.errors import UnresolvedError
from backport_evidence.model.backport import Step
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Tree

CONTINUE = "`backport cherry-pick --continue`"


def resolved(git: Git, step: Step, before: str, after: str, *, check: bool = True) -> Step:
    if check:
        refuse_markers(git, step, before, after, "Remove them and `git add` each file")
    edits = edits_between(git, before, after)
    conflicts = describe_resolutions(step.conflicts, *_trees(git, step, before, after))
    differences = compare(edits_of_commits(git, [step.source])[step.source], edits)
    return replace(
        step, conflicts=tuple(attributed(each, edits) for each in conflicts), differences=differences
    ).without_advice()


def refuse_markers(git: Git, step: Step, before: str, after: str, advice: str) -> None:
    if marked := new_markers(step.conflicts, *_trees(git, step, before, after)):
        raise unresolved("Conflict markers remain", [f"{path}:{line}" for path, line in marked.items()], advice)


def _trees(git: Git, step: Step, before: str, after: str) -> tuple[Tree, Tree, Tree]:
    return Tree(git, before), Tree(git, step.applies), Tree(git, after)


def made_by_hand(repository: Repository, step: Step, since: str) -> Commit | None:
    """git keeps a pick's author and date, even if its message is replaced."""
    source = repository.commit(step.source)
    for commit in repository.log("--reverse", "--first-parent", f"{since}..HEAD"):
        marked = trailers.picked_line(source.id) in commit.message
        other = not step.release_only and "(cherry picked from commit " in commit.message
        if marked or (not other and (commit.author, commit.authored) == (source.author, source.authored)):
            return commit
    return None


def unresolved(what: str, paths: list[str], advice: str) -> UnresolvedError:
    return UnresolvedError("\n  ".join([f"{what}:", *paths]), hint=f"{advice}. Then run {CONTINUE}.")
