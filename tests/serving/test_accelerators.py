"""Finding and handing out accelerators, against stand-ins that print what their makers' tools do."""

import os

import pytest

from backport_validators.config.loader import LoadedConfig
from backport_validators.config.parser import parse_config
from backport_validators.system.hardware import VISIBILITY, Hardware, detect_hardware

AMD = "".join(
    f"GPU: {n}\n    ASIC:\n        MARKET_NAME: AMD Instinct MI300X\n        VENDOR_ID: 0x1002\n" for n in range(4)
)
ROCM = "".join(f"GPU[{n}]\t\t: Card Series: \t\tAMD Instinct MI250X\n" for n in range(2))
A3 = "\tTotal Count     : 2\n\n" + "".join(f"\tNPU ID          : {n}\n\tChip Count      : 2\n\n" for n in range(2))
CARDS = {"--query-gpu=name,driver_version": "NVIDIA H100, 580.1\n" * 2}
SLICES = """\
GPU 0: NVIDIA H100 (UUID: GPU-a)
  MIG 3g.40gb     Device  0: (UUID: MIG-x)
  MIG 1g.10gb     Device  1: (UUID: MIG-y)
GPU 1: NVIDIA H100 (UUID: GPU-b)
"""
TOOLS = {
    "amd": ("amd-smi", {"static": AMD}),
    "old amd": ("rocm-smi", {"--showproductname": ROCM}),
    "a3": ("npu-smi", {"info": A3}),
    "nvidia": ("nvidia-smi", CARDS),
    "mig": ("nvidia-smi", CARDS | {"-L": SLICES}),
}


@pytest.fixture
def plug(tmp_path, monkeypatch):
    folder = tmp_path / "tools"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    for names in VISIBILITY.values():
        for name in names:
            monkeypatch.delenv(name, raising=False)

    def plug(machine):
        for tool, answers in ({tool: {} for tool, _ in TOOLS.values()} | dict([TOOLS[machine]])).items():
            cases = "".join(f"{first}) printf %s '{text}';;\n" for first, text in answers.items())
            (folder / tool).write_text(f'#!/bin/sh\ncase "$1" in\n{cases}*) exit 1;;\nesac\n')
            (folder / tool).chmod(0o755)

    return plug


@pytest.mark.parametrize(
    ("machine", "variables", "platform", "ids"),
    [
        ("amd", {}, "rocm", "0 1 2 3"),
        ("old amd", {}, "rocm", "0 1"),
        ("amd", {"CUDA_VISIBLE_DEVICES": "2, 3"}, "rocm", "2 3"),
        ("amd", {"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "2,3"}, "rocm", "1"),
        ("amd", {"ROCR_VISIBLE_DEVICES": "2,3"}, "rocm", "0 1"),
        ("amd", {"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "1"}, "rocm", "1"),
        ("amd", {"ROCR_VISIBLE_DEVICES": ""}, "cpu", ""),
        ("amd", {"CUDA_VISIBLE_DEVICES": "-1"}, "cpu", ""),
        ("a3", {}, "npu", "0 1 2 3"),
        ("a3", {"ASCEND_RT_VISIBLE_DEVICES": "1,2,3"}, "npu", "1 2 3"),
        ("nvidia", {}, "cuda", "0 1"),
        ("mig", {}, "cuda", "MIG-x MIG-y 1"),
        ("mig", {"CUDA_VISIBLE_DEVICES": "MIG-y"}, "cuda", "MIG-y"),
    ],
)
def test_the_devices_that_we_may_use(plug, machine, variables, platform, ids):
    plug(machine)

    assert detect_hardware(variables)[:2] == (platform, tuple(ids.split()))


@pytest.mark.parametrize(
    ("platform", "wanted", "taken", "variables"),
    [
        ("cuda", 2, [], {"CUDA_VISIBLE_DEVICES": "4,5"}),
        ("cuda", 2, ["4", "5"], {"CUDA_VISIBLE_DEVICES": "7,4"}),
        ("rocm", 1, ["4"], {"HIP_VISIBLE_DEVICES": "5", "CUDA_VISIBLE_DEVICES": "5"}),
        ("npu", 0, [], {"ASCEND_RT_VISIBLE_DEVICES": ""}),
        ("cuda", None, [], {}),
    ],
)
def test_gpus_are_handed_out_from_those_that_we_may_use(platform, wanted, taken, variables):
    assert Hardware(platform, ("4", "5", "7")).hand_out(wanted, taken) == variables


@pytest.mark.slow
def test_a_restarted_server_gets_a_free_device(service, plug, tmp_path):
    plug("nvidia")
    note = f'print(NAME, os.environ["CUDA_VISIBLE_DEVICES"], file=open("{tmp_path}/devices", "a"), flush=True)'
    model = f'import os\nNAME = "pipeline"\n{note}\ndef build():\n    return lambda: "a"\n'
    config = """gpus = 1
        [pipeline.p]
        factory = "model:build"
        gpus = 1
        [check]
        both = { kind = "output", server = "s", pipeline = "p", endpoint = "/a", blame = false }
        crash = { kind = "http", server = "s", endpoint = "/crash", blame = false }
        after = { kind = "http", server = "s", endpoint = "/a" }
        """
    rules = 'return os._exit(1) if path == "/crash" else (200, b"a")'
    service.prepare(rules, None, config, top=f'NAME = "server"\n{note}', files={"model.py": model})

    service.repo.backport("validate", "--base", "HEAD^", expect=None)

    assert (tmp_path / "devices").read_text().splitlines()[:3] == ["server 0", "pipeline 1", "server 0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resources", "asked"),
    [
        (["NPU"], {"any": "2 NPUs", "ascend": "1 NPU", "nvidia": "1 GPU"}),
        (["GPU", "NPU"], {"any": "2 GPUs", "ascend": "1 NPU", "nvidia": "1 GPU"}),
        ([], {"any": "2 GPUs", "ascend": "1 NPU", "nvidia": "1 GPU"}),
    ],
)
def test_ray_is_asked_for_ascend_chips_by_their_own_name(monkeypatch, resources, asked):
    from backport_validators.distributed import ray_scheduler

    monkeypatch.setattr(ray_scheduler, "_nodes", lambda: [{"CPU": 1, name: 2} for name in resources])
    wishes = {"any": {"gpus": 2}, "ascend": {"needs": "npu"}, "nvidia": {"needs": "cuda"}}
    table = {"check": {name: {"kind": "command", "run": "true", **wish} for name, wish in wishes.items()}}
    loaded = LoadedConfig(parse_config(table, "test", "cpu"), "test", "", b"", {}, (), table)

    demands = ray_scheduler._demands(loaded, list(wishes))

    assert {demand.checks[0]: str(demand).removeprefix("1 CPU and ") for demand in demands} == asked
