import json
from pathlib import Path

import pytest

from support.processes import is_running, wait_until
from support.suites import ALL, APP, CHANGED, module, sides_run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("args", [[], ["-p", "xdist", "-n", "2"], ["--import-mode=importlib"]])
def test_each_verdict(repo, args):
    old = module(
        passes="assert core.VALUE",
        regresses="assert core.VALUE == 1",
        was_red="assert False",
        other_statement="assert core.VALUE == 2\n    assert core.VALUE == 9",
        other_error="assert [0, 0][core.VALUE]",
        skips="pytest.skip('no GPU')",
        expected="pytest.xfail('known')",
    )
    new = module(
        proves="assert core.VALUE == 2",
        passes_anyway="assert core.VALUE",
        does_nothing="assert core.VALUE == 9",
        shows_a_regression="assert core.VALUE == 1",
    )
    config = f'[check.tests]\nkind = "pytest"\nargs = {json.dumps(args)}\n'

    result = repo.compare(APP | {"tests/test_old.py": old}, CHANGED | {"tests/test_new.py": new}, config, expect=1)

    assert result.json["verdict"] == "regressed"
    assert result.verdicts("tests") == {
        "test_passes": "passed",
        "test_regresses": "regressed",
        "test_was_red": "preexisting",
        "test_other_statement": "failed",
        "test_other_error": "failed",
        "test_skips": "skipped",
        "test_expected": "skipped",
        "test_proves": "fixed",
        "test_passes_anyway": "passed",
        "test_does_nothing": "failed",
        "test_shows_a_regression": "regressed",
    }
    flagged = [name for name, finding in result.findings("tests").items() if finding["unproven"] or finding["warning"]]
    assert flagged == ["tests/test_new.py::test_passes_anyway"]


def test_a_rewritten_test_that_fails_is_judged_against_its_old_self(repo):
    base = APP | {"tests/test_a.py": module(value="assert core.VALUE == 1")}
    head = CHANGED | {"tests/test_a.py": module(value="assert core.VALUE == 3")}

    assert repo.compare(base, head, expect=1).verdicts("tests") == {"test_value": "regressed"}


def test_a_test_that_cannot_be_imported_on_base_proves_nothing(repo):
    head = {
        "app/new.py": "X = 1\n",
        "tests/test_top.py": "import app.new\n" + module(top="assert app.new.X"),
        "tests/test_inner.py": module(inner="from app.new import X\n    assert X"),
    }

    findings = repo.compare(APP, head, expect=0).findings("tests")

    assert [(finding["verdict"], finding["unproven"]) for finding in findings.values()] == [("passed", True)] * 2
    assert all("No module named 'app.new'" in finding["detail"] for finding in findings.values())


def test_fixtures_and_data_are_laid_over_base_with_the_tests(repo):
    head = {
        "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef text():\n    return open('tests/a.txt').read()\n",
        "tests/a.txt": "data\n",
        "tests/test_a.py": "def test_data(text):\n    assert text == 'data\\n'\n",
    }

    (finding,) = repo.compare(APP, head, expect=0).findings("tests").values()

    assert (finding["verdict"], finding["detail"]) == ("passed", "It passes on base too.")


def test_a_failure_that_depends_on_an_earlier_test_is_no_old_failure(repo):
    tests = module(first="core.seen = core.VALUE", second="assert getattr(core, 'seen', 0) == 1")

    result = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, expect=1)

    assert result.verdicts("tests")["test_second"] == "regressed"


def test_a_collection_error_is_a_finding_and_hides_no_other_test(repo):
    base = APP | {
        "pytest.ini": "[pytest]\naddopts = -x\n",
        "tests/test_a.py": "from app.core import VALUE\n" + module(a="assert VALUE"),
        "tests/test_b.py": "import not_installed\n" + module(b="pass"),
        "tests/test_c.py": module(c="assert core"),
    }

    result = repo.compare(base, {"app/core.py": "OTHER = 1\n"}, expect=1)

    assert result.verdicts("tests") == {
        "tests/test_a.py": "regressed",
        "tests/test_b.py": "preexisting",
        "test_c": "passed",
    }
    assert [name for name, finding in result.findings("tests").items() if finding["warning"]] == ["tests/test_b.py"]


