"""The temporary folders that hold a run's worktrees, and the removal of those that a killed run left."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backport_validators.git import Git
from backport_validators.strays import end_strays

_PREFIX = "backport-sides-"
_OWNER = "owner.lock"
_SIDES = ("base", "head")
_SECONDS_TO_CLAIM = 60


@contextmanager
def side_folder(checkout: Git) -> Iterator[Path]:
    """It is outside the checkout: under it, pytest and linters would find the checkout's own settings."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    with (folder / _OWNER).open("w") as owner:
        fcntl.flock(owner, fcntl.LOCK_EX)
        try:
            yield folder
        finally:
            remove_folder(checkout, folder)


def abandoned_folders(checkout: Git) -> list[Path]:
    """Those of other clones too: a node of a cluster makes a new clone for each task."""
    with taking_turns(checkout):
        listed = [path.parent for path in worktrees(checkout) if is_side(path)]
    known = {folder.resolve() for folder in (*listed, *Path(tempfile.gettempdir()).glob(f"{_PREFIX}{'?' * 8}"))}
    return sorted(folder for folder in known if folder.name.startswith(_PREFIX) and _is_abandoned(folder))


def remove_folder(checkout: Git, folder: Path) -> None:
    end_strays(folder)
    with taking_turns(checkout):
        shutil.rmtree(folder, ignore_errors=True)
        for side in _SIDES:
            checkout.attempt("worktree", "remove", "--force", "--force", str(folder / side))


@contextmanager
def taking_turns(checkout: Git) -> Iterator[None]:
    """git fails when it meets a worktree that another of our processes is making or removing."""
    descriptor = os.open(checkout.folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def worktrees(checkout: Git) -> list[Path]:
    fields = checkout.fields("worktree", "list", "--porcelain", "-z")
    return [Path(field.removeprefix("worktree ")) for field in fields if field.startswith("worktree ")]


def is_side(worktree: Path) -> bool:
    return worktree.parent.name.startswith(_PREFIX) and worktree.name in _SIDES


def _is_abandoned(folder: Path) -> bool:
    try:
        with (folder / _OWNER).open() as owner:
            fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        unclaimed = not any((folder / side).exists() for side in _SIDES)
    except FileNotFoundError:
        # Its removal was cut short, or else it has only just been made.
        unclaimed = folder.exists() and not any((folder / side).exists() for side in _SIDES)
    except OSError:
        return False
    with suppress(OSError):
        return not unclaimed or time.time() - folder.stat().st_mtime > _SECONDS_TO_CLAIM
    return False
