"""Breaks a project, and stores what its whole suite and pytest-testmon make of each change.

selection.py scores these. The project's Python needs pytest, coverage and pytest-testmon. It works in throwaway
clones, and goes on where it was stopped. The suite is a stranger's code: run this where only loopback is reachable.
"""

import argparse
import ast
import json
import os
import random
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

# A mutant may loop for ever or eat all memory, which must fail one test and leave the others to run.
PLUGIN = """
import json, os, resource, signal, pytest
log = open(os.environ["MUTANT_LOG"], "w", buffering=1)
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
def pytest_addoption(parser):
    parser.addoption("--enough", type=int, default=0)
def pytest_runtestloop(session):  # --maxfail itself would also cut the collection short.
    session.config.option.maxfail = session.config.option.enough
def pytest_runtest_setup(item):
    for number, timer, limit in (signal.SIGPROF, signal.ITIMER_PROF, 4), (signal.SIGALRM, signal.ITIMER_REAL, 40):
        signal.signal(number, lambda *_: pytest.fail("It does not end."))
        signal.setitimer(timer, limit, limit)
def pytest_runtest_logfinish():
    signal.setitimer(signal.ITIMER_PROF, 0), signal.setitimer(signal.ITIMER_REAL, 0)
def pytest_runtest_logreport(report):
    print(json.dumps([report.nodeid, report.failed, report.duration]), file=log)
def pytest_collectreport(report):
    if report.failed:
        print(json.dumps([report.nodeid, True, 0]), file=log)
def pytest_collection_finish(session):
    for item in session.items:
        print(json.dumps([item.nodeid, False, 0]), file=log)
"""
PYTEST = ("-m", "pytest", "-q", "--tb=no", "-p", "mutant_log", "--continue-on-collection-errors")
EVERY_TEST = "*"
ENOUGH_FAILURES = 20  # A fault may make hundreds of tests wait for a time-out each.


