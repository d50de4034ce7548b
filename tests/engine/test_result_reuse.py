"""Triggers, the base cache, carrying over, resuming and --jobs."""

import shutil
import signal
import subprocess

import pytest

from support.processes import BACKPORT, is_running, wait_until
from support.repo import RELEASE
from support.suites import ALL, APP, CHANGED, NO_COVERAGE, NO_STATIC, command, module, sides_run

pytestmark = pytest.mark.slow

BASE = ("--base", RELEASE)


def carried(result):
    return {each["name"]: each["carried_from"] for each in result.json["checks"]}


def start(repo, *arguments):
    line = [*BACKPORT, "validate", *BASE, *arguments]
    return subprocess.Popen(line, cwd=repo.path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def test_paths_decide_whether_a_check_runs_and_runs_again(repo, tmp_path):
    log = tmp_path / "log"
    checks = {"code": "['src/**/*.py']", "docs": "['docs/']", "typo": "['scr/']"}
    config = "".join(command(name, f"echo {name} >> {log}", f"paths = {paths}") for name, paths in checks.items())
    repo.commit("Docs", {"docs/a.md": "a\n"}, on=RELEASE)
    repo.git("reset", "--hard", RELEASE)
    first = repo.commit("Code", {"src/a.py": "A = 1\n"})
    repo.write({"backport.toml": NO_COVERAGE + NO_STATIC + config + command("any", f"echo any >> {log}")})

    findings = repo.validate(*BASE, expect=0).json["findings"]

    assert [(each["verdict"], each["warning"]) for each in findings[1:3]] == [("skipped", False), ("skipped", True)]
    assert log.read_text().split() == ["code", "any"]

    for text in ("b\n", "c\n"):
        repo.commit("Follow-up", {"docs/a.md": text})
        result = repo.validate(*BASE, expect=0)
        assert carried(result) == {"code": first, "docs": None, "typo": None, "any": None}
    assert log.read_text().split() == ["code", "any", *["docs", "any"] * 2]
    assert f"carried over from {first[:8]}" in repo.backport("report").out
    assert (repo.path / ".git/backport/runs/3/checks/code/1-head/output.log").exists()


def test_nothing_runs_twice_unless_something_that_it_depends_on_changed(repo, tmp_path, monkeypatch):
    log = tmp_path / "log"
    repo.commit("Package", APP | {".gitignore": "built.py\n"})
    repo.write({"backport.toml": NO_STATIC + command("it", f"echo $X >> {log}; test ! -e app")})

    def runs(*arguments):
        log.write_text("")
        assert repo.validate(*BASE, *arguments, expect=1).verdicts("it") == {"it": "regressed"}
        return len(log.read_text().splitlines())

    assert [runs(), runs(), runs("--fresh")] == [2, 0, 2]
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert runs() == 0
    repo.git("commit", "--amend", "--message", "Package, reworded")
    assert runs() == 1, "head is new, and its commit is the cause; base is cached"
    monkeypatch.setenv("X", "other")
    assert runs() == 2
    repo.write({"app/built.py": "X = 1\n"})
    assert runs() == 2
    repo.write({"backport.toml": repo.read("backport.toml") + "timeout = '5m'\n"})
    assert runs() == 2
    for file in (repo.path / ".git/backport/cache/results").iterdir():
        file.write_text("{")
    repo.git("commit", "--amend", "--message", "Package, reworded again")
    assert runs() == 2


def test_what_did_not_run_is_tried_again(repo, tmp_path):
    tool = tmp_path / "tool"
    repo.compare({}, {"a": "\n"}, NO_STATIC + command("it", tool), expect=4)
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)

    repo.validate("--base", "HEAD^", expect=0)


def test_what_the_machine_may_have_caused_is_no_pass_and_is_tried_again_on_both_sides(repo, tmp_path):
    busy = tmp_path / "busy"
    busy.touch()
    repo.compare({}, {"a": "\n"}, NO_STATIC + command("it", f"test -e {busy} && kill -9 $$; test ! -e a"), expect=4)
    busy.unlink()

    assert repo.validate("--base", "HEAD^", expect=1).verdicts("it") == {"it": "regressed"}


def test_a_command_sees_a_new_message_and_no_run_stands_for_a_deleted_one(repo):
    repo.commit("Good", {"backport.toml": NO_STATIC + command("it", "git log -1 | grep -c Bad | grep 0")})
    repo.validate(*BASE, expect=0)
    repo.git("commit", "--amend", "--message", "Bad")
    repo.validate(*BASE, expect=1)
    shutil.rmtree(repo.path / ".git/backport/runs")
    repo.write({"other.toml": NO_STATIC + command("it", "true")})
    for _ in range(2):
        repo.validate(*BASE, "--config", "other.toml", expect=0)

    repo.validate(*BASE, expect=1)


