"""The released JSON keys and exit codes, as the commands really print and return them."""

import shutil
from pathlib import Path

import pytest

from support.repo import RELEASE

FIXTURES = Path(__file__).parents[1] / "fixtures"
CHECKS = """
[check.unit]
kind = "pytest"
[check.gate]
kind = "command"
run = "test ! -e c.py"
"""
JUNIT = '<testsuite><testcase name="test_on_gpu"><failure message="Too slow"/></testcase></testsuite>'
# The keys of these objects are data.
MAPPINGS = (".packages", ".peak_memory")


def key_facts(path, value):
    """Names each key below `path` with its JSON type. A null shows only that the key is there."""
    yield path
    if isinstance(value, dict) and not path.endswith(MAPPINGS):
        for key, member in value.items():
            yield from key_facts(f"{path}.{key}", member)
    elif isinstance(value, list):
        for item in value:
            yield from key_facts(f"{path}[]", item)
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


@pytest.fixture
def facts():
    return set()


@pytest.fixture
def run(repo, facts):
    def run(name, *arguments, expect=0):
        document = repo.backport(*arguments, "--json", expect=expect).json
        assert document["schema"] == 1
        facts.update(key_facts(name, document))

    return run


def test_the_commands_that_pick(diverged, run, facts, assert_kept):
    diverged.commit("Add a list (#4)", {"names.py": "A = 1\nB = 1\n"})
    diverged.commit("Add a list", {"names.py": "A = 2\nB = 1\n"}, on=RELEASE)
    diverged.commit("Change B (#5)", {"names.py": "A = 1\nB = 5\n"})
    diverged.commit("[Revert] take back #1 (#6)", {"a.py": None})
    diverged.commit("Fix a crash in c (#7)", {"c.py": "C = 7\n"})
    diverged.git("branch", "release/2.0", RELEASE)

    run("plan", "plan", 1, 5, 2, "--onto", RELEASE, expect=3)
    run("several targets", "plan", 3, "--onto", RELEASE, "--onto", "release/2.0")
    run("cherry-pick", "cherry-pick", 2, "--onto", RELEASE, expect=3)
    diverged.write({"limits.py": "RETRIES = 3\n"})
    run("abort", "cherry-pick", "--abort")
    run("cherry-pick", "cherry-pick", 1, 5, 2, "--onto", RELEASE, expect=3)
    run("cherry-pick", "cherry-pick", "--continue", "--accept", expect=3)
    diverged.stage({"limits.py": "RETRIES = 4\n"})
    run("cherry-pick", "cherry-pick", "--continue", "--note", "Four is enough.")
    diverged.commit("Bump the version", {"version.py": "VERSION = 2\n"})
    run("status", "status")
    diverged.commit("Prepare the release", {"NEWS": "1.0.1\n"}, on=RELEASE)
    run("refresh", "refresh")
    diverged.git("branch", "--force", RELEASE)
    run("audit", "audit", "--onto", RELEASE)

    assert_kept("json-picking", facts)


def test_the_commands_that_validate_and_publish(diverged, github, run, facts, assert_kept):
    diverged.commit("Raise a (#4)", {"a.py": "A = 4\n", "test_a.py": "from a import A\ndef test_a(): assert A == 4\n"})
    diverged.commit("Add a", {"a.py": "A = 1\n"}, on=RELEASE)
    diverged.git("push", "origin", "main", RELEASE)
    diverged.pick(4, 3)
    diverged.write({"backport.toml": CHECKS, "../gpu.xml": JUNIT})

    run("validate --dry-run", "validate", "--dry-run")
    run("validate", "validate", "--export", "../run.zip", expect=1)
    diverged.backport("note", "Checked on a GPU.", expect=0)
    diverged.backport("attach", "../gpu.xml", expect=0)
    run("merge", "merge", "../run.zip", expect=1)
    run("report", "report")
    run("status", "status")
    run("publish", "publish")
    run("comment", "comment")
    run("checkout", "checkout", 100)
    run("publish --split", "publish", "--split")
    run("clean", "clean", "--dry-run")

    assert github.status(diverged.head) == "failure"  # The fake looks it up by its released name.
    assert_kept("json-validating", facts)


def test_the_report_of_model_and_perf_checks(repo, run, facts, assert_kept):
    stored = repo.path / ".git/backport/runs/1/run.json"
    stored.parent.mkdir(parents=True)
    shutil.copy(FIXTURES / "format-1/model-run.json", stored)

    run("report", "report")

    assert_kept("json-models", facts)


def test_exit_codes_that_print_no_verdict(diverged, github):
    diverged.pick(1)
    diverged.write({"backport.toml": '[check.it]\nkind = "command"\nrun = "no-such-program"\n'})

    diverged.backport("validate", expect=4)
    assert diverged.backport("cherry-pick", "no-such-ref", "--json", expect=2).out == ""
    assert diverged.backport("comment", "--pr", 999, "--json", expect=5).out == ""
