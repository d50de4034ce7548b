"""Proposes a check for each test runner other than pytest that a project uses."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator
from posixpath import basename, dirname
from typing import Any, NamedTuple

from backport_validators.python.project_layout import Layout

_DEPENDENCY_FILE = re.compile(r"pyproject\.toml|setup\.(?:py|cfg)|tox\.ini|Pipfile|.*requirements.*\.txt")
_PLAIN_TEST = re.compile(rb"^(?:async )?def test|^class Test\w*:|\bpytest\b", re.MULTILINE)
_RESULTS = "junit.xml"
_NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={_RESULTS}"
)


class Proposal(NamedTuple):
    name: str
    found: str  # what shows that the project uses the runner
    run: str
    writes_junit: bool = False

    def toml(self) -> str:
        kind, results = ("junit", f'\nresults = "{_RESULTS}"') if self.writes_junit else ("command", "")
        run = json.dumps(self.run, ensure_ascii=False)
        return f'# Found {self.found}.\n[check.{self.name}]\nkind = "{kind}"\nrun = {run}{results}'


def python_runner(layout: Layout) -> Proposal | None:
    """Returns a check for Django's runner or unittest's, unless the project uses pytest."""
    tree = layout.tree
    dependencies = tree.read(filter(_DEPENDENCY_FILE.fullmatch, tree.files)).values()
    if layout.uses_pytest or any(b"pytest" in text for text in dependencies):
        return None
    scripts = [path for path, text in tree.read(tree.named("manage.py")).items() if b"django" in text]
    if scripts:
        folder = dirname(min(scripts, key=len))
        change_folder = f"cd {shlex.quote(folder)} && " if folder else ""
        return Proposal("unit", "Django's manage.py", f"{change_folder}python manage.py test --noinput")
    tests = tree.read(path for path in tree.files if layout.is_test(path) or basename(path) == "tests.py")
    if not any(b"unittest" in text for text in tests.values()) or any(map(_PLAIN_TEST.search, tests.values())):
        return None
    # Discovery enters only packages, and takes only test*.py. pytest runs the tests of any other layout.
    starts = {dirname(layout.top_package(path) or path) for path in tests}
    if len(starts) > 1 or not all(basename(path).startswith("test") for path in tests):
        return None
    option = f" -s {shlex.quote(start)}" if (start := starts.pop()) else ""
    return Proposal("unit", "tests for unittest", f"python -m unittest discover{option}")


def other_runners(layout: Layout) -> Iterator[Proposal]:
    if "Cargo.toml" in layout.tree.files:
        yield Proposal("cargo", "Cargo.toml", "cargo test --workspace --no-fail-fast")
    if "go.mod" in layout.tree.files:
        if shutil.which("gotestsum"):
            yield Proposal("go", "go.mod", f"gotestsum --junitfile {_RESULTS} -- -count=1 ./...", writes_junit=True)
        else:
            yield Proposal("go", "go.mod", "go test -count=1 ./...")
    if script := _npm_test_script(layout):
        run = _npm_with_junit(script, layout)
        yield Proposal("npm", "a test script in package.json", run or "CI=true npm test", writes_junit=bool(run))


def needs_node_modules(layout: Layout) -> bool:
    return bool(_npm_test_script(layout) and _package_tables(layout, "dependencies", "devDependencies"))


def _npm_test_script(layout: Layout) -> str:
    script = str(_package_tables(layout, "scripts").get("test", ""))
    return "" if "no test specified" in script else script  # That is what `npm init` writes.


def _npm_with_junit(script: str, layout: Layout) -> str | None:
    """Returns a command that makes the test script write JUnit XML, if its runner is known to be able to."""
    if re.search(r"[;&|]|reporter", script):
        return None
    program = script.partition(" ")[0]
    if program == "node" and "--test" in script.split() and "pretest" not in _package_tables(layout, "scripts"):
        return re.sub(r"--test(?!\S)", f"--test {_NODE_REPORTERS}", script, count=1)  # Options must precede the files.
    if program == "vitest":
        return f"CI=true npm test -- --reporter=default --reporter=junit --outputFile.junit={_RESULTS}"
    if program == "jest" and "jest-junit" in _package_tables(layout, "dependencies", "devDependencies"):
        return "npm test -- --ci --reporters=default --reporters=jest-junit"
    return None


def _package_tables(layout: Layout, *names: str) -> dict[str, Any]:
    """Returns these tables of package.json as one. A file that is missing or malformed has none."""
    try:
        package = json.loads(layout.tree.read(["package.json"])["package.json"])
        return {key: value for name in names for key, value in package.get(name, {}).items()}
    except (KeyError, ValueError, AttributeError):
        return {}
