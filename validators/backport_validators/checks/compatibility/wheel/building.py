"""Builds one side's wheel from a copy of its commit, with the project's own build backend."""

import shutil
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from backport_validators.api.context import CheckContext
from backport_validators.checks.compatibility.wheel.distributions import Distribution
from backport_validators.injected.describe_interpreter import installed_packages
from backport_validators.system.process import Finished

_TIME_LIMIT = 60  # in seconds, for each process, unless the user has asked for the wheel
_OFFLINE = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
_INSIST = "set `wheel = true` in [check.compatibility]"


class WheelError(Exception):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class NotCheckedError(WheelError):
    """This machine, or the time allowed, does not tell whether the wheel is sound."""


class BuildFailedError(WheelError):
    """The backend had all that the project asks for, and failed."""


class Builder:
    """Builds in `folder`, which the caller removes. If the user has `asked`, it may take long and download."""

    def __init__(self, context: CheckContext, distribution: Distribution, folder: Path, *, asked: bool) -> None:
        self.context = context
        self.distribution = distribution
        self.folder = folder
        self.source = folder / "source"
        self._asked = asked

    def build(self) -> Path:
        from build import BuildBackendException, BuildException, ProjectBuilder
        from pyproject_hooks import BuildBackendWarning

        warnings.simplefilter("ignore", BuildBackendWarning)  # The library would repeat them in our terminal.
        if self.distribution.is_native and not self._asked:
            raise NotCheckedError(f"it has native code, which is slow to build. To build it, {_INSIST}.")
        self._copy_commit()
        project, output = self.source / self.distribution.folder, self.folder / "dist"
        try:
            requires = ProjectBuilder(project).build_system_requires
            python, packages = self._choose_python(requires)
            if self._asked and _unmet(requires, packages):
                return self._build_isolated(project, output)
            if missing := _unmet(requires, packages, any_version=True):
                raise _lacking(missing)
            builder = ProjectBuilder(project, python, self._run_hook)
            try:
                return Path(builder.build("wheel", output))
            except BuildBackendException as error:
                if isinstance(error.exception, NotCheckedError):
                    raise error.exception from None
                if self._asked:
                    return self._build_isolated(project, output)
                with suppress(BuildBackendException):
                    requires |= builder.get_requires_for_build("wheel")
                if missing := _unmet(requires, packages):
                    raise _lacking(missing) from None
                is_ours = isinstance(error.exception, WheelError)
                raise error.exception if is_ours else BuildFailedError(str(error)) from None
        except (BuildException, InvalidRequirement, UnicodeDecodeError) as error:
            raise BuildFailedError(f"pyproject.toml cannot be used: {error}") from error

    def run(self, command: Sequence[str], cwd: Path, shown: str, env: Mapping[str, str] | None = None) -> Finished:
        """Runs a command that must not see the worktree's code. It raises if that takes too long."""
        executor = copy(self.context.executor)
        executor.timeout = executor.timeout if self._asked else min(executor.timeout, _TIME_LIMIT)
        elsewhere = ["/bin/sh", "-c", 'unset PYTHONPATH && cd "$0" && exec "$@"', str(cwd), *command]
        env = {"PYTHONDONTWRITEBYTECODE": "1", **({} if self._asked else _OFFLINE), **(env or {})}
        folder = self.context.new_folder()
        finished = executor.run(self.context.workspace, elsewhere, folder, shown=shown, env=env, read_only=True)
        if finished.exit_code is None or finished.exit_code < 0:
            advice = "Raise the check's `timeout`." if self._asked else f"To allow it the check's `timeout`, {_INSIST}."
            raise NotCheckedError(f"`{shown}` {finished.ending}. {advice}", finished.tail())
        return finished

    def _copy_commit(self) -> None:
        git, index = self.context.workspace.git, {"GIT_INDEX_FILE": str(self.folder / "index")}
        self.source.mkdir(parents=True)
        git.run("read-tree", self.distribution.layout.tree.commit, env=index)
        git.run("checkout-index", "--all", f"--prefix={self.source}/", env=index)
        # With this link to the repository, setuptools_scm and hatch-vcs find the tags and the tracked files.
        shutil.copyfile(self.context.root / ".git", self.source / ".git")

    def _choose_python(self, requires: set[str]) -> tuple[str, dict[str, str]]:
        theirs = self.context.project.interpreter
        return min(
            [(str(theirs.executable), theirs.packages), (sys.executable, installed_packages())],
            key=lambda each: (len(_unmet(requires, each[1], any_version=True)), len(_unmet(requires, each[1]))),
        )

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        finished = self.run(cmd, Path(cwd or self.source), f"the build backend's {cmd[2]}", extra_environ)
        if finished.exit_code:
            raise BuildFailedError(f"its build backend {finished.ending}", finished.tail())

    def _build_isolated(self, project: Path, output: Path) -> Path:
        command = [sys.executable, "-P", "-m", "build", "--wheel", "--outdir", str(output)]
        finished = self.run(command, project, "python -m build --wheel")
        if not finished.exit_code:
            return next(output.glob("*.whl"))
        if "Backend subprocess exited" in finished.tail():
            raise BuildFailedError("its build backend failed", finished.tail())
        reason = "its build backend could not be installed. Install it in the project's environment."
        raise NotCheckedError(reason, finished.tail())


def _lacking(missing: list[str]) -> NotCheckedError:
    return NotCheckedError(
        f"its build needs {', '.join(missing)}. Install that in the project's environment, "
        f"or {_INSIST} to have it downloaded."
    )


def _unmet(requires: Iterable[str], packages: Mapping[str, str], *, any_version: bool = False) -> list[str]:
    wanted = {canonicalize_name(each.name): each for each in map(Requirement, requires) if _applies(each)}
    if "setuptools" in wanted:  # It needs `wheel` before version 70.1, whatever the project says, and not since.
        wanted.pop(canonicalize_name("wheel"), None)
        if "setuptools" in packages and Requirement("setuptools<70.1").specifier.contains(packages["setuptools"]):
            wanted[canonicalize_name("wheel")] = Requirement("wheel")
    return sorted(
        str(each)
        for name, each in wanted.items()
        if name not in packages or not (any_version or each.specifier.contains(packages[name], prereleases=True))
    )


def _applies(requirement: Requirement) -> bool:
    return requirement.marker is None or requirement.marker.evaluate()
