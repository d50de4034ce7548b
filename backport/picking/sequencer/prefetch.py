"""Slow look-ups that depend on commits alone, and so can run in the background while git changes the checkout.

Each is called twice with the same commits: early, by `new_batch` or the sequencer, to start its thread, and later for
the result. `Repository.start_once` returns the same Future both times. An early call affects only the speed.
"""

from concurrent.futures import Future

from backport.analysis.already_applied import detector
from backport.git.repository import Repository
from backport.record.state import Batch, WarningsBySource
from backport_evidence.model.backport import Step


def detect_applied(repository: Repository, step: Step, head: str) -> Future[detector.Detection | None]:
    """Looks for the step's change on `head`."""
    key = ("applied", step.source, head)
    return repository.start_once(key, lambda: detector.detect(repository, [step], head) if _is_new(step) else None)


def find_followups(repository: Repository, batch: Batch) -> Future[WarningsBySource]:
    """Searches the source branch for later reverts and fixes of the steps of a batch that has not begun."""
    steps, head, tip = tuple(filter(_is_new, batch.queue)), batch.head, batch.source_tip

    def search() -> WarningsBySource:
        from backport.analysis.followups.warnings import followup_warnings

        return followup_warnings(repository, steps, tip, head) if tip else {}

    return repository.start_once(("followups", steps, head, tip), search)


def _is_new(step: Step) -> bool:
    return step.outcome == "pending" and not step.release_only
