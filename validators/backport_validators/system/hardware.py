"""Finds the machine's accelerators by asking their makers' tools."""

import os
import re
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

Platform = Literal["cpu", "cuda", "rocm", "npu", "xpu"]


# These name the devices that a process may see. Of several, the first that is set counts, and vLLM wants them equal.
VISIBILITY: dict[Platform, tuple[str, ...]] = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    "npu": ("ASCEND_RT_VISIBLE_DEVICES",),
    "xpu": ("ZE_AFFINITY_MASK",),
}
_MEMORY_INTERVAL = 0.25
_DRIVER_FILES = {"rocm": "/sys/module/amdgpu/version", "npu": "/usr/local/Ascend/driver/version.info"}


class Hardware(NamedTuple):
    platform: Platform = "cpu"
    ids: tuple[str, ...] = ()  # of the devices that we may use
    names: tuple[str, ...] = ()
    driver: str = ""

    def choose(self, wanted: int, taken: Sequence[str] = ()) -> tuple[str, ...]:
        """Returns `wanted` devices that are not `taken`. If those run out, the least used are shared."""
        return tuple(sorted(self.ids, key=taken.count)[:wanted])

    def hand_out(self, wanted: int | None, taken: Sequence[str] = ()) -> dict[str, str]:
        """Returns the variables that show a process only the devices that `choose` gives."""
        if wanted is None or self.platform == "cpu":
            return {}
        return dict.fromkeys(VISIBILITY[self.platform], ",".join(self.choose(wanted, taken)))

    def memory_in_use(self, variables: Mapping[str, str]) -> int | None:
        """Returns the bytes in use on the devices that these variables show. Only NVIDIA's tool is asked."""
        ids = variables.get("CUDA_VISIBLE_DEVICES", ",".join(self.ids))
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

    def in_use(self) -> int | None:
        return self._hardware.memory_in_use(self._variables)

    def sample(self) -> None:
        if self._before is not None and (used := self.in_use()):
            self.peak = max(self.peak or 0, used - self._before)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_MEMORY_INTERVAL):
            self.sample()


def detect_hardware(variables: Mapping[str, str]) -> Hardware:
    for platform, find in _FINDERS.items():
        visible = next((variables[name] for name in VISIBILITY[platform] if name in variables), None)
        if visible is not None and not _listed(visible):
            continue
        found = find()
        ids = found.ids
        if platform == "rocm" and "ROCR_VISIBLE_DEVICES" in variables:
            # It acts first, and the other variables number what it leaves from 0.
            ids = ids[: len(_listed(variables["ROCR_VISIBLE_DEVICES"]))]
        if ids:
            return found._replace(ids=_listed(visible)[: len(ids)] if visible else ids)
    return Hardware()


def _listed(devices: str) -> tuple[str, ...]:
    return tuple(takewhile(lambda device: device not in ("", "-1"), devices.replace(" ", "").split(",")))


def _find_nvidia() -> Hardware:
    listing = query(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    cards = [line.rpartition(",") for line in listing.splitlines() if "," in line]
    if not cards:
        return Hardware()
    # A card that is split into MIG slices can be used only through them, by their UUIDs.
    sections = re.split(r"^GPU \d+:", query(["nvidia-smi", "-L"]), flags=re.MULTILINE)[1:]
    devices: dict[str, str] = {}
    for index, (name, _, _) in enumerate(cards):
        slices = re.findall(r"(MIG \S+) .*\(UUID: (\S+)\)", "".join(sections[index : index + 1]))
        devices |= {uuid: f"{name} {size}" for size, uuid in slices} or {str(index): name}
    return Hardware("cuda", tuple(devices), tuple(devices.values()), cards[0][2].strip())


def _find_amd() -> Hardware:
    names = re.findall(r"MARKET_NAME:[ \t]*(.*)", query(["amd-smi", "static", "--asic"]))
    return _numbered("rocm", names or _lines_with("card series", query(["rocm-smi", "--showproductname"])))


def _find_ascend() -> Hardware:
    names = []
    for card in re.split(r"(?=NPU ID)", query(["npu-smi", "info", "-l"]))[1:]:
        chips = re.search(r"Chip Count\s*:\s*(\d+)", card)  # Each chip is a device, and an A3 card has two.
        names += [card.partition("\n")[0]] * (int(chips[1]) if chips else 1)
    return _numbered("npu", names)


def _find_intel() -> Hardware:
    return _numbered("xpu", _lines_with("device name", query(["xpu-smi", "discovery"])))


_FINDERS: dict[Platform, Callable[[], Hardware]] = {
    "cuda": _find_nvidia,
    "rocm": _find_amd,
    "npu": _find_ascend,
    "xpu": _find_intel,
}


def _lines_with(sign: str, listing: str) -> list[str]:
    return [line.strip("| ") for line in listing.splitlines() if sign in line.lower()]


def _numbered(platform: Platform, names: Sequence[str]) -> Hardware:
    file = _DRIVER_FILES.get(platform, "")
    version = Path(file).read_text() if os.access(file, os.R_OK) else ""
    ids, tidy = tuple(map(str, range(len(names)))), tuple(" ".join(name.split()) for name in names)
    return Hardware(platform, ids, tidy, version.partition("\n")[0].rpartition("=")[2])


def query(command: list[str], cwd: Path | None = None) -> str:
    """Returns the output of a short command, or "" if it fails."""
    try:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
