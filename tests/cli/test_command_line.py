import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pexpect
import pytest

from backport import __version__
from support.processes import BACKPORT
from support.repo import RELEASE, Repo

ROOT = Path(__file__).parents[2]


def test_version_and_help(repo):
    assert repo.backport("--version", expect=0).out == f"backport {__version__}\n"
    assert "cherry-pick  Pick PRs" in repo.backport("--help", expect=0).out
    assert "Did you mean 'validate'?" in repo.backport("valdate", expect=2).err


@pytest.mark.parametrize("command", ["status", "validate", "report", "publish", "comment", "init"])
def test_outside_a_repository_and_in_an_empty_one(tmp_path, command):
    assert "not a git checkout" in Repo(tmp_path / "home").backport(command, expect=2).err
    assert "hint:" in Repo.create(tmp_path / "empty").backport(command, expect=2).err


def test_a_bug_of_ours_exits_70_without_a_traceback(repo, monkeypatch):
    monkeypatch.setattr("backport.git.repository.Repository.branch", lambda _: 1 / 0)

    result = repo.backport("status", expect=70)

    assert "Traceback" not in result.err
    assert "Traceback" in Path(result.err.split()[-1].rstrip(".")).read_text()


def test_without_git(repo):
    done = subprocess.run([*BACKPORT, "status"], cwd=repo.path, env={"PATH": ""}, capture_output=True, text=True)

    assert (done.returncode, done.stderr.splitlines()[0]) == (2, "error: git cannot be run.")


def test_a_pick_does_not_import_the_slow_libraries(diverged):
    command = [sys.executable, "-X", "importtime", "-m", "backport", "cherry-pick", "1", "--onto", RELEASE]
    done = subprocess.run(command, cwd=diverged.path, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"git", "github", "requests", "rich", "tabulate", "pyflakes", "pytest", "difflib"}
    assert not imported & {"backport_evidence.reports", "backport_evidence.storage.redaction"}


@pytest.mark.slow
def test_the_demo_runs_from_a_built_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel], check=True
    )
    # The dependencies are ours. A folder named this way does not bring our editable install along.
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    done = subprocess.run([tmp_path / "env/bin/backport", "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "✅ **Passed**: nothing regressed in 3 checks; 2 fixed" in done.stdout


def test_nothing_printed_in_a_workflow_is_a_command_to_its_runner(repo, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    script = 'test ! -e a || { echo " ::error::x"; echo "##[error]y"; false; }'
    config = f"[check.it]\nkind = 'command'\nrun = '{script}'\n"

    document = repo.compare({}, {"a": "a\n"}, config, expect=1)
    report = repo.backport("report", "--json")
    printed = document.out + report.out + repo.backport("validate", "--base", "HEAD^").out + repo.backport("report").out

    assert document.findings("it")["it"]["output"] == report.findings("it")["it"]["output"] == " ::error::x\n##[error]y"
    assert "##[" not in printed
    assert not [line for line in printed.splitlines() if line.lstrip().startswith("::")]


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colours_unless_no_color_is_set(repo, monkeypatch, no_color, is_coloured):
    monkeypatch.setenv("NO_COLOR", no_color)

    printed = pexpect.run(shlex.join([*BACKPORT, "plan", "1", "--onto", "nowhere"]), cwd=repo.path, encoding="utf-8")

    assert "error:" in printed
    assert ("\x1b[" in printed) == is_coloured


def test_a_dry_run_gives_a_reason_once_for_the_files_that_share_it(repo):
    test = "from core import value\n\ndef test_it():\n    assert value()\n"
    repo.commit("Base", {"core.py": "def value():\n    return 1\n", "test_a.py": test, "test_b.py": test})
    repo.commit("Head", {"core.py": "def value():\n    return 2\n"})

    out = repo.backport("validate", "--base", "HEAD^", "--dry-run", expect=0).out

    assert "  test_a.py\n  test_b.py\n      each of these 2: uses core.py::value, which the series changes\n" in out
