"""Sets up .venv, then runs the demo or every check of this project. It needs only Python and git.

usage: python3 tools/dev.py demo [--ml] | test [PYTEST ARGUMENTS]
"""

from __future__ import annotations

import hashlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
OLDEST_PYTHON = (3, 11)


def run(*command: str) -> None:
    code = subprocess.run(command, cwd=ROOT, check=False).returncode
    if code:
        sys.exit(code)


def tool(name: str, *arguments: str) -> None:
    print("$", name, *arguments, flush=True)
    run(str(VENV / "bin" / name), *arguments)


def install(requirement: str) -> None:
    """Installs again only when the project's metadata or place has changed."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + f"{ROOT} {requirement}".encode()).hexdigest()
    stamp = VENV / f"installed-{digest[:16]}"
    if stamp.exists():
        return
    if not (VENV / "bin" / "pip").exists():
        run(sys.executable, "-m", "venv", str(VENV))
    tool("python", "-m", "pip", "install", "--quiet", "--editable", requirement)
    stamp.touch()


def main(arguments: list[str]) -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("backport needs Python 3.11 or later. Run this with a newer Python, such as python3.12.")
    if arguments[:1] == ["demo"]:
        install(".[ml]" if "--ml" in arguments else ".")
        tool("backport", *arguments)
    elif arguments[:1] == ["test"]:
        install(".[dev]")
        tool("ruff", "check", ".")
        tool("ruff", "format", "--check", ".")
        tool("mypy")
        tool("lint-imports")
        tool("pytest", "--numprocesses=auto", *arguments[1:])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
