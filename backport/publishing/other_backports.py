"""Finds other people's open backports of the same PRs, so that nobody does the work twice."""

import re
from collections.abc import Iterator
from contextlib import suppress

from backport.analysis.already_applied.backport_markers import REVERTING, numbers_in
from backport.forge.connection import Connection, Destination
from backport.forge.interface import Forge
from backport.forge.model import Pull
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.publishing.pr_body import read_record
from backport_evidence.errors import BackportError
from backport_evidence.model.backport import Backport
from backport_evidence.text import first_few

_LEFT_OUT = ("applied", "skipped")
# As in "This is a backport of PR #12 as merged into main" and "Cherry-pick #12, #15".
_PORTED = re.compile(
    r"\b(?:backport|cherry[- ]?pick)\w*:?(?: +(?:of|from|for|PRs?))*((?:[ ,]+(?:and +)?(?:#|\S+/pulls?/)[0-9]+)+)",
    re.IGNORECASE,
)


def other_backports(
    repository: Repository, backport: Backport, forge: Forge | None = None, remote: str | None = None
) -> list[str]:
    """Returns a warning for each such backport to the same release. Without a token or a network there is none."""
    if not any(pick.pr for pick in backport.picks):
        return []
    with suppress(BackportError):
        forge = forge or Connection(repository, Branches(repository, remote), Destination()).client
        return list(_warnings(repository, backport, forge))
    return []


def _warnings(repository: Repository, backport: Backport, forge: Forge) -> Iterator[str]:
    ours = {pick.pr for pick in backport.picks if pick.pr and pick.state not in _LEFT_OUT}
    for pull in forge.open_pulls(backport.onto):
        shared = sorted(ours & sources_of(pull))
        # A backport that was taken over is part of this branch.
        if shared and pull.author != forge.login and not repository.git.is_ancestor(pull.head_commit, backport.head):
            names = first_few([f"#{number}" for number in shared], 5)
            advice = f" To work on that one: backport checkout {pull.number}" if read_record(pull.body) else ""
            yield f"{pull.author or 'Someone'} has an open backport of {names} to {pull.base} ({pull.url}).{advice}"


def sources_of(pull: Pull) -> set[int]:
    """Reads the PRs from our record, or else from the words that people and other tools use."""
    with suppress(BackportError):  # A newer version may have written it.
        if record := read_record(pull.body):
            return {pick.pr for pick in record.backport.picks if pick.pr and pick.state not in _LEFT_OUT}
    if REVERTING.match(pull.title):
        return set()
    return numbers_in(" ".join([pull.title, *_PORTED.findall(pull.body)]))
