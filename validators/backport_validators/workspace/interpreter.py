"""Finds the project's Python, and asks it for its version and packages."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

from backport_evidence.errors import RefusedError
from backport_validators.dependencies.installed import Installed
from backport_validators.system.hardware import query

INJECTED = Path(__file__).parents[1] / "injected"
_log = logging.getLogger(__name__)


class Interpreter(NamedTuple):
    executable: Path
    version: tuple[int, ...]
    packages: dict[str, str]
    path: list[str]  # where it imports from
    markers: dict[str, str]

    def installed(self, *overlays: Path) -> Installed:
        return Installed([*map(str, overlays), *self.path], self.markers)


def find_interpreter(configured: str | None, checkout: Path) -> Interpreter:
    interpreter, reason = _choose(configured, checkout)
    if interpreter is None:
        raise RefusedError(
            f"The configured python, '{sys.executable if configured is None else configured}', cannot be run.",
            hint="Create that environment, or correct `python`. A path is relative to the checkout.",
        )
    _log.debug("the project's interpreter is %s, since %s", interpreter.executable, reason)
    return interpreter


def _choose(configured: str | None, checkout: Path) -> tuple[Interpreter | None, str]:
    if configured is not None:
        path = str(checkout / os.path.expanduser(configured)) if "/" in configured else configured
        return _describe(path, checkout), "`python` names it"
    for folder in (os.environ.get("VIRTUAL_ENV"), checkout / ".venv", os.environ.get("CONDA_PREFIX")):
        if folder and (interpreter := _describe(f"{folder}/bin/python", checkout)):
            return interpreter, "it is the first that runs of $VIRTUAL_ENV, .venv and $CONDA_PREFIX"
    # With no environment in sight, the one that holds backport is a better guess than a bare system Python.
    if (interpreter := _describe("python3", checkout)) and "pytest" in interpreter.packages:
        return interpreter, "no environment was found, and python3 has pytest"
    return _describe(sys.executable, checkout), "no environment was found, and python3 lacks pytest"


def _describe(executable: str, checkout: Path) -> Interpreter | None:
    output = query([executable, str(INJECTED / "describe_interpreter.py")], checkout)
    try:
        facts = json.loads(output.splitlines()[-1])
        executable, version = facts["executable"], tuple(facts["version"])
        return Interpreter(Path(executable), version, facts["packages"], facts["path"], facts["markers"])
    except (IndexError, ValueError, TypeError, KeyError):
        return None
