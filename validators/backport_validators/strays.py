"""Ends the processes of a pair of worktrees that outlived their check, as they do when backport itself is killed."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import psutil


def mark_of(folder: Path) -> str:
    """The name of a variable that every process of those worktrees has."""
    return f"BACKPORT_SIDES_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"


def end_strays(folder: Path) -> None:
    mark, strays = mark_of(folder), set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if mark in process.environ():
                strays.update([process, *process.children(recursive=True)])  # One that set its title lost the mark.
    for process in strays:
        with suppress(psutil.Error):
            process.kill()
