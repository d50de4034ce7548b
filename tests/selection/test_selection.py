import pytest

from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import affected_tests
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

PROJECT = {
    "src/app/__init__.py": "",
    "src/app/core.py": "",
    "src/app/api.py": "def call():\n    from . import (  # lazy\n        core,\n    )\n",
    "src/app/plugins/__init__.py": "",
    "src/app/plugins/fast.py": "",
    "src/app/plugins/table.json": "{}",
    "src/app/fixture_only.py": "",
    "src/app/untested.py": "",
    "tests/helpers.py": "import os, \\\n    app.api as api\n",
    "tests/test_direct.py": "from app.core import *\n",
    "tests/test_helped.py": "from helpers import api\n",
    "tests/test_string.py": "patch('app.plugins.fast.run')\nopen('settings.yaml')\n",
    "tests/gpu/conftest.py": "from app import fixture_only\n",
    "tests/gpu/test_fixture.py": "",
    "settings.yaml": "",
    "README.md": "",
}
EVERY = {"direct", "helped", "string", "fixture"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"src/app/core.py": "X = 1\n"}, {"direct", "helped"}),
        ({"src/app/core.py": None}, {"direct", "helped"}),
        ({"src/app/api.py": "X = 1\n"}, {"helped"}),
        ({"src/app/plugins/fast.py": "X = 1\n"}, {"string"}),
        ({"src/app/plugins/table.json": "[]"}, {"string"}),
        ({"settings.yaml": "a: 1\n"}, {"string"}),
        ({"src/app/fixture_only.py": "X = 1\n"}, {"fixture"}),
        ({"tests/test_new.py": "X = 1\n"}, {"new"}),
        ({"src/app/__init__.py": "print()\n"}, EVERY),
        ({"pytest.ini": "[pytest]\n"}, EVERY),
        ({"csrc/kernel.cu": "//\n"}, EVERY),
        ({"README.md": "Hello\n"}, set()),
        ({"src/app/untested.py": "X = 1\n"}, set()),
    ],
)
def test_affected_tests(repo, changes, expected):
    change = Change(Git(repo.path), repo.commit("Base", PROJECT), repo.commit("Head", changes))

    tests, _, unreached, *_ = affected_tests(change, Layout(change.head))

    assert {path.rpartition("test_")[2].removesuffix(".py") for path in tests} == expected
    assert unreached == [path for path in changes if "untested" in path]


def select(repo, base, changed):
    change = Change(Git(repo.path), repo.commit("Base", base), repo.commit("Head", {changed: "X = 2\n"}))
    return affected_tests(change, Layout(change.head)).tests


@pytest.mark.parametrize(
    ("folder", "build"),
    [
        ("libs/core/acme/core", {}),
        ("sources", {"pyproject.toml": "[tool.setuptools]\npackage-dir = {'acme.core' = 'sources'}\n"}),
        ("sources", {"pyproject.toml": "[tool.setuptools.package-dir]\n'acme.core' = 'sources'\n"}),
        ("lib/x/core", {"lib/setup.py": "setup(package_dir={'acme': 'x'})\n"}),
    ],
)
def test_a_package_whose_name_is_not_its_folders(repo, folder, build):
    base = build | {f"{folder}/__init__.py": "", f"{folder}/m.py": "", "tests/test_b.py": ""}

    assert select(repo, base | {"tests/test_a.py": "import acme.core.m\n"}, f"{folder}/m.py") == ["tests/test_a.py"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, []),
        ({"pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}, ["user.py"]),
        ({"pytest.ini": "[pytest]\naddopts = --doctest-glob='*.rst'\n"}, ["guide.rst"]),
        ({"pytest.ini": "[pytest]\naddopts = -p myfix\n"}, ["tests/test_a.py"]),
        ({"conftest.py": "pytest_plugins = [\n    'myfix',\n]\n"}, ["tests/test_a.py"]),
        ({"tests/test_a.py": "pytest.importorskip('core')\n"}, ["tests/test_a.py"]),
    ],
)
def test_doctests_and_plugins(repo, files, expected):
    base = {
        "core.py": "",
        "user.py": "'>>> 1'\nimport core\n",
        "other.py": "'>>> 1'\n",
        "guide.rst": ">>> from core import X\n",
        "myfix.py": "import core\n",
        "tests/test_a.py": "",
    }

    assert select(repo, base | files, "core.py") == expected


@pytest.mark.parametrize("text", ["tool = 1", "tool.pytest.ini_options.testpaths = [1]", "tool.pytest.testpaths = 1"])
def test_malformed_settings_are_left_to_pytest(repo, text):
    base = {"pyproject.toml": text, "core.py": "", "tests/test_a.py": "import core\n"}

    assert select(repo, base, "core.py") == ["tests/test_a.py"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"src/app/fixture_only.py": "X = 1\n"},
            [
                "tests/gpu/test_fixture.py is selected:"
                " it tries the import of app.fixture_only, which the series changes."
            ],
        ),
        ({"README.md": "Hello\n"}, ["No test file is selected: none uses what the series changes."]),
        (
            {"csrc/kernel.cu": "//\n"},
            [
                "Every test file is selected: the series changes csrc/kernel.cu,"
                " and any test may depend on how the project is built or set up.",
                "tests/gpu/test_fixture.py is selected: it may depend on csrc/kernel.cu, which the series changes.",
            ],
        ),
        (
            {"conftest.py": "print()\n"},
            [
                "Every test file is selected: the commonest reason, for 4 of 4,"
                " is that it runs with conftest.py, which runs a statement of conftest.py, which the series changes.",
            ],
        ),
    ],
)
def test_the_log_says_why_even_when_the_answer_is_cached(repo, caplog, changes, expected):
    commits = repo.commit("Base", PROJECT | {"conftest.py": "X = 1\n"}), repo.commit("Head", changes)
    caplog.set_level("DEBUG", "backport_validators.selection")

    for _ in ("computed", "read from the cache"):
        caplog.clear()
        change = Change(Git(repo.path), *commits)
        tests = affected_tests(change, Layout(change.head)).tests

        assert caplog.messages[: len(expected)] == expected
        assert [line.partition(" ")[0] for line in caplog.messages if line.startswith("tests/")] == tests


@pytest.mark.parametrize(
    "settings",
    ["addopts = --ignore slow", "addopts = --deselect slow/test_a.py::test", "testpaths = slow libs/*/tests"],
)
def test_tests_count_wherever_pytest_may_collect_them(repo, settings):
    files = {
        "pytest.ini": f"[pytest]\n{settings}\n",
        "core.py": "X = 1\n",
        "slow/test_a.py": "from core import X\ndef test(): X\n",
        "api.py": "from core import X\ndef f0(): X\n" + "".join(f"def f{n + 1}(): f{n}()\n" for n in range(40)),
        "libs/one/tests/test_b.py": "from api import f40\ndef test(): f40()\n",
    }
    change = Change(Git(repo.path), repo.commit("Base", files), repo.commit("Head", {"core.py": "X = 2\n"}))

    assert affected_tests(change, Layout(change.head)).reasons["libs/one/tests/test_b.py"].startswith("uses")
