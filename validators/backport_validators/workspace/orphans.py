"""Finds the processes of a pair of worktrees that outlived their check, as they do when backport itself is killed."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

_LEADERS = "leaders"
_PATIENCE = 10.0


def mark_of(folder: Path) -> str:
    """Returns the name of a variable that every process of the worktrees in `folder` has."""
    return f"BACKPORT_SIDES_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"


def note_leader(folder: Path, process: psutil.Process) -> None:
    """Records a process that we started, because a server that sets its title loses the mark."""
    with suppress(OSError, psutil.Error), (folder / _LEADERS).open("a") as leaders:
        leaders.write(f"{_identity(process)}\n")


def find_orphans(folder: Path) -> set[psutil.Process]:
    mark, leaders, orphans = mark_of(folder), [], set()
    with suppress(OSError):
        leaders = (folder / _LEADERS).read_text().splitlines()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            alive = process.status() != psutil.STATUS_ZOMBIE
            if alive and (_identity(process) in leaders or mark in process.environ()):
                orphans.update([process, *process.children(recursive=True)])
    return orphans


def end_orphans(folder: Path) -> None:
    """Kills orphans until none is found, since one may start another meanwhile."""
    deadline = time.monotonic() + _PATIENCE
    while (orphans := find_orphans(folder)) and time.monotonic() < deadline:
        for process in orphans:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _identity(process: psutil.Process) -> str:
    return f"{process.pid} {process.create_time()}"
