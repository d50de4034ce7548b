"""Tells whether a command failed on base merely for want of something that the series adds."""

import re
from collections.abc import Iterator
from posixpath import basename, normpath

from backport_validators.python.project_layout import folders_of
from backport_validators.workspace.workspace import Workspace

_WORD = re.compile(r"[\w./+@-]+")
_NO_FILE = re.compile(r"^.*(?:no such file|not found|can(?:not|'t) (?:open|find|access)|does not exist).*", re.I | re.M)
_NO_MODULE = re.compile(r"No module named '?([\w.]+)")
_NO_NAME = re.compile(r"cannot import name '(\w+)' from '([\w.]+)'")
_NO_TEST = re.compile(r"^ERROR: not found: |^=* ?\d+ deselected in ", re.MULTILINE)


def lacking(base: Workspace, command: str, output: str) -> str | None:
    return next(_lacking(base, command, output), None)


def _lacking(base: Workspace, command: str, output: str) -> Iterator[str]:
    written, layout = base.project.change.written, base.project.layouts["head"]
    places = dict.fromkeys(place for path in written for place in (path, *folders_of(path)))
    absent = [place for place in places if not (base.root / place).exists()]
    named = {normpath(word) for word in _WORD.findall(command)}
    missed = {basename(word.rstrip("./")) for line in _NO_FILE.findall(output) for word in _WORD.findall(line)}
    yield from (place for place in absent if place in named or basename(place) in missed)
    changed = {name: path for path in written if path.endswith(".py") for name in layout.module_names(path)}
    names = _NO_NAME.findall(output)
    for module in (*_NO_MODULE.findall(output), *(f"{module}.{name}" for name, module in names)):
        yield from (path for name, path in changed.items() if path in absent and f"{name}.".startswith(f"{module}."))
    yield from (f"{module}.{name}" for name, module in names if module in changed)
    if _NO_TEST.search(output):
        yield "the test that the command names"
