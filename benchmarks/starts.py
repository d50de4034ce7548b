"""Compares `validate` with the same under --cold, and with the whole suite on both sides. It needs Linux.

Run it in a clone, with the project's environment active. The arguments after `--` go to pytest.
"""

import argparse
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
RUNS = ("suite", "warm", "cold")


def measure(label: str, command: Sequence[str], **how: Any) -> str:
    """Prints the time of the command and of every process that it starts, and returns its output."""
    started, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output: str = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False, **how).stdout
    wall = time.monotonic() - started
    with suppress(ChildProcessError):
        while True:
            os.wait()
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{label}: {cpu:.0f} CPU s, {wall:.0f} s", flush=True)
    return output


def run_suite(commit: str, folder: Path, arguments: Sequence[str]) -> None:
    subprocess.run(["git", "worktree", "add", "--quiet", "--detach", str(folder), commit], check=True)
    try:
        command = ["python", "-m", "pytest", "-q", "--continue-on-collection-errors", *arguments]
        output = measure(f"suite at {commit}", command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)})
        print(" ", *[line for line in output.splitlines() if " passed" in line][-1:], flush=True)
    finally:
        subprocess.run(["git", "worktree", "remove", "--force", str(folder)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head")
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--only", choices=RUNS, action="append")
    options = parser.parse_intermixed_args()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Otherwise the time of orphans would be lost.
    runs, findings = options.only or RUNS, []
    with tempfile.TemporaryDirectory() as folder:
        for commit in (options.base, options.head) if "suite" in runs else ():
            run_suite(commit, Path(folder, "side"), options.arguments)
        config = Path(folder, "backport.toml")
        config.write_text(f'[check.tests]\nkind = "pytest"\nargs = {json.dumps(options.arguments)}\n')
        validate = [sys.executable, "-m", "backport", "validate", "--fresh", "--json", "--config", str(config)]
        validate += ["--base", options.base, "--head", options.head]
        for label, flags in (("warm", []), ("cold", ["--cold"])):
            if label in runs:
                shutil.rmtree(".git/backport/cache", ignore_errors=True)  # --fresh keeps what is known of the sources.
                found = json.loads(measure(label, [*validate, *flags]))["findings"]
                findings.append({(each["check"], each["id"], each["verdict"], each["warning"]) for each in found})
    if len(findings) == 2:
        print(f"{len(findings[0])} findings; those that differ: {sorted(findings[0] ^ findings[1]) or 'none'}")


if __name__ == "__main__":
    main()
