"""A batch's phase follows its transitions, and is the same after the batch has been stored and read again."""

import pytest
from msgspec.structs import replace

from backport.git.trailers import Series
from backport.record.state import Batch, BatchPhase, Refresh
from backport_evidence.model.backport import Conflict, Step
from backport_evidence.storage import codec

COMMIT, TREE = "1" * 40, "2" * 40


@pytest.fixture
def batch():
    return Batch([Step("a" * 40, "pending"), Step("b" * 40, "pending")], {}, COMMIT, COMMIT, [], None, False)


def stored_phase(batch):
    return codec.decode(codec.encode(batch), Batch).phase


def meet_conflict(batch, *, unreviewed=False):
    batch.meet_conflict()
    conflicts = (Conflict("a.py", "content", unreviewed=unreviewed),)
    batch.queue[0] = replace(batch.queue[0], outcome="conflict", conflicts=conflicts)


@pytest.mark.parametrize(("unreviewed", "stopped"), [(False, BatchPhase.WAITING), (True, BatchPhase.AUTO_RESOLVING)])
def test_each_conflict_is_advised_on_before_the_batch_stops(batch, unreviewed, stopped):
    while batch.queue:
        assert stored_phase(batch) is BatchPhase.PICKING
        meet_conflict(batch, unreviewed=unreviewed)
        assert stored_phase(batch) is BatchPhase.ADVISING
        batch.stop_at_conflict(TREE)
        assert stored_phase(batch) is stopped
        del batch.queue[0]

    assert stored_phase(batch) is BatchPhase.FINISHING


def test_a_skip_lasts_until_the_next_stop(batch):
    batch.begin_skip()
    meet_conflict(batch)
    assert stored_phase(batch) is BatchPhase.SKIPPING

    batch.stop_at_conflict(TREE)
    assert stored_phase(batch) is BatchPhase.WAITING


def test_a_refresh_moves_the_branch_first(batch):
    batch.refresh = Refresh(Series("release/1.0", "main", COMMIT), {})
    assert stored_phase(batch) is BatchPhase.MOVING_BRANCH

    batch.branch_moved()
    assert stored_phase(batch) is BatchPhase.PICKING


def test_an_abort_overrides_any_other_phase(batch):
    batch.refresh = Refresh(Series("release/1.0", "main", COMMIT), {})
    batch.begin_abort()

    assert stored_phase(batch) is BatchPhase.ABORTING
