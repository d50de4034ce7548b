"""`validate --budget`, and what a run says of its size."""

import pytest

from backport_validators.engine.compare import Comparison
from backport_validators.engine.reruns import Reruns
from backport_validators.workspace.budget import Budget
from support.processes import is_running
from support.suites import ALL, APP, CHANGED, NO_COVERAGE, NO_STATIC, command, module, sides_run


@pytest.fixture
def spend(tmp_path, monkeypatch):
    """Makes the budget's clock stand still. Returns code that leaves it so many seconds."""
    clock = tmp_path / "left"
    clock.write_text("3600")
    real = Budget.left.fget
    left = property(lambda budget: float(clock.read_text() or 3600) if budget.is_limited else real(budget))
    monkeypatch.setattr(Budget, "left", left)
    return lambda seconds: f"__import__('pathlib').Path('{clock}').write_text('{seconds}')"


def hanging(code):
    return f"{code}; __import__('time').sleep(600)"


@pytest.mark.slow
def test_head_runs_the_likeliest_tests_and_leaves_room_for_base(repo, spend, tmp_path):
    hangs, cleaned = tmp_path / "hangs", tmp_path / "cleaned"
    hangs.touch()
    slow = f"import os\ndef test_slow():\n    if os.path.exists('{hangs}'): {hanging(spend(300))}\n"
    base = APP | {
        "tests/test_a.py": f"{slow}def test_last(): ...\n",
        "tests/test_y.py": module(breaks="1 / (2 - core.VALUE)"),
    }
    base["conftest.py"] = f"def pytest_sessionfinish():\n    open('{cleaned}', 'a').write('x')\n"
    repo.commit("Base", base)
    repo.commit("Head", CHANGED | {"tests/test_z.py": module(proves="assert core.VALUE == 2")})
    repo.write({"backport.toml": NO_STATIC + ALL + "blame = false\n"})

    result = repo.validate("--base", "HEAD^", "--budget", "1h", expect=1)

    assert result.verdicts("tests") == {
        "test_proves": "fixed",
        "test_breaks": "regressed",
        **dict.fromkeys(["test_slow", "test_last", "(pytest)"], "not-run"),
    }
    assert "tests: 4 tests in 3 files\n" in result.err
    assert "The budget left no time for 2 tests in tests/test_a.py. Give --budget more time" in result.err
    assert len(cleaned.read_text()) == len(sides_run(repo))

    hangs.unlink()
    result = repo.validate("--base", "HEAD^", expect=1)

    assert result.verdicts("tests")["test_slow"] == result.verdicts("tests")["test_last"] == "passed"
    assert " on head going by earlier runs\n" in result.err


@pytest.mark.slow
def test_tests_still_run_after_a_collection_that_took_most_of_the_budget(repo, spend, monkeypatch):
    monkeypatch.setattr("backport_validators.checks.pytest.progress._SLOW_START", 0)
    slow_import = f"{spend(300)}; __import__('time').sleep(1)\n"
    repo.commit("Base", APP | {"tests/test_a.py": slow_import + module(runs="core.VALUE")})
    repo.commit("Head", CHANGED)
    repo.write({"backport.toml": NO_STATIC + ALL})

    result = repo.validate("--base", "HEAD^", "--budget", "1h", expect=0)

    assert result.verdicts("tests") == {"test_runs": "passed"}
    assert result.err.count("tests: pytest is still collecting the tests\n") == 1


@pytest.mark.slow
def test_a_failure_that_base_had_no_time_for_is_not_called_new(repo, spend, monkeypatch):
    repo.commit("Base", APP | {"tests/test_a.py": module(old="assert not core.VALUE", runs="core.VALUE")})
    repo.commit("Head", CHANGED)
    repo.write({"backport.toml": NO_STATIC + ALL})
    observe_base = Comparison.observe_base
    monkeypatch.setattr(Comparison, "observe_base", lambda self, **how: exec(spend(0)) or observe_base(self, **how))

    result = repo.validate("--base", "HEAD^", "--budget", "1h", expect=4)

    assert result.verdicts("tests") == {"test_old": "inconclusive", "test_runs": "passed", "(budget)": "not-run"}


@pytest.mark.slow
def test_without_time_for_reruns_one_failure_is_no_regression_and_an_old_one_stays_old(repo, spend, monkeypatch):
    repo.commit("Base", APP | {"tests/test_a.py": module(old="assert False", once="assert core.VALUE == 1")})
    repo.commit("Head", CHANGED)
    repo.write({"backport.toml": NO_STATIC + ALL})
    rerun = Reruns.run
    monkeypatch.setattr(Reruns, "run", lambda *given, **how: exec(spend(0)) or rerun(*given, **how))

    verdicts = repo.validate("--base", "HEAD^", "--budget", "1h", expect=4).verdicts("tests")

    assert verdicts == {"test_old": "preexisting", "test_once": "inconclusive", "(budget)": "not-run"}


@pytest.mark.slow
def test_base_spends_no_time_on_a_file_that_head_did_not_finish(repo, spend):
    tests = {"first": "core.VALUE", "slow": hanging(spend(300))}
    repo.commit("Base", APP | {"tests/test_a.py": module(**tests)})
    repo.commit("Head", CHANGED | {"tests/test_a.py": module(**tests | {"first": "assert core.VALUE"})})
    repo.write({"backport.toml": NO_STATIC + ALL})

    verdicts = repo.validate("--base", "HEAD^", "--budget", "1h", expect=4).verdicts("tests")

    assert (verdicts["test_first"], sides_run(repo)) == ("passed", ["head"])


@pytest.mark.slow
def test_an_old_skipped_test_is_not_called_new_because_base_had_no_time(repo, spend, monkeypatch):
    tests = {"gpu": "__import__('pytest').skip()", "runs": "core.VALUE"}
    repo.commit("Base", APP | {"tests/test_a.py": module(**tests)})
    repo.commit("Head", CHANGED | {"tests/test_a.py": module(**tests, more="pass")})
    repo.write({"backport.toml": NO_STATIC + ALL})
    observe_base = Comparison.observe_base
    monkeypatch.setattr(Comparison, "observe_base", lambda self, **how: exec(spend(0)) or observe_base(self, **how))

    findings = repo.validate("--base", "HEAD^", "--budget", "1h", expect=4).findings("tests")

    assert not findings["tests/test_a.py::test_gpu"]["warning"]


@pytest.mark.slow
def test_the_budget_ends_a_command_and_the_checks_after_it_do_not_run(repo, tmp_path):
    pid = tmp_path / "pid"
    pid.write_text("")
    repo.commit("Head", {"new.py": "\n"})
    config = command("long", f"echo $$ > {pid}; sleep 600") + command("next", "true")
    repo.write({"backport.toml": NO_COVERAGE + config})

    result = repo.validate("--base", "HEAD^", "--budget", "1s", expect=4)

    assert result.verdicts("long") == result.verdicts("next") == {"(budget)": "not-run"}
    assert set(result.verdicts("static").values()) == set(result.verdicts("compatibility").values()) == {"passed"}
    assert not (pid.read_text() and is_running(pid.read_text().strip()))


@pytest.mark.parametrize("budget", ["10", "soon", "0s", ""])
def test_a_budget_must_be_a_duration(repo, budget):
    assert "must be a duration such as '90s'" in repo.backport("validate", "--budget", budget, expect=2).err
