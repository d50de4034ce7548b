"""Works out which of the warnings that a pick was made with still stand."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport.git import trailers
from backport.git.repository import Repository
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import WarningKind


def without_settled(steps: Sequence[Step]) -> list[Step]:
    """Drops warning warning that names a commit which is in the series."""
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
    from backport.analysis.missing_names.finder import missing_name_warnings

    now = missing_name_warnings(repository, repository.commit(step.commit).parents[0], head, [step.source])[step.source]
    return replace(step, warnings=(*(warning for warning in step.warnings if warning not in stored), *now))


def is_in_force(step: Step) -> bool:
    """Returns whether the step made a commit that the branch has not reverted."""
    return step.outcome == "picked" and not any(warning.kind == WarningKind.UNDONE for warning in step.warnings)
