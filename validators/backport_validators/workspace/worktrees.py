"""Makes the worktrees of base and head when they are first needed, and removes them."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from backport_validators.python.project_layout import Layout
from backport_validators.system.env_vars import environment_without_tokens, in_english
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from backport_validators.system.hardware import Hardware
from backport_validators.workspace import built_files, shared_paths
from backport_validators.workspace.executor import Executor, Progress
from backport_validators.workspace.import_guard import CannotCompareError, ImportGuard
from backport_validators.workspace.interpreter import Interpreter
from backport_validators.workspace.overlays import Installer
from backport_validators.workspace.settings import Settings
from backport_validators.workspace.temp_folders import is_side, side_folder, worktree_lock, worktrees
from backport_validators.workspace.unshared_paths import UnsharedPaths
from backport_validators.workspace.workspace import Project, SharedFile, Side, Workspace

# The user's hooks, sparse patterns, line ends and short cuts are for the user's checkout.
# With `core.autocrlf`, a script would fail alike on both sides, and so read as an old failure.
_WORKTREE_SETTINGS = (
    *(f"core.{name}={os.devnull}" for name in ("hooksPath", "attributesFile")),
    *(f"core.{name}=false" for name in ("sparseCheckout", "fsmonitor", "autocrlf", "safecrlf", "ignoreStat")),
    "core.eol=lf",
    "submodule.recurse=false",
)
_log = logging.getLogger(__name__)


class Sides:
    def __init__(
        self, checkout: Git, folder: Path, project: Project, settings: Settings, shared: Mapping[str, SharedFile]
    ) -> None:
        self.project = project
        self.roots = [folder / "base", folder / "head"]
        self.final_head = project.change.head.commit  # which has the tests to lay over another commit
        self._checkout = checkout
        self._folder = folder
        self._settings = settings
        self._shared = shared
        self._workspaces: dict[Side, Workspace] = {}
        self._preparation_faults: dict[Side, str | None] = {}
        self._install_faults: dict[Side, str | None] = {}

    def workspace(self, side: Side) -> Workspace:
        if side not in self._workspaces:
            self._workspaces[side] = self._create(side)
        return self._workspaces[side]

    def runnable_workspace(self, side: Side, executor: Executor) -> Workspace:
        """Returns a workspace with its submodules, and built if the configuration says how."""
        workspace = self.workspace(side)
        if side not in self._preparation_faults:
            self._preparation_faults[side] = self._prepare(workspace, executor)
        if fault := self._preparation_faults[side]:
            raise CannotCompareError(fault)
        return workspace

    def lay_packages(self, side: Side, progress: Progress) -> str | None:
        """Gives a side the packages that it needs and the environment lacks. Returns why it could not."""
        if side not in self._install_faults:
            self._install_faults[side] = self._install(side, progress)
        return self._install_faults[side]

    def overlay_remarks(self) -> Iterator[str]:
        for side, workspace in sorted(self._workspaces.items()):
            if workspace.overlay:
                yield f"Laid over {side}: {workspace.overlay.packages}."

    def _install(self, side: Side, progress: Progress) -> str | None:
        project, needs = self.project, self.project.needs(side)
        if needs.unmet and not project.packages.install:  # Bisection has come to a commit with needs of its own.
            return f"It needs {needs.unmet[0].text}, which takes --install."
        if needs.to_install:
            workspace, cache = self.workspace(side), project.packages.cache
            installer = Installer(project.interpreter, project.variables, cache, workspace.root, progress.announce)
            try:
                workspace.overlay = installer.overlay(needs)
            except CannotCompareError as error:
                return str(error)
        return None

    def unshared_paths(self, text: str) -> list[str]:
        """Returns the entries of `share` that would give head what a failure's text says that it lacks."""
        return self._unshared.named_in(text)

    @contextmanager
    def with_head(self, commit: str, label: str) -> Iterator["Sides"]:
        """Opens new worktrees that compare the same base with another commit."""
        change, settings = self.project.change.up_to(commit), self._settings
        layouts = {**self.project.layouts, "head": Layout(change.head, settings.source)}
        project = self.project._replace(change=change, whole_change=self.project.change, layouts=layouts, steps=())
        with open_sides(self._checkout, project, settings, self._shared) as other:
            other.final_head = self.final_head
            other.workspace("head").label = label
            yield other

    def _create(self, side: Side) -> Workspace:
        root, layout, change = self._folder / side, self.project.layouts[side], self.project.change
        commit = layout.tree.commit
        creator = self._checkout.configured(*_WORKTREE_SETTINGS, "checkout.workers=0")
        with worktree_lock(self._checkout):
            creator.run("worktree", "add", "--quiet", "--detach", str(root), commit)
            checkouts = [path for path in worktrees(self._checkout) if not is_side(path)]
        from_checkout = self._checkout.attempt("diff-tree", "-r", "-z", "--name-only", "HEAD", commit).text.split("\0")
        import_guard = ImportGuard(root, layout, change, checkouts, [*change.paths, *from_checkout])
        workspace = Workspace(side, Git(root, _WORKTREE_SETTINGS), self.project, import_guard)
        workspace.add_shared(self._shared)
        if self._settings.build is None:
            borrowed = list(built_files.borrow(self._ignored, self._checkout.folder, root, layout))
            _log.debug("no `build` is set, so %s borrows the checkout's built files: %s", side, borrowed or "none")
            workspace.add_borrowed(borrowed)
        if self._settings.share:
            self._add_share(workspace)
        return workspace

    def _add_share(self, workspace: Workspace) -> None:
        share, checkout, root = self._settings.share, self._checkout.folder, workspace.root
        paths = shared_paths.ignored_among(share, self._ignored, checkout)
        workspace.add_borrowed(list(shared_paths.copy_ignored(paths, checkout, root)), paths)
        pointers = shared_paths.lfs_files(workspace.git, share)
        workspace.accept_files(list(shared_paths.replace_pointers(pointers, checkout, root)))

    def _prepare(self, workspace: Workspace, executor: Executor) -> str | None:
        """Lays packages, checks out the submodules and runs `build`. Returns what went wrong, if anything did."""
        if fault := self.lay_packages(workspace.side, executor.progress):
            return fault
        if ".gitmodules" in workspace.layout.tree.files:
            result = workspace.git.attempt("submodule", "update", "--init", "--recursive")
            if result.code:
                return f"Its submodules cannot be checked out: {result.reason}"
        if self._settings.build is not None:
            finished = executor.run_shell(workspace, self._settings.build)
            if finished.exit_code != 0:
                return f"`build` {finished.ending}.\n{finished.tail()}"
            workspace.accept_state()
        return None

    @cached_property
    def _unshared(self) -> UnsharedPaths:
        return UnsharedPaths(self._checkout.folder, self._ignored, self.workspace("head").git)

    @cached_property
    def _ignored(self) -> list[str]:
        return built_files.ignored_paths(self._checkout)


def describe_project(change: Change, interpreter: Interpreter, settings: Settings, hardware: Hardware) -> Project:
    variables = in_english(environment_without_tokens()) | settings.env
    variables["PATH"] = os.pathsep.join([str(interpreter.executable.parent), variables.get("PATH", os.defpath)])
    base, head = Layout(change.base, settings.source), Layout(change.head, settings.source)
    return Project(change, {"base": base, "head": head}, interpreter, variables, hardware)


@contextmanager
def open_sides(
    checkout: Git, project: Project, settings: Settings, shared: Mapping[str, SharedFile]
) -> Iterator[Sides]:
    with side_folder(checkout) as folder:
        yield Sides(checkout, folder, project, settings, shared)