def test_tests_that_are_newly_skipped_or_gone_are_warnings(repo):
    base = APP | {
        "tests/test_a.py": module(stays="pass", goes="pass", skipped="pass"),
        "tests/test_b.py": module(deleted="pass"),
        "tests/test_c.py": module(conditional="core.VALUE == 1 or pytest.skip('changed')"),
        "tests/test_d.py": module(moved="assert 'a long enough body to be seen as a rename'"),
    }
    head = CHANGED | {
        "tests/test_a.py": module(stays="pass", skipped="pytest.skip('flaky')"),
        "tests/test_b.py": None,
        "tests/test_d.py": None,
        "tests/test_e.py": base["tests/test_d.py"],
    }

    findings = repo.compare(base, head, expect=0).findings("tests")

    warned = {name.rpartition("::")[2] for name, finding in findings.items() if finding["warning"]}
    assert warned == {"test_goes", "test_skipped", "test_deleted", "test_conditional"}
    assert repo.backport("report").out.startswith("⚠️ **Passed with 4 warnings**")


def test_a_renumbered_case_is_not_gone_but_a_dropped_one_is(repo):
    text = "import pytest\n" + "@pytest.mark.parametrize('row, n', {})\ndef test_{}(row, n):\n    pass\n" * 2
    rows = [([], 1), ([], 2)]
    base = {"tests/test_a.py": text.format(rows, "grows", rows, "shrinks")}
    head = {"tests/test_a.py": text.format([([], 0), *rows], "grows", rows[:1], "shrinks")}

    findings = repo.compare(base, head, expect=0).findings("tests")

    assert [name for name, finding in findings.items() if finding["warning"]] == [
        "tests/test_a.py::test_shrinks[row1-2]"
    ]


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), 9)", "pytest.exit('bye', 0)"])
def test_a_run_that_is_cut_short_is_no_pass(repo, ending):
    tests = module(first="pass", ends=f"core.VALUE == 1 or {ending}", last="pass")

    result = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, expect=1)

    assert result.verdicts("tests") == {"test_first": "passed", "test_ends": "regressed", "test_last": "not-run"}


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({}, 'select = "all"'),
        ({"tests/test_a.py": module(a="pytest.skip('no GPU')")}, ""),
        ({"tests/test_a.py": "import torch_is_missing\n" + module(a="pass")}, ""),
        ({"tests/test_a.py": module(a="pass"), "tests/conftest.py": "import torch_is_missing\n"}, ""),
        ({"tests/test_a.py": module(a="pass")}, 'args = ["-k", "nothing"]'),
        ({"tests/test_a.py": module(a="pass")}, 'args = ["--collect-only"]'),
        ({"tests/test_a.py": module(a="pass")}, 'args = ["--no-such-option"]'),
        ({"tests/test_a.py": module(a="pass")}, 'select = ["tests/test_a.py", "tests/test_typo.py"]'),
        ({"tests/test_a.py": module(a="pass")}, 'select = ["tests/test_a.py::test_a", "tests/test_a.py::test_typo"]'),
    ],
)
def test_a_check_that_runs_no_test_is_not_run(repo, files, settings):
    result = repo.compare(APP | files, CHANGED, f'[check.tests]\nkind = "pytest"\n{settings}\n', expect=4)

    assert result.json["verdict"] == "not-run"


def test_a_kill_on_both_sides_is_no_old_failure(repo):
    result = repo.compare(APP | {"tests/test_a.py": module(a="os.kill(os.getpid(), 9)")}, CHANGED, ALL, expect=4)

    assert result.verdicts("tests") == {"test_a": "inconclusive"}


