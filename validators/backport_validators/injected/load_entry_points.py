"""Loads entry points from an unpacked wheel, and writes how each one fared as JSON."""

from __future__ import annotations

import json
import os
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import EntryPoint
from typing import Any


class WheelFinder:
    """Finds the project's modules in the wheel alone. An editable install would supply those that it lacks."""

    def __init__(self, wheel: str, own: list[str]) -> None:
        self.wheel = wheel
        self.own = set(own) - set(getattr(sys, "stdlib_module_names", ()))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.own:
            return None
        spec = PathFinder.find_spec(name, path or [self.wheel])
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def load(target: str, is_script: bool, own: set[str]) -> list[str]:
    try:
        if not callable(EntryPoint("", target, "").load()) and is_script:
            return ["failed", f"{target} cannot be called"]
    except (Exception, SystemExit) as error:
        cause: BaseException | None = error
        while cause and not (isinstance(cause, ImportError) and cause.name):
            cause = cause.__cause__ or cause.__context__
        is_foreign = isinstance(cause, ImportError) and str(cause.name).partition(".")[0] not in own
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        frames = traceback.extract_tb(error.__traceback__)
        shown = [frame for frame in frames if "importlib" not in frame.filename and frame.filename != __file__]
        return ["lacks a dependency" if is_foreign else "failed", summary, "".join(traceback.format_list(shown))]
    return ["loaded"]


def main(request_file: str, result_file: str) -> None:
    with open(request_file) as file:
        request = json.load(file)
    finder = WheelFinder(request["wheel"], request["own"])
    sys.path[0] = finder.wheel
    sys.meta_path.insert(0, finder)
    del sys.argv[1:]
    results = {id: load(target, is_script, finder.own) for id, (target, is_script) in request["targets"].items()}
    with open(result_file, "w") as file:
        file.write(json.dumps(results).replace(f"{finder.wheel}/", ""))
    os._exit(0)  # A module may have started a thread that never ends.


if __name__ == "__main__":
    main(*sys.argv[1:])
