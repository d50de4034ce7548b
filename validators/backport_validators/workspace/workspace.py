"""One side of a comparison: a real git worktree in which checks run."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from backport_evidence.model.run import SeriesStep
from backport_evidence.model.shards import Shard
from backport_validators.dependencies.declared import DependencyChanges
from backport_validators.dependencies.needs import Needs
from backport_validators.python.project_layout import Layout
from backport_validators.selection.tracing.narrowing import Traces
from backport_validators.system.git import Git, nul_joined
from backport_validators.system.git_trees import Change
from backport_validators.system.hardware import Hardware
from backport_validators.system.process import Process
from backport_validators.workspace.import_guard import ImportGuard
from backport_validators.workspace.interpreter import Interpreter
from backport_validators.workspace.line_log import LineLog
from backport_validators.workspace.overlays import Overlay

Side = Literal["base", "head"]


class SharedFile(NamedTuple):
    """A file that the configuration lays over both sides."""

    content: bytes | Path  # A large one stays on disk.
    executable: bool

    def digest(self) -> bytes:
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).digest()
        with self.content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def in_memory(self) -> "SharedFile":
        return self if isinstance(self.content, bytes) else self._replace(content=self.content.read_bytes())


class Packages(NamedTuple):
    """What decides which packages are laid over the environment."""

    cache: Path = Path()
    install: bool = False  # as with --install
    changes: DependencyChanges | None = None
    requirements: tuple[str, ...] = ()  # a check's own


class Project(NamedTuple):
    """What both sides have in common."""

    change: Change
    layouts: Mapping[Side, Layout]
    interpreter: Interpreter
    variables: Mapping[str, str]
    hardware: Hardware
    shard: Shard = Shard()
    traces: Traces | None = None
    steps: tuple[SeriesStep, ...] = ()  # those whose changed lines are recorded on head
    required_coverage: float | None = None  # as in a Run
    packages: Packages = Packages()
    obstacle: str = ""  # why no check can use this interpreter
    unmet: str = ""  # why the project's code cannot be run in this environment
    # Each PR's description and commit messages, by a label such as "#12". See `Check.reads_descriptions`.
    descriptions: Mapping[str, str] = {}
    whole_change: Change | None = None  # while `change` leads only to a commit that is tried for a cause

    def needs(self, side: Side) -> Needs:
        tree, installed, packages = self.layouts[side].tree, self.interpreter.installed(), self.packages
        return Needs(tree, packages.changes, installed, self.hardware.platform, packages.requirements)


class Workspace:
    def __init__(self, side: Side, git: Git, project: Project, import_guard: ImportGuard) -> None:
        self.side = side
        self.label: str = side
        self.git = git
        self.root = git.folder
        self.project = project
        self.layout = project.layouts[side]
        self.import_guard = import_guard
        self.overlay: Overlay | None = None
        watched = [file for step in project.steps for file in step.files] if side == "head" else []
        self.line_log = LineLog(self.root, watched)
        self.services: list[Process] = []  # the shared servers and pipelines that were started here
        self._clean_state = self.layout.tree.commit  # the tree that `start_clean` goes back to
        self._kept: list[str] = []  # borrowed files, which `start_clean` must not remove
        self._used = False
        self._past_seconds = count(1_000_000_000)

    def overlay_variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that put this side's own packages and their programs before the environment's."""
        if self.overlay is None:
            return {"BACKPORT_OVERLAY": ""}  # A process that times both sides has head's.
        folder = self.overlay.folder
        leading = {"PYTHONPATH": str(folder), "PATH": str(folder / "bin")}
        paths = {name: os.pathsep.join(filter(None, [first, inherited.get(name)])) for name, first in leading.items()}
        return paths | {"BACKPORT_OVERLAY": str(folder)}

    def add_shared(self, files: Mapping[str, SharedFile]) -> None:
        for path, file in files.items():
            place = self.root / path
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            if isinstance(file.content, bytes):
                place.write_bytes(file.content)
            else:
                shutil.copyfile(file.content, place)
            place.chmod(0o755 if file.executable else 0o644)
        self.accept_files(files)

    def accept_files(self, paths: Collection[str]) -> None:
        """Makes these files, as they are now, a part of the state that checks start from."""
        if paths:
            self._git_with_paths(paths, "add", "--force")
            self._clean_state = self.git.text("write-tree")

    def add_borrowed(self, files: Collection[str], within: Collection[str] = ()) -> None:
        """Notes files that came from the checkout. `within` are fewer paths that hold them all."""
        self._kept += within or files
        self.import_guard.note_borrowed(files)

    def accept_state(self) -> None:
        """Makes what is there now, such as a build's output, the state that checks start from."""
        self.git.run("add", "--all")
        self._clean_state = self.git.text("write-tree")

    def rewrites(self) -> bytes:
        """Returns a patch of what a check did to the tracked files."""
        return self.git.run("diff-index", "--patch", "--binary", "--ignore-submodules", self._clean_state).stdout

    def start_clean(self, *, will_write: bool = True) -> None:
        """Undoes what the last process wrote, so that no check sees another's files. A service keeps its new ones."""
        is_serving = any(service.running() for service in self.services)
        if self._used:
            self.git.run("read-tree", "--reset", "-u", self._clean_state)
            if not is_serving:
                self.git.run("clean", "-fdq", *(f"--exclude=/{path}" for path in self._kept))
        self._used = will_write or is_serving

    @contextmanager
    def with_files_of(self, commit: str, paths: Collection[str], owner: Side = "head") -> Iterator[None]:
        """Makes these files as they are in `commit` for the time being, so that a side can run `owner`'s tests."""
        if not paths:
            yield
            return
        self.start_clean()
        before = self._clean_state, self.label
        self._git_with_paths(paths, "checkout", "--no-overlay", commit)
        # Python takes a cached .pyc for current when size and whole seconds match.
        moment = next(self._past_seconds)
        for path in paths:
            with suppress(FileNotFoundError):
                os.utime(self.root / path, (moment, moment), follow_symlinks=False)
        self.git.attempt("update-index", "-q", "--refresh")
        self._clean_state = self.git.text("write-tree")
        self.label += f" with {owner}'s tests"
        self._used = False
        try:
            yield
        finally:
            self._clean_state, self.label = before
            self._used = True

    def _git_with_paths(self, paths: Collection[str], *arguments: str) -> None:
        from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
        self.git.run("--literal-pathspecs", *arguments, *from_input, stdin=nul_joined(paths))
