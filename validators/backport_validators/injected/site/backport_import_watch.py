"""Sees each import of a third-party module while pytest starts, and what the project did since the one before.

A cold start records those imports, and a forked one must repeat them. See `workspace/warm_starts.py`.
"""

from __future__ import annotations

import importlib.util
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from json import loads
from typing import Any

from backport_torch_state import TorchState  # type: ignore[import-not-found]

OWN, THIRD_PARTY, NEUTRAL = "own", "third-party", "neutral"  # The last is the standard library, ours or not there.
_NEUTRAL_FOLDERS = tuple(os.path.dirname(os.path.realpath(file)) + os.sep for file in (os.__file__, __file__))
_PER_PROCESS = ("BACKPORT_", "PYTHONPATH", "PWD")
_PART_OF_THE_START = ("__main__", "__mp_main__", "py")  # pytest 6 loads the last bit by bit.
_RUN_BY_PYTEST = ("_pytest", "pluggy", "warnings", "pdb")  # It replaces their functions as it goes.
# A finder could not tell an import from `find_spec`, and would have to stand in for each module's loader.
_machinery: Any = sys.modules["_frozen_importlib"]
active: ImportWatch | None = None


def namespace_of(module: object) -> dict[str, Any]:
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]  # Lazy modules stay asleep.
    except AttributeError:
        return {}


def file_of(module: object) -> str:
    file = namespace_of(module).get("__file__")
    return file if isinstance(file, str) and os.path.isabs(file) else ""


def variables() -> dict[str, str]:
    """Returns the environment, without what differs between any two processes of a check."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PER_PROCESS)}


def set_variables(wanted: dict[str, str]) -> None:
    for name in variables().keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)


def strict_warnings() -> list[str]:
    return sorted({repr(rule[1:]) for rule in warnings.filters if rule[0] == "error"})


def is_neutral(place: str) -> bool:
    return "-packages" not in place.replace(_NEUTRAL_FOLDERS[1], "") and place.startswith(_NEUTRAL_FOLDERS)


def without_frame(function: Any) -> Any:
    """Makes a function pass for a part of the import system, so that a warning still names the importing module."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


class ImportWatch:
    """Hands the outermost import of each third-party module to `load`, until `stop`."""

    def __init__(self) -> None:
        global active
        guard = loads(os.environ["BACKPORT_IMPORTS"])
        self.root = guard["root"] + os.sep
        self.owners = {**dict.fromkeys(_PART_OF_THE_START, NEUTRAL), **dict.fromkeys(guard["packages"], OWN)}
        self.is_loading = False
        self._namespaces: dict[str, dict[str, Any]] = {}
        self._torch = TorchState()
        self._usual = _machinery._find_and_load_unlocked
        _machinery._find_and_load_unlocked = self._find_and_load
        active = self

    def load(self, name: str, really: Callable[[], Any]) -> Any:
        raise NotImplementedError

    def load_within(self, name: str) -> None:
        """Is told of an import that another import, or another thread, makes."""

    def first_file_is_collected(self) -> None:
        pass

    def tests_begin(self) -> None:
        pass

    def stop(self) -> None:
        global active
        _machinery._find_and_load_unlocked = self._usual
        self._namespaces, active = {}, None

    def remember_state(self) -> None:
        for name, module in list(sys.modules.items()):
            if not _are_equal(self._namespaces.get(name), namespace := namespace_of(module)):
                self._namespaces[name] = namespace.copy()
        self._torch.charge_to("")

    def interference(self) -> str:
        """Says what was done since `remember_state` that the next import might notice, apart from the environment."""
        self._torch.charge_to("the project")
        if self._torch.leaks:
            return f"the project had left {self._torch.leaks[0]['what']}"
        if os.getcwd() + os.sep != self.root:
            return "the project had changed the working directory"
        for name, module in list(sys.modules.items()) if self._namespaces else ():
            if name not in self._namespaces:
                if self.owner(name) == THIRD_PARTY:
                    return f"{name} had been put in sys.modules"
            elif key := self._replaced_in(name, namespace_of(module)):
                return f"{name}.{key} had been replaced"
        return ""

    def owner(self, name: str) -> str:
        top = name.partition(".")[0]
        if top in self.owners:
            return self.owners[top]
        places = [os.path.realpath(place) for place in _places(top) if os.path.isabs(place)]
        if any(place.startswith(self.root) for place in places):
            owner = OWN
        elif places:
            owner = NEUTRAL if all(map(is_neutral, places)) else THIRD_PARTY
        elif top in sys.builtin_module_names or top not in sys.modules:
            return NEUTRAL  # A later sys.path may have it.
        else:  # It is a stand-in, or a folder of tests that pytest made a package of.
            return OWN if os.path.isdir(self.root + top) else THIRD_PARTY
        self.owners[top] = owner
        return owner

    def _replaced_in(self, name: str, now: dict[str, Any]) -> str:
        before = self._namespaces[name]
        if _are_equal(before, now):
            return ""
        if name.partition(".")[0] in _RUN_BY_PYTEST or (owner := self.owner(name)) == OWN:
            return ""
        for key, old in before.items():
            new = now.get(key)
            # The standard library fills its caches, and pytest sets its hooks there.
            is_harmless = owner == NEUTRAL and (not callable(old) or key.endswith("hook"))
            if new is not old and not is_harmless and not key.startswith("__"):
                return key
        return ""

    @without_frame
    def _find_and_load(self, name: str, *arguments: Any) -> Any:
        if active is self:
            if self.is_loading or threading.current_thread() is not threading.main_thread():
                self.load_within(name)
            elif self.owner(name) == THIRD_PARTY:
                self.is_loading = True
                try:
                    return self.load(name, partial(self._usual, name, *arguments))
                finally:
                    self.is_loading = False
        return self._usual(name, *arguments)


def _are_equal(before: object, now: object) -> bool:
    try:
        return before == now
    except Exception:  # An array that was replaced refuses to be compared.
        return False


def _places(top: str) -> Iterable[str]:
    """Returns the file or the folders of a top-level module, whether or not it is loaded."""
    with suppress(Exception):  # The import itself will tell of it.
        if top in sys.modules:
            namespace = namespace_of(sys.modules[top])
            if getattr(namespace.get("__spec__"), "origin", None) == "frozen":
                return [os.__file__]
            return [file] if (file := file_of(sys.modules[top])) else list(map(str, namespace.get("__path__", ())))
        if spec := importlib.util.find_spec(top):
            return [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return ()
