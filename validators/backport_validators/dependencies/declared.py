"""Finds all that a commit declares, and what a series changes in that."""

import configparser
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from posixpath import basename

from packaging.utils import canonicalize_name

from backport_validators.dependencies import lock_files, project_files
from backport_validators.dependencies.declarations import Declaration, DependencyFile, Role
from backport_validators.dependencies.requirements_files import read_requirements
from backport_validators.system.git_trees import Change, Tree

_Reader = Callable[[DependencyFile, str], None]
_READERS: dict[str, _Reader] = {
    r"pyproject\.toml": project_files.read_pyproject,
    r"setup\.cfg": project_files.read_setup_cfg,
    r"setup\.py": project_files.read_setup_py,
    r"(?:uv|poetry|pdm)\.lock|pylock\.(?:[^/.]+\.)?toml": lock_files.read_toml_lock,
    r"Pipfile\.lock": lock_files.read_pipfile_lock,
    r"(?:[^/]*(?:requirements|constraints)[^/]*|requirements/(?!(?:.*/)?README).+)\.(?:txt|in)": read_requirements,
}
_DEPENDENCY_FILE = re.compile(rf"(?:^|/)(?:{'|'.join(_READERS)})$")
_SUFFIXES = (".txt", ".in", ".pip", ".toml", ".lock", "setup.cfg", "setup.py")
_NOT_THE_PROJECTS = re.compile(
    r"(?:^|/)(?:(?:tests?|testing)/(?!requirements/)[^/]+|testdata|fixtures|_?vendor(?:ed)?|third_?party|node_modules"
    r"|templates?|changes|changelog(?:\.d)?|news)/|\{\{",
    re.IGNORECASE,
)


class Declared:
    """The dependency files of one commit."""

    def __init__(self, tree: Tree) -> None:
        self.files: dict[str, DependencyFile] = {}
        named = (path for path in tree.files if path.endswith(_SUFFIXES) and _DEPENDENCY_FILE.search(path))
        waiting = {path for path in named if not _NOT_THE_PROJECTS.search(path)}
        while contents := tree.read(sorted(waiting)):
            self.files |= {path: _read(path, content) for path, content in contents.items()}
            waiting = {include.path for path in contents for include in self.files[path].includes} - self.files.keys()
        self.faults = {path: list(file.faults) for path, file in self.files.items()}
        for path, file in self.files.items():
            lacking = (include.path for include in file.includes if include.path not in tree.files)
            self.faults[path] += [f"it includes {other}, which does not exist" for other in lacking]
        self.projects = {canonicalize_name(file.project) for file in self.files.values()}
        found = (declaration for path in self.files for declaration in self._with_includes(path, None, {path}))
        self.declarations = list(dict.fromkeys(found))

    def _with_includes(self, path: str, role: Role | None, seen: set[str]) -> Iterator[Declaration]:
        """Yields a file's declarations. What a required file includes is required, whatever its own name says."""
        file = self.files[path]
        is_compiled = path.endswith(".txt") and f"{path.removesuffix('.txt')}.in" in self.files
        for declaration in file.declarations:
            own = role or declaration.role
            if is_compiled:
                yield declaration._replace(role=own if own is Role.TOOLING else Role.PIN, locked=True)
            else:
                yield declaration._replace(role=own)
        for include in file.includes:
            passed_on = Role.PIN if Role.PIN in (role, include.role) else role or include.role
            if passed_on in (Role.REQUIRED, Role.PIN) and include.path in self.files.keys() - seen:
                yield from self._with_includes(include.path, passed_on, {*seen, include.path})


class DependencyChanges:
    """The declarations that differ between base and head. One that only moves to another file does not."""

    def __init__(self, base: Declared, head: Declared) -> None:
        self.base, self.head = base, head
        self._unreadable = {path for side in (base, head) for path, file in side.files.items() if not file.readable}
        self._kept = set(map(_identity, base.declarations)) & set(map(_identity, head.declarations))
        before, after = self._texts(base), self._texts(head)
        self._changed = {key for key in {*before, *after} if before[key] != after[key]}

    def among(self, declared: Declared) -> list[Declaration]:
        """Returns what base, head or a commit between them has in the places that the series changes."""
        changed = (each for each in declared.declarations if (each.name, each.role) in self._changed)
        return [each for each in changed if _identity(each) not in self._kept and each.path not in self._unreadable]

    def _texts(self, declared: Declared) -> dict[tuple[str, Role], set[str]]:
        texts = defaultdict(set)
        for declaration in declared.declarations:
            if declaration.path not in self._unreadable:
                texts[declaration.name, declaration.role].add(declaration.text)
        return texts


def dependency_changes(change: Change) -> DependencyChanges | None:
    """Returns None, without reading anything, if no changed file can be about dependencies."""
    if not any(path.endswith(_SUFFIXES) for path in change.paths):
        return None
    return DependencyChanges(Declared(change.base), Declared(change.head))


def _identity(declaration: Declaration) -> tuple[str, Role, str]:
    return declaration.text, declaration.role, declaration.place


@lru_cache(maxsize=256)  # Most files are the same on both sides, and a lock file takes long to parse.
def _read(path: str, content: bytes) -> DependencyFile:
    file = DependencyFile(path)
    reader = next((read for name, read in _READERS.items() if re.fullmatch(name, basename(path))), read_requirements)
    try:
        reader(file, content.decode(json.detect_encoding(content), errors="replace"))
    except (ValueError, configparser.Error, RecursionError) as error:
        return DependencyFile(path, faults=[" ".join(str(error).split())], readable=False)
    except (TypeError, AttributeError, KeyError) as error:
        return DependencyFile(path, faults=[f"an entry is missing or has the wrong type ({error})"], readable=False)
    return file
