"""Decides which labels, milestone, assignees and reviewers a PR lacks. What a person took off is not put back."""

from collections.abc import Iterable, Sequence

from backport.forge.model import PrState, Triage
from backport.forge.settings import GitHubSettings

_MOST_ASSIGNEES = 10


def missing_triage(
    settings: GitHubSettings, sources: Sequence[Triage], owners: Sequence[str], state: PrState, author: str
) -> Triage:
    def copied(field: str) -> list[str]:
        return [name for source in sources for name in getattr(source, field)] if field in settings.copy else []

    if not state.complete:
        return Triage()
    present, removed = state.triage, state.removed
    # A label that asks for a backport would ask for another once this PR is merged.
    labels = [*settings.labels, *(label for label in copied("labels") if not settings.targets([label]))]
    assignees = _without(copied("assignees"), *present.assignees, *removed.assignees)
    milestones = {source.milestone for source in sources if source.milestone}
    takes_milestone = "milestone" in settings.copy and not present.milestone and not state.milestone_removed
    return Triage(
        _without(labels, *present.labels, *removed.labels),
        assignees[: _MOST_ASSIGNEES - len(present.assignees)],
        milestones.pop() if takes_milestone and len(milestones) == 1 else None,
        _without([*copied("reviewers"), *owners], *present.reviewers, author),
    )


def not_added(asked: Triage, present: Triage) -> list[str]:
    """Names the labels, assignees and milestone that were asked for and that the PR does not have."""
    names = [*_without(asked.labels, *present.labels), *_without(asked.assignees, *present.assignees)]
    return [*names, "the milestone"] if asked.milestone and not present.milestone else names


def _without(names: Iterable[str], *others: str) -> tuple[str, ...]:
    """Returns the distinct `names` that are not among `others`. Case does not count in labels and logins."""
    excluded = {name.casefold() for name in others}
    return tuple({name.casefold(): name for name in names if name.casefold() not in excluded}.values())
