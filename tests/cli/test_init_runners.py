"""The checks that `init` proposes for runners other than pytest."""

import json
import tomllib

import pytest

from support.programs import program

UNITTEST = """\
import unittest
from app import value

class Value(unittest.TestCase):
    def test_value(self):
        self.assertEqual(value(), 1)
"""
APP = "def value():\n    return 1\n"
NODE_TEST = "require('node:test')('value', () => require('assert').equal(require('../app').value, 1));\n"


def package(script, **more):
    return {"package.json": json.dumps({"scripts": {"test": script}, **more})}


def proposed(repo, files):
    repo.commit("Base", files)
    repo.backport("init", expect=0)
    return tomllib.loads(repo.read("backport.toml"))


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        ({"site/manage.py": "import django\n"}, ["cd site && python manage.py test --noinput"]),
        ({"manage.py": "import django\n", "pytest.ini": "[pytest]\n", "test_a.py": UNITTEST}, ["pytest"]),
        ({"test_a.py": UNITTEST, "test_b.py": "def test_b():\n    pass\n"}, ["pytest"]),
        ({"tests/a/test_a.py": UNITTEST, "tests/b/test_b.py": UNITTEST}, ["pytest"]),
        ({"Cargo.toml": "", "test_a.py": ""}, ["pytest", "cargo test --workspace --no-fail-fast"]),
        ({"go.mod": "module a\n"}, ["-count=1 ./..."]),
        (package("jest"), ["npm test"]),
        (package('echo "Error: no test specified" && exit 1'), []),
        ({"package.json": "[not JSON"}, []),
    ],
)
def test_what_is_proposed(repo, files, runs):
    checks = [check for name, check in proposed(repo, files)["check"].items() if name != "static"]

    for check, run in zip(checks, runs, strict=True):
        assert check.get("run", check["kind"]).endswith(run)


def test_an_npm_project_shares_its_dependencies(repo):
    config = proposed(repo, package("vitest run", devDependencies={"vitest": "3"}))

    assert (config["share"], config["check"]["npm"]["kind"]) == (["node_modules/"], "junit")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("unit", {"app.py": APP, "tests/test_a.py": UNITTEST}),
        ("unit", {"app.py": APP, "tests/test_a.py": UNITTEST, "tests/__init__.py": ""}),
        ("npm", {"app.js": "exports.value = 1;\n", "test/a.js": NODE_TEST} | package("node --test test/*.js")),
    ],
)
def test_the_proposed_check_finds_a_regression(repo, name, files):
    if name == "npm":
        program("node")
    proposed(repo, files)
    source = next(iter(files))

    result = repo.compare({}, {source: files[source].replace("1", "2")}, expect=1)

    assert list(result.verdicts(name).values()) == ["regressed"]
