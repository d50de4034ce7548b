"""What real pytest runs show of messages, old flakes, loosened or deselected tests, and missing modules."""

import pytest

from support.suites import ALL, NO_STATIC, module, sides_run

pytestmark = pytest.mark.slow

CONFIG = ALL + NO_STATIC
BASE = {
    "app/__init__.py": "",
    "app/core.py": "def f():\n    return 1\n",
    "tests/test_f.py": module(f="assert core.f()"),
}
HEAD = {"app/core.py": "# Every line moves.\ndef f():\n    return 2\n"}
FILE = "tests/test_a.py"


def warnings(result):
    return {id: finding["detail"] for id, finding in result.findings("tests").items() if finding["warning"]}


def test_messages_are_compared_without_what_varies(repo):
    tests = "import datetime, random, tempfile, uuid\nfrom unittest import mock\n" + module(
        value="assert core.f() > 5",
        second_line="raise ValueError(f'bad\\nvalue {core.f()}')",
        cause="raise ValueError('bad') from KeyError(core.f())",
        paths="assert [core.__file__, tempfile.mktemp()] == core.__file__ * 3",
        ids="assert not (object(), mock.Mock(), core.f)",
        times="raise ValueError(f'{uuid.uuid4()} at {datetime.datetime.now()} in pid {os.getpid()}')",
        noise="raise ValueError(f'job x{random.getrandbits(64):x} failed')",
    )

    result = repo.compare(BASE | {FILE: tests}, HEAD, CONFIG, expect=1)

    old = {name for name, verdict in result.verdicts("tests").items() if verdict == "preexisting"}
    assert old == {"test_paths", "test_ids", "test_times", "test_noise"}
    assert result.findings("tests")[f"{FILE}::test_second_line"]["detail"].endswith("value 2 (on base: value 1)")


def test_a_flake_blocks_only_if_it_runs_the_change(repo, tmp_path):
    def fails_once(name):
        mark = tmp_path / name
        return f"cold = not os.path.exists('{mark}')\n    open('{mark}', 'w')\n    assert not cold"

    tests = module(reaches="core.f()\n    " + fails_once("a"), apart=fails_once("b"))

    result = repo.compare(BASE | {FILE: tests}, HEAD, CONFIG, expect=4)

    assert result.verdicts("tests")["test_reaches"] == "inconclusive"
    assert "runs no changed code" in warnings(result)[f"{FILE}::test_apart"]


@pytest.mark.parametrize(
    "loosened",
    [
        {FILE: module(a="assert core.f() < 100")},
        {"tests/bound.txt": "100"},
        {"tests/conftest.py": "def pytest_itemcollected(item):\n    item.module.float = lambda text: 100\n"},
    ],
)
def test_a_loosened_test_is_a_warning(repo, loosened):
    base = {FILE: module(a="assert core.f() < float(open('tests/bound.txt').read())"), "tests/bound.txt": "1.5"}

    result = repo.compare(BASE | base, HEAD | loosened, CONFIG, expect=0)

    assert list(warnings(result)) == [f"(base's version) {FILE}"]


def test_an_added_test_costs_no_run_of_the_old_ones(repo):
    added = {"tests/test_f.py": module(f="assert core.f()", new="assert core.f() == 2")}

    result = repo.compare(BASE, HEAD | added, CONFIG, expect=0)

    assert (warnings(result), sum(side.startswith("head") for side in sides_run(repo))) == ({}, 1)


def test_base_s_version_of_a_test_adds_no_diff_coverage(repo):
    result = repo.compare(BASE, HEAD | {"tests/test_f.py": module(f="assert core.f")}, CONFIG, expect=4)

    assert (result.verdicts("tests"), warnings(result)) == ({"test_f": "passed"}, {})


@pytest.mark.parametrize(
    "settings",
    [
        {"pytest.ini": f"[pytest]\naddopts = --deselect {FILE}::test_one\n"},
        {"pytest.ini": "[pytest]\npython_functions = test_f test_kept\n"},
        {"conftest.py": "def pytest_collection_modifyitems(items):\n    items[:] = items[1:]\n"},
    ],
)
def test_a_deselected_test_is_a_warning(repo, settings):
    base = BASE | {FILE: module(one="assert core.f() == 1", kept="pass")}

    assert list(warnings(repo.compare(base, HEAD | settings, CONFIG, expect=0))) == [f"{FILE}::test_one"]


def test_a_new_file_is_not_run_only_if_what_it_lacks_is_not_the_project_s(repo):
    imports = {"outside": "import not_installed.sub", "module": "import app.absent", "name": "from app.core import g"}
    files = {f"tests/test_{name}.py": f"{line}\n{module(a='pass')}" for name, line in imports.items()}

    findings = repo.compare(BASE, HEAD | files, CONFIG, expect=1).findings("tests")

    assert [findings[path]["verdict"] for path in files] == ["not-run", "failed", "failed"]
    assert "Base cannot import not_installed either" in findings["tests/test_outside.py"]["detail"]
