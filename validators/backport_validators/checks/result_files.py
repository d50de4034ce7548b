"""Finds the result files that a command has just written. A file from before the command never counts."""

from pathlib import Path

from backport_validators.api.check import is_project_pattern
from backport_validators.workspace.workspace import Workspace


class ResultFiles:
    """The files of a side that match a check's `results`. Make it right before the command starts."""

    def __init__(self, workspace: Workspace, pattern: str) -> None:
        self._root = workspace.root
        self._pattern = pattern
        for file in self._matching():
            is_tracked = file.relative_to(self._root).as_posix() in workspace.layout.tree.files
            if not is_tracked and file.resolve().is_relative_to(self._root):
                file.unlink()
        self._old = self._matching()  # tracked files, and those behind a link

    def written(self) -> list[Path]:
        return [file for file, changed in self._matching().items() if self._old.get(file) != changed]

    def _matching(self) -> dict[Path, int]:
        """Returns each file with the time of its last change."""
        return {file: file.stat().st_ctime_ns for file in sorted(self._root.glob(self._pattern)) if file.is_file()}


def require_results_pattern(pattern: str, example: str) -> None:
    if not is_project_pattern(pattern):
        raise ValueError(f"results is '{pattern}', but must name files in the project, such as '{example}'")
