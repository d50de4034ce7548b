"""Gives a fork what a new Python process would have: its output, directory, variables, path and seeds."""

from __future__ import annotations

import importlib
import os
import sys
import weakref
from pathlib import PosixPath
from typing import Any

import sitecustomize  # type: ignore[import-not-found]
from backport_import_watch import namespace_of  # type: ignore[import-not-found]

_STARTING_PATH = list(sys.path)
_FOLDER = os.getcwd()  # the fork server's, which is empty


def globals_with_folder() -> list[tuple[dict[str, Any], str]]:
    """Finds where modules keep the working directory, as rich and transformers do."""
    return [
        (namespace, name)
        for namespace in map(namespace_of, list(sys.modules.values()))
        for name, value in list(namespace.items())
        if type(value) in (str, PosixPath) and _FOLDER in str(value) and namespace is not globals()
    ]


def move_to(root: str, kept: list[tuple[dict[str, Any], str]]) -> None:
    os.chdir(root)
    for namespace, name in kept:
        namespace[name] = type(namespace[name])(str(namespace[name]).replace(_FOLDER, root))
    (os.unlink if os.path.islink(_FOLDER) else os.rmdir)(_FOLDER)
    os.symlink(root, _FOLDER)  # for whatever keeps it in another place than a global


def start_as_python_would(order: dict[str, Any]) -> None:
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    inherited = [entry for entry in _STARTING_PATH if not entry.startswith(_FOLDER)]
    os.environ.clear()
    os.environ.update(order["env"])
    sys.path[:] = dict.fromkeys([*map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)), *inherited])
    importlib.invalidate_caches()
    sitecustomize.instrument()
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.getcwd())
    sys.argv[1:] = order["arguments"]
    disown_finalizers()


def reseed() -> None:
    """Gives numpy and torch a new seed, as Python does for `random`, unless an import has chosen one."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if numpy and numpy.mtrand._rand._bit_generator._seed_seq is not None:
        numpy.seed()
    if torch and torch.default_generator.initial_seed() >= 2**32:
        torch.default_generator.seed()


def disown_finalizers() -> None:
    """Leaves them to the parent, whose next fork needs what they would remove."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
