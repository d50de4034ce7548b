"""The temporary folders that hold a run's worktrees, and the removal of those that a killed run left."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backport_validators.system.git import Git
from backport_validators.workspace.orphans import end_orphans

_PREFIX = "backport-sides-"
_OWNER = "owner.lock"
_SIDES = ("base", "head")


@contextmanager
def side_folder(checkout: Git) -> Iterator[Path]:
    """Makes a folder for both worktrees outside the checkout, whose settings pytest and linters would find."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()  # Tools would also skip a path with `.git` in it.
    claim = folder / "claim"
    with claim.open("w") as owner:
        fcntl.flock(owner, fcntl.LOCK_EX)
        claim.rename(folder / _OWNER)  # No other process may find it unlocked.
        try:
            yield folder
        finally:
            remove_folder(checkout, folder)


def abandoned_folders(checkout: Git) -> list[Path]:
    """Returns the folders that killed runs left. Other clones' count too, since each Ray task makes a new clone."""
    with worktree_lock(checkout):
        listed = [path.parent for path in worktrees(checkout) if is_side(path)]
    known = {folder.resolve() for folder in (*listed, *Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"))}
    return sorted(folder for folder in known if folder.name.startswith(_PREFIX) and _is_abandoned(folder))


def remove_folder(checkout: Git, folder: Path) -> None:
    end_orphans(folder)
    with worktree_lock(checkout):
        for side in _SIDES:
            shutil.rmtree(folder / side, ignore_errors=True)
            checkout.attempt("worktree", "remove", "--force", "--force", str(folder / side))
    shutil.rmtree(folder, ignore_errors=True)  # The lock goes last, since it shows that the folder is ours.


@contextmanager
def worktree_lock(checkout: Git) -> Iterator[None]:
    """Locks the checkout, because git fails on a worktree that another of our processes is making or removing."""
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
    with suppress(OSError), (folder / _OWNER).open() as owner:
        fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return not folder.exists()
