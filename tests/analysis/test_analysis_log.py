"""What `--verbose` says about why the analyses decided as they did."""

import logging

import pytest

from support.repo import RELEASE


@pytest.fixture
def plan(repo, caplog):
    """Plans a PR, and returns the log of the analyses."""

    def plan(pr):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "backport.analysis"):
            repo.backport("plan", pr, "--onto", RELEASE)
        return [record.getMessage() for record in caplog.records if record.name.startswith("backport.analysis")]

    return plan


def test_why_a_pr_counts_as_applied_or_not(repo, plan):
    fix = repo.commit("Retry more (#1)", {"limits.py": "RETRIES = 5\n"})
    tip = repo.git("rev-parse", RELEASE)
    assert f"{fix[:8]} is not applied: no commit of the branch at {tip[:8]} looks like it" in plan(1)

    copy = repo.commit(f"Retry\n\n(cherry picked from commit {fix})", {"limits.py": "RETRIES = 5\n"}, on=RELEASE)
    assert f"{fix[:8]} is whole in {copy[:8]} (marker COPY), so it counts as applied" in plan(1)

    undo = repo.commit("Tidy", {"limits.py": "RETRIES = 1\n"}, on=RELEASE)
    assert f"{fix[:8]} is whole in {copy[:8]} (marker COPY), but {undo[:8]} may have undone it" in plan(1)


def test_the_cause_of_a_conflict_and_a_revert(repo, plan):
    repo.commit("Retry more (#1)", {"limits.py": "RETRIES = 5\n"})
    fix = repo.commit("Retry still more (#2)", {"limits.py": "RETRIES = 7\n"})
    repo.commit('Revert "Retry still more (#2)" (#3)', {"limits.py": "RETRIES = 5\n"})

    log = plan(2)

    assert "limits.py conflicts because of #1 on the source branch (weight 1)" in log
    assert f"After {fix[:8]}, #3 reverts it: Overlap(undone=1, rewritten=0)" in log


def test_a_missing_name(repo, plan):
    repo.commit("Add taxes (#1)", {"taxes.py": "RATE = 1\n"})
    fix = repo.commit("Use them (#2)", {"till.py": "import taxes\n"})

    assert f"In {fix[:8]}, till.py imports taxes, which only main's taxes.py has" in plan(2)