def git(folder: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def replacements(node: ast.AST) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
    match node:
        case ast.If(test=test) | ast.IfExp(test=test):
            yield test, f"(not ({ast.unparse(test)}))"
        case ast.Return(value=value) if value and ast.unparse(value) != "None":
            yield value, "None"
        case ast.Expr(value=ast.Call()) | ast.Raise() | ast.AugAssign():
            yield node, "pass"
        case ast.BoolOp(op=operator, values=values):
            yield node, f"({ast.unparse(ast.BoolOp(ast.Or() if isinstance(operator, ast.And) else ast.And(), values))})"
        case ast.Assign(value=value) | ast.keyword(value=value):
            constant = value.value if isinstance(value, ast.Constant) else ...
            if isinstance(constant, bool | None):
                yield value, repr(not constant)
            elif isinstance(constant, int | float | str):
                yield value, repr(f"{constant}x" if isinstance(constant, str) else constant + 1)
            else:
                yield value, "None"


def broken_files(root: Path, mutant: dict[str, Any]) -> dict[Path, bytes]:
    if "files" in mutant:
        return {root / path: text.encode() for path, text in mutant["files"].items()}
    first, start, last, end = mutant["place"]
    lines = (root / mutant["path"]).read_bytes().splitlines(keepends=True)
    edited = [lines[first - 1][:start], mutant["text"].encode(), lines[last - 1][end:]]
    return {root / mutant["path"]: b"".join([*lines[: first - 1], *edited, *lines[last:]])}


class Clone:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.python, self.folder, self.root = str(options.python.absolute()), folder, folder / "project"
        git(folder, "clone", "--shared", str(options.checkout.resolve()), "project")
        (folder / "mutant_log.py").write_text(PLUGIN)

    def run(self, *arguments: str) -> list[tuple[str, bool, float]]:
        """Each report's test, whether it failed, and its seconds."""
        log = self.folder / "log"
        log.write_text("")
        env = os.environ | {"MUTANT_LOG": str(log), "PYTHONPATH": f"{self.folder}:src", "PYTHONDONTWRITEBYTECODE": ""}
        with suppress(subprocess.TimeoutExpired):
            subprocess.run([self.python, *arguments], cwd=self.root, env=env, capture_output=True, timeout=600)
        return [json.loads(line) for line in log.read_text().splitlines()]

    def candidates(self, package: str) -> list[dict[str, Any]]:
        """Every mutation of a line that the suite executes, whether in a function or on import."""
        self.run("-m", "coverage", "run", "--rcfile=/dev/null", f"--source={package}", *PYTEST)
        self.run("-m", "coverage", "json", "--rcfile=/dev/null")
        return [
            {"path": path, "place": [at.lineno, at.col_offset, at.end_lineno, at.end_col_offset], "text": text}
            for path, lines in sorted(json.loads((self.root / "coverage.json").read_text())["files"].items())
            for statement in ast.walk(ast.parse((self.root / path).read_bytes()))
            for at, text in replacements(statement)
            if at.lineno in lines["executed_lines"]
        ]

    def reverts(self, package: str) -> Iterator[dict[str, Any]]:
        """The package's part of each commit that came with a change of tests, undone. The newest is first."""
        for commit in git(self.root, "log", "--no-merges", "--format=%H", "-1000", "--", package).split():
            listed = git(self.root, "show", "--format=", "--name-status", "--no-renames", commit).splitlines()
            own = [each.split("\t") for each in listed if f"\t{package}/" in each]
            if any("test_" in each for each in listed) and all(how == "M" and path[-3:] == ".py" for how, path in own):
                patch = git(self.root, "diff", commit, f"{commit}^", "--", package) + "\n"
                applying = subprocess.run(["git", "apply"], cwd=self.root, input=patch.encode(), capture_output=True)
                if not applying.returncode:
                    yield {"commit": commit, "files": {path: (self.root / path).read_text() for _, path in own}}
                    git(self.root, "checkout", "--", package)

    def outcome(self, mutant: dict[str, Any], store: Path, quick: bool) -> dict[str, Any]:
        red = {test for test, failed, _ in json.loads((store / "suite.json").read_text()) if failed}
        for old in self.root.glob(".testmondata*"):
            old.unlink()
        (self.root / ".testmondata").write_bytes((store / "testmondata").read_bytes())
        extent = f"--enough={len(red) + ENOUGH_FAILURES}" if quick else "--collect-only"
        with self._broken_by(mutant):
            reports = self.run(*PYTEST, "--testmon-nocollect", extent)
        chosen = sorted({test for test, _, _ in reports})
        failing = {test for test, failed, _ in reports if failed and quick} - red
        if failing:  # Not those that fail for want of the tests before them.
            again = self.run(*PYTEST, *sorted(failing))
            failing &= {name for test, _, _ in again for name in (test, test.partition("::")[0])}
            failing -= {test for test, failed, _ in again if failed}
        whole = not failing
        if whole:
            with self._broken_by(mutant):
                reports = self.run(*PYTEST)
            failing = {test for test, failed, _ in reports if failed} - red if reports else {EVERY_TEST}
        return mutant | {"failing": sorted(failing), "testmon": chosen, "whole": whole}

    @contextmanager
    def _broken_by(self, mutant: dict[str, Any]) -> Iterator[None]:
        """Bytecode is kept by the second, so the files' is removed each time."""
        broken = broken_files(self.root, mutant)
        for contents in broken, {file: file.read_bytes() for file in broken}:
            for file, content in contents.items():
                file.write_bytes(content)
                for compiled in file.parent.glob(f"__pycache__/{file.stem}.*"):
                    compiled.unlink()
            if contents is broken:
                yield


def prepare(clone: Clone, package: str, store: Path, reverts: bool) -> None:
    if not (store / "mutants.json").exists():
        if reverts:
            mutants = list(clone.reverts(package))
        else:
            mutants = clone.candidates(package)
            random.Random(0).shuffle(mutants)
        tests = {test for test, _, _ in clone.run(*PYTEST, "--testmon")}
        if len(clone.run(*PYTEST, "--testmon-nocollect", "--collect-only")) >= len(tests):
            raise SystemExit("pytest-testmon has recorded nothing. Run `pytest --testmon` in the project to see why.")
        with closing(sqlite3.connect(clone.root / ".testmondata")) as data:  # Most of it may be in its journal.
            data.execute("VACUUM INTO ?", [str(store / "testmondata")])
        (store / "mutants.json").write_text(json.dumps(mutants))
    if not (store / "suite.json").exists():
        (store / "suite.json").write_text(json.dumps(clone.run(*PYTEST)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument(
        "store", type=Path, help="a folder for the results; remove its suite.json to time the suite anew"
    )
    parser.add_argument("--python", type=Path, required=True)
    parser.add_argument("--package", required=True, help="the folder to break")
    parser.add_argument("--reverts", action="store_true", help="undo real commits instead of seeding faults")
    parser.add_argument("--count", type=int, default=80)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"run the whole suite only if no test that testmon chooses fails, and stop at {ENOUGH_FAILURES} that do",
    )
    options = parser.parse_args()
    store = options.store
    store.mkdir(parents=True, exist_ok=True)

    def work(clone: Clone, numbers: Iterator[int]) -> None:
        for number in numbers:
            if not (file := store / f"{number:04}.json").exists():
                file.write_text(json.dumps(clone.outcome(mutants[number], store, options.quick)))

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        clones = [Clone(options, Path(tempfile.mkdtemp(dir=folder))) for _ in range(options.jobs)]
        prepare(clones[0], options.package, store, options.reverts)
        mutants = json.loads((store / "mutants.json").read_text())[: options.count]
        list(pool.map(work, clones, [iter(range(len(mutants)))] * options.jobs))


if __name__ == "__main__":
    main()
