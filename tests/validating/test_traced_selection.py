"""`select = "traced"`. Every test file uses one class, so reading the source alone chooses them all."""

import pytest

from support.suites import NO_STATIC

CORE = """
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

def for_global():
    return "for_global"

@functools.lru_cache
def cached():
    return for_cache()

def engine():
    global _engine
    _engine = _engine or for_global()

@functools.singledispatch
def kernel(x):
    return "kernel"

class Model:
    width = "width"

    def one(self, x="default"):
        return "one", SIZE

    def two(self):
        def inner():
            return "inner"
        return inner(), aid(), sys.platform

    def in_thread(self):
        return "in_thread"

    def never(self):
        return "never", NAME, late, for_session, after_session, cached, engine, kernel

    def lazily(self):
        import app.lazy

NAME = on_import()
"""


def suite_file(body, fixtures=""):
    return f"import multiprocessing, subprocess, threading\nfrom app.core import *\ndef test({fixtures}):\n    m = Model()\n    {body}\n"


PROJECT = {
    "app/__init__.py": "",
    "app/core.py": CORE,
    "app/aids.py": "def aid():\n    return 1\n",
    "app/lazy.py": "from app.core import late\nVALUE = late()\ndef spare():\n    return 1\n",
    "tests/conftest.py": """
        import pytest
        from app import core
        @pytest.fixture(scope="session")
        def wide():
            yield core.for_session()
            core.after_session()
        """,
    "tests/test_a_first.py": suite_file("m.lazily(), cached(), engine()", "wide"),
    "tests/test_one.py": suite_file("assert m.one()[0] != 'broken'"),
    "tests/test_two.py": suite_file("m.two()"),
    "tests/test_thread.py": suite_file("t = threading.Thread(target=m.in_thread); t.start(); t.join()"),
    "tests/test_process.py": suite_file("subprocess.run(['true']), multiprocessing.get_context('spawn').Lock()"),
    "tests/test_red.py": suite_file("assert not m"),
}
ALWAYS = {"process", "red"}
EVERY = {"a_first", "one", "two", "thread", *ALWAYS}
HELPER = "    def _help(self):\n        return 1\n\n    def in_thread(self):\n        self._help()\n"
# What is replaced in app/core.py, and the test files that then run beside ALWAYS.
EDITS = {
    "a body": ({'"one"': "1"}, {"one"}),
    "a nested function": ({'"inner"': "1"}, {"two"}),
    "run by a thread": ({'"in_thread"': "1"}, {"thread"}),
    "run by no test": ({'"never"': "1"}, set()),
    "new names": ({"import os\n": "import os\nimport json\nMORE = 1\n", '"one"': "json, MORE"}, {"one"}),
    "an import that is no longer needed": ({"import sys\n": "", ", sys.platform": ""}, {"two"}),
    "a private method": ({"    def in_thread(self):\n": HELPER}, {"a_first", "one", "two", "thread"}),
    "a constant": ({'"size"': "1"}, EVERY),
    "an attribute": ({'"width"': "1"}, EVERY),
    "a signature": ({'"default"': "1"}, EVERY),
    "a public method": ({"    def never(": "    def close(self): ...\n\n    def never("}, EVERY),
    "now a generator": ({'return "one"': 'yield "one"'}, EVERY),
    "another origin": ({"from app.aids import aid": "from os import getpid as aid", '"one"': "1"}, EVERY),
    "an import that is still needed": ({"import sys\n": "", '"one"': "1"}, EVERY),
    "defined twice": ({"NAME =": "Model = Model\nNAME =", '"one"': "1"}, EVERY),
    "never seen, and decorated": ({'"kernel"': "1"}, EVERY),
    **{
        word: ({f'"{word}"': "1"}, EVERY)
        for word in ("on_import", "late", "for_session", "after_session", "for_cache", "for_global")
    },
}


@pytest.fixture
def traced(repo):
    """Validates one change, which leaves a trace. Later changes start from its head."""

    def first(args="[]"):
        config = f'{NO_STATIC}[check.tests]\nkind = "pytest"\nselect = "traced"\nargs = {args}\n'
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
        "tests/test_red.py::test": "preexisting",
    }
    assert running(result.json["checks"][0]) == {"one", *ALWAYS}
    # Its own trace no longer vouches for the file that failed.
    edit(repo, {'"one"': '"broken"', '"inner"': "1"})
    assert would_run(repo) == {"one", "two", *ALWAYS}


def test_a_file_runs_if_a_module_that_it_imported_late_may_now_fail(repo, traced):
    traced()
    late = "from app.aids import lacking\n" + PROJECT["app/lazy.py"].replace("return 1", "return lacking")
    repo.commit("Edit", {"app/lazy.py": late})

    found = repo.validate("--base", "traced", expect=1).findings("tests")

    assert found["tests/test_a_first.py::test"]["verdict"] == "regressed"
    assert "tests/test_two.py::test" not in found


def test_nothing_is_spared_if_the_project_ran_before_the_trace_began(repo, traced):
    traced('["-p", "app.core"]')
    edit(repo, {'"one"': "1"})

    assert would_run(repo) == EVERY
