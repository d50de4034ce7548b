"""Records a cold start's imports of third-party modules, up to the first that could not be made ahead of time."""

from __future__ import annotations

import os
import random
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from json import dumps
from time import monotonic
from typing import Any

from backport_import_watch import (  # type: ignore[import-not-found]
    OWN,
    ImportWatch,
    file_of,
    is_neutral,
    namespace_of,
    strict_warnings,
    variables,
    without_frame,
)

_STATELESS = ("/dev/null", "/dev/urandom", "/dev/random")


def holdings() -> set[str]:
    """Describes what this process holds that a fork would lose, or would share with the next."""
    held = {f"starts the thread {thread.name}" for thread in threading.enumerate()}
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"/proc/self/fd/{descriptor}")) not in _STATELESS:
                held.add(f"keeps {target} open")  # A device that is initialised shows here.
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as children:
        held.update(f"starts the process {pid}" for pid in children.read().split())
    return held


def random_state() -> int:
    return hash(random.getstate()[1])


def loaded_since(before: set[str]) -> dict[str, str]:
    """Returns the file of each module that has been loaded since, apart from the standard library."""
    new = {name: module for name, module in list(sys.modules.items()) if name not in before}
    tops = {name.partition(".")[0] for name in new}
    files = {top: file_of(sys.modules.get(top)) for top in tops}
    neutral = {top for top, file in files.items() if file and is_neutral(os.path.realpath(file))}
    neutral.update(sys.builtin_module_names, ["__mp_main__"])
    return {name: file_of(module) for name, module in new.items() if name.partition(".")[0] not in neutral}


class ImportRecorder(ImportWatch):  # type: ignore[misc]
    def __init__(self, output: str) -> None:
        super().__init__()
        self._output = output
        self._steps: list[dict[str, Any]] = []
        self._before = list(sys.modules)
        self._obstacle = ""  # what the current import did that rules it out
        self._modules: set[str] = set()  # before the current import
        self._held: set[str] = set()
        self._chance, self._may_be_seeded = random_state(), False
        if own := next((name for name in self._before if self.owner(name) == OWN), None):
            self._finish(f"the project's {own} is imported before pytest's plugins")
        else:
            sys.addaudithook(self._make_auditor())

    @without_frame  # type: ignore[untyped-decorator]
    def load(self, name: str, really: Callable[[], Any]) -> Any:
        step = self._guarded(self._begin_step, name)
        try:
            return really()
        finally:
            if step:
                self._guarded(self._end_step, step)

    def load_within(self, name: str) -> None:
        if self.is_loading and self.owner(name) == OWN:
            self._obstacle = f"imports the project's {name}"

    def first_file_is_collected(self) -> None:
        self._finish("")

    tests_begin = first_file_is_collected

    def _guarded(self, note: Callable[[Any], Any], subject: object) -> Any:
        """Keeps a failure to record, as under a mocked `os` or without /proc, from becoming the import's own."""
        try:
            return note(subject)
        except Exception as error:
            return self._finish(f"the imports cannot be recorded ({error!r})")

    def _begin_step(self, name: str) -> dict[str, Any] | None:
        if interference := self.interference():
            self._finish(f"{interference} before {name} was imported")
            return None
        chance = random_state()
        self._may_be_seeded |= chance != self._chance
        self._chance, self._modules, self._held = chance, set(sys.modules), holdings()
        return {"name": name, "variables": variables(), "strict_warnings": strict_warnings(), "began": monotonic()}

    def _end_step(self, step: dict[str, Any]) -> None:
        seconds, chance = monotonic() - step.pop("began"), random_state()
        if self._may_be_seeded and chance != self._chance:
            self._obstacle = "draws random numbers, for which the project may have set a seed"
        if obstacle := self._obstacle or min(holdings() - self._held, default=""):
            self._finish(f"importing {step['name']} {obstacle}")
            return
        if modules := loaded_since(self._modules):
            rewritten = [name for name in modules if "@pytest_ar" in namespace_of(sys.modules.get(name))]
            effects = {"modules": modules, "rewritten": rewritten, "variables_after": variables()}
            self._steps.append({**step, **effects, "seconds": seconds, "random_state": chance})
        self._chance = chance
        self.remember_state()

    def _finish(self, reason: str) -> None:
        self.stop()
        own = [name for name, owner in self.owners.items() if owner == OWN]
        record = {"steps": self._steps, "before": self._before, "own": own, "end": reason}
        with suppress(Exception):
            with open(f"{self._output}.part", "w", encoding="utf-8") as file:
                file.write(dumps(record))
            os.replace(f"{self._output}.part", self._output)

    def _make_auditor(self) -> Any:
        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and self.is_loading and isinstance(arguments[0], (str, os.PathLike)):
                path = os.path.abspath(os.fsdecode(arguments[0]))
                is_own = path.startswith(self.root) and "-info/" not in path and os.path.isfile(path)
                is_own = is_own and sys._getframe(1).f_globals.get("__name__") != "backport_line_recorder"
                # Whoever looks at the stack reads the source of the importing modules.
                if is_own and path not in map(file_of, list(sys.modules.values())):
                    self._obstacle = f"reads the project's {path[len(self.root) :]}"

        return audit
