"""Puts our sitecustomize back on PYTHONPATH after a shell command or a Makefile has replaced that variable.

Without it a process has no import guard and no line recorder, and an editable install leads to the user's checkout.
"""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.workspace import Workspace

_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*t?")
_PYTHON_SCRIPT = re.compile(rb"#!(?:/bin/sh\n'''exec')?.*(?:python|pypy)")  # pip starts a long path through sh.
# It is Python too, for the sake of `coverage run $(which pytest)`.
_WRAPPER = """\
#!/bin/sh
''':'
case "$PYTHONPATH:" in
{site}:*) ;;
*) export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}${{BACKPORT_ROOTS:+:$BACKPORT_ROOTS}}" ;;
esac
exec {quoted} "$@"
'''
import runpy
runpy.run_path({program!r}, run_name="__main__")
"""


def wrapper_variables(workspace: Workspace, inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that make a shell find a wrapper in the place of each Python program of the environment."""
    programs, path = workspace.project.interpreter.executable.parent, inherited.get("PATH", "").split(os.pathsep)
    if str(programs) not in path:
        return {}
    folders = {workspace.root.with_suffix(".bin"): programs}
    roots = [workspace.root / root for root in workspace.layout.roots]
    if workspace.overlay:
        folders[workspace.root.with_suffix(".overlay-bin")] = workspace.overlay.folder / "bin"
        roots.append(workspace.overlay.folder)
    for wrappers, wrapped in folders.items():
        if not wrappers.exists():
            _write_wrappers(wrappers, wrapped)
        path.insert(path.index(str(wrapped)), str(wrappers))
    return {"PATH": os.pathsep.join(path), "BACKPORT_ROOTS": os.pathsep.join(map(str, roots))}


def _write_wrappers(wrappers: Path, programs: Path) -> None:
    wrappers.mkdir()
    for program in filter(_runs_python, programs.glob("*")):
        site, quoted = shlex.quote(str(INJECTED / "site")), shlex.quote(str(program))
        wrapper = wrappers / program.name
        wrapper.write_bytes(os.fsencode(_WRAPPER.format(site=site, quoted=quoted, program=str(program))))
        wrapper.chmod(0o755)


def _runs_python(program: Path) -> bool:
    with suppress(OSError):
        if program.is_file() and os.access(program, os.X_OK):
            with program.open("rb") as file:
                return bool(_INTERPRETER.fullmatch(program.name) or _PYTHON_SCRIPT.match(file.read(512)))
    return False
