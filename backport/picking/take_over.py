"""Takes up a series that another clone published at a conflict."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.repository import Repository
from backport.picking.refresh import pr_spans
from backport.picking.request import PickOptions, new_batch
from backport.record.placeholder import is_placeholder
from backport.record.reader import CurrentBackport, all_steps
from backport.record.state import save_state
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Step


def restore_queue(repository: Repository, current: CurrentBackport, options: PickOptions) -> None:
    """Saves the picks that are left as a batch, and takes the placeholder off the branch. --abort puts it back."""
    backport, state, branches = current
    steps = all_steps(backport)
    left = [replace(step, outcome="pending", conflicts=()) for step in steps if step.waits]
    source = branches.published(branches.require(backport.source, "the remote"))
    for step in left:
        _require_source(repository, current, step)
    commits = repository.log("--first-parent", f"{backport.base}..{backport.head}")
    holder = next((commit for commit in commits if trailers.has_conflicting_pick(commit.message)), commits[0])
    # Below someone's commits it has to stay. `--continue` then looks above it for picks that were made with plain git.
    removed = holder.id == backport.head and is_placeholder(repository, holder)
    batch = new_batch(repository, left, [], holder.parents[0] if removed else holder.id, source, options)
    batch.head_before, batch.unnoted_before = backport.head, list(state.unnoted)
    batch.spans = dict(pr_spans(repository, backport, set(), {}))
    batch.applied = [step for step in steps if step.outcome == "applied"]
    batch.claim_advice()  # Another order would need another branch than the PR's.
    if removed and (record := trailers.parse(holder.message)):
        state.unnoted = list(dict.fromkeys([*(step for step in record.steps if not step.waits), *state.unnoted]))
    state.batch = batch
    save_state(repository, state)
    if removed:
        repository.git.run("update-ref", "-m", "backport: take over", "HEAD", batch.head, backport.head)


def _require_source(repository: Repository, current: CurrentBackport, step: Step) -> None:
    """Fetches the step's commit if the clone lacks it. That of an unmerged PR is on no branch."""
    refs = [f"refs/heads/{current.backport.source}", *([f"refs/pull/{step.pr}/head"] if step.pr else []), step.source]
    while not repository.git.commit_id(step.source):
        if not refs:
            raise RefusedError(
                f"{step.label} is left to pick, but its commit {step.source[:8]} is neither here nor on the remote.",
                hint="Fetch it from whoever published the PR, then run the command again.",
            )
        current.branches.fetch_ref(refs.pop(0), "refs/backport/fetched")