def test_results_that_are_cut_off_are_no_pass_and_a_stale_report_is_not_read(repo):
    conftest = """\
        import os, pytest, backport_pytest_plugin

        @pytest.hookimpl(tryfirst=True)
        def pytest_sessionfinish():
            backport_pytest_plugin.write = lambda events, line: os.write(events, line[:-5])
        """
    stale = '<testsuite tests="1"><testcase name="test_a"/></testsuite>'
    base = APP | {"conftest.py": conftest, "junit.xml": stale, "tests/test_a.py": module(a="pass")}

    repo.compare(base, CHANGED, ALL + 'args = ["--junitxml=junit.xml"]', expect=4)


def test_a_conftest_that_the_series_breaks_is_a_regression(repo):
    base = APP | {"tests/conftest.py": "from app.core import VALUE\n", "tests/test_a.py": module(a="pass")}

    assert repo.compare(base, {"app/core.py": "OTHER = 1\n"}, expect=1).verdicts("tests") == {"(pytest)": "regressed"}


def test_an_exit_code_that_no_test_explains_is_a_finding(repo):
    conftest = "from app import core\n\ndef pytest_sessionfinish(session):\n    session.exitstatus = core.VALUE - 1\n"
    base = APP | {"conftest.py": conftest, "tests/test_a.py": module(a="pass")}

    assert repo.compare(base, CHANGED, expect=1).verdicts("tests") == {"test_a": "passed", "(pytest)": "regressed"}


def test_a_new_failure_in_teardown_is_not_hidden_by_an_old_failure(repo):
    tests = module() + "\n@pytest.fixture\ndef server():\n    yield\n    assert core.VALUE == 1\n"
    tests += "\ndef test_a(server):\n    assert False\n"

    (finding,) = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, expect=1).findings("tests").values()

    assert finding["verdict"] == "failed"
    assert finding["detail"].startswith("In teardown: AssertionError")


def test_a_new_failure_among_subtests_is_not_hidden_by_an_old_one(repo):
    tests = """\
        import unittest
        from app import core

        class TestA(unittest.TestCase):
            def test_a(self):
                for bound in (0, 1):
                    with self.subTest(bound=bound):
                        self.assertLessEqual(core.VALUE, bound)
        """

    assert repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, expect=1).verdicts("tests") == {"test_a": "failed"}


def test_listed_ids_with_brackets_and_slashes(repo):
    tests = module(unlisted="assert False")
    tests += "\n@pytest.mark.parametrize('name', ['a/b', 'c[::d]'])\ndef test_p(name):\n    assert core.VALUE == 1\n"
    config = '[check.tests]\nkind = "pytest"\nselect = ["./tests/test_a.py::test_p"]\n'

    findings = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, config, expect=1).findings("tests")

    assert {name: finding["verdict"] for name, finding in findings.items()} == {
        "tests/test_a.py::test_p[a/b]": "regressed",
        "tests/test_a.py::test_p[c[::d]]": "regressed",
    }


def test_a_time_out_ends_the_whole_process_group(repo, tmp_path):
    pid = tmp_path / "pid"
    hang = f"core.VALUE == 1 or os.system('trap \"\" TERM; echo $$ > {pid}; sleep 600')"
    base = APP | {"tests/test_a.py": module(hangs=hang, after="pass")}

    result = repo.compare(base, CHANGED, ALL + 'timeout = "6s"\n', expect=1)

    assert result.verdicts("tests") == {"test_hangs": "regressed", "test_after": "not-run"}
    wait_until(lambda: not is_running(pid.read_text().strip()))


def test_base_does_not_run_when_no_verdict_needs_it_and_the_run_is_stored(repo):
    result = repo.compare(
        APP | {"tests/test_a.py": module(a="print('hello')")}, CHANGED, ALL + 'args = ["-s"]\n', expect=0
    )

    run = repo.path / ".git/backport/runs/1"
    (folder,) = (run / "checks/tests").iterdir()
    assert folder.name == "1-head"
    assert "hello" in (folder / "output.log").read_text()
    assert 'name="test_a"' in (folder / "junit.xml").read_text()
    assert json.loads((folder / "command.json").read_text())["command"][1:4] == ["-m", "pytest", "-s"]
    assert (run / "configuration.toml").read_text() == repo.read("backport.toml")
    assert result.json["environment"]["packages"]["pytest"] == pytest.__version__
    assert repo.git("worktree", "list", "--porcelain").count("worktree ") == 1
    assert not list((Path.home() / "tmp").glob("backport-*"))


