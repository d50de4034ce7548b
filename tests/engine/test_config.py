import pytest

from support.repo import RELEASE


def named(name, script="true"):
    return f'[check.{name}]\nkind = "command"\nrun = "{script}"\n'


def checks(repo, *arguments):
    """The names of those that ran, none of which may block."""
    findings = repo.backport("validate", "--json", *arguments).json["findings"]
    findings = [finding for finding in findings if finding["check"] not in ("diff-coverage", "compatibility")]
    assert {finding["verdict"] for finding in findings} <= {"passed", "skipped"}
    return list(dict.fromkeys(finding["check"] for finding in findings))


def test_the_first_place_that_has_one_wins(diverged, tmp_path):
    diverged.pick(1)
    assert checks(diverged) == ["static", "tests"]

    diverged.commit("Configure", {"backport.toml": named("source")}, on="main")
    assert checks(diverged) == ["static", "source"]

    diverged.commit("Configure", {"pyproject.toml": named("head").replace("[check", "[tool.backport.check")})
    diverged.write({"pyproject.toml": ""})
    assert checks(diverged) == ["static", "head"]

    diverged.write({"backport.toml": named("checkout")})
    assert checks(diverged) == ["static", "checkout"]

    (tmp_path / "other.toml").write_text(named("explicit") + "[check.static]\nenabled = false\n")
    assert checks(diverged, "--config", tmp_path / "other.toml") == ["explicit"]


def test_files_come_from_where_the_configuration_does_and_reach_both_sides(diverged):
    config = 'files = ["checks/"]\n' + named("has-a", "checks/has_a.sh") + "proves = 1\n"
    diverged.write({"checks/has_a.sh": "#!/bin/sh\ntest -e a.py\n"})
    (diverged.path / "checks/has_a.sh").chmod(0o755)
    diverged.git("add", "checks")
    diverged.commit("Configure", {"backport.toml": config})
    diverged.pick(1)

    assert diverged.backport("validate", "--json", expect=0).verdicts("has-a") == {"has-a": "fixed"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(diverged, encoding):
    diverged.pick(1)
    diverged.write({"backport.toml": named("lint").replace("\n", "\r\n").encode(encoding)})

    assert checks(diverged) == ["static", "lint"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[check.a\n", "backport.toml is not valid TOML"),
        pytest.param("#" * 2**20 + "\n", "backport.toml is over 1 MiB", id="large"),
        pytest.param("a = " + "[" * 5000, "backport.toml is not valid TOML", id="deep"),
        ('[check.a]\nkind = "perf"\nmax-slowdown = "1%"\nmax_slowdown = "9%"', "`max-slowdown` is given twice"),
        ('pyton = "x"', "backport.toml: there is no key 'pyton'.\nhint: Did you mean 'python'?"),
        ("[checks.a]", "Did you mean 'check'?"),
        ('[check.a]\nkind = "pytst"', "[check.a]: there is no kind 'pytst'.\nhint: Did you mean 'pytest'?"),
        ('[check.a]\nkind = "COMMAND"', "Did you mean 'command'?"),
        ("[check.a]", "[check.a]: it needs the key `kind`"),
        ('[check.a]\nkind = "command"', "[check.a]: it needs the key `run`"),
        (named("a", " "), "run is empty"),
        (named("a") + 'timeout = "soon"', "must be a duration"),
        (named('"../a"'), "this cannot name a check"),
        ('[check.a]\nkind = "pytest"\nargs = "-x"', "Expected `array`, got `string` for `args`"),
        ('[check.a]\nkind = "pytest"\nselect = "tests/"', "or a list of paths"),
        ('[[check]]\nkind = "pytest"', "must be a table"),
        ("[check.static]\nenabled = false", "switches every check off"),
        ('python = "missing/bin/python"', "cannot be run"),
        ('env = { "A=B" = "x" }', "'A=B' cannot be set"),
        ('files = ["missing"]', "`files` names 'missing'"),
        ('files = ["../outside"]', "outside the project"),
    ],
)
def test_a_mistake_is_named_with_its_place(repo, config, message):
    repo.commit("Configure", {"backport.toml": config})

    assert message in repo.backport("validate", "--base", "HEAD^", expect=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "main is not a backport branch"),
        (["--head", "HEAD"], "--head needs --base"),
        (["--base", "HEAD"], "nothing to compare"),
        (["--base", "nowhere"], "no branch 'nowhere'"),
        (["--base", RELEASE, "--only", "test"], "Did you mean 'tests'?"),
        (["--base", RELEASE, "--config", "missing.toml"], "missing.toml cannot be read"),
    ],
)
def test_bad_arguments(diverged, arguments, message):
    assert message in diverged.backport("validate", *arguments, expect=2).err


def test_an_empty_file_is_a_warning(repo):
    result = repo.compare({}, {"backport.toml": ""}, expect=0)

    assert result.json["warnings"] == ["backport.toml is empty, so only the default checks ran."]


def test_init_writes_what_it_finds_and_overwrites_nothing(repo):
    repo.commit("Test", {"tests/test_a.py": "def test_a():\n    pass\n", "requirements.txt": "torch\n"})

    repo.backport("init", expect=0)

    assert "# Found 1 test file.\n[check.unit]" in repo.read("backport.toml")
    assert "# [server.api]" in repo.read("backport.toml")
    assert checks(repo, "--base", "HEAD^") == ["static", "unit"]
    assert "configures backport already" in repo.backport("init", expect=2).err


def test_init_in_a_project_without_tests(diverged):
    diverged.backport("init", expect=0)

    assert checks(diverged, "--base", "HEAD^") == ["static"]
