"""Reads the user's checkout and its commits, and locks it for one command."""

import fcntl
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from backport.git.background import in_background
from backport_evidence.errors import RefusedError
from backport_validators.system.git import Git

T = TypeVar("T")
_COMMIT_FORMAT = "--format=%H%x00%P%x00%an%x00%at%x00%cn %ct%x00%B%x00%T%x00%an <%ae> %ad"


class Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    author: str
    authored: str
    committed: str  # by whom, and when
    message: str
    tree: str
    authorship: str  # the author's name, address and date, as git stores them

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0].strip()


class Repository:
    def __init__(self, folder: Path) -> None:
        places = ("--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
        found = Git(folder).attempt("rev-parse", *places)
        if found.code:
            raise RefusedError(f"This is not a git checkout: {found.reason}", hint="Run backport inside your clone.")
        lines = found.text.split("\n")
        if len(lines) != 3:
            raise RefusedError("This git is too old.", hint="Install git 2.38 or later.")
        self.root, self.git_dir, self.common_dir = map(Path, lines)
        self.git = Git(self.root)
        self.data = self.common_dir / "backport"
        self.seen: dict[str, Commit] = {}  # every commit that `log` has read, by id
        self._caches: dict[type, Any] = {}
        self._started: dict[Hashable, Future[Any]] = {}

    def cache(self, kind: type[T]) -> T:
        """Returns this repository's one instance of a class that keeps facts about commits."""
        instance: T = self._caches.setdefault(kind, kind())
        return instance

    def start_once(self, key: Hashable, task: Callable[[], T]) -> Future[T]:
        """Starts a background task, or returns the one that has that key. Its result must depend on the key alone."""
        if key not in self._started:
            self._started[key] = in_background(task)
        return self._started[key]

    def at(self, worktree: Path) -> "Repository":
        """Returns another checkout of this repository, which shares what has been read and the tasks started."""
        other = Repository(worktree)
        other.seen, other._caches, other._started = self.seen, self._caches, self._started
        return other

    def checkouts(self) -> dict[Path, str]:
        """Returns each worktree that is on a branch, with that branch."""
        listing = self.git.fields("worktree", "list", "--porcelain", "-z")
        return {
            Path(folder.removeprefix("worktree ")): branch.removeprefix("branch refs/heads/")
            for folder, branch in zip(listing, listing[2:], strict=False)
            if folder.startswith("worktree ") and branch.startswith("branch refs/heads/")
        }

    def branch(self) -> str | None:
        return self.git.attempt("symbolic-ref", "--quiet", "HEAD").text.removeprefix("refs/heads/") or None

    def head(self) -> str:
        head = self.git.commit_id("HEAD")
        if head is None:
            raise RefusedError("The current branch has no commit.", hint="Check out a branch that has one.")
        return head

    def log(self, *arguments: str) -> list[Commit]:
        fields = self.git.fields("log", "-z", "--no-notes", "--date=raw", _COMMIT_FORMAT, *arguments, "--")
        width = len(Commit._fields)
        rows = (fields[start : start + width] for start in range(0, len(fields), width))
        commits = [Commit(row[0], tuple(row[1].split()), *row[2:]) for row in rows]
        self.seen.update((commit.id, commit) for commit in commits)
        return commits

    def commit(self, revision: str) -> Commit:
        return self.seen.get(revision) or self.log("--no-walk", revision)[0]

    def signature(self) -> str:
        """Returns the user's name and address."""
        return self.git.text("var", "GIT_COMMITTER_IDENT").rsplit(" ", 2)[0]

    def changed_between(self, before: str, after: str) -> list[str]:
        return self.git.fields("diff-tree", "-r", "-z", "--name-only", before, after)

    def changed_files(self) -> list[str]:
        """Returns the tracked files with uncommitted changes. A submodule that a pick left behind is not one."""
        status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
        return [entry[3:] for entry in self.git.fields(*status)]

    def operation(self) -> str | None:
        """Returns the name of the git command that is waiting to be continued here."""
        signs = {
            "rebase-merge": "rebase",
            "rebase-apply": "rebase",
            "CHERRY_PICK_HEAD": "cherry-pick",
            "MERGE_HEAD": "merge",
            "REVERT_HEAD": "revert",
        }
        refs = ("CHERRY_PICK_HEAD", "REVERT_HEAD") if self.has_reftable else ()

        def exists(sign: str) -> bool:
            return bool(self.git.commit_id(sign)) if sign in refs else (self.git_dir / sign).exists()

        return next((name for sign, name in signs.items() if exists(sign)), None)

    @property
    def has_reftable(self) -> bool:
        """Whether refs and reflogs are in a table that only git can read, rather than in a file each."""
        return (self.common_dir / "reftable").is_dir()

    @cached_property
    def config(self) -> dict[str, str]:
        return {key: value for key, _, value in (entry.partition("\n") for entry in self.git.fields("config", "-lz"))}

    def shallow_commits(self) -> set[str]:
        """Returns the commits whose parents this clone lacks."""
        file = self.common_dir / "shallow"
        return set(file.read_text().split()) if file.exists() else set()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other backport commands out. The system frees the lock when its process dies, however it dies."""
        self.data.mkdir(exist_ok=True)
        with (self.data / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                problem = "Another backport command is running in this repository."
                raise RefusedError(problem, hint="Wait for it to end.") from None
            running = self.data / "running"
            if running.exists():  # The last command was killed or interrupted.
                from backport.git.stale_locks import remove_stale_locks

                remove_stale_locks(self.git, self.common_dir, since=running.stat().st_mtime)
            with suppress(OSError):  # A full disk must not keep anyone from making room.
                running.touch()
            try:
                yield
            except Exception:
                running.unlink(missing_ok=True)
                raise
            running.unlink(missing_ok=True)
