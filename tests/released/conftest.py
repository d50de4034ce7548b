"""Compares today's interface with that of every release.

An interface is a set of facts, such as "validate --jobs: integer". Each folder `tests/fixtures/interface-N` holds the
facts of one release. A later release may add facts, and must keep all of those.

To record a new release, run these tests on its commit with RECORD_INTERFACE set to a new folder.
"""

import os
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def assert_kept():
    def assert_kept(topic, facts):
        facts = set(facts)
        if folder := os.environ.get("RECORD_INTERFACE"):
            Path(folder, f"{topic}.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)))
        releases = sorted(FIXTURES.glob(f"interface-*/{topic}.txt"))
        assert releases
        for release in releases:
            lost = [fact for fact in release.read_text().splitlines() if fact not in facts]
            assert not lost, f"{release.parent.name} promised these"

    return assert_kept
