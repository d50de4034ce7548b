"""Finds the machine's accelerators by asking their makers' tools."""

import os
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

Platform = Literal["cpu", "cuda", "rocm", "npu", "xpu"]


class _Backend(NamedTuple):
    variable: str  # names the devices that a process may see
    listing: str
    sign: str  # marks the lines of the listing that are devices


_BACKENDS: dict[Platform, _Backend] = {
    "cuda": _Backend("CUDA_VISIBLE_DEVICES", "nvidia-smi --query-gpu=name,driver_version --format=csv,noheader", ","),
    "rocm": _Backend("HIP_VISIBLE_DEVICES", "rocm-smi --showproductname", "card series"),
    "npu": _Backend("ASCEND_RT_VISIBLE_DEVICES", "npu-smi info -l", "npu id"),
    "xpu": _Backend("ZE_AFFINITY_MASK", "xpu-smi discovery", "device name"),
}
_MEMORY_INTERVAL = 0.25
_DRIVER_FILES = {"rocm": "/sys/module/amdgpu/version", "npu": "/usr/local/Ascend/driver/version.info"}


class Hardware(NamedTuple):
    platform: Platform = "cpu"
    ids: tuple[str, ...] = ()  # of the devices that we may use
    names: tuple[str, ...] = ()
    driver: str = ""

    def hand_out(self, wanted: int | None, taken: int = 0) -> dict[str, str]:
        """Returns the variable that shows a process `wanted` devices after those `taken`, sharing if they run out."""
        if wanted is None or self.platform == "cpu":
            return {}
        first = taken % len(self.ids)
        return {_BACKENDS[self.platform].variable: ",".join((self.ids[first:] + self.ids)[:wanted])}

    def memory_in_use(self, variables: Mapping[str, str]) -> int | None:
        """Returns the bytes in use on the devices that these variables show. Only NVIDIA's tool is asked."""
        ids = variables.get(_BACKENDS["cuda"].variable, ",".join(self.ids))
        if self.platform != "cuda" or not ids:
            return None
        lines = query(["nvidia-smi", f"--id={ids}", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]).split()
        return sum(map(int, lines)) * 2**20 if lines and all(line.isdecimal() for line in lines) else None


class MemoryWatch:
    """Records in `peak` the greatest rise in memory use, from now on, of the devices that the variables show."""

    def __init__(self, hardware: Hardware, variables: Mapping[str, str]) -> None:
        self.peak: int | None = None
        self._hardware = hardware
        self._variables = variables
        self._before = hardware.memory_in_use(variables)
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._before is not None:
            threading.Thread(target=self._watch, daemon=True).start()

    def sample(self) -> None:
        if self._before is not None and (used := self._hardware.memory_in_use(self._variables)):
            self.peak = max(self.peak or 0, used - self._before)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_MEMORY_INTERVAL):
            self.sample()


def detect_hardware(variables: Mapping[str, str]) -> Hardware:
    for platform, backend in _BACKENDS.items():
        visible = variables.get(backend.variable)
        if visible in ("", "-1"):
            continue
        listing = query(backend.listing.split()).splitlines()
        if lines := [line.strip("| ") for line in listing if backend.sign in line.lower()]:
            ids = visible.replace(" ", "").split(",")[: len(lines)] if visible else list(map(str, range(len(lines))))
            if platform == "cuda":
                names, driver = [line.rpartition(",")[0] for line in lines], lines[0].rpartition(",")[2].strip()
            else:
                names, file = [" ".join(line.split()) for line in lines], _DRIVER_FILES.get(platform, "")
                version = Path(file).read_text() if os.access(file, os.R_OK) else ""
                driver = version.partition("\n")[0].rpartition("=")[2]
            return Hardware(platform, tuple(ids), tuple(names), driver)
    return Hardware()


def query(command: list[str], cwd: Path | None = None) -> str:
    """Returns the output of a short command, or "" if it fails."""
    try:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