def test_pytest_decides_where_tests_live(repo):
    base = APP | {
        "pyproject.toml": '[tool.pytest.ini_options]\ntestpaths = ["checks"]\npython_files = ["check_*.py"]\n',
        "checks/check_a.py": module(a="pass"),
        "checks/unrelated/conftest.py": "raise SystemExit('must not be loaded')\n",
        "checks/unrelated/check_b.py": "def test_b():\n    assert False\n",
        "examples/check_c.py": module(c="assert False"),
    }

    result = repo.compare(base, CHANGED | {"examples/check_d.py": module(d="pass")}, expect=0)

    assert result.verdicts("tests") == {"test_a": "passed", "examples/check_d.py": "skipped"}
    assert result.findings("tests")["examples/check_d.py"]["warning"]


def test_a_change_that_reaches_no_test_says_so(repo):
    result = repo.compare(APP | {"tests/test_a.py": module(a="pass")}, {"README.md": "Hello\n"}, expect=0)

    assert result.findings("tests")["(pytest)"]["detail"] == "The change reaches no test."
    assert "no test or command was run" in repo.backport("report").out.splitlines()[0]


@pytest.mark.parametrize(
    ("first", "verdict", "code"), [("core.seen = core.VALUE", "regressed", 1), ("core.seen = 2", "preexisting", 0)]
)
def test_a_failure_that_depends_on_another_file(repo, first, verdict, code):
    default = 0 if verdict == "regressed" else 1
    second = f"assert getattr(core, 'seen', {default}) == 1"
    base = APP | {"tests/test_a.py": module(first=first), "tests/test_b.py": module(second=second)}

    assert repo.compare(base, CHANGED, expect=code).verdicts("tests")["test_second"] == verdict


@pytest.mark.parametrize(
    ("body", "verdict", "sides"),
    [
        ("assert getattr(core, 'seen', 0)", "passed", ["head", "base", "head", "base"]),
        ("assert getattr(core, 'seen', 0) == 2", "fixed", ["head", "base", "head", "base"]),
        ("assert core.VALUE == 2", "fixed", ["head", "base", "head"]),
    ],
)
def test_a_proof_does_not_come_from_running_less(repo, body, verdict, sides):
    base = APP | {"tests/test_a.py": module(first="core.seen = core.VALUE")}

    result = repo.compare(base, CHANGED | {"tests/test_b.py": module(second=body)}, ALL, expect=0)

    assert (result.verdicts("tests")["test_second"], sides_run(repo)) == (verdict, sides)


def test_a_test_that_we_ran_early_is_judged_in_the_projects_own_order(repo):
    base = APP | {"tests/test_a.py": module(first="core.seen = core.VALUE")}

    result = repo.compare(base, CHANGED | {"tests/test_b.py": module(second="assert core.seen")}, expect=0)

    assert result.verdicts("tests")["test_second"] == "passed"


def test_an_old_failure_is_run_once_more_on_each_side(repo):
    repo.compare(APP | {"tests/test_a.py": module(old="assert False", ok="pass")}, CHANGED, expect=0)

    assert sides_run(repo) == ["head", "base", "head", "base"]


@pytest.mark.parametrize("config", [None, ALL])
def test_a_changed_module_that_no_test_imports_is_a_warning(repo, config):
    base = APP | {"tests/test_a.py": module(a="__import__('app.' + 'computed')")}

    result = repo.compare(base, CHANGED | {"app/lone.py": "X = 1\n", "app/computed.py": "X = 2\n"}, config, expect=0)

    (warning,) = result.findings("diff-coverage").values()
    assert warning["detail"] == "No check ran its change to app/lone.py."
    assert repo.backport("report").out.startswith("⚠️ **Passed with 1 warning**")


