"""Gathers what each PR of a series says of itself: its description on the forge, and its commits' messages."""

from collections import defaultdict

from backport.forge.connection import Connection, Destination
from backport.forge.remote_url import find_address
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.text import count
from backport_validators.engine.bisection import SeriesPath
from backport_validators.system.git_trees import Change


def read_descriptions(
    repository: Repository, branches: Branches, change: Change, series: SeriesPath
) -> tuple[dict[str, str], list[str]]:
    """Returns the texts by each step's label, and a warning if the forge did not give them all."""
    if not series.can_bisect:  # Head is not built on base, so there are no steps.
        return {}, []
    labels = {stop.cause.commit: stop.cause.label for stop in series.stops}
    numbers = list(dict.fromkeys(stop.cause.pr for stop in series.stops if stop.cause.pr))
    bodies, warnings = _bodies(repository, branches, numbers)
    texts = defaultdict(list, {f"#{number}": [body] for number, body in bodies.items()})
    messages = []
    for commit in repository.log("--reverse", "--first-parent", f"{change.base.commit}..{change.head.commit}"):
        messages.append(commit.message)
        if commit.id in labels:
            texts[labels[commit.id]] += messages
            messages = []
    return {label: "\n\n".join(texts[label]) for label in labels.values()}, warnings


def _bodies(repository: Repository, branches: Branches, numbers: list[int]) -> tuple[dict[int, str], list[str]]:
    bodies: dict[int, str] = {}
    reason = "A token that can read the repository's PRs would show them."
    try:
        if not numbers or find_address(repository, branches.remote) is None:
            return {}, []
        bodies.update(Connection(repository, branches, Destination()).reader.descriptions(numbers))
    except (GitHubError, RefusedError) as error:
        reason = str(error)
    unread = [number for number in numbers if number not in bodies]
    if not unread:
        return bodies, []
    which = f"#{unread[0]}" + (f" and {count(len(unread) - 1, 'other PR')}" if unread[1:] else "")
    return bodies, [f"For {which}, examples come from the commit messages alone, not from the forge. {reason}"]
