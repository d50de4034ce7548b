import pytest

from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow

SETUP = "from setuptools import find_packages, setup\nsetup(name='kiln', version='1', packages=find_packages())\n"
KILN = {"setup.py": SETUP, "kiln/__init__.py": "", "kiln/engine.py": "X = 1\n"}
PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "kiln"
version = "1"
[project.scripts]
kiln = "kiln.cli:main"
kiln-old = "kiln.cli:main"
"""
HATCH = {"pyproject.toml": PYPROJECT, "src/kiln/__init__.py": "", "src/kiln/cli.py": "def main(): ...\n"}


def compare(repo, base, head, *, expect, settings=""):
    config = f"{NO_COVERAGE}[check.static]\nenabled = false\n[check.compatibility]\n{settings}\n"
    found = repo.compare(base, head, config, expect=expect).findings("compatibility")
    return {id: finding for id, finding in found.items() if finding["verdict"] != "passed" or finding["warning"]}


def sides_built(repo):
    commands = repo.path.glob(".git/backport/runs/1/checks/compatibility/*/command.json")
    return sorted(file.parent.name.partition("-")[2] for file in commands if "build_wheel" in file.read_text())


def test_what_shipped_code_needs_blocks_and_other_new_files_warn(repo):
    head = {
        "kiln/engine.py": "from .layers import clip\nPLUGIN = 'kiln.models.big:Big'\nopen(HERE + '/table.json')\n",
        "kiln/layers/clip.py": "A = 1\n",
        "kiln/layers/dense.py": "B = 1\n",
        "kiln/models/big.py": "C = 1\n",
        "kiln/table.json": "{}",
        "kiln/stages.yaml": "a: 1\n",
        "kiln/README.md": "Text\n",
        "kiln/tests/test_engine.py": "D = 1\n",
    }

    found = compare(repo, KILN, head, expect=1)

    assert {id: finding["verdict"] for id, finding in found.items()} == {
        "kiln/layers/": "regressed",
        "kiln/models/big.py": "regressed",
        "kiln/table.json": "regressed",
        "kiln/stages.yaml": "passed",
    }
    assert "kiln/engine.py imports. Add kiln/layers/__init__.py" in found["kiln/layers/"]["detail"]


def test_a_new_import_of_an_old_unshipped_module_blocks_but_an_old_one_does_not(repo):
    base = KILN | {"kiln/a/x.py": "A = 1\n", "kiln/b/y.py": "B = 1\n", "kiln/engine.py": "import kiln.a.x\n"}

    assert list(compare(repo, base, {"kiln/engine.py": "import kiln.a.x, kiln.b.y\n"}, expect=1)) == ["kiln/b/y.py"]


def test_files_that_base_shipped_block(repo):
    base = KILN | {
        "setup.py": SETUP.replace("packages=", "package_data={'kiln': ['*.json']}, packages="),
        "kiln/table.json": "{}",
        "kiln/extra/__init__.py": "",
        "kiln/extra/more.py": "A = 1\n",
    }

    found = compare(repo, base, {"setup.py": SETUP, "kiln/extra/__init__.py": None}, expect=1)

    assert found.keys() == {"kiln/table.json", "kiln/extra/more.py"}


def test_a_deliberate_exclude_is_quiet_and_base_is_not_built(repo):
    base = HATCH | {"pyproject.toml": PYPROJECT + '[tool.hatch.build]\nexclude = ["src/kiln/lab"]\n'}
    optional = "try:\n    import kiln.lab.trial\nexcept ImportError:\n    pass\n"

    assert compare(repo, base, {"src/kiln/lab/trial.py": "A = 1\n", "src/kiln/new.py": optional}, expect=0) == {}
    assert sides_built(repo) == ["head"]


def test_entry_points(repo):
    pyproject = PYPROJECT.replace('kiln-old = "kiln.cli:main"', 'new = "kiln.gone:main"\ngpu = "kiln.gpu:main"')
    head = {"pyproject.toml": pyproject, "src/kiln/cli.py": "def run(): ...\n", "src/kiln/gpu.py": "import no_cuda\n"}

    found = compare(repo, HATCH, head, expect=1)

    assert {id: found[id]["verdict"] for id in ("kiln", "new", "gpu", "kiln-old")} == {
        "kiln": "regressed",
        "new": "regressed",
        "gpu": "skipped",
        "kiln-old": "passed",
    }


@pytest.mark.parametrize(("old", "expect"), [("def main(): ...\n", 1), ("def other(): ...\n", 0)])
def test_an_entry_point_blocks_only_if_it_loads_on_base(repo, old, expect):
    found = compare(repo, HATCH | {"src/kiln/cli.py": old}, {"src/kiln/cli.py": "main = 1\n"}, expect=expect)

    assert ("kiln" in found) == bool(expect)


@pytest.mark.parametrize("pyproject", [PYPROJECT.replace('version = "1"', 'version = "one"'), PYPROJECT + "[oops"])
def test_a_build_that_newly_fails_blocks(repo, pyproject):
    found = compare(repo, HATCH, {"pyproject.toml": pyproject}, expect=1)

    assert found["wheel"]["detail"].startswith("Base's wheel builds, and head's does not")


@pytest.mark.parametrize(
    ("files", "settings", "reason"),
    [
        ({"setup.py": SETUP.replace("name=", "ext_modules=[], name=")}, "", "native code"),
        ({"pyproject.toml": "[build-system]\nrequires = ['no-such-backend']\n"}, "", "needs no-such-backend"),
        ({"setup.py": SETUP + "import time; time.sleep(99)\n"}, "timeout = 1", "timed out"),
        ({"setup.py": SETUP + "raise SystemExit(1)\n"}, "", "neither side's wheel builds"),
    ],
)
def test_what_cannot_be_built_is_listed_without_a_warning(repo, files, settings, reason):
    finding = compare(repo, KILN | files, {"kiln/new.py": ""}, expect=0, settings=settings)["wheel"]

    assert (finding["verdict"], finding["warning"]) == ("skipped", False)
    assert reason in finding["detail"]


def test_a_wheel_that_was_asked_for_and_not_built_is_not_run(repo):
    base = KILN | {"setup.py": SETUP + "import time; time.sleep(99)\n"}

    found = compare(repo, base, {"kiln/engine.py": "X = 1  # one\n"}, expect=4, settings="wheel = true\ntimeout = 1")

    assert found["wheel"]["verdict"] == "not-run"


@pytest.mark.parametrize(
    ("base", "head", "settings"),
    [
        (KILN, {"kiln/engine.py": "import os\nX = 1\n", "tests/test_new.py": "", "docs/new.md": "Text\n"}, ""),
        (KILN, {"kiln/layers/clip.py": ""}, "wheel = false"),
        ({"pyproject.toml": "[project]\nname = 'site'\nversion = '1'\n", "a/__init__.py": ""}, {"b/x.py": ""}, ""),
    ],
)
def test_nothing_is_built(repo, base, head, settings):
    assert compare(repo, base, head, expect=0, settings=settings) == {}
    assert sides_built(repo) == []


def test_a_build_sees_the_tags_but_neither_a_token_nor_the_worktree(repo, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret-token")
    repo.git("tag", "v7")
    probe = """\
import os, subprocess
assert "GITHUB_TOKEN" not in os.environ and "PYTHONPATH" not in os.environ
assert subprocess.check_output(["git", "describe", "--tags"]).startswith(b"v7")
assert b"kiln/engine.py" in subprocess.check_output(["git", "ls-files"])
assert os.path.basename(os.getcwd()) not in ("base", "head")
"""

    assert compare(repo, KILN | {"setup.py": probe + SETUP}, {"kiln/new.py": ""}, expect=0) == {}
    assert sides_built(repo) == ["head"]
