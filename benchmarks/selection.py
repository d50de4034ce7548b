"""Scores test selection and pytest-testmon on the breaking changes that mutants.py has stored, or times selection.

Scoring runs each project's suite once, for the trace that it keeps in the store:
do that where only loopback is reachable.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from backport.validating.trace_files import read_traces
from backport_evidence.model.ids import file_of
from backport_evidence.text import first_few
from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import affected_tests
from backport_validators.selection.tracing.changed_functions import unaffected_tests
from backport_validators.selection.tracing.traces import Trace
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from benchmarks.mutants import EVERY_TEST, broken_files

TRACED = """
python = "{python}"
check.static.enabled = false
check.tests = {{ kind = "pytest", select = "traced", blame = false }}
"""
FIGURES = "{:.1f} s of CPU, {:.0f} MB, {:.1%} of the test files."
TIMED = """
import os, pathlib, resource, sys
from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import affected_tests
from backport_validators.system.git_trees import Change
from backport_validators.system.git import Git
started = sum(os.times()[:4])
change = Change(Git(pathlib.Path(sys.argv[1])), *sys.argv[2:])
layout = Layout(change.head)
tests = affected_tests(change, layout).tests
share = len(tests) / sum(map(layout.is_test, change.head.files))
print(sum(os.times()[:4]) - started, resource.getrusage(0).ru_maxrss / 1024, share, *tests[:5])
"""


class Score(NamedTuple):
    caught: bool
    share: float  # of the suite's time
    until_failure: float  # the share that has run when the first failing test ends


def clone(source: Path, folder: str, *options: str) -> Git:
    Git(Path(folder)).run("clone", "--shared", *options, str(source.resolve()), ".")
    return Git(Path(folder), ["user.name=Benchmark", "user.email=benchmark@example.com"])


def score(chosen: list[str], failing: set[str], seconds: dict[str, float]) -> Score:
    total = sum(seconds.values())
    shares = [seconds.get(each, 0) / total for each in chosen]
    first = next((index for index, each in enumerate(chosen) if each in failing or EVERY_TEST in failing), None)
    return Score(first is not None, sum(shares), 1 if first is None else sum(shares[: first + 1]))


def take_trace(git: Git, python: Path, store: Path) -> Trace:
    """Runs the whole suite, unless the store has its trace already."""
    file = store.absolute() / "trace.json"
    if not file.exists():
        (git.folder / "backport.toml").write_text(TRACED.format(python=python.absolute()))
        command = ["-m", "backport", "validate", "--base", "HEAD^", "--export-trace", str(file)]
        subprocess.run([sys.executable, *command], cwd=git.folder, capture_output=True)
    return read_traces(file).checks["tests"][0]


def chosen_by_us(change: Change, trace: Trace | None, tests: Collection[str]) -> dict[str, list[str]]:
    """Returns the files that are collected, each followed by those of its tests that run."""
    layout = Layout(change.head)
    by_file = defaultdict(list)
    for test in tests:
        by_file[file_of(test)].append(test)

    def chosen(spared: Collection[str], *, with_lookups: bool) -> list[str]:
        found = affected_tests(change, layout, with_lookups=with_lookups)
        running = {file: [] if file in found.only_imported else by_file[file] for file in found.tests}
        return [each for file, own in running.items() for each in (file, *own) if each not in spared]

    traced = {"traced": chosen(unaffected_tests(trace, change, layout, ()), with_lookups=True)} if trace else {}
    return {"affected": chosen((), with_lookups=False)} | traced


def score_project(checkout: Path, store: Path, python: Path, *, traced: bool) -> dict[str, list[Score]]:
    seconds: dict[str, float] = defaultdict(float)
    for test, _, duration in json.loads((store / "suite.json").read_text()):
        seconds[test] += duration
    scores: dict[str, list[Score]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        git = clone(checkout, folder)
        trace, base = take_trace(git, python, store) if traced else None, git.text("rev-parse", "HEAD")
        for stored in sorted(store.glob("[0-9]*.json")):
            mutant = json.loads(stored.read_text())
            if not (failing := set(mutant["failing"])):
                continue
            git.run("reset", "--hard", base)
            for file, content in broken_files(git.folder, mutant).items():
                file.write_bytes(content)
            git.run("commit", "--all", "--message=Break")
            change = Change(git, base, git.text("rev-parse", "HEAD"))
            for name, chosen in chosen_by_us(change, trace, seconds).items():
                # A test that the suite lacked is in no trace, and runs if its file does.
                signs = {test if test in seconds else file_of(test) for test in failing}
                scores[name].append(score(chosen, signs, seconds))
                if not scores[name][-1].caught:
                    print(f"{name} misses {stored}, which breaks {first_few(sorted(failing), 3)}")
            # Where the suite cannot start, neither can testmon, and that shows the fault too.
            chosen = mutant["testmon"] or [EVERY_TEST] * (EVERY_TEST in failing)
            scores["testmon"].append(score(chosen, failing | set(map(file_of, failing)), seconds))
    return scores


def report(title: str, scores: dict[str, list[Score]]) -> None:
    print(title)
    for name, each in scores.items():
        caught, shares, until = zip(*each, strict=True)
        print(
            f"  {name:14} catches {sum(caught):3} of {len(each)}; of the suite's time, the median change runs "
            f"{statistics.median(shares):4.0%} (mean {statistics.mean(shares):.0%}), "
            f"and {statistics.median(until):.1%} until it fails"
        )


def time_selection(checkout: Path, changes: list[str]) -> None:
    """Selects for each commit or range in a fresh process with no cache, timed from after its imports."""
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        clone(checkout, folder, "--bare")
        for change in changes:
            ends = change.split("..") if ".." in change else [f"{change}^", change]
            shutil.rmtree(Path(folder, "backport"), ignore_errors=True)
            command = [sys.executable, "-c", TIMED, folder, *Git(checkout).text("rev-parse", *ends).split()]
            words = subprocess.check_output(command, text=True).split()
            samples.append([float(word) for word in words[:3]])
            print(change, FIGURES.format(*samples[-1]), "First:", *words[3:], flush=True)
    for name, pick in ("Median", statistics.median), ("Most", max):
        print(f"{name}:", FIGURES.format(*map(pick, zip(*samples, strict=True))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    project = ("CHECKOUT", "STORE", "PYTHON")
    parser.add_argument("--project", nargs=3, type=Path, action="append", default=[], metavar=project)
    parser.add_argument("--no-trace", action="store_true", help="score only `affected` and testmon")
    parser.add_argument("--time", nargs="+", metavar=("CHECKOUT", "COMMIT"), help="a commit, or BASE..HEAD")
    options = parser.parse_args()
    pooled: dict[str, list[Score]] = {}
    for checkout, store, python in options.project:
        scores = score_project(checkout, store, python, traced=not options.no_trace)
        report(store.name, scores)
        pooled = {name: pooled.get(name, []) + each for name, each in scores.items()}
    if len(options.project) > 1:
        report("together", pooled)
    if options.time:
        time_selection(Path(options.time[0]), options.time[1:])


if __name__ == "__main__":
    main()
