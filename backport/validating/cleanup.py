"""Finds what backport has left behind and no longer needs."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from backport.git.repository import Repository
from backport.record.state import load_state
from backport_evidence.errors import RefusedError
from backport_evidence.model.run import ComparedCommits, PlannedCheck, Run
from backport_evidence.storage import codec
from backport_validators.workspace.orphans import find_orphans
from backport_validators.workspace.temp_folders import abandoned_folders, remove_folder, worktrees


class Leftover(NamedTuple):
    kind: Literal["process", "worktree", "run", "cache"]
    name: str
    remove: Callable[[], object] | None
    size: int = 0
    reason: str = ""  # why it stays, if it has no `remove`


def find_leftovers(repository: Repository) -> list[Leftover]:
    """Returns what can be removed, and what stays with its reason. The caller holds the repository's lock."""
    cache = repository.data / "cache"
    caches = [Leftover("cache", str(cache), partial(shutil.rmtree, cache), _size(cache))] if cache.is_dir() else []
    return [*_left_by_killed_runs(repository), *_pick_worktrees(repository), *_old_runs(repository), *caches]


def _left_by_killed_runs(repository: Repository) -> Iterator[Leftover]:
    for folder in abandoned_folders(repository.git):
        for process in sorted(find_orphans(folder), key=lambda orphan: orphan.pid):
            with suppress(psutil.Error):
                # They end together, with their folder: one that lost its parent might not be found again.
                yield Leftover("process", f"{process.pid} ({process.name()})", lambda: None)
        yield Leftover("worktree", str(folder), partial(remove_folder, repository.git, folder), _size(folder))


def _pick_worktrees(repository: Repository) -> Iterator[Leftover]:
    """Yields the worktrees that we placed ourselves. A folder that `--worktree` named is the user's."""
    for folder in worktrees(repository.git):
        if folder.parent == repository.data / "worktrees":
            reason = _reason_to_keep(repository, folder)
            remove = partial(repository.git.run, "worktree", "remove", "--", str(folder))
            yield Leftover("worktree", str(folder), None if reason else remove, _size(folder), reason)


def _reason_to_keep(repository: Repository, folder: Path) -> str:
    if not (folder / ".git").exists():
        return "its files are gone; `git worktree prune` forgets it"
    there = repository.at(folder)
    branch = there.branch()
    state = load_state(there, branch) if branch else None
    if there.operation() or (state and state.batch):
        return "it holds an unfinished series"
    if branch is None:
        return "it is on no branch"
    if there.git.text("status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=none"):
        return "it holds files that are not committed"
    if (there.git_dir / "locked").exists() or (there.git_dir / "modules").exists():
        return "it is locked, or has submodules"
    return "you are in it" if folder == repository.root else ""


def _old_runs(repository: Repository) -> Iterator[Leftover]:
    folders = [path for path in (repository.data / "runs").glob("*") if path.name.isdecimal() and path.is_dir()]
    in_use = _RunsInUse(repository)
    for folder in sorted(folders, key=lambda path: int(path.name), reverse=True):
        try:
            run = codec.load(folder / "run.json", Run)
        except RefusedError:
            yield Leftover("run", str(folder), None, _size(folder), "this release cannot read it")
            continue
        if run is None or not in_use.needs(run):
            yield Leftover("run", str(folder), partial(_remove_run, folder), _size(folder))


class _RunsInUse:
    """Tells which runs some report still needs. It must be asked newest first, as a report reads them."""

    def __init__(self, repository: Repository) -> None:
        git = repository.git
        lines = git.text("for-each-ref", "--format=%(refname) %(objectname)").split("\n")
        refs = dict(line.split(" ") for line in lines if line)
        listing = git.fields("worktree", "list", "--porcelain", "-z")
        self._tips = {*refs.values(), *(line.removeprefix("HEAD ") for line in listing if line.startswith("HEAD "))}
        self._branches = {ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")}
        self._shown: set[ComparedCommits] = set()
        self._lacking_checks: dict[tuple[str, str], set[PlannedCheck]] = defaultdict(set)

    def needs(self, run: Run) -> bool:
        subject = run.subject
        # The last run of a branch that has moved on is still its evidence, though stale.
        owners = {newer.branch for newer in self._shown}
        is_last = subject.branch not in owners and (not owners or subject.branch in (None, *self._branches))
        shown = subject not in self._shown and (is_last or subject.head in self._tips)
        lacking = self._lacking_checks[subject.base, subject.head]
        if shown:
            self._shown.add(subject)
            lacking.update(run.planned)
        supplied = lacking.intersection(result.check for result in run.results)
        lacking -= supplied
        return shown or bool(supplied)


def _remove_run(folder: Path) -> None:
    (folder / "run.json").unlink(missing_ok=True)  # If this is cut short, no run points to files that are gone.
    shutil.rmtree(folder)


def _size(folder: Path) -> int:
    """Returns the bytes that removing the folder frees. A file that a later run links to does not count."""
    total = 0
    for file in folder.rglob("*"):
        with suppress(OSError):
            facts = file.lstat()
            total += facts.st_size if facts.st_nlink == 1 and not file.is_dir() else 0
    return total