@pytest.mark.parametrize("file", ["checks/smoke.py", "checks/test_shared.py"])
def test_a_follow_up_reaches_tests_that_selection_does_not_know(repo, file):
    shared = "shared" in file
    test = {file: module(it="assert core.VALUE == 1")}
    repo.commit("Head", APP | {"tests/test_a.py": module(a="pass")} | ({} if shared else test))
    config = 'files = ["checks/"]\n' * shared + NO_STATIC + f'[check.it]\nkind = "pytest"\nselect = ["{file}"]\n'
    repo.write(test | {"backport.toml": config})
    repo.validate(*BASE, expect=0)
    repo.commit("Follow-up", CHANGED)

    assert [each["runs"] for each in repo.validate(*BASE, "--dry-run", expect=0).json["checks"]] == [True]


def test_a_follow_up_runs_only_the_test_checks_that_it_reaches(repo):
    lists = "".join(f'[check.{name}]\nkind = "pytest"\nselect = ["tests/test_{name}.py"]\n' for name in "ab")
    other = "from app import other\n\ndef test_b():\n    assert other.X < 3\n"
    tests = {"tests/test_a.py": module(a="assert core.VALUE"), "tests/test_b.py": other, "app/other.py": "X = 1\n"}
    repo.commit("Base", APP | tests)
    repo.git("branch", "--force", RELEASE)
    first = repo.commit("Head", CHANGED)
    repo.write({"backport.toml": lists})
    repo.validate(*BASE, expect=0)

    repo.commit("Follow-up", {"app/other.py": "X = 2\n", "README.md": "Hello\n"})
    assert carried(repo.validate(*BASE, expect=0)) == {"static": None, "a": first, "b": None, "compatibility": None}

    repo.commit("A script that a test may start", {"tool.sh": "true\n"})
    intents = repo.validate(*BASE, "--dry-run", expect=0).json["checks"]
    assert [each["runs"] for each in intents] == [True] * 4
    assert not (repo.path / ".git/backport/runs/3").exists()


def test_explain_says_why_and_the_likeliest_failures_go_first(repo, tmp_path):
    log = tmp_path / "log"
    tests = {
        f"tests/test_{name}.py": module(it=f"assert core.VALUE and open('{log}', 'a').write('{name}')") for name in "az"
    }
    repo.commit("Base", APP | {"tests/test_a.py": tests["tests/test_a.py"]})
    repo.commit("Head", CHANGED | tests)

    out = repo.backport("validate", "--base", "HEAD^", "--explain", expect=0).out

    assert "tests runs 2 test files.\n  tests/test_z.py\n" in out
    assert "the series changes" in out.split("  tests/test_a.py\n")[1].splitlines()[0]
    assert log.read_text().startswith("za")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_stopped(repo, tmp_path, ending):
    log, pid = tmp_path / "log", tmp_path / "pid"
    hang = f"os.path.exists('{pid}') or (open('{pid}', 'w').write(str(os.getpid())), __import__('time').sleep(600))"
    files = {
        "tests/test_a.py": module(a=f"open('{log}', 'a').write('a\\n')"),
        "tests/test_b.py": module(b=f"open('{log}', 'a').write('b\\n')", hangs=hang),
    }
    repo.commit("Base", APP | files)
    repo.git("branch", "--force", RELEASE)
    repo.commit("Head", CHANGED)
    repo.write({"backport.toml": command("first", f"echo first >> {log}") + ALL})
    process = start(repo)
    wait_until(lambda: pid.exists() and pid.read_text())
    process.send_signal(ending)
    process.wait()

    result = repo.validate(*BASE, expect=0)

    assert result.verdicts("tests") == {"test_a": "passed", "test_b": "passed", "test_hangs": "passed"}
    assert log.read_text().split() == ["first", "a", "b", "b"]
    assert sides_run(repo, run=2) == ["head"]
    assert not is_running(pid.read_text())


def test_a_resumed_run_does_not_lose_a_failure_that_needs_the_tests_before_it(repo, tmp_path):
    once = tmp_path / "once"
    files = {
        "tests/test_a.py": module(pollutes="core.dirty = core.VALUE == 2"),
        "tests/test_b.py": module(victim="assert not getattr(core, 'dirty', False)"),
        "tests/test_c.py": module(ends=f"os.path.exists('{once}') or (open('{once}', 'w'), os.kill(os.getppid(), 9))"),
    }
    repo.commit("Base", APP | files)
    repo.git("branch", "--force", RELEASE)
    repo.commit("Head", CHANGED | {"backport.toml": NO_STATIC + ALL})
    assert start(repo).wait() == -signal.SIGKILL

    assert repo.validate(*BASE, expect=1).verdicts("tests")["test_victim"] == "regressed"


