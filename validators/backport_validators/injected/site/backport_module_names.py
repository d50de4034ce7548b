"""Names torch modules after what holds them, as in `WanPipeline.text_encoder`, so that both sides' names match.

The holders are found on the stack of the call. The heap would not do: vLLM hides it with `gc.freeze()`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

_MOST_PARTS = 500  # A larger collection holds data, not components.


class UnavailableError(Exception):
    """What was to be watched is not there."""


class ComponentNames:
    """Knows which component each module is a part of."""

    def __init__(self) -> None:
        self.of: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self.components: dict[str, list[Any]] = {}  # with those that their holders have beside them

    def add(self, name: str, modules: list[Any]) -> None:
        if new := [module for module in modules if module not in self.of]:
            self.components.setdefault(name, []).extend(new)
            self.of.update(dict.fromkeys(new, name))

    def learn(self, module: Any) -> None:
        """Names a module that is being called, and its neighbours."""
        callers = list({id(caller): caller for caller in _callers()}.values())
        # A VAE is entered through `decode`, so the first call that we see is that of a part of it.
        around = (caller for caller in reversed(callers) if is_module(caller) and module in caller.modules())
        root = next(around, module)
        tree = list(root.modules())
        outside = [caller for caller in callers if not (is_module(caller) and caller in tree)]
        holder, path = _find_holder(root, outside)
        if holder is not None and not _is_pipeline(root):
            self.add(f"{_class_name(holder)}.{path}", tree)
            self._add_parts(holder)
        elif type(root).__module__.startswith("torch."):  # Such as a Sequential, whose parts have no names.
            self.add(_variable_name(root) or _class_name(root), tree)
        else:
            self._add_parts(root)
            self.add(_class_name(root), tree)

    def _add_parts(self, holder: Any) -> None:
        for name, part in parts(holder).items():
            if is_module(part) and not _is_pipeline(part):
                self.add(f"{_class_name(holder)}.{name}", list(part.modules()))


def component_at(pipeline: Any, path: str) -> Any:
    found = pipeline
    for name in filter(None, path.split(".")):
        part = parts(found).get(name, getattr(found, name, None))
        if part is None:
            known = ", ".join(name for name, child in parts(found).items() if modules_in(child)) or "none"
            raise UnavailableError(f"The pipeline has no component `{path}`. At that place it has: {known}.")
        found = part
    return found


def parts(holder: Any) -> dict[str, Any]:
    if isinstance(holder, Mapping):
        return {str(key): part for key, part in islice(holder.items(), _MOST_PARTS)}
    if isinstance(holder, (list, tuple)):
        return {str(index): part for index, part in enumerate(holder[:_MOST_PARTS])}
    if isinstance(holder, (ModuleType, type)):
        return {}
    own = dict(getattr(holder, "__dict__", {}))
    children = own.pop("_modules", {}) if is_module(holder) else {}
    return {**own, **dict(children.items())}


def modules_in(holder: Any, depth: int = 2) -> list[Any]:
    if is_module(holder):
        return list(holder.modules())
    return [module for part in parts(holder).values() for module in modules_in(part, depth - 1)] if depth else []


def is_module(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch"].nn.Module)  # isinstance() would wake a lazy proxy.


def _is_pipeline(module: Any) -> bool:
    """Whether a module only holds components, which are then named one by one."""
    return "Pipeline" in type(module).__name__


def _find_holder(module: Any, callers: list[Any]) -> tuple[Any, str]:
    """Returns the nearest caller that has the module, and the path to it. An attribute beats a longer path."""
    for caller in callers:
        for name, part in parts(caller).items():
            if part is module:
                return caller, name
    for caller in callers:
        for name, part in parts(caller).items():
            for inner_name, inner in parts(part).items():
                if inner is module:
                    return caller, f"{name}.{inner_name}"
    return None, ""


def _class_name(holder: Any) -> str:
    kind = type(vars(holder).get("_modules", {}).get("_orig_mod", holder) if is_module(holder) else holder)
    # Its file says what `Model` is a model of.
    return f"{kind.__module__.rpartition('.')[2]}.Model" if kind.__name__ == "Model" else kind.__name__


def _variable_name(module: Any) -> str:
    variables = (item for frame in _frames() for item in list(frame.f_globals.items()))
    return next((name for name, value in variables if value is module), "")


def _callers() -> Iterator[Any]:
    """Yields the object of each method on the stack, the nearest first."""
    for frame in _frames():
        if frame.f_code.co_varnames[:1] == ("self",):
            yield frame.f_locals.get("self")


def _frames() -> Iterator[Any]:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if not str(frame.f_globals.get("__name__")).startswith("backport_module_"):
            yield frame
