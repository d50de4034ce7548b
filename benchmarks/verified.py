"""Replays real conflicted backports with `--resolve verified`, and judges each result by the maintainer's tests.

usage: verified.py CASES.jsonl CLONE PYTHON [SETUP]

Each line of CASES has the commits `source`, `main`, `onto` and `human`, and `human_tree`. PYTHON has the project's
dependencies, and the shell command SETUP writes any generated file that the project needs.
It prints one line of JSON for each case.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

MOST_TESTS = 150  # functions, in the test files that the maintainer changed
MOST_SECONDS = 300
TEST_FILE = re.compile(r"(?:^|/)test_[^/]*\.py$")
ENV = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_ALLOW_PROTOCOL": "file"}


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Replay:
    def __init__(self, folder: Path, clone: Path, python: str, setup: str) -> None:
        self.folder, self.python, self.setup = folder, python, setup
        self.git("clone", "--quiet", "--shared", "--no-checkout", str(clone), ".")
        self.git("remote", "remove", "origin")
        self.git("config", "user.name", "Release Manager")
        self.git("config", "user.email", "release@example.com")

    def run(self, *command: str) -> str:
        return subprocess.run(command, cwd=self.folder, env=ENV, capture_output=True, text=True, check=False).stdout

    def git(self, *arguments: str) -> list[str]:
        return self.run("git", *arguments).splitlines()

    def changed(self, commit: str) -> list[str]:
        return self.git("diff", "--name-only", "--diff-filter=d", f"{commit}^", commit)

    def check_out(self, commit: str) -> None:
        self.git("checkout", "--force", "--detach", commit)
        self.git("clean", "-fdx")
        for ref in self.git("for-each-ref", "--format=%(refname)"):
            self.git("update-ref", "-d", ref)  # No earlier answer is left to copy.
        for key in self.git("config", "--file=.gitmodules", "--name-only", "--get-regexp", r"\.url$"):
            self.git("config", key.removesuffix("url") + "update", "none")
        self.run("sh", "-c", self.setup)

    def passing(self, files: list[str]) -> tuple[set[str], int]:
        """Runs pytest by itself, and returns the tests that pass and the number that fail."""
        report = self.folder / ".git/report.xml"
        report.write_text("<none/>")
        pytest = (self.python, "-m", "pytest", f"--junitxml={report}", *files)
        self.run("env", f"PYTHONPATH={self.folder}/src", "timeout", str(MOST_SECONDS), *pytest)
        tests = list(ElementTree.parse(report).iter("testcase"))
        kinds = [{child.tag for child in test} & {"failure", "error", "skipped"} for test in tests]
        passed = {
            f"{test.get('classname')}.{test.get('name')}" for test, kind in zip(tests, kinds, strict=True) if not kind
        }
        return passed, sum(bool(kind - {"skipped"}) for kind in kinds)

    def pick(self, case: dict[str, Any], resolve: str, tests: list[str]) -> tuple[dict[str, Any], float, float]:
        """Returns the pick as JSON, with the CPU seconds and the seconds that it took."""
        self.check_out(case["onto"])
        self.git("branch", "main", case["main"])
        self.git("branch", "release", case["onto"])
        check = f"[check.tests]\nkind = 'pytest'\nselect = {json.dumps(tests)}\ntimeout = {3 * MOST_SECONDS}\n"
        (self.folder / "backport.toml").write_text(f"python = {json.dumps(self.python)}\n{check}")
        cpu, started = cpu_seconds(), time.monotonic()
        arguments = (case["source"], "--from", "main", "--onto", "release", "--resolve", resolve, "--json")
        pick = json.loads(self.run("backport", "cherry-pick", *arguments))["picks"][0]
        took = round(cpu_seconds() - cpu, 1), round(time.monotonic() - started, 1)
        self.run("backport", "cherry-pick", "--abort")
        return pick, *took

    def measure(self, case: dict[str, Any]) -> dict[str, Any]:
        source, human = self.changed(case["source"]), self.changed(case["human"])
        own, theirs = (list(filter(TEST_FILE.search, paths)) for paths in (source, human))
        if not (own and theirs and any(path.endswith(".py") and not path.startswith("test") for path in source)):
            return {"left out": "it does not change both Python code and tests"}
        self.check_out(case["human"])
        if sum((self.folder / path).read_text().count("def test") for path in theirs) > MOST_TESTS:
            return {"left out": "its test files are large"}
        expected, failures = self.passing(theirs)
        if len(expected) <= 9 * failures:
            return {"left out": "its tests do not run here"}
        result: dict[str, Any] = {}
        fails = {case["human_tree"]: list[str]()}  # by tree
        for resolve in ("auto", "verified"):
            pick, cpu, seconds = self.pick(case, resolve, own)
            result[resolve] = {"committed": pick["state"] == "resolved", "cpu": cpu, "seconds": seconds}
            result[resolve]["rules"] = [conflict["resolution"] for conflict in pick["conflicts"]]
            result[resolve]["why not"] = [
                each["message"] for each in pick["warnings"] if each["kind"] == "not-verified"
            ]
            if pick["state"] == "resolved":
                self.git("checkout", case["human"], "--", *(path for path in human if path.startswith("test")))
                if (tree := self.git("write-tree")[0]) not in fails:
                    fails[tree] = sorted(expected - self.passing(theirs)[0])
                result[resolve]["fails"] = fails[tree]
        return result


def main(cases: str, clone: str, python: str, setup: str = ":") -> None:
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(Path(folder), Path(clone).absolute(), python, setup)
        for case in map(json.loads, Path(cases).read_text().splitlines()):
            print(json.dumps({"source": case["source"], **replay.measure(case)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
