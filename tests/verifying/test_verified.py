"""`--resolve verified` commits only what the pick's own tests prove."""

import pytest

from backport.git.merge_tree import merge_commit
from backport.git.repository import Repository
from backport.picking import operations
from backport.picking.request import PickOptions
from backport.record.state import load_state
from backport.verifying.candidates import candidates
from backport.verifying.conflicted_pick import ConflictedPick
from support.repo import RELEASE
from support.shop import CART, FIXED, NEW_TEST, OLD_TEST, RESOLVED, warnings_of

VERIFIED = ("--resolve", "verified")
ON_RELEASE = CART.replace("(prices)", "(list(prices))")


@pytest.fixture
def one_candidate(monkeypatch):
    """The others would fail alike, and each takes seconds."""
    monkeypatch.setattr("backport.verifying.search._MOST_CANDIDATES", 1)


def ran_checks(repo):
    return (repo.path / ".git/backport/cache/verification").exists()


@pytest.mark.slow
def test_a_proven_suggestion_is_committed_and_the_record_says_how_until_it_is_amended(conflicted):
    conflicted.write({"backport.toml": None})
    conflicted.commit("Add b (#2)", {"b.py": "B = 1\n"})

    picked = conflicted.pick(1, 2, *VERIFIED)

    assert picked.states == [(1, "resolved"), (2, "clean")]
    assert (conflicted.read("cart.py"), conflicted.git("status", "--porcelain")) == (RESOLVED, "")
    pick = conflicted.clone("fresh", "--single-branch").status().json["picks"][0]
    (how,) = pick["verified"]
    assert (how["proofs"], how["resolved_lines"], how["tests_passed"]) == (["test_cart.py::test_floor"], 1, 2)
    assert how["checks"] == ["static", "tests", "compatibility"]
    assert (pick["unreviewed"], pick["warnings"]) == (True, [])
    assert "verified by test_cart.py::test_floor" in conflicted.backport("status").out
    for style in ("markdown", "html"):
        assert "resolved (1 conflict, verified, unreviewed)" in conflicted.backport("report", "--format", style).out
    assert not (conflicted.path / ".git/backport/runs").exists()

    conflicted.git("reset", "--hard", "HEAD^")
    conflicted.stage({"test_cart.py": OLD_TEST})
    conflicted.git("commit", "--amend", "--no-edit")
    assert conflicted.status().json["picks"][0]["verified"] == []


@pytest.mark.slow
def test_mains_neighbouring_line_is_brought_along_if_the_test_needs_it(shop):
    shop.commit("Ignore refunds (#1)", {"cart.py": CART.replace("(prices)", "(map(abs, prices))")})
    fixed = FIXED.replace("(prices)", "(map(abs, prices))")
    test = NEW_TEST + "    assert total([-1]) == 1\n"
    shop.commit("Never go below zero (#2)", {"cart.py": fixed, "test_cart.py": OLD_TEST + test})

    picked = shop.pick(2, *VERIFIED)

    assert "#2: test_cart.py::test_floor (failed)" in picked.err
    assert shop.read("cart.py") == fixed
    assert "`subtotal = sum(map(abs, prices))` from main" in warnings_of(picked, "brought-along")


@pytest.mark.slow
def test_a_prerequisite_is_brought_along(shop):
    helper = {"money.py": "def floor(amount):\n    return max(amount, 0)\n"}
    shop.commit("Take any iterable", {"cart.py": ON_RELEASE}, on=RELEASE)
    shop.commit("Add floor (#1)", helper)
    fixed = "from money import floor\n\n\n" + CART.replace("subtotal - discount", "floor(subtotal - discount)")
    shop.commit("Never go below zero (#2)", {"cart.py": fixed, "test_cart.py": OLD_TEST + NEW_TEST})

    picked = shop.pick(2, *VERIFIED, "--worktree", shop.path.parent / "elsewhere")

    assert "holds the change of #1" in warnings_of(picked, "brought-along")
    assert shop.git("show", f"{picked.json['branch']}:money.py") == helper["money.py"].strip()
    assert "list(prices)" in shop.git("show", f"{picked.json['branch']}:cart.py")


@pytest.mark.slow
def test_a_regression_of_the_releases_own_test_stops_with_the_best_candidate(conflicted, one_candidate):
    credit = "from cart import total\n\n\ndef test_credit():\n    assert total([], 2) == -2\n"
    conflicted.commit("Allow credit", {"test_credit.py": credit}, on=RELEASE)

    stopped = conflicted.pick(1, *VERIFIED, expect=3)

    why = warnings_of(stopped, "not-verified")
    assert "The suggestion is not verified. test_credit.py::test_credit (regressed)" in why
    assert "<<<<<<<" in conflicted.read("cart.py")
    (pick,) = conflicted.go_on("--continue", "--accept").json["picks"]
    assert (pick["verified"], pick["unreviewed"], pick["warnings"]) == ([], False, [])


