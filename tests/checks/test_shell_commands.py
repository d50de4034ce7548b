"""Neither a pipe nor a replaced PYTHONPATH makes a shell command hide a regression."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from backport_validators.system.pipes import with_pipe_status
from support.programs import program


def command(script, top=""):
    return f'{top}\n[check.it]\nkind = "command"\nrun = {json.dumps(script)}\n'


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("(exit 3) | tee log", 3),
        ("sh -c 'exit 3' 2>&1 | tee log-$(echo a | cat) | tail -n 5 >out # a note", 3),
        ("(echo a; exit 3) | grep -v noise", 3),
        ("(seq 100000; exit 3) | head -1", 3),
        ("false |\n  tee log && echo next", 1),
        ("set -e\nfalse | tail\necho next", 1),
        ("(false | cat)", 1),
        ("for a in 1; do false | cat || exit 3; done", 3),
        ("sh <<EOF | tee log\n# it's | cat\nexit 3\nEOF", 3),
        ("true | cat && (echo oops; exit 3) | grep oops", 0),
        ("(echo oops; exit 3) | grep oops | tee log", 0),
        ("false | tee log || true", 0),
        ("yes | head -1", 0),
        (f"{sys.executable} -c 'for n in range(10**5): print(n)' | head -1", 0),
        ("case cat in dog|cat) true | cat ;; esac", 0),
        ("test \"$(echo 'a | cat')\" = 'a | cat' | cat", 0),
    ],
)
def test_exit_code_of_a_pipe(tmp_path, script, code):
    done = subprocess.run(["bash", "--posix", "-c", with_pipe_status(script)], cwd=tmp_path, capture_output=True)

    assert (done.returncode, done.stderr) == (code, b"")


@pytest.mark.parametrize("script", ["a || cat", "echo 'a | tee'", "a | grep b", "! a | grep -v b", "a # | tee", "a |"])
def test_other_scripts_are_left_alone(script):
    assert with_pipe_status(script) is None


@pytest.mark.parametrize("has_bash", [True, False])
def test_a_filter_hides_no_regression(repo, tmp_path, monkeypatch, has_bash):
    (tmp_path / "bin").mkdir()
    for name in ("git", "sh", "tee", *["bash"] * has_bash):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    result = repo.compare({"a.sh": "true\n"}, {"a.sh": "false\n"}, command("sh a.sh | tee log"), expect=int(has_bash))

    assert result.verdicts("it") == ({"it": "regressed"} if has_bash else {"it": "passed", "(pipe)": "skipped"})


@pytest.fixture
def editable(repo):
    """A project whose environment has it installed from the checkout, and a script that checks it."""
    venv.create(repo.path / ".venv", symlinks=True)
    (site,) = (repo.path / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(str(repo.path / "src"))
    code = "import app\nassert app.value() == 1\n"
    repo.write({".venv/bin/tool": f"#!{repo.path}/.venv/bin/python\n{code}"})
    (repo.path / ".venv/bin/tool").chmod(0o755)
    files = {".gitignore": ".venv/\n__pycache__/\n", "Makefile": b"test:\n\tPYTHONPATH=. python check.py\n"}
    repo.commit("Base", files | {"check.py": code, "src/app/__init__.py": "def value():\n    return 1\n"})
    repo.commit("Head", {"src/app/__init__.py": "def value():\n    return 2\n"})
    return repo


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    ["PYTHONPATH=. python check.py", "make", "unset PYTHONPATH; tool", "PYTHONPATH= python $(command -v tool)"],
)
def test_a_command_that_replaces_pythonpath_imports_its_own_side(editable, script):
    if script == "make":
        program("make")
    editable.write({"backport.toml": command(script, 'python = ".venv/bin/python"')})

    assert editable.validate("--base", "HEAD^", expect=1).verdicts("it") == {"it": "regressed"}


@pytest.mark.slow
def test_a_python_that_escapes_the_wrappers_is_a_warning(editable):
    script = f"PYTHONPATH=. {editable.path}/.venv/bin/python -c 'import app'"
    editable.write({"backport.toml": command(script, 'python = ".venv/bin/python"')})

    assert editable.validate("--base", "HEAD^", expect=None).findings("it")["(imports)"]["warning"]
