"""Which of the warnings that a pick was made with still stand."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport.git.repository import Repository
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import WarningKind


def without_settled(steps: Sequence[Step]) -> list[Step]:
    """A warning that names a commit goes once that is in the series."""
    settled = {step.source for step in steps if is_in_force(step) or step.outcome not in ("picked", "skipped")}
    return [
        replace(step, warnings=tuple(each for each in step.warnings if each.settled_by not in settled))
        for step in steps
    ]


def without_mended(repository: Repository, step: Step, head: str) -> Step:
    """An amend or a later commit may have removed what used a missing name, or have brought the name."""
    git = repository.git
    stored = [notice for notice in step.warnings if notice.kind == WarningKind.DANGLING_IMPORT]
    if not (stored and step.commit and git.commit_id(f"{step.source}^")):
        return step
    # The search is slow, so it is repeated only after a person's commit or a change to the file. Other picks that
    # bring the name settle the warning by themselves. A warning from an older release names no path.
    since = repository.log("--no-merges", f"{step.commit}..{head}")
    changed = git.fields("diff-tree", "-r", "-z", "--name-only", step.commit, head)
    paths = {None, *changed, *(difference.path for difference in step.differences)}
    by_hand = any("\nBackport-Pick: " not in commit.message for commit in since)
    if not by_hand and not any(notice.path in paths for notice in stored):
        return step
    from backport.analysis.missing_names.finder import missing_name_warnings

    now = missing_name_warnings(repository, repository.commit(step.commit).parents[0], head, [step.source])[step.source]
    return replace(step, warnings=(*(notice for notice in step.warnings if notice not in stored), *now))


def is_in_force(step: Step) -> bool:
    return step.outcome == "picked" and not any(notice.kind == WarningKind.UNDONE for notice in step.warnings)
