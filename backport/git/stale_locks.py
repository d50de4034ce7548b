"""Removes the lock files that git left when it was killed along with one of our commands."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from backport_evidence.errors import RefusedError
from backport_validators.system.git import Git

_PATIENCE = 5.0  # for a git that has outlived the command
_CLOCK_SLACK = 2.0
_LOCKS = (
    "*.lock",
    "packed-refs.new",
    "refs/**/*.lock",
    "reftable/*.lock",
    "worktrees/*/*.lock",
    "worktrees/*/reftable/*.lock",
)


def remove_stale_locks(git: Git, common_dir: Path, since: float) -> None:
    """Removes the locks made `since` that command began. Refuses if a git that may own one is still at work."""
    listing = git.attempt("worktree", "list", "--porcelain", "-z").text.split("\0")
    folders = [common_dir, *(Path(line.removeprefix("worktree ")) for line in listing if line.startswith("worktree "))]
    found = _find_locks(common_dir, since)  # Any other lock may have a living owner.
    deadline = time.monotonic() + _PATIENCE
    while _is_git_at_work(folders, since):
        if time.monotonic() > deadline:
            if _find_locks(common_dir, since):
                raise RefusedError("A git command is still at work in this repository.", hint="Wait for it to end.")
            return
        time.sleep(0.05)
    for file, _ in found & _find_locks(common_dir, since):
        file.unlink(missing_ok=True)


def _find_locks(common_dir: Path, since: float) -> set[tuple[Path, int]]:
    """Returns the lock files with their times, which tell each from a newer one of its name."""
    locks = set()
    for pattern in _LOCKS:
        for file in common_dir.glob(pattern):
            with suppress(FileNotFoundError):
                if (status := file.stat()).st_mtime >= since:
                    locks.add((file, status.st_mtime_ns))
    return locks


def _is_git_at_work(folders: Sequence[Path], since: float) -> bool:
    """Returns whether a git that began `since` runs in one of the folders. git works from the top of its checkout."""
    above = psutil.Process().parents()  # A git that runs us as an alias is waiting, not working.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "git" and process.create_time() >= since - _CLOCK_SLACK and process not in above:
                folder = Path(process.cwd())
                if any(map(folder.is_relative_to, folders)):
                    return True
    return False
