import pytest

from support.repo import RELEASE
from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow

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


CONFIG = "from dataclasses import dataclass\n@dataclass\nclass Config:\n    name: str\n"


@pytest.mark.parametrize(
    ("release", "arguments", "need", "name"),
    [
        (CONFIG, "'é', depth=int()", "the parameter depth", "Config(depth)"),
        (CONFIG, "str(), 2", "other parameters", "Config()"),
        (CONFIG + "    size: int\n", "'a'", "other parameters", "Config(size)"),
        ("class Config: ...\n", "name='a'", "the parameter name", "Config(name)"),
    ],
)
def test_a_class_without_a_written_constructor_is_named(repo, release, arguments, need, name):
    use = {"forge/use.py": f"from forge import Config\ndef start():\n    print(Config({arguments}))\n"}
    newer = {"forge/__init__.py": CONFIG + "    depth: int = 1\n"}

    warnings, findings = backport(repo, {"forge/__init__.py": release}, newer, use, expect=1)

    assert warnings == [f"forge/use.py calls Config with {need}, which the release lacks. #1 brought it."]
    assert findings == {f"forge/use.py: {name}": "regressed"}


def test_a_new_required_field_breaks_a_call_that_only_the_release_has(repo):
    release = {"forge/__init__.py": "", "forge/config.py": CONFIG}
    release["forge/use.py"] = "from forge.config import Config\nConfig('a')\n"

    _, findings = backport(repo, release, {"forge/use.py": ""}, {"forge/config.py": CONFIG + "    n: int\n"}, expect=1)

    assert findings == {"forge/use.py: Config(n)": "regressed"}


def test_a_module_that_is_not_in_utf_8_is_checked(repo):
    release = FORGE | {"forge/_runner.py": b"# coding: latin-1\n# \xe9\n" + RUNNER.format("").encode()}
    newer = {"forge/_runner.py": RUNNER.format(", rank=0")}

    _, findings = backport(repo, release, newer, {"forge/use.py": USE.format("'a', rank=1")}, expect=1)

    assert findings == {"forge/use.py: Runner.load(rank)": "regressed"}


@pytest.mark.parametrize(
    ("release", "main", "line"),
    [
        ("def load() -> tuple[int, int]", "def load() -> tuple[int, int, int]", "a, b, c = load()"),
        ("def load() -> int", "async def load() -> int", "await load()"),
        ("async def load()", "def load()", "load()"),
    ],
)
def test_a_result_that_is_used_as_on_main_is_a_warning(repo, release, main, line):
    old, new = ({"forge/__init__.py": f"{header}: ...\n"} for header in (release, main))
    use = {"forge/use.py": f"from forge import load\nasync def start():\n    {line}\n"}

    warnings, findings = backport(repo, old, new, use, expect=0)

    assert warnings == ["forge/use.py expects another result from load, which the release lacks. #1 brought it."]
    assert findings == {"forge/use.py: load": True}


def test_a_function_becomes_async_and_the_release_does_not_await_it(repo):
    release = {"forge/__init__.py": "", "forge/io.py": "def save(): ...\n"}
    release["forge/use.py"] = "from forge.io import save\ndef stop():\n    save()\n"

    warnings, findings = backport(repo, release, {"forge/use.py": ""}, {"forge/io.py": "async def save(): ...\n"}, 0)

    assert warnings[0].startswith("forge/use.py still uses the old result of save")
    assert findings == {"forge/use.py: save": True}


def test_a_callback_with_a_wrong_annotation_is_quiet(repo):
    code = "from typing import Callable\ndef run(on_step: Callable[[int], None]):\n    on_step(1, 2)\n    on_step()\n"

    findings = repo.compare(FORGE, {"forge/use.py": code}, ONLY_READING, expect=0).findings("compatibility")

    assert list(findings) == ["compatibility"]
