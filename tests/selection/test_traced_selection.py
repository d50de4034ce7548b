"""`select = "traced"`. Every test file uses one class, so reading the source alone chooses them all."""

import pytest

from support.suites import NO_COVERAGE, NO_STATIC

pytestmark = pytest.mark.slow

CONFIG = f'{NO_STATIC}[check.tests]\nkind = "pytest"\nselect = "traced"\n'
CORE = """
import contextlib
import functools
import os
import sys
from app.aids import aid

SIZE = "size"
_engine = None

def on_import():
    return "on_import"

def late():
    return "late"

def for_session():
    return "for_session"

def after_session():
    return "after_session"

def for_cache():
    return "for_cache"

def for_wrapped():
    return "for_wrapped"

def for_global():
    return "for_global"

@functools.lru_cache(
    maxsize=1,
)
def cached():
    return for_cache()

def _load():
    return for_wrapped()

load = functools.lru_cache(_load)

@contextlib.contextmanager
def engine():
    global _engine
    _engine = _engine or for_global()
    yield

@functools.singledispatch
def kernel(x):
    return "kernel"

class Kept:
    def __init__(self):
        self.made = "made"

    def show(self): ...

class Model:
    width = "width"
    kept = {}

    def one(self, x="default"):
        '''docstring'''
        return "one", SIZE

    def two(self):
        def inner():
            return "inner"
        return inner(), aid(), sys.platform

    def in_thread(self):
        return "in_thread"

    def never(self):
        return "never", late, for_session, after_session

    def fill(self):
        from app.lazy import VALUE
        self.kept["it"], self.kept["value"] = Kept(), VALUE

    def use(self):
        with engine():
            return cached(), load(), NAME, kernel, self.kept["it"].show()

NAME = on_import()
"""


def suite_file(body, fixtures="", top=""):
    imports = "import multiprocessing, subprocess, threading\nfrom unittest import mock\nfrom app.core import Model"
    return f"{imports}\n{top}\ndef test({fixtures}):\n    m = Model()\n    {body}\n"


PROJECT = {
    "app/__init__.py": "",
    "app/core.py": CORE,
    "app/aids.py": "def aid():\n    return os.path.isabs('a')\nimport os\n",
    "app/lazy.py": "from app.core import late\nVALUE = late()\ndef spare():\n    return 1\n",
    "tests/conftest.py": """
        import pytest
        from app import core
        @pytest.fixture(scope="session")
        def wide():
            yield core.for_session()
            core.after_session()
        """,
    "tests/test_first.py": suite_file("m.fill(), m.use()", "wide"),
    "tests/test_later.py": suite_file("m.kept and m.use()", "wide"),
    "tests/test_one.py": suite_file("assert m.one()[0] != 'broken'"),
    "tests/test_process.py": suite_file("subprocess.run(['true']), multiprocessing.get_context('spawn').Lock()"),
    "tests/test_process_on_import.py": suite_file("pass", top="subprocess.run(['true'])"),
    "tests/test_thread.py": suite_file("t = threading.Thread(target=m.in_thread); t.start(); t.join()"),
    "tests/test_two.py": suite_file("with mock.patch('os.path.isabs') as it: m.two(); it.assert_called_once()"),
    "tests/test_was_red.py": suite_file("assert not m"),
}
ALWAYS = {"process", "process_on_import", "was_red"}
EVERY = {"first", "later", "one", "two", "thread", *ALWAYS}
# Only the first file runs these, but the later one depends on what they did.
LASTING = ("on_import", "for_session", "after_session", "for_cache", "for_wrapped", "for_global", "made", "kernel")
# What is replaced in app/core.py, and the test files that then run beside ALWAYS.
EDITS = {
    "a body": ({'"one"': "1"}, {"one"}),
    "a nested function": ({'"inner"': "1"}, {"two"}),
    "run by a thread": ({'"in_thread"': "1"}, {"thread"}),
    "run by no test": ({'"never"': "1"}, set()),
    "run on a late import": ({'"late"': "1"}, EVERY),
    "new names": ({"import os\n": "import os\nimport json\nMORE = 1\n", '"one"': "json, MORE"}, {"one"}),
    "an import that is no longer needed": ({"import sys\n": "", ", sys.platform": ""}, {"two"}),
    "an import that is still needed": ({"import sys\n": "", '"one"': "1"}, {"one", "two"}),
    "another origin": ({"from app.aids import aid": "from os import getpid as aid", '"one"': "1"}, {"one", "two"}),
    "a constant": ({'"size"': "1"}, {"one"}),
    "an attribute": ({'"width"': "1"}, EVERY),
    "a signature": ({'"default"': "1"}, EVERY),
    "a docstring": ({"docstring": "other"}, EVERY),
    "a new method": ({"    def never(": "    def _close(self): ...\n\n    def never("}, EVERY),
    "now a generator": ({'return "one"': 'yield "one"'}, EVERY),
    "defined twice": ({"NAME =": "Model = Model\nNAME =", '"one"': "1"}, EVERY),
    **{word: ({f'"{word}"': "1"}, {"first", "later"}) for word in LASTING},
}