@pytest.mark.parametrize("args", [[], ["-p", "xdist", "-n", "1"]])
def test_subtests_count_one_by_one(repo, args):
    tests = """\
        import unittest
        from app import core

        class TestA(unittest.TestCase):
            def check(self, passes, named=True):
                for number in (1, 2, 3):
                    with self.subTest(number=number if named else 0):
                        self.assertTrue(passes(number))

            def test_more(self):
                self.check(lambda number: number > core.VALUE, named=False)

            def test_other(self):
                self.check(lambda number: number != core.VALUE)

            def test_fewer(self):
                self.check(lambda number: number <= core.VALUE)
        """

    result = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, ALL + f"args = {json.dumps(args)}", expect=1)

    assert result.verdicts("tests") == {"test_more": "failed", "test_other": "failed", "test_fewer": "preexisting"}


def test_the_tests_own_statement_counts_between_a_decorator_and_a_helper(repo):
    helpers = "def equal(a, b):\n    assert a == b\n\ndef wrap(test):\n    return lambda: test()\n"
    tests = "from helpers import equal, wrap\n" + module(a="equal(core.VALUE, 1)\n    equal(0, 1)")
    base = APP | {"tests/helpers.py": helpers, "tests/test_a.py": tests + "test_a = wrap(test_a)\n"}

    assert repo.compare(base, CHANGED, expect=1).verdicts("tests") == {"test_a": "failed"}


def test_doctests_are_told_apart_by_their_example(repo):
    text = """\
        from app.core import VALUE

        def old():
            '>>> bool(VALUE)'

        def earlier():
            '>>> assert VALUE == 1\\n>>> assert False'
        """
    base = APP | {"app/user.py": text, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}

    assert repo.compare(base, CHANGED, expect=1).verdicts("tests") == {
        "app.user.old": "preexisting",
        "app.user.earlier": "failed",
    }


def test_a_name_or_a_file_that_base_lacks_proves_nothing(repo):
    old = "def load(path):\n    open(path).close()\n\ndef own():\n    load('app/own.json')\n\n"
    base = APP | {"app/core.py": old + "def find():\n    pass\n\ndef inner():\n    return os.nothing\n\nimport os\n"}
    head = {
        "app/core.py": old + "def find():\n    return 1\n\ndef inner():\n    pass\n\nNEW = 1\n",
        "app/own.json": "{}\n",
        "examples/x.json": "[]\n",
        "tests/test_a.py": "from unittest import mock\n"
        + module(
            name="assert core.NEW",
            mocked="mock.patch('app.core.NEW').start()",
            patched="pytest.MonkeyPatch().setattr('app.core.NEW', 2)",
            opened="open('examples/x.json').close()",
            handed_over="core.load('examples/x.json')",
            products_file="core.own()",
            products_name="core.inner()",
            wrong_result="assert core.find().real",
        ),
    }

    findings = repo.compare(base, head, expect=0).findings("tests")

    proofs = {name.rpartition("::")[2] for name, finding in findings.items() if finding["verdict"] == "fixed"}
    assert proofs == {"test_products_file", "test_products_name", "test_wrong_result"}
    assert sum(finding["unproven"] for finding in findings.values()) == 5


def test_pytests_settings_are_laid_over_base_with_the_tests(repo):
    head = {
        "pytest.ini": "[pytest]\npythonpath = tools\n",
        "tests/test_a.py": "import sys\n" + module(a="assert os.path.abspath('tools') in sys.path"),
    }

    (finding,) = repo.compare(APP | {"pytest.ini": "[pytest]\n"}, head, expect=0).findings("tests").values()

    assert finding["detail"] == "It passes on base too."


def test_a_product_package_named_test_is_not_laid_over_base(repo):
    base = APP | {"app/test/__init__.py": "", "app/test/client.py": "X = 1\n"}
    head = {
        "app/test/client.py": "X = 2\n",
        "tests/test_a.py": "from app.test.client import X\n" + module(a="assert X == 2"),
    }

    assert repo.compare(base, head, expect=0).verdicts("tests") == {"test_a": "fixed"}


