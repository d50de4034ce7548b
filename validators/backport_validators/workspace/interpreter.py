"""The project's Python, and the machine that it runs on."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from backport_evidence.errors import RefusedError
from backport_validators.system.hardware import query

INJECTED = Path(__file__).parents[1] / "injected"


class Interpreter(NamedTuple):
    executable: Path
    version: tuple[int, ...]
    packages: dict[str, str]


def find_interpreter(configured: str | None, checkout: Path) -> Interpreter:
    if configured is not None:
        path = str(checkout / os.path.expanduser(configured)) if "/" in configured else configured
        interpreter = _describe(path, checkout)
        if interpreter is None:
            raise RefusedError(
                f"The configured python, '{configured}', cannot be run.",
                hint="Create that environment, or correct `python`. A path is relative to the checkout.",
            )
        return interpreter
    folders = [os.environ.get("VIRTUAL_ENV"), str(checkout / ".venv"), os.environ.get("CONDA_PREFIX")]
    for folder in filter(None, folders):
        if interpreter := _describe(f"{folder}/bin/python", checkout):
            return interpreter
    # With no environment in sight, the one that holds backport is a better guess than a bare system Python.
    interpreter = _describe("python3", checkout)
    if interpreter is None or "pytest" not in interpreter.packages:
        return find_interpreter(sys.executable, checkout)
    return interpreter


def _describe(executable: str, checkout: Path) -> Interpreter | None:
    output = query([executable, str(INJECTED / "describe_interpreter.py")], checkout)
    try:
        facts = json.loads(output.splitlines()[-1])
        return Interpreter(Path(facts["executable"]), tuple(facts["version"]), facts["packages"])
    except (IndexError, ValueError, TypeError, KeyError):
        return None
