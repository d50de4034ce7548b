import json
import re
import signal
import subprocess

import pytest

from support.processes import BACKPORT, is_running, wait_until
from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow


def lint(script, more=""):
    return f'[check.lint]\nkind = "command"\nrun = {json.dumps(script)}\n{more}'


@pytest.mark.parametrize(
    ("base", "head", "proves", "verdict", "code"),
    [
        ("exit 0", "exit 0", False, "passed", 0),
        ("exit 0", "exit 1", False, "regressed", 1),
        ("exit 0", "no-such-tool", False, "regressed", 1),
        ("no-such-tool", "no-such-tool", False, "not-run", 4),
        ("python -m no_such_tool", "python -m no_such_tool", False, "not-run", 4),
        ("echo a.py:3 E1 in 0.5s; exit 1", "echo a.py:7 E1 in 0.9s; exit 1", False, "not-run", 4),
        ("echo a E1; echo b E1; echo 2 errors; exit 1", "echo a E1; echo 1 error; exit 1", False, "not-run", 4),
        ("echo a E1; exit 1", "echo '[INFO] Installing'; echo a E1; exit 1", False, "not-run", 4),
        ("echo a E1; exit 1", "echo a E2; exit 1", False, "failed", 1),
        ("echo a:1 E1; exit 1", "echo a:1 E1; echo a:2 E1; exit 1", False, "failed", 1),
        ("echo 1 failed; exit 1", "echo 2 failed; exit 1", False, "failed", 1),
        ("echo a E1; exit 1", "exit 1", False, "failed", 1),
        ("exit 1", "exit 2", False, "failed", 1),
        ("exit 1", "exit 0", True, "fixed", 0),
        ("exit 1", "exit 1", True, "failed", 1),
    ],
)
def test_verdicts(repo, base, head, proves, verdict, code):
    config = lint("sh check.sh", "proves = 12\n" * proves)

    result = repo.compare({"check.sh": f"{base}\n"}, {"check.sh": f"# head\n{head}\n"}, config, expect=code)

    assert result.verdicts("lint") == {"lint": verdict}


def test_a_proof_that_passes_on_base_is_unproven(repo):
    finding = repo.compare({}, {"a": "a\n"}, lint("true", "proves = 12"), expect=0).findings("lint")["lint"]

    assert (finding["verdict"], finding["unproven"]) == ("passed", True)


def test_a_rewrite_comes_with_its_diff_and_a_command_that_applies_it(repo):
    config = lint("sed s/ugly/neat/ a.txt > b && mv b a.txt && touch litter")
    config += '[check.next]\nkind = "command"\nrun = "grep ugly a.txt && test ! -e litter"\n'

    result = repo.compare({"a.txt": "fine\n"}, {"a.txt": "ugly\n"}, config, expect=1)

    finding = result.findings("lint")["lint"]
    assert (finding["verdict"], finding["detail"]) == ("regressed", "The command rewrites 1 file.")
    assert "\n-ugly\n+neat\n" in finding["output"]
    assert (result.verdicts("next"), repo.read("a.txt")) == ({"next": "passed"}, "ugly\n")
    subprocess.run(re.search("git apply .*", repo.backport("report").out)[0], shell=True, cwd=repo.path, check=True)
    assert repo.read("a.txt") == "neat\n"


@pytest.mark.parametrize("variable", ["GITHUB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN"])
def test_a_check_gets_its_variables_and_no_forges_token(repo, monkeypatch, variable):
    monkeypatch.setenv(variable, "the-secret-value")
    monkeypatch.setenv("INPUT_ALIAS", "x-access-token:the-secret-value")
    config = 'env = { SHARED = "a", OWN = "b" }\n' + lint("env", "env = { OWN = 1 }")

    repo.compare({}, {"a": "a\n"}, config, expect=0)

    log = repo.read(".git/backport/runs/1/checks/lint/1-head/output.log")
    assert {"SHARED=a", "OWN=1"} <= set(log.splitlines())
    assert "the-secret-value" not in log
    assert not {variable, "INPUT_ALIAS"} & {line.partition("=")[0] for line in log.splitlines()}


def test_a_time_out_on_both_sides_is_inconclusive(repo):
    result = repo.compare({}, {"a": "a\n"}, lint("sleep 600", 'timeout = "200ms"'), expect=4)

    assert result.json["verdict"] == "inconclusive"


def test_what_a_passing_command_leaves_running_is_ended(repo, tmp_path):
    repo.compare({}, {"a": "a\n"}, lint(f"sleep 600 & echo $! > {tmp_path}/pid"), expect=0)

    wait_until(lambda: not is_running((tmp_path / "pid").read_text().strip()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_check_and_leaves_no_pass(repo, tmp_path, number):
    pid = tmp_path / "pid"
    repo.commit("Head", {"a": "a\n"})
    repo.write({"backport.toml": lint(f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait")})
    with subprocess.Popen(
        [*BACKPORT, "validate", "--base", "HEAD^"],
        cwd=repo.path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(pid.exists)
        process.send_signal(number)

    assert process.returncode == 130
    wait_until(lambda: not is_running(pid.read_text().strip()))
    assert repo.backport("report", "--json").verdicts("lint") == {"lint": "not-run"}
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_the_worktrees_of_a_killed_run_are_removed_by_the_next(repo):
    repo.commit("Head", {"a": "a\n"})
    repo.write({"backport.toml": lint("kill -9 $PPID")})
    subprocess.run([*BACKPORT, "validate", "--base", "HEAD^"], cwd=repo.path, check=False)
    assert len(repo.git("worktree", "list").splitlines()) == 2

    repo.compare({}, {"b": "b\n"}, lint("true"), expect=0)

    assert len(repo.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(
    ("script", "absent"),
    [
        ("sh new.sh", "new.sh"),
        ("sh old.sh", "new.sh"),
        ("python -c 'import app.new'", "app/new.py"),
        ("python -c 'from app.core import NEW'", "app.core.NEW"),
        ("python -m pytest tests/test_new.py::test_a", "tests/test_new.py"),
    ],
)
def test_a_base_that_lacks_the_checks_own_files_is_no_proof(repo, script, absent):
    base = {"old.sh": "sh ./new.sh\n", "app/__init__.py": "", "app/core.py": "OLD = 1\n"}
    head = {
        "new.sh": "true\n",
        "app/new.py": "",
        "app/core.py": "NEW = 1\n",
        "tests/test_new.py": "def test_a(): ...\n",
    }

    config = NO_COVERAGE + lint(script, "proves = 12")
    finding = repo.compare(base, head, config, expect=0).findings("lint")["lint"]

    assert (finding["verdict"], finding["unproven"]) == ("passed", True)
    assert f"It lacks {absent}, " in finding["detail"]
    assert "`files`" in finding["detail"]


def test_a_new_script_proves_a_fix_once_it_is_shared(repo):
    head = {"new.sh": "grep 2 limits.py\n", "limits.py": "RETRIES = 2\n"}

    result = repo.compare({}, head, 'files = ["new.sh"]\n' + lint("sh new.sh", "proves = 12"), expect=0)

    assert result.verdicts("lint") == {"lint": "fixed"}
