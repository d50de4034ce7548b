"""Builds a demo's sample repository, and runs the real commands in it."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from backport_evidence.errors import BackportError, ExitCode
from backport_validators.system.git import LOCATING_VARIABLES, Git

RELEASE = "release/1.0"
# The user's own git settings, such as signing and hooks, have no place in a sample.
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Demo" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "demo@example.com" for role in ("AUTHOR", "COMMITTER")},
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
}


class SampleRepo(NamedTuple):
    folder: Path
    narrate: Callable[[str], None]
    show_command: Callable[[str], None]

    def start_history(self, files: Mapping[str, str], configuration: str = "") -> None:
        """Makes the first commit and cuts the release. The configuration names this Python, so it is untracked."""
        self._git("init", "--initial-branch=main")
        self.commit("Start the service", {**files, ".gitignore": "__pycache__/\nbackport.toml\n"})
        self._git("branch", RELEASE)
        python = f"python = {json.dumps(sys.executable, ensure_ascii=False)}\n"
        (self.folder / "backport.toml").write_text(python + configuration, encoding="utf-8")

    def add(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text, encoding="utf-8")
        self._git("add", "--", *files)

    def commit(self, subject: str, files: Mapping[str, str]) -> None:
        self.add(files)
        self._git("commit", "--message", subject)

    def backport(self, *arguments: str, expect: ExitCode = ExitCode.OK) -> None:
        """Shows and runs a command, which prints straight to the terminal, and checks its exit code."""
        self.show_command(shlex.join(["backport", *arguments]))
        code = self._run(*arguments, stdout=None).returncode
        if code != expect:
            raise _off_script(f"`backport {arguments[0]}` exited with {code}, not {expect:d}")

    def require_verdicts(self, expected: Mapping[str, str]) -> None:
        findings = json.loads(self._run("report", "--json", stdout=subprocess.PIPE).stdout)["findings"]
        verdicts = {finding["id"]: finding["verdict"] for finding in findings}
        for name, verdict in expected.items():
            if verdicts.get(name) != verdict:
                raise _off_script(f"{name} is {verdicts.get(name)}, not {verdict}")

    def _run(self, *arguments: str, stdout: int | None) -> subprocess.CompletedProcess[bytes]:
        env = {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES} | _VARIABLES
        command = [sys.executable, "-m", "backport", *arguments]
        return subprocess.run(command, cwd=self.folder, env=env, stdout=stdout, check=False)

    def _git(self, *arguments: str) -> None:
        Git(self.folder).run(*arguments, env=_VARIABLES)


def _off_script(what: str) -> BackportError:
    return BackportError(f"The demo did not go as scripted: {what}.", hint="Please report it, with the output above.")
