"""The compatibility check lists the dependencies that a series changes, in any kind of file."""

import json

import pytest

from backport_validators.checks.compatibility.dependencies import changed_dependencies
from backport_validators.dependencies.poetry import poetry_specifier
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change


def listed(repo, base, head):
    change = Change(Git(repo.path), repo.commit("Base", base), repo.commit("Head", head))
    return {found.id: (found.severity.name, found.detail) for found in changed_dependencies(change)}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "\ufeff# Pins\r\n--pre\r\nMy_Lib == {} \\\r\n  --hash=sha256:ab  # why\r\n-e .[a]\r\n"),
        ("requirements/extras/redis.in", "-i https://index.test/simple\nmy-lib=={}"),
        ("constraints.txt", "my-lib=={}"),
        ("requirements.txt", "./wheels/my_lib-{}-py3-none-any.whl"),
        ("pyproject.toml", "[project]\ndependencies = ['my-lib=={}']"),
        ("pyproject.toml", "[project.optional-dependencies]\nfast = ['my-lib=={}']"),
        ("pyproject.toml", "[dependency-groups]\na = []\nb = [{{include-group = 'a'}}, 'my-lib=={}']"),
        ("pyproject.toml", "[tool.poetry.dependencies]\npython = '^3.9'\nmy-lib = '{}'"),
        ("pyproject.toml", "[tool.poetry.group.x.dependencies]\nmy-lib = {{version = '{}', optional = true}}"),
        ("setup.cfg", "[options]\ninstall_requires =\n  other\n  my-lib=={}  # why"),
        ("setup.cfg", "[options.extras_require]\nfast = other; my-lib=={}"),
        ("setup.py", "BASE = ['my-lib=={}']\nsetuptools.setup(install_requires=BASE + more())"),
        ("setup.py", "setup(extras_require={{'fast': ['my-lib=={}']}})"),
        ("setup.py", "_deps = ['my-lib=={}']\nsetup(install_requires=[deps['my-lib']])"),
    ],
)
def test_a_changed_version_is_a_note(repo, path, text):
    found = listed(repo, {path: text.format("1.0")}, {path: text.format("2.0")})

    assert list(found) == ["my-lib"]
    assert found["my-lib"][0] == "NOTE"
    assert path in found["my-lib"][1]
    assert "my-lib==1.0 becomes my-lib==2.0" in found["my-lib"][1]


def toml_lock(table):
    return lambda version: "".join(f"[[{table}]]\nname = 'p{n}'\nversion = '{version}'\n" for n in range(8))


@pytest.mark.parametrize(
    ("path", "lock"),
    [
        ("uv.lock", toml_lock("package")),
        ("poetry.lock", toml_lock("package")),
        ("pdm.lock", toml_lock("package")),
        ("pylock.toml", toml_lock("packages")),
        ("Pipfile.lock", lambda v: json.dumps({"default": {f"p{n}": {"version": f"=={v}"} for n in range(8)}})),
        ("requirements.txt", lambda version: "".join(f"p{n}=={version}\n" for n in range(8))),
    ],
)
def test_a_lock_file_is_one_finding(repo, path, lock):
    found = listed(repo, {path: lock(1), "requirements.in": "p0"}, {path: lock(2)})

    assert list(found) == [path]
    assert found[path][0] == "NOTE"
    assert "8 locked packages: p0==1 becomes p0==2" in found[path][1]


def test_only_a_dependency_that_every_user_newly_needs_is_a_changed_promise(repo):
    base = {"requirements.txt": "old\nmoved\n", "lists/more.pip": "included"}
    head = {
        "requirements.txt": "-r requirements/base.txt\n-r lists/more.pip\nnew\nruff\ngit+https://git.test/a/b.git@v1",
        "requirements/base.txt": "Moved\n-r ../requirements.txt",
        "requirements-dev.txt": "helper",
        "docs/requirements.txt": "theme",
        "tests/data/requirements.txt": "not a requirement",
    }

    severities = {name: severity for name, (severity, _) in listed(repo, base, head).items()}

    assert severities == dict.fromkeys(["new", "included", "b"], "CHANGED") | dict.fromkeys(
        ["old", "ruff", "helper", "theme"], "NOTE"
    )


@pytest.mark.parametrize(("new", "severity"), [(">=3.10", "CHANGED"), (">=3.9.2", "CHANGED"), (">=3.8", "NOTE")])
def test_a_raised_python_is_a_changed_promise(repo, new, severity):
    head = {"setup.cfg": None, "pyproject.toml": f"[project]\nrequires-python = '{new}'"}

    assert listed(repo, {"setup.cfg": "[options]\npython_requires = >=3.9"}, head)["requires-python"][0] == severity


@pytest.mark.parametrize(
    ("path", "before", "after", "severity", "cause"),
    [
        ("requirements.txt", "a", "a\nb=>1", "BROKEN", "'b=>1' is not a requirement"),
        ("requirements.txt", "a", "a\n-r gone.txt", "BROKEN", "gone.txt, which does not exist"),
        ("requirements-dev.txt", "a", "a\n--frobnicate", "UNCHECKED", "'--frobnicate' is not an option"),
        ("pyproject.toml", "", "[project]\ndependencies = 'a'", "BROKEN", "dependencies is not a list"),
        ("pyproject.toml", "[project", "[project]\ndependencies = ['a']", "UNCHECKED", "on base"),
        ("uv.lock", "", "<<<<<<< ours", "UNCHECKED", "line 1"),
        ("Pipfile.lock", "{}", "[1]", "UNCHECKED", "wrong type"),
        ("setup.cfg", "", "no section", "UNCHECKED", "no section headers"),
        ("setup.py", "", "setup(", "UNCHECKED", "not valid Python"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(repo, path, before, after, severity, cause):
    ((name, found),) = listed(repo, {path: before}, {path: after}).items()

    assert (name, found[0]) == (f"{path} (syntax)", severity)
    assert cause in found[1]


@pytest.mark.parametrize(
    ("written", "standard"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~=1.2", "~=1.2"),
        (">= 1.2, < 1.5", ">=1.2,<1.5"),
        ("1.*", "==1.*"),
        ("*", ""),
        ("^1.2 || ^2.0", ">=1.2,<3"),
    ],
)
def test_poetry_constraints(written, standard):
    assert poetry_specifier(written) == standard


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("pyproject.toml", "[project]\nname = 'shop'\n[project.optional-dependencies]\n"),
        ("pyproject.toml", "[tool.poetry]\nname = 'shop'\n[tool.poetry.extras]\n"),
        ("setup.cfg", "[metadata]\nname = shop\n[options.extras_require]\n"),
    ],
)
def test_an_extra_for_users_that_is_gone_is_a_changed_promise(repo, path, start):
    found = listed(repo, {path: start + "redis = []\ndocs = []\nfast_io = []\n"}, {path: start + "fast-io = []\n"})

    assert [name for name in found if found[name][0] == "CHANGED"] == ["shop[redis]"]
