"""Runs the `compatibility` check on real backports, and prints each finding with the time and memory that it took.

Each backport is BASE..HEAD, or BASE..HEAD:SOURCE to say which commit it was picked from. With --cost, the command runs
with and without the check, cold and then warm.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any


def git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=clone, check=True, capture_output=True, text=True).stdout.strip()


def commits_of(clone: Path, backport: str) -> tuple[str, str]:
    span, _, source = backport.partition(":")
    base, _, head = span.partition("..")
    if source:
        message = f"{git(clone, 'log', '-1', '--format=%s', head)}\n\n(cherry picked from commit {source})"
        author = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
        head = git(clone, *author, "commit-tree", "-p", base, "-m", message, f"{head}^{{tree}}")
    return base, head


def validate(clone: Path, base: str, head: str, *options: str) -> tuple[Any, float, float]:
    """Returns the run, its seconds, and the peak memory of its largest process in MB."""
    command = ["backport", "validate", "--base", base, "--head", head, "--json", *options]
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        usage = os.wait4(subprocess.Popen(command, cwd=clone, stdout=output, stderr=subprocess.DEVNULL).pid, 0)[2]
        seconds = time.monotonic() - started
        output.seek(0)
        return json.load(output), seconds, usage.ru_maxrss / 1024


def list_findings(clone: Path, backports: list[str]) -> None:
    tally: Counter[str] = Counter()
    for backport in backports:
        run, _, _ = validate(clone, *commits_of(clone, backport), "--only=compatibility", "--fresh")
        findings = [each for each in run["findings"] if each["warning"] or each["verdict"] not in ("passed", "skipped")]
        tally[f"{run['verdict']}{' with a warning' if any(each['warning'] for each in findings) else ''}"] += 1
        for each in findings:
            label = "warning" if each["warning"] else each["verdict"]
            print(f"{backport.partition('..')[2][:8]} {label} {each['id']}: {each['detail']}", flush=True)
    print(dict(tally))


def measure_cost(clone: Path, backport: str) -> None:
    base, head = commits_of(clone, backport)
    for state, options in ("cold", ["--fresh"]), ("warm", []):
        _, both, memory = validate(clone, base, head, "--only=static", "--only=compatibility", *options)
        with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
            print("[check.compatibility]\nenabled = false", file=config, flush=True)
            _, alone, _ = validate(clone, base, head, "--only=static", f"--config={config.name}", *options)
        print(f"{backport}, {state}: {both:.1f} s and {memory:.0f} MB with the check, and {alone:.1f} s without.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("backports", nargs="+")
    parser.add_argument("--cost", action="store_true")
    arguments = parser.parse_args()
    if arguments.cost:
        for one in arguments.backports:
            measure_cost(arguments.clone, one)
    else:
        list_findings(arguments.clone, arguments.backports)
