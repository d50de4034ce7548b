"""Follows torch's global settings from test to test, to tell who left one changed. It never imports torch."""

from __future__ import annotations

from collections.abc import Callable
from sys import modules
from typing import Any

# Each setting, with how to read it and its value in a fresh process.
_SETTINGS: dict[str, tuple[Callable[[Any], object], str]] = {
    "default dtype": (lambda torch: torch.get_default_dtype(), "torch.float32"),
    # get_default_device() would start the accelerator.
    "default device": (lambda torch: _default_device(torch._GLOBAL_DEVICE_CONTEXT), "cpu"),
    "grad mode": (lambda torch: torch.is_grad_enabled(), "True"),
    "inference mode": (lambda torch: torch.is_inference_mode_enabled(), "False"),
    "autocast": (lambda torch: torch.is_autocast_enabled(), "False"),
    "deterministic mode": (lambda torch: torch.are_deterministic_algorithms_enabled(), "False"),
    "float32 matmul precision": (lambda torch: torch.get_float32_matmul_precision(), "highest"),
    "distributed.is_initialized()": (lambda torch: torch.distributed.is_initialized(), "False"),
}


class TorchState:
    def __init__(self) -> None:
        self._values = {name: usual for name, (_, usual) in _SETTINGS.items()}
        self._intended = dict(self._values)
        self._changed_by: dict[str, str] = {}

    @property
    def leaks(self) -> list[dict[str, str]]:
        return [
            {"by": by, "what": f"torch's {name} at {self._values[name]}"}
            for name, by in self._changed_by.items()
            if self._values[name] != self._intended[name]
        ]

    def charge_to(self, test: str) -> None:
        """Records that `test` made the changes since the last call. With "", the project's own setup did."""
        torch = modules.get("torch")
        if not torch:
            return
        for name, (read, _) in _SETTINGS.items():
            try:
                value = str(read(torch))
            except Exception:  # An older torch lacks some, and a test may have left a stand-in.
                continue
            if value != self._values[name]:
                self._values[name], self._changed_by[name] = value, test
                if not test:
                    self._intended[name] = value


def _default_device(holder: Any) -> object:
    return getattr(getattr(holder, "device_context", holder), "device", "cpu")
