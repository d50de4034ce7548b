import pytest

from support.repo import RELEASE
from support.suites import NO_COVERAGE

ONLY_READING = NO_COVERAGE + "[check.static]\n"
RUNNER = "class Runner:\n    def load(self, folder{}): ...\n"
USE = "from forge import Runner\ndef start():\n    Runner().load({})\n"
FORGE = {"forge/__init__.py": "from forge._runner import Runner\n", "forge/_runner.py": RUNNER.format("")}


def project(oldest):
    return {"pyproject.toml": f"[tool.poetry.dependencies]\npython = '>=3.{oldest}'\n"}


def backport(repo, release, missing, pick, expect):
    """Picks PR 2 without PR 1. Returns the plan's warnings, and the check's findings."""
    repo.commit("Base", release)
    repo.git("branch", "--force", RELEASE)
    repo.commit("Prepare (#1)", missing)
    repo.commit("Fix (#2)", pick)
    (planned,) = repo.backport("plan", 2, "--onto", RELEASE, "--json", expect=0).json["picks"]
    repo.pick(2)
    repo.write({"backport.toml": ONLY_READING})
    findings = repo.validate(expect=expect).findings("compatibility")
    notable = {name: each["warning"] or each["verdict"] for name, each in findings.items() if name != "compatibility"}
    assert all(cause["pr"] == 2 for each in findings.values() for cause in each["caused_by"])
    return [warning["message"] for warning in planned["warnings"]], notable


@pytest.mark.parametrize(
    ("arguments", "need", "name"),
    [("'a', rank=1", "the parameter rank", "Runner.load(rank)"), ("'a', 1", "other parameters", "Runner.load()")],
)
def test_a_call_needs_a_parameter_that_only_main_has(repo, arguments, need, name):
    newer = {"forge/_runner.py": RUNNER.format(", rank=0")}

    warnings, findings = backport(repo, FORGE, newer, {"forge/use.py": USE.format(arguments)}, expect=1)

    assert warnings == [f"forge/use.py calls Runner.load with {need}, which the release lacks. #1 brought it."]
    assert findings == {f"forge/use.py: {name}": "regressed"}


def test_the_pick_takes_away_what_only_the_release_still_uses(repo):
    release = FORGE | {"forge/use.py": USE.format("'a'")}
    pick = {"forge/_runner.py": "class Runner: ...\n", "forge/__init__.py": "from forge._runner import Runner\n"}

    warnings, findings = backport(repo, release, {"forge/use.py": "def start(): ...\n"}, pick, expect=1)

    assert warnings == ["forge/use.py still uses load, which the pick takes away. #1 changed that use."]
    assert findings == {"forge/use.py: load": "regressed", "forge.Runner.load": True}


@pytest.mark.parametrize(
    ("oldest", "code", "feature"),
    [
        (9, "def f(x: int | None): ...\n", "union types as X | Y"),
        (9, "def f(a, b):\n    return zip(a, b, strict=True)\n", "zip(strict)"),
        (10, "def f():\n    import tomllib\n", "tomllib"),
        (10, "import datetime\ndef f():\n    return datetime.UTC\n", "datetime.UTC"),
        (9, "def f(x):\n    match x:\n        case 1: ...\n", "pattern matching"),
    ],
)
def test_python_that_is_too_new_for_the_release(repo, oldest, code, feature):
    warnings, findings = backport(repo, FORGE | project(oldest), project(11), {"forge/use.py": code}, expect=1)

    assert len(warnings) == 1
    assert warnings[0].endswith("which the release lacks. #1 brought it.")
    assert findings == {f"forge/use.py: {feature}": "regressed"}


def test_what_expects_to_fail_or_is_as_wrong_on_main_is_quiet(repo):
    code = """
        from __future__ import annotations
        import sys
        from forge import Runner
        try:
            import tomllib
        except ImportError:
            tomllib = None
        if sys.version_info >= (3, 11):
            from typing import Self
        def start(x: int | None):
            Runner().set_at_run_time
            try:
                Runner().load("a", rank=1)
            except TypeError:
                Runner().load("a")
        """
    newer = {"forge/_runner.py": RUNNER.format(", rank=0")} | project(11)

    assert backport(repo, FORGE | project(9), newer, {"forge/use.py": code}, expect=0) == ([], {})


@pytest.mark.parametrize(
    ("parent", "text", "name"),
    [("versions/0002_teams.py", 'revision = "2e00cc33"\n', "2e00cc33"), ("migrations/0002_teams.py", "", "0002_teams")],
)
def test_a_migration_whose_parent_only_main_has(repo, parent, text, name):
    child = parent.replace("0002_teams", "0003_owner")

    warnings, findings = backport(repo, FORGE, {parent: text}, {child: f'down_revision = "{name}"\n'}, expect=1)

    assert warnings == [f'{child} refers to "{name}" in {parent}, which the release lacks. #1 brought it.']
    assert findings == {f"{child}: {name}": "regressed"}


def test_a_file_that_only_main_has_is_a_warning(repo):
    pick = {"forge/use.py": "FILES = ['stages/fast.yaml', 'slow.yaml']\n"}
    release = FORGE | {"old/slow.yaml": ""}

    _, findings = backport(repo, release, {"forge/stages/fast.yaml": "a: 1\n", "new/slow.yaml": "b: 1\n"}, pick, 0)

    assert findings == {"forge/use.py: stages/fast.yaml": True}


def test_without_a_source_commit_a_doubtful_call_is_only_a_warning(repo):
    head = {"forge/use.py": USE.format("'a', rank=1") + "    Runner().set_at_run_time\n"}

    findings = repo.compare(FORGE, head, ONLY_READING, expect=0).findings("compatibility")

    assert {name: each["warning"] for name, each in findings.items()} == {"forge/use.py: Runner.load(rank)": True}
