"""Gives each check the interpreter and the packages that it asks for, and says what the environment lacks."""

import os
from functools import cache
from pathlib import Path

from backport_evidence.errors import RefusedError
from backport_evidence.text import first_few
from backport_validators.api.check import Check
from backport_validators.config.loader import LoadedConfig
from backport_validators.dependencies.declared import dependency_changes
from backport_validators.engine.cache_key import describe_conditions
from backport_validators.system.disk_cache import digest
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from backport_validators.workspace.interpreter import find_interpreter
from backport_validators.workspace.workspace import Packages, Project
from backport_validators.workspace.worktrees import describe_project


class Environments:
    """Describes the project once for each `python` and `requirements` that its checks have."""

    def __init__(
        self, checkout: Git, change: Change, loaded: LoadedConfig, packages: Packages, python_from: Path | None
    ) -> None:
        self._checkout, self._change, self._loaded, self._python_from = checkout, change, loaded, python_from
        self._packages = packages._replace(changes=dependency_changes(change))
        self._describe = cache(self._describe_anew)
        self.usual = self._describe(None, ())[0]

    def of(self, check: Check) -> tuple[Project, str]:
        """Returns the project as the check sees it, and a digest of all that its results depend on there."""
        try:
            project, conditions = self._describe(*check.environment)
        except RefusedError as error:  # Another machine may have that interpreter, and the other checks can run.
            project, conditions = self.usual._replace(obstacle=f"{error} {error.hint}"), "no interpreter"
        return project, conditions

    def _describe_anew(self, own_python: str | None, requirements: tuple[str, ...]) -> tuple[Project, str]:
        config = self._loaded.config
        python = own_python or config.settings.python
        if python and "/" in python and self._python_from:
            python = str(self._python_from / os.path.expanduser(python))
        interpreter = find_interpreter(python, self._checkout.folder)
        project = describe_project(self._change, interpreter, config.settings, config.hardware)
        project = project._replace(packages=self._packages._replace(requirements=requirements))
        needs = {side: project.needs(side) for side in project.layouts}
        lacking = [[each.text for each in side.to_install] for side in needs.values()]
        found = interpreter.installed().describe
        unmet = [
            f"{side.capitalize()} needs {each.text} ({each.place}), and the environment has {found(each.name)}"
            for side in reversed(needs)
            for each in needs[side].unmet
        ]
        if unmet and not self._packages.install:
            advice = "The series changes a dependency; `backport validate --install` gives each side its own."
            project = project._replace(unmet=f"{advice} {first_few(list(dict.fromkeys(unmet)), 6, '. ')}.")
        conditions = describe_conditions(self._checkout, project, config.settings.share)
        return project, digest(conditions, lacking, self._packages.install) if any(lacking) else conditions


def environment_obstacle(check: Check, project: Project) -> str:
    """Returns why the check cannot run in its environment, or "" if it can."""
    return project.obstacle or (project.unmet if check.runs_project_code else "")
