import pytest

from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import affected_tests
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

PROJECT = {
    "core.py": "def size(): return 1\n",
    "table.py": "from core import size\nROWS = [0] * size()\ndef other(): pass\n",
    **{f"tests/test_core_{number}.py": "from core import size\ndef test(): size()\n" for number in range(3)},
    "tests/test_other.py": "from table import other\ndef test(): other()\n",
    "tests/test_unrelated.py": "",
}
EXAMPLE = "from table import ROWS\ndef test(): ROWS\n"


def select(repo, files, changes, arguments=""):
    change = Change(Git(repo.path), repo.commit("Base", files), repo.commit("Head", changes))
    return affected_tests(change, Layout(change.head), arguments.split())


@pytest.mark.parametrize(
    ("folder", "files", "arguments", "is_collected"),
    [
        ("examples", {}, "", True),
        ("build", {}, "", False),
        ("build", {}, "build tests", True),
        ("build", {"pytest.ini": "[pytest]\nnorecursedirs = other\n"}, "", True),
        ("examples/a", {"pytest.ini": "[pytest]\nnorecursedirs = exam*\n"}, "", False),
        ("examples", {"pytest.ini": "[pytest]\naddopts = --ignore=examples/\n"}, "", False),
        ("examples", {"pytest.ini": "[pytest]\ntestpaths = tests\n"}, "--ignore examples", False),
        ("examples", {}, "--ignore-glob *_example.py", False),
        ("examples", {"conftest.py": "collect_ignore = ['examples']\n"}, "", False),
        (
            "examples",
            {"examples/conftest.py": "collect_ignore = []\ncollect_ignore.append('test_example.py')\n"},
            "",
            False,
        ),
        ("examples", {"examples/conftest.py": "collect_ignore_glob = ['*.py']\n"}, "", False),
        ("examples", {"other.ini": "[pytest]\ntestpaths = tests\n"}, "-c other.ini", False),
        ("examples", {"ci/other.ini": "[pytest]\ntestpaths = tests\n"}, "-c ci/other.ini", True),
        ("examples", {"ci/other.cfg": "[tool:pytest]\ntestpaths = tests\n"}, "-cci/other.cfg --rootdir=.", False),
        ("examples", {}, "-o testpaths=tests", False),
    ],
)
def test_a_file_that_pytest_ignores_does_not_try_an_import(repo, folder, files, arguments, is_collected):
    base = PROJECT | files | {f"{folder}/test_example.py": EXAMPLE}

    # The import of `table` now fails.
    selection = select(repo, base, {"core.py": "def size(): return None\n"}, arguments)

    assert ("tests/test_other.py" not in selection.tests) == is_collected


def test_a_file_that_pytest_ignores_does_not_put_off_the_lookups(repo):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests\n",
        "models/__init__.py": "",
        "models/fox.py": "def run(): return 1\n",
        "examples/test_example.py": "from models.fox import run\ndef test(): run()\n",
        "tests/test_any.py": "from importlib import import_module\ndef test(name): import_module(f'models.{name}')\n",
    }

    assert "tests/test_any.py" in select(repo, files, {"models/fox.py": "def run(): return 2\n"}).tests


@pytest.mark.parametrize(
    "arguments", ["-c other.ini", "--config-file=./other.toml", "-o testpaths=far -o python_files=check_*.py"]
)
def test_the_settings_are_those_that_the_arguments_give(repo, arguments):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = near\n",
        "other.ini": "[pytest]\ntestpaths = far\npython_files = check_*.py\n",
        "other.toml": "[tool.pytest.ini_options]\ntestpaths = ['far']\npython_files = 'check_*.py'\n",
        "core.py": "X = 1\n",
        "api.py": "from core import X\ndef f0(): X\n" + "".join(f"def f{n + 1}(): f{n}()\n" for n in range(40)),
        "near/test_a.py": "from core import X\ndef test(): X\n",
        "near/check_a.py": "from core import X\ndef test(): X\n",
        "far/check_b.py": "from api import f40\ndef test(): f40()\n",
    }

    assert select(repo, files, {"core.py": "X = 2\n"}, arguments).reasons["far/check_b.py"].startswith("uses")
