"""Loads a wheel's entry points in the project's interpreter."""

import json
from importlib.metadata import Distribution, EntryPoint
from posixpath import basename, dirname
from typing import Literal, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from backport_evidence.text import count
from backport_validators.checks.compatibility.wheel.building import Builder, NotCheckedError
from backport_validators.checks.compatibility.wheel.contents import Wheel
from backport_validators.workspace.interpreter import INJECTED

_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")


class Loading(NamedTuple):
    outcome: Literal["loaded", "failed", "lacks a dependency"]
    error: str = ""
    traceback: str = ""


def entry_points(wheel: Wheel) -> dict[str, EntryPoint]:
    """Returns the entry points by id. A script's id is its name, and any other's is "group:name"."""
    found = _metadata(wheel).entry_points
    return {each.name if each.group in _SCRIPT_GROUPS else f"{each.group}:{each.name}": each for each in found}


def scripts(wheel: Wheel) -> set[str]:
    files = {basename(member) for member in wheel.members if dirname(member).endswith(".data/scripts")}
    return files | {each.name for each in entry_points(wheel).values() if each.group in _SCRIPT_GROUPS}


def load(builder: Builder, wheel: Wheel) -> dict[str, Loading]:
    if not (found := entry_points(wheel)):
        return {}
    request, result = builder.folder / "request.json", builder.folder / "result.json"
    targets = {id: [each.value, each.group in _SCRIPT_GROUPS] for id, each in found.items()}
    request.write_text(json.dumps({"wheel": str(wheel.folder), "own": _own_names(builder, wheel), "targets": targets}))
    python = str(builder.context.project.interpreter.executable)
    command = [python, str(INJECTED / "load_entry_points.py"), str(request), str(result)]
    finished = builder.run(command, builder.folder, f"load {count(len(found), 'entry point')}")
    if not result.exists():
        reason = f"loading its entry points {finished.ending}. Import their modules by hand to see why."
        raise NotCheckedError(reason, finished.tail())
    return {id: Loading(*facts) for id, facts in json.loads(result.read_text()).items()}


def _metadata(wheel: Wheel) -> Distribution:
    return Distribution.at(next(wheel.folder.glob("*.dist-info")))


def _own_names(builder: Builder, wheel: Wheel) -> list[str]:
    """Returns the top-level modules that must come from the wheel, and not from an editable install or a dependency."""
    names = {each.value.partition(":")[0].partition(".")[0].strip() for each in entry_points(wheel).values()}
    for layout in builder.context.project.layouts.values():
        files = (
            path.removesuffix(".py").removesuffix("/__init__") for path in layout.tree.files if path.endswith(".py")
        )
        names |= {basename(stem) for stem in files if dirname(stem) in layout.roots}
    names |= {dirname(member) for member in wheel.members if member.endswith("/__init__.py") and member.count("/") == 1}
    required = {canonicalize_name(Requirement(each).name) for each in _metadata(wheel).requires or ()}
    required.discard(canonicalize_name(_metadata(wheel).name))
    return sorted(name for name in names if canonicalize_name(name) not in required)
