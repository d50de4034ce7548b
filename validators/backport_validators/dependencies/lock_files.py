"""Reads the versions in the lock files of uv, Poetry, PDM and Pipenv, and in pylock.toml."""

import json
import tomllib
from typing import Any

from backport_validators.dependencies.declarations import DependencyFile, Role

_LOCAL = {"editable", "virtual", "directory", "path"}


def read_toml_lock(file: DependencyFile, text: str) -> None:
    document = tomllib.loads(text)
    for package in document.get("package", document.get("packages", [])):
        source = package.get("source", {})
        if not _LOCAL.isdisjoint([*package, *source, source.get("type")]):
            continue
        markers = package.get("resolution-markers") or package.get("marker") or package.get("markers") or []
        if isinstance(markers, dict):  # Poetry has one for each group.
            markers = list(markers.values())
        marker = markers if isinstance(markers, str) else " or ".join(f"({each})" for each in markers)
        _add(file, package["name"], _repository(package) or f"=={package.get('version', '')}", marker)


def read_pipfile_lock(file: DependencyFile, text: str) -> None:
    for section, packages in json.loads(text).items():
        for name, package in packages.items() if section != "_meta" else ():
            _add(file, name, _repository(package) or package.get("version", "=="), package.get("markers", ""))


def _add(file: DependencyFile, name: str, wanted: str, marker: str) -> None:
    if wanted != "==":
        # Markers about extras and groups say who wants the package, which is judged by its use.
        condition = f" ; {marker}" if marker and "extra" not in marker and "dependency_groups" not in marker else ""
        file.add(f"{name}{wanted}{condition}", Role.PIN, locked=True)


def _repository(package: dict[str, Any]) -> str:
    """Returns the rest of the requirement for a package that is locked to a commit."""
    source, vcs = package.get("source", {}), package.get("vcs", {})
    if "git" in source:
        url, commit = source["git"].partition("#")[0].partition("?")[0], source["git"].partition("#")[2]
    elif source.get("type") == "git":
        url, commit = source["url"], source.get("resolved_reference")
    else:
        url = package.get("git") or vcs.get("url")
        commit = package.get("revision") or package.get("ref") or vcs.get("commit-id")
    return f" @ git+{url.removeprefix('git+')}@{commit}" if url and commit else ""
