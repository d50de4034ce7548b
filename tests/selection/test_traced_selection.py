"""`select = "traced"`. Every test goes through one module, so reading the source alone spares none."""

import shutil

import pytest

from backport.validating.trace_files import read_traces
from backport_validators.python.project_layout import Layout
from backport_validators.selection.tracing.changed_functions import unaffected_tests
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from support.repo import Repo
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

def jit(function):
    return function

@jit
def kernel(x):
    return "kernel"

def on_collection():
    return "on_collection"

def for_module():
    return "for_module"

def in_process():
    return "in_process"

def in_server():
    return "in_server"

class Model:
    width = "width"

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
        return "never"

    def step(self):
        return "step"

    def named(self):
        return NAME

    def fill(self):
        from app.lazy import VALUE
        return VALUE

    def use(self):
        with engine():
            return cached(), load(), kernel

class Child(Model): ...

NAME = on_import()
"""


TESTS = """
import os, subprocess, sys, threading
from unittest import mock
import pytest
from app import core
from app.core import Child, Model

@pytest.fixture(scope="module")
def narrow():
    return core.for_module()

def python(code, *options):
    return subprocess.Popen([sys.executable, *options, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

def test_first(wide, narrow): Model().fill(), Model().use()
def test_later(request, narrow): request.getfixturevalue("wide"), Model().use()
def test_one(): assert Model().one()[0] != "broken" or os.environ.get("LENIENT")
def test_child(): Child().one()
def test_named(): Model().named()
def test_process(): python("from app import core; core.in_process()").communicate()
def test_hidden_process(): python("", "-I").communicate()
def test_skipped(): pytest.skip()

def test_thread():
    thread = threading.Thread(target=Model().in_thread)
    thread.start()
    thread.join()

def test_two():
    with mock.patch("os.path.isabs") as patched, mock.patch("os.getpid"), mock.patch("builtins.open"):
        Model().two()
    patched.assert_called_once()

def test_leaves_a_server():
    sys.server = python("from app import core; print(core.in_server(), flush=True); input()")
    sys.server.stdout.readline()
"""
PROJECT = {
    "app/__init__.py": "",
    "app/core.py": CORE,
    "takes_hook.py": "import sys\nsys.settrace(lambda *_: None)\n",  # as a coverage tool does
    "app/aids.py": "def aid():\n    return os.path.isabs('a')\nimport os\n",
    "app/lazy.py": "from app.core import late\nVALUE = late()\n",
    "tests/conftest.py": """
        import pytest
        from app import core
        @pytest.fixture(scope="session")
        def wide():
            yield core.for_session()
            core.after_session()
        """,
    "tests/test_core.py": TESTS,
    "tests/test_cases.py": """
        import pytest
        from app import core
        @pytest.mark.parametrize("case", [core.on_collection()], ids=["a"])
        def test_cases(case): ...
        """,
    "tests/test_red.py": "from app import core\ndef test_was_red(): assert not core\ndef test_beside_red(): ...",
    "tests/test_steps.py": """
        from app import aids, core
        def test_prepares(): aids.prepared = True
        def test_goes_on(): assert aids.prepared and core.Model().step()
        """,
}
ALWAYS = {"hidden_process", "was_red", "beside_red", "skipped"}
STEPS = {"prepares", "goes_on"}
IN_CORE = {"first", "later", "one", "child", "named", "process", "thread", "two", "leaves_a_server"}
EVERY = {"cases[a]", *IN_CORE, *STEPS, *ALWAYS}
PROCESSES = {"process", "leaves_a_server"}  # Each imports the changed module anew.
# The string that is replaced in app/core.py, and the tests that then run beside those.
BODIES = {
    "one": {"one", "child"},
    "inner": {"two"},
    "in_thread": {"thread"},
    "never": set(),
    "late": {"first"},
    "on_import": {"named"},
    "size": {"one", "child"},
    "on_collection": {"cases[a]"},
    **{word: {"first", "later"} for word in ("for_session", "after_session", "for_module")},
    **dict.fromkeys(("for_cache", "for_wrapped", "for_global", "in_server", "kernel"), EVERY),
}


@pytest.fixture
def traced(repo, tmp_path):
    """Traces every test of a commit. Later changes start from that."""

    def first(args="[]", settings=""):
        repo.commit("Base", PROJECT)
        repo.commit("Describe", {"README.md": "Hello"})
        repo.git("tag", "traced")
        repo.write({"backport.toml": f"{settings}{CONFIG}args = {args}\n"})
        file = tmp_path / "trace.json"
        assert ran(repo.validate("--base", "HEAD^", "--export-trace", file, expect=0)) == EVERY
        return file

    return first


def edit(repo, old, new="1", path="app/core.py"):
    assert PROJECT[path].count(old) == 1
    repo.git("reset", "--hard", "traced")
    repo.commit("Edit", {path: PROJECT[path].replace(old, new)})


def names(ids):
    return {test.partition("::test_")[2] for test in ids if "::" in test}


def ran(result):
    return names(result.findings("tests"))


def not_spared(repo, file):
    change = Change(Git(repo.path), repo.git("rev-parse", "traced"), repo.head)
    trace = read_traces(file).checks["tests"][0]
    return EVERY - names(unaffected_tests(trace, change, Layout(change.head), ()))


def dry_run(repo, *arguments, base="traced"):
    return repo.backport("validate", "--base", base, "--dry-run", *arguments, expect=0).out


@pytest.mark.parametrize("hook", ["usual", "taken"])
def test_only_the_tests_that_depend_on_an_edited_function_run_again(repo, traced, hook):
    file = traced('["-p", "takes_hook"]' if hook == "taken" else "[]")

    found = {}
    for word in BODIES:
        edit(repo, f'"{word}"')
        found[word] = not_spared(repo, file)

    assert found == {word: tests | ALWAYS | PROCESSES for word, tests in BODIES.items()}
    edit(repo, "VALUE", "from app.aids import lacking\nVALUE", "app/lazy.py")
    assert "first" in not_spared(repo, file)  # It imported the module late.
    edit(repo, "NAME = ", "print()\nNAME = ")
    assert not_spared(repo, file) == EVERY


def test_a_regression_is_found_among_the_tests_that_run(repo, traced):
    traced('["-p", "xdist", "-n2", "--dist=loadfile"]')
    edit(repo, '"one"', '"broken"')

    result = repo.validate("--base", "traced", expect=1)

    assert ran(result) == IN_CORE | ALWAYS
    assert result.verdicts("tests")["test_one"] == "regressed"
    assert f"tests that passed at {repo.git('rev-parse', 'traced')[:8]}" in repo.backport("report").out
    edit(repo, '"inner"')
    reasons = {
        each["path"]: each["reason"]
        for each in repo.validate("--base", "traced", "--dry-run", expect=0).json["checks"][0]["selection"]
    }
    assert "spares" not in reasons["tests/test_core.py"]
    assert reasons["tests/test_steps.py"].endswith("but a trace spares 2 tests in it")


def test_all_that_has_changed_since_the_trace_counts(repo, traced):
    traced()
    edit(repo, '"inner"')
    repo.commit("Next", {"app/core.py": repo.read("app/core.py").replace('"in_thread"', "1")})
    assert ran(repo.validate("--base", "HEAD^", expect=0)) == {"two", "thread", *ALWAYS, *PROCESSES}
    assert "a trace spares" not in dry_run(repo, "--fresh")


def test_a_test_that_needs_a_spared_one_gets_it(repo, traced):
    traced()
    edit(repo, '"step"')

    assert repo.validate("--base", "traced", expect=0).verdicts("tests")["test_goes_on"] == "passed"


def test_a_fresh_clone_uses_an_exported_trace_only_where_it_holds(repo, traced, tmp_path, monkeypatch):
    file = traced()
    repo.git("commit", "--amend", "--message=Squashed")
    repo.git("tag", "--force", "traced")
    edit(repo, '"inner"')
    repo.git("clone", "--no-local", repo.path, tmp_path / "runner")
    shutil.copy(repo.path / "backport.toml", tmp_path / "runner")
    runner = Repo(tmp_path / "runner")
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    monkeypatch.setenv("UNHEARD_OF", "1")

    assert "a trace spares" not in dry_run(runner)
    assert ran(runner.validate("--base", "traced", "--trace", file, expect=0)) == {"two", *ALWAYS, *PROCESSES}

    def refusal(old="", new=""):
        (tmp_path / "other.json").write_text(file.read_text().replace(old, new))
        said = dry_run(runner, "--fresh", "--trace", tmp_path / "other.json")
        assert "a trace spares" not in said
        return said

    assert "made with another version of pytest" in refusal('"version of pytest": "', '"version of pytest": "1')
    assert "this clone lacks that commit" in refusal('"tree": "', '"tree": "0')
    monkeypatch.setenv("LENIENT", "1")
    assert "made with another value of LENIENT" in refusal()


def test_a_trace_that_cannot_be_meant_is_refused(repo):
    repo.commit("Base", PROJECT)
    repo.commit("Describe", {"README.md": "Hello"})
    repo.write({"other.json": '{"format": 1}', "empty.json": '{"format": 1, "checks": {}}'})

    def refusal(*arguments):
        return repo.backport("validate", "--base", "HEAD^", *arguments, expect=2).err

    assert "lost.json cannot be read" in refusal("--trace", "lost.json")
    assert "other.json is not a trace" in refusal("--trace", "other.json")
    assert "No check is traced" in refusal("--trace", "empty.json")
    assert "No check is traced" in refusal("--export-trace", "new.json")
    assert "Give --export-trace a file" in refusal("--export-trace", "tests")


def test_nothing_is_spared_if_the_tests_import_a_built_copy(repo, traced):
    file = traced('["-o", "pythonpath=built"]', 'build = "mkdir built && cp -r app built/"\n')
    edit(repo, '"one"')

    assert not_spared(repo, file) == EVERY


def test_sparing_every_test_that_can_run_is_no_alarm(repo, tmp_path):
    files = {name: PROJECT[name] for name in ("app/__init__.py", "app/core.py", "app/aids.py")}
    files["tests/test_one.py"] = "from app import core\ndef test(it=core): core.Model().one()\n"
    files["tests/test_gpu.py"] = "import pytest\n@pytest.mark.skip\ndef test(): ...\n"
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
    assert f"spares 1 test that passed at {traced[:8]}" in repo.backport("report").out