@pytest.mark.parametrize(
    "head",
    [{"tests/conftest.py": "collect_ignore = ['test_a.py']\n"}, {"pytest.ini": "[pytest]\naddopts = -k test_b\n"}],
)
def test_a_file_that_head_no_longer_runs_is_a_warning(repo, head):
    base = APP | {"tests/test_a.py": module(a="pass"), "tests/test_b.py": module(b="pass")}

    findings = repo.compare(base, head, expect=0).findings("tests")

    assert [name for name, finding in findings.items() if finding["warning"]] == ["tests/test_a.py::test_a"]


def test_a_new_test_that_is_skipped_is_a_warning(repo):
    old = {"runs": "pass", "old": "pytest.skip('no GPU')"}
    head = {"tests/test_a.py": module(**old, new="pytest.skip('no GPU')")}

    findings = repo.compare(APP | {"tests/test_a.py": module(**old)}, head, expect=0).findings("tests")

    assert [name for name, finding in findings.items() if finding["warning"]] == ["tests/test_a.py::test_new"]


@pytest.mark.parametrize(
    "other", ["", 'kind = "pytest"\nselect = ["tests/test_b.py"]', 'kind = "command"\nrun = "python -m pytest"']
)
def test_a_new_file_that_no_check_runs_is_a_warning(repo, other):
    config = '[check.tests]\nkind = "pytest"\nselect = ["tests/test_a.py"]\n' + (other and f"[check.other]\n{other}\n")

    result = repo.compare(
        APP | {"tests/test_a.py": module(a="pass")}, {"tests/test_b.py": module(b="pass")}, config, expect=0
    )

    warning = "No check ran 1 test file that the series adds, such as tests/test_b.py."
    assert result.json["warnings"] == ([] if other else [warning])


@pytest.mark.parametrize("target", ["os.write", "json.dumps", "os.path.relpath"])
def test_a_test_may_patch_what_the_recorder_uses(repo, target):
    tests = (
        module(last="pass")
        + f"\ndef test_a(monkeypatch):\n    monkeypatch.setattr('{target}', None)\n    import app.late\n"
    )

    result = repo.compare(APP | {"tests/test_a.py": tests, "app/late.py": ""}, CHANGED, expect=0)

    assert result.verdicts("tests") == {"test_last": "passed", "test_a": "passed"}


@pytest.mark.parametrize(("other", "code"), [("def test_b():\n    pass\n", 0), (module(b="pass"), 1)])
def test_a_coverage_threshold_holds_only_for_the_whole_suite(repo, other, code):
    # What pytest-cov does with its threshold, under the name that it registers.
    conftest = """\
        from types import SimpleNamespace

        class Coverage:
            options = SimpleNamespace(cov_fail_under=90)

            def pytest_sessionfinish(self, session):
                if self.options.cov_fail_under and session.config.rootpath.name == "head":
                    session.exitstatus = 1

        def pytest_configure(config):
            config.pluginmanager.register(Coverage(), "_cov")
        """
    base = APP | {"conftest.py": conftest, "tests/test_a.py": module(a="pass"), "tests/test_b.py": other}

    repo.compare(base, CHANGED, expect=code)


def test_a_changed_conftest_does_not_make_the_files_that_need_not_run_look_gone(repo):
    fixture = "import pytest\n@pytest.fixture\ndef size():\n    return {}\n"
    tests = {"tests/test_asks.py": "def test_asks(size): ...\n", "tests/test_left_out.py": "def test_left_out(): ...\n"}
    base = tests | {f"tests/test_{name}.py": "def test_it(): ...\n" for name in "bcde"}
    ignoring = "collect_ignore = ['test_left_out.py']\n"

    quiet = repo.compare(
        base | {"tests/conftest.py": fixture.format(1)}, {"tests/conftest.py": fixture.format(2)}, expect=0
    )
    loud = repo.compare({}, {"tests/conftest.py": fixture.format(2) + ignoring}, expect=0)

    assert [finding["id"] for finding in quiet.json["findings"] if finding["warning"]] == []
    assert [finding["id"] for finding in loud.json["findings"] if finding["warning"]] == [
        "tests/test_left_out.py::test_left_out"
    ]