@pytest.mark.slow
def test_a_test_that_passes_without_the_pick_proves_nothing(shop):
    shop.commit("Take any iterable", {"cart.py": ON_RELEASE}, on=RELEASE)
    shop.commit("Floor (#1)", {"cart.py": FIXED, "test_cart.py": OLD_TEST + NEW_TEST.replace("[1]", "[5]")})

    why = warnings_of(shop.pick(1, *VERIFIED, expect=3), "not-verified")

    assert why.startswith("The suggestion, the best of 2, is not verified.")
    assert "passes on base too" in why


@pytest.mark.slow
def test_a_proof_of_another_file_does_not_vouch_for_the_resolved_one(shop, one_candidate):
    shop.commit("Copy", {"quote.py": CART})
    shop.git("branch", "--force", RELEASE)
    shop.commit("Take any iterable", {"quote.py": ON_RELEASE}, on=RELEASE)
    shop.commit("Floor (#1)", {"cart.py": FIXED, "quote.py": FIXED, "test_cart.py": OLD_TEST + NEW_TEST})
    shop.write({"backport.toml": 'diff-coverage = "off"\n' + shop.read("backport.toml")})

    assert "do not run the resolved lines in quote.py" in warnings_of(shop.pick(1, *VERIFIED, expect=3), "not-verified")


def test_a_candidate_gets_mains_import_of_a_name_that_it_needs(shop):
    shop.commit("Import os", {"cart.py": "import os\n\n\n" + CART})
    shop.git("branch", "--force", RELEASE)
    shop.commit("Take any iterable", {"cart.py": "import os\n\n\n" + ON_RELEASE}, on=RELEASE)
    on_main = "import math\nimport os\n\n\n" + CART
    shop.commit("Import math", {"cart.py": on_main})
    shop.commit("Round up (#1)", {"cart.py": on_main.replace("subtotal - discount", "math.ceil(subtotal - discount)")})
    shop.pick(1, expect=3)
    repository = Repository(shop.path)
    batch = load_state(repository, shop.branch).batch
    merge = merge_commit(repository, batch.queue[0].source, batch.head)

    first = next(candidates(ConflictedPick(repository, batch.queue[0], batch.head, merge, merge.tree), ()))

    expected = "import math\nimport os\n\n\n" + ON_RELEASE.replace(
        "subtotal - discount", "math.ceil(subtotal - discount)"
    )
    assert shop.git("show", f"{first.suggestion.tree}:cart.py") == expected.strip()
    assert "`import math` from main" in first.warnings[0].message


def test_a_result_that_is_not_suggested_is_still_a_candidate(shop):
    rates = "".join(f"RATE_{number} = {number}\n" for number in range(21))
    shop.commit("Add a fee", {"cart.py": f"{CART}FEE = 1\n"}, on=RELEASE)
    shop.commit("Add the rates (#1)", {"cart.py": CART + rates})
    assert shop.pick(1, expect=3).json["picks"][0]["conflicts"][0]["suggestion"] is None
    repository = Repository(shop.path)
    batch = load_state(repository, shop.branch).batch
    merge = merge_commit(repository, batch.queue[0].source, batch.head)

    first = next(candidates(ConflictedPick(repository, batch.queue[0], batch.head, merge, merge.tree), ())).suggestion

    assert (first.resolved["cart.py"].rule, first.complete) == ("both-added", True)
    assert shop.git("show", f"{first.tree}:cart.py") == f"{CART}FEE = 1\n{rates}".strip()


def test_a_pick_without_tests_stops_and_runs_nothing(diverged):
    stopped = diverged.pick(2, *VERIFIED, expect=3)

    assert "has no test of its own" in warnings_of(stopped, "not-verified")
    assert not ran_checks(diverged)


def test_a_broken_configuration_leaves_the_ordinary_stop(conflicted):
    conflicted.pick(1, expect=3)
    conflicted.write({"backport.toml": "python = './none'\n"})

    stopped = conflicted.go_on("--continue", *VERIFIED, expect=3)

    assert "'./none', cannot be run" in warnings_of(stopped, "not-verified")
    assert stopped.json["picks"][0]["conflicts"][0]["suggestion"]


def test_only_the_commands_that_pick_may_run_project_code(conflicted):
    plan = conflicted.backport(
        "plan", 1, "--onto", RELEASE, *VERIFIED, "--agent", "false", "--agent-tries", 2, expect=3
    )
    assert "--resolve verified --agent false --agent-tries 2\n" in plan.out

    # This is how the Action picks.
    result = operations.start(Repository(conflicted.path), ["1"], RELEASE, PickOptions(resolve="verified"), None, None)

    assert result.backport.unfinished
    assert not ran_checks(conflicted)
