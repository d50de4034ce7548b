"""The project's Python, and the machine that it runs on."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from backport_evidence.errors import RefusedError
from backport_evidence.runs import Environment

STANDALONE = Path(__file__).parent / "standalone"
# Platform, the variable that hides devices, and a command that prints a line for each device.
_ACCELERATORS = (
    ("cuda", "CUDA_VISIBLE_DEVICES", "nvidia-smi --query-gpu=name,driver_version --format=csv,noheader", ","),
    ("rocm", "HIP_VISIBLE_DEVICES", "rocm-smi --showproductname", "card series"),
    ("npu", "ASCEND_RT_VISIBLE_DEVICES", "npu-smi info -l", "npu id"),
    ("xpu", "ZE_AFFINITY_MASK", "xpu-smi discovery", "device name"),
)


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


def describe_environment(interpreter: Interpreter, variables: Mapping[str, str]) -> Environment:
    name, devices = next(_accelerators(variables), ("cpu", ()))
    version = ".".join(map(str, interpreter.version))
    return Environment(version, f"{platform.system()} {platform.machine()}", name, devices, interpreter.packages)


def _describe(executable: str, checkout: Path) -> Interpreter | None:
    output = _output([executable, str(STANDALONE / "describe_interpreter.py")], checkout)
    try:
        facts = json.loads(output.splitlines()[-1])
        return Interpreter(Path(facts["executable"]), tuple(facts["version"]), facts["packages"])
    except (IndexError, ValueError, TypeError, KeyError):
        return None


def _accelerators(variables: Mapping[str, str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, hiding, command, sign in _ACCELERATORS:
        if variables.get(hiding) in ("", "-1") or not shutil.which(command.split()[0]):
            continue
        lines = _output(command.split()).splitlines()
        if devices := tuple(" ".join(line.strip("| ").split()) for line in lines if sign in line.lower()):
            yield name, devices


def _output(command: list[str], cwd: Path | None = None) -> str:
    """The output of a short query, or nothing if it fails."""
    try:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
