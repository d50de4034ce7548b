"""Validates a project's real, released fixes with no configuration, to show what a strict verdict costs sound changes.

A fix is a commit in the newest tag's history that has "fix" in its message, and changes both tests and other Python.
With --overhead, it instead times the whole suite on one commit with diff coverage on and off, side by side.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any


def git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=clone, check=True, capture_output=True, text=True).stdout.strip()


def fixes(clone: Path) -> Iterator[str]:
    tag = git(clone, "describe", "--tags", "--abbrev=0")
    for commit in git(clone, "rev-list", "--no-merges", "--regexp-ignore-case", "--grep=fix", tag).split():
        paths = [
            path for path in git(clone, "diff", "--name-only", f"{commit}^", commit).split() if path.endswith(".py")
        ]
        tests = [path for path in paths if "test" in path.partition("/")[0]]
        if tests and len(tests) < len(paths):
            yield commit


def validate(clone: Path, python: Path, commit: str, *options: str) -> Any:
    command = ["backport", "validate", "--base", f"{commit}^", "--head", commit, "--fresh", "--json", *options]
    variables = os.environ | {"VIRTUAL_ENV": str(python.absolute().parents[1])}
    done = subprocess.run(command, cwd=clone, env=variables, check=False, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(f"{commit}: {done.stderr}")
    return json.loads(done.stdout)


def count_verdicts(clone: Path, python: Path, most: int) -> None:
    tally: Counter[str] = Counter()
    for commit in islice(fixes(clone), most):
        run = validate(clone, python, commit)
        blocking = ("regressed", "failed", "inconclusive", "not-run")
        notable = [finding for finding in run["findings"] if finding["warning"] or finding["verdict"] in blocking]
        verdict = run["verdict"] + (
            " with a warning" if run["verdict"] == "passed" and (notable or run["warnings"]) else ""
        )
        tally[verdict] += 1
        print(commit[:8], verdict, *run["warnings"], flush=True)
        for finding in notable[:3]:
            print(f"    {finding['verdict']} {finding['id']}: {finding['detail'][:200]}", flush=True)
    print(dict(tally))


def time_recording(clone: Path, python: Path, commit: str, rounds: int) -> None:
    seconds: dict[str, list[float]] = {"any": [], "off": []}
    with tempfile.TemporaryDirectory() as folder:
        for mode in (mode for _ in range(rounds) for mode in random.sample(list(seconds), 2)):
            config = Path(folder, "backport.toml")
            config.write_text(f'diff-coverage = "{mode}"\n[check.tests]\nkind = "pytest"\nselect = "all"\n')
            run = validate(clone, python, commit, "--config", str(config))
            stored = Path(git(clone, "rev-parse", "--absolute-git-dir"), "backport/runs", run["run"], "run.json")
            seconds[mode].append(json.loads(stored.read_text())["results"][1]["executions"][0]["seconds"])
    on, off = (statistics.median(times) for times in seconds.values())
    print(f"The suite on head: {on:.2f} s with recording, {off:.2f} s without, which is {on / off - 1:+.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("python", type=Path, help="in a virtual environment that can run the project's tests")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--overhead", metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.overhead:
        time_recording(options.clone, options.python, options.overhead, options.rounds)
    else:
        count_verdicts(options.clone, options.python, options.count)
