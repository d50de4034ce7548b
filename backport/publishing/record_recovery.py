"""Recovers the steps that only the copy of the record in a PR's body knows."""

from msgspec.structs import replace

from backport.git.repository import Repository
from backport.git.trailers import COMMIT_ID
from backport.publishing.pr_body import read_record
from backport.record.reader import CurrentBackport, read_backport
from backport.record.state import save_state


def recover_steps(repository: Repository, current: CurrentBackport, body: str) -> CurrentBackport:
    """Adds the last picks, if they made no commit and so left no trailer."""
    backport, state, _ = current
    record = read_record(body)
    # The PR's author can write anything there, and these ids are given to git.
    if record is None or not COMMIT_ID.fullmatch(record.backport.head):
        return current
    known = {step.source for pick in backport.picks for step in pick.steps if not step.waits}
    # What was applied at another head may be missing at this one.
    grown = repository.git.is_ancestor(record.backport.head, backport.head)
    outcomes = ("skipped", "applied") if grown else ("skipped",)
    steps = (step for pick in record.backport.picks for step in pick.steps if COMMIT_ID.fullmatch(step.source))
    missing = [step for step in steps if step.outcome in outcomes and step.source not in known]
    if not missing:
        return current
    state.unnoted = [*(replace(step, commit=None, replays=None) for step in missing), *state.unnoted]
    save_state(repository, state)
    return current._replace(backport=read_backport(repository, state, backport.base, backport.head))