def test_jobs_run_checks_side_by_side_in_trees_of_their_own(repo, tmp_path):
    def meeting(own, other):
        wait = f"touch {own} {tmp_path}/{own}; while test ! -e {tmp_path}/{other}; do sleep 0.05; done"
        return command(own, f"{wait}; test ! -e {other}", "timeout = '2m'")

    repo.commit("Head", {"new": "\n"})
    repo.write({"backport.toml": meeting("a", "b") + meeting("b", "a") + command("c", "test ! -e new")})

    result = repo.validate(*BASE, "--jobs", "2", expect=1)

    assert [(each["check"], each["verdict"]) for each in result.json["findings"]] == [
        *[(name, "passed") for name in ("static", "a", "b")],
        ("c", "regressed"),
        ("compatibility", "passed"),
    ]
    assert repo.git("worktree", "list", "--porcelain").count("worktree ") == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_jobs_end_with_the_command(repo, tmp_path, ending):
    pids = [tmp_path / name for name in "ab"]
    repo.commit("Head", {"new": "\n"})
    repo.write({"backport.toml": "".join(command(pid.name, f"echo $$ > {pid}; sleep 600") for pid in pids)})
    process = start(repo, "--jobs", "2")
    wait_until(lambda: all(pid.exists() and pid.read_text() for pid in pids))

    process.send_signal(ending)

    assert process.wait() == (130 if ending == signal.SIGTERM else -ending)
    wait_until(lambda: not any(is_running(pid.read_text().strip()) for pid in pids))


def test_on_a_red_release_base_confirms_old_failures_and_head_reruns_only_new_ones(repo):
    red = {f"tests/test_{name}.py": module(**{name: "assert False"}) for name in "abc"}
    base = APP | red | {"tests/test_d.py": module(passes="assert core.VALUE == 2")}
    assert repo.compare(base, CHANGED, NO_STATIC + ALL, expect=0).verdicts("tests")["test_passes"] == "passed"
    assert sides_run(repo) == ["head", "base", "base"]

    more = {"tests/test_d.py": module(regresses="assert core.VALUE == 2")}
    result = repo.compare(more, {"app/core.py": "VALUE = 3\n"}, expect=1)

    assert list(result.verdicts("tests").values()) == ["preexisting"] * 3 + ["regressed"]
    assert sides_run(repo, run=2) == ["head", "base", "base", "head", "base"]
    assert "test_a.py" not in repo.read(".git/backport/runs/2/checks/tests/4-head/output.log")


def test_a_long_check_names_its_first_failures_as_they_happen(repo):
    base = APP | {f"tests/test_{number}.py": module(it="assert core.VALUE") for number in range(30)}
    base["tests/test_9.py"] = module(late="assert core.VALUE == 1")
    head = CHANGED | {"tests/test_new.py": module(proves="assert core.VALUE == 2")}

    result = repo.compare(base, head, expect=1)

    early = result.err.partition("tests: running on base\n")[0]
    assert "tests: tests/test_9.py::test_late fails on head. Base will show whether that is new.\n" in early
    assert result.verdicts("tests") == {"test_it": "passed", "test_late": "regressed", "test_proves": "fixed"}
    assert early.count("tests: running") == 1


@pytest.mark.parametrize(
    ("imports", "new_limit", "verdicts"),
    [
        ("from app.table import other", "2", {}),
        ("from app.table import other", "0", {"tests/test_witness.py": "regressed"}),
        (
            "try:\n    from app.table import other\nexcept Exception:\n    other = None",
            "0",
            {"test_other": "regressed"},
        ),
    ],
)
def test_a_file_that_only_tries_an_import_runs_no_test_once_that_has_worked(repo, imports, new_limit, verdicts):
    base = {
        "app/__init__.py": "",
        "app/core.py": "LIMIT = 1\n",
        "app/table.py": "from app import core\nSHARE = 1 / core.LIMIT\ndef other():\n    return 1\n",
        "tests/test_witness.py": f"{imports}\ndef test_other():\n    assert other()\n",
    } | {f"tests/test_{name}.py": "from app.core import LIMIT\ndef test_limit(): ...\n" for name in "abc"}

    result = repo.compare(base, {"app/core.py": f"LIMIT = {new_limit}\n"}, expect=len(verdicts))

    assert result.verdicts("tests") == {"test_limit": "passed", **verdicts}


def test_a_list_outside_testpaths_runs_again_when_a_new_commit_reaches_it(repo):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = unit\npythonpath = .\n",
        "zoo/__init__.py": "",
        "zoo/fox.py": "def run():\n    return 1\n",
        "zoo/loading.py": "import importlib\ndef load(name):\n    return importlib.import_module(f'zoo.{name}').run\n",
        "unit/test_fox.py": "from zoo.fox import run\ndef test_it(): assert run()\n",
        "e2e/test_load.py": "from zoo.loading import load\ndef test_it(): assert load('f' + 'ox')() == 1\n",
    }
    base = repo.commit("Base", files)
    repo.commit("Head", {"README.md": "Zoo\n"})
    repo.write({"backport.toml": 'diff-coverage = "off"\n[check.tests]\nkind = "pytest"\nselect = ["e2e"]\n'})
    repo.git("add", "backport.toml")
    repo.commit("Configure", {})
    repo.validate("--base", base, expect=0)
    repo.commit("Break it", {"zoo/fox.py": "def run():\n    return 2\n"})

    assert (
        repo.validate("--base", base, expect=1).findings("tests")["e2e/test_load.py::test_it"]["verdict"] == "regressed"
    )