@pytest.fixture
def traced(repo):
    """Validates one change, which leaves a trace. Later changes start from its head."""

    def first(args="[]", settings=""):
        config = f"{settings}{CONFIG}args = {args}\n"
        base = PROJECT | {"app/core.py": PROJECT["app/core.py"].replace('"width"', "0")}
        result = repo.compare(base, {"app/core.py": PROJECT["app/core.py"]}, config, expect=0)
        assert running(result.json["checks"][0]) == EVERY
        repo.git("tag", "traced")

    return first


def edit(repo, replacements):
    text = PROJECT["app/core.py"]
    for old, new in replacements.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    repo.git("reset", "--hard", "traced")
    repo.commit("Edit", {"app/core.py": text})


def running(check):
    chosen = (each["path"] for each in check["selection"] if "is only imported" not in each["reason"])
    return {path.removeprefix("tests/test_").removesuffix(".py") for path in chosen}


def would_run(repo, *arguments, base="traced"):
    return running(repo.validate("--base", base, "--dry-run", *arguments, expect=0).json["checks"][0])


def test_only_the_files_that_ran_an_edited_function_run_again(repo, traced, monkeypatch):
    traced()
    wrong = {}
    for name, (replacements, tests) in EDITS.items():
        edit(repo, replacements)
        if (found := would_run(repo)) != tests | ALWAYS:
            wrong[name] = found
    assert not wrong, str(wrong)

    # All that has changed since the trace counts, and not only the series.
    edit(repo, {'"inner"': "1"})
    repo.commit("Next", {"app/core.py": repo.read("app/core.py").replace('"one"', "1")})
    assert would_run(repo, base="HEAD^") == {"one", "two", *ALWAYS}

    assert would_run(repo, "--fresh") == EVERY
    monkeypatch.setenv("MODE", "other")
    assert would_run(repo) == EVERY


def test_a_regression_is_found_among_the_files_that_run(repo, traced):
    traced('["-p", "xdist", "-n2"]')
    edit(repo, {'"one"': '"broken"'})

    result = repo.validate("--base", "traced", expect=1)

    assert {name: each["verdict"] for name, each in result.findings("tests").items()} == {
        "tests/test_one.py::test": "regressed",
        "tests/test_process.py::test": "passed",
        "tests/test_process_on_import.py::test": "passed",
        "tests/test_was_red.py::test": "preexisting",
    }
    assert running(result.json["checks"][0]) == {"one", *ALWAYS}
    # Its own trace no longer vouches for the file that failed.
    edit(repo, {'"one"': '"broken"', '"inner"': "1"})
    assert would_run(repo) == {"one", "two", *ALWAYS}


def test_a_file_runs_if_a_module_that_it_imported_late_may_now_fail(repo, traced):
    traced(settings=NO_COVERAGE)  # The changed function cannot run, which would widen the selection.
    late = "from app.aids import lacking\n" + PROJECT["app/lazy.py"].replace("return 1", "return lacking")
    repo.commit("Edit", {"app/lazy.py": late})

    found = repo.validate("--base", "traced", expect=1).findings("tests")

    assert found["tests/test_first.py::test"]["verdict"] == "regressed"
    assert "tests/test_two.py::test" not in found


def test_nothing_is_spared_if_the_project_ran_before_the_trace_began(repo, traced):
    traced('["-p", "app.core"]')
    edit(repo, {'"one"': "1"})

    assert would_run(repo) == EVERY


def test_nothing_is_spared_if_the_tests_import_a_built_copy(repo, traced):
    traced('["-o", "pythonpath=built"]', 'build = "mkdir built && cp -r app built/"\n')
    edit(repo, {'"one"': "1"})

    assert would_run(repo) == EVERY


def test_sparing_every_test_that_can_run_is_no_alarm(repo, tmp_path):
    files = {name: PROJECT[name] for name in ("app/__init__.py", "app/core.py", "app/aids.py", "tests/test_one.py")}
    files["tests/test_gpu.py"] = suite_file("pass", top="import pytest\npytestmark = pytest.mark.skip")
    repo.compare(files | {"app/core.py": f"{CORE}Model.width = 1"}, files, NO_COVERAGE + CONFIG, expect=0)
    traced = repo.head
    touched = {"tests/test_gpu.py": files["tests/test_gpu.py"] + "#"}
    repo.commit("Edit", {"app/core.py": CORE.replace('"never"', "1")} | touched)

    whole = repo.validate("--base", "HEAD^", expect=0)
    for number in 1, 2:
        repo.validate("--base", "HEAD^", "--shard", f"{number}/2", "--export", tmp_path / f"{number}.zip", expect=0)
    merged = repo.backport("merge", *tmp_path.glob("*.zip"), "--json", expect=0)

    assert whole.verdicts("tests") == merged.verdicts("tests") == {"test": "skipped", "(pytest)": "skipped"}
    assert not any(each["warning"] for each in whole.json["findings"])
    assert f"going by their traces at {traced[:8]}" in repo.backport("report").out
