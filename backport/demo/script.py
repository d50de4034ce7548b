"""Runs the real commands on the sample, and checks that each ends as told."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from backport.demo import sample
from backport_evidence.errors import BackportError, ExitCode
from backport_validators.git import LOCATING_VARIABLES, Git

_EXPECTED = {
    "tests/test_limits.py::test_long_prompt_is_rejected": "fixed",
    "tests/test_sizes.py::test_capital_x": "fixed",
    "tests/test_limits.py::test_blank_prompt_is_rejected": "preexisting",
    "tests/test_limits.py::test_short_prompt_is_kept": "passed",
}


def play(folder: Path, narrate: Callable[[str], None], show_command: Callable[[str], None]) -> None:
    """The commands print straight to the terminal."""
    inherited = {
        name: value for name, value in os.environ.items() if name not in (*LOCATING_VARIABLES, "PYTEST_ADDOPTS")
    }
    env = inherited | sample.VARIABLES | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def backport(*arguments: str, expect: ExitCode = ExitCode.OK, capture: bool = False) -> bytes:
        if not capture:
            show_command(shlex.join(["backport", *arguments]))
        command = [sys.executable, "-m", "backport", *arguments]
        done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE if capture else None, check=False)
        _require(done.returncode == expect, f"`backport {arguments[0]}` exited with {done.returncode}, not {expect:d}")
        return done.stdout

    sample.build_sample(folder)
    narrate(f"1. PRs 12 and 13 fixed main, and {sample.RELEASE} needs them. 12 builds on a PR that the release lacks.")
    backport("cherry-pick", "12", "13", "--onto", sample.RELEASE, expect=ExitCode.CONFLICT)
    narrate("2. Resolve the conflict as a person would: keep the release's signature, and add only the limit.")
    show_command("$EDITOR service/limits.py && git add service/limits.py")
    (folder / "service/limits.py").write_text(sample.with_prompt_limit(sample.LIMITS))
    Git(folder).run("add", "service/limits.py", env=sample.VARIABLES)
    backport("cherry-pick", "--continue", "--note", "The release has no seed argument.")
    narrate("3. Validate. The new tests fail on base, which proves the fixes. One old test was red before we began.")
    backport("validate")
    findings = json.loads(backport("report", "--json", capture=True))["findings"]
    verdicts = {finding["id"]: finding["verdict"] for finding in findings if finding["check"] == "tests"}
    _require(verdicts == _EXPECTED, f"the verdicts were {verdicts}")
    narrate("4. This is the report that `backport publish` would keep on the pull request.")
    backport("report")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise BackportError(
            f"The demo did not go as scripted: {otherwise}.", hint="Please report it, with the output above."
        )
