"""Real torch modules and diffusers pipelines. Each test asks many questions, because a worker is slow to start."""

import hashlib
import subprocess

import pytest

from backport.demo import ml
from backport.demo.sample_repo import RELEASE, SampleRepo
from backport_evidence.model.modules import Encoding
from backport_evidence.verdicts.replies.padding import judge_padding
from support.processes import BACKPORT
from support.repo import Repo

pytestmark = pytest.mark.slow

# torch's `meta` device stands in for an accelerator: it is a real device, and not the CPU.
MODULES = """\
    import torch

    class Wrapper:
        def __init__(self):
            self.flownet = torch.nn.Linear(2, 2)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.steady, self.unused, self.text_encoder = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), Encoder()
            self.late = None

        def forward(self, x, prompt=""):
            self.late = Wrapper()
            device = {device}
            self.late.flownet.to(device)(x.to(device))
            ids = torch.tensor([[1] * len(prompt.split()) + [0] * {padding}])
            self.text_encoder.forward(ids, ids)
            return {{"same": self.steady(x).bfloat16(), "drawn": torch.rand(3), "changed": x + {shift}}}

    class Encoder(torch.nn.Module):
        def forward(self, ids, mask):
            return ids
    """


def checks(pipeline, **tables):
    return "".join(f'[check.{name}]\npipeline = "{pipeline}"\n{table}\n' for name, table in tables.items())


def test_a_torch_module(repo):
    config = '[pipeline.p]\nfactory = "model:Model"\ninputs.x = { randn = [1, 2] }\n' + checks(
        "p",
        mended='kind = "device"\ncomponent = "late"\ndevice = "meta"',
        wrong='kind = "device"\ncomponent = "steady"\ndevice = "meta"',
        right='kind = "device"\ncomponent = "steady"\ndevice = "cpu"',
        whole='kind = "device"\ndevice = "cpu"',
        compared='kind = "device"',
        idle='kind = "device"\ncomponent = "unused"\ndevice = "cpu"',
        typo='kind = "device"\ncomponent = "stedy"\ndevice = "cpu"',
        padding='kind = "padding"\nprompts.p = "one two"\nproves = 1',
        same='kind = "output"\nfield = "same"',
        seeded='kind = "output"\nfield = "drawn"\nseed = 3',
        changed='kind = "output"',
        tolerated='kind = "output"\natol = 0.01',
    )
    base = MODULES.format(device="x.device", padding=6, shift=0)
    head = MODULES.format(device='"meta"', padding=0, shift=0.001)

    result = repo.compare({"model.py": base}, {"model.py": head}, config, expect=1)

    findings = {finding["check"]: finding for finding in result.json["findings"]}
    assert {name: finding["verdict"] for name, finding in findings.items()} == {
        "static": "passed",
        "compatibility": "passed",
        "mended": "fixed",
        "wrong": "failed",
        "right": "passed",
        "whole": "regressed",
        "compared": "fixed",
        "idle": "not-run",
        "typo": "not-run",
        "padding": "fixed",
        "same": "passed",
        "seeded": "passed",
        "changed": "regressed",
        "tolerated": "passed",
    }
    assert findings["mended"]["detail"] == (
        "It computes on meta; its parameters are on meta. "
        "On base: It computes on cpu; its parameters are on cpu, not meta"
    )
    assert "steady" in findings["typo"]["detail"]
    assert findings["changed"]["detail"].startswith("changed: Mismatched elements: 2 / 2")
    assert result.err.count("pipeline p: running") == 2


def test_every_part_of_a_result_is_compared_or_named(repo):
    source = """\
        import types, numpy, torch
        from PIL import Image

        def run(image, mask):
            Image.new("RGB", (16, 16), (N, 0, 0)).save("out.png")
            return {
                "raw": bytes([N]),
                "file": "out.png",
                "custom": types.SimpleNamespace(video=torch.full((2,), N)),
                "words": numpy.array(["a" * N]),
                "depth": Image.new("F", (4, 4), N),
                "floats": [0.5, N * 1e-9],
                "sizes": [image.width, mask.width] == [8, 4] or N,
                "opaque": object(),
            }

        def build():
            return run
        """
    expected = dict.fromkeys(("raw", "file", "custom", "words", "depth"), "regressed")
    expected |= {"floats": "passed", "sizes": "passed", "opaque": "not-run"}
    config = '[pipeline.p]\nfactory = "model:build"\ninputs = { image.image = "8x8", mask.image = "4x4" }\n'
    config += checks("p", **{name: f'kind = "output"\nfield = "{name}"\natol = 1e-3' for name in expected})

    result = repo.compare(*({"model.py": f"        N = {number}\n{source}"} for number in (1, 2)), config, expect=1)

    assert {name: result.verdicts(name)[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ([(5, 512)], [(2048, 2048)], "regressed"),  # A mask of ones hides the padding.
        ([(512, 512)], [(654, 654)], "passed"),  # It is no longer cut off.
        ([(5, 5), *[(1, 1)] * 9], [(5, 8), (1, 1)], "regressed"),  # A shorter answer does not hide it.
        ([(9, 512)], [(5, 512)], "passed"),
        ([(5, 512), (5, 5)], [(5, 512)] * 3, "regressed"),
        ([(5, 512), (1, 512)], [(5, 5), (1, 2048)], "regressed"),
    ],
)
def test_what_counts_as_more_padding(base, head, verdict):
    calls = ([Encoding(*call, 0.1) for call in side] for side in (base, head))

    assert judge_padding(*calls, should_shrink=False)[0] == verdict


def test_a_factory_that_the_series_breaks(repo):
    config = '[pipeline.p]\nfactory = "model:build"\n' + checks("p", c='kind = "output"')

    result = repo.compare(
        {"model.py": "def build():\n    return lambda: 1.0\n"}, {"model.py": "X = 1\n"}, config, expect=1
    )

    assert "has no attribute 'build'" in result.findings("c")["(pipeline p)"]["detail"]


def test_served_against_offline_logged_devices_and_a_pipeline_from_the_hub_cache(tmp_path, monkeypatch):
    (tmp_path / "studio").mkdir()
    repo = Repo(tmp_path / "studio")
    ml.build_history(SampleRepo(repo.path, print, print))
    # Head's image route drops the seed; its video route is as before.
    repo.commit(
        "Break",
        {
            "studio/server.py": repo.read("studio/server.py").replace(
                "images(**inputs)", 'images(**inputs | {"seed": 1})'
            )
        },
    )
    commit = hashlib.sha1(b"tiny").hexdigest()
    snapshot = tmp_path / "hub/hub/models--acme--tiny/snapshots" / commit
    save = f"from studio.models import tiny_wan; tiny_wan(0).save_pretrained({str(snapshot)!r})"
    subprocess.run([BACKPORT[0], "-c", save], cwd=repo.path, check=True)
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    config = f"""\
        env = {{ HF_HUB_OFFLINE = "1", HF_HOME = "{tmp_path}/hub" }}
        server.studio = {{ run = "python -m studio.server $PORT" }}
        pipeline.images = {{ factory = "studio.generation:Images", inputs.prompt = "a rabbit" }}
        pipeline.videos = {{ factory = "studio.generation:Videos", inputs.prompt = "a rabbit" }}

        [pipeline.hub]
        repo = "acme/tiny"
        revision = "{commit[:8]}"
        inputs = {{ prompt = "a", height = 16, width = 16, num_frames = 5, output_type = "pil" }}

        [check.image]
        kind = "output"
        blame = false
        server = "studio"
        pipeline = "images"
        request = {{ endpoint = "/v1/images/generations", json.prompt = "a rabbit" }}

        [check.video]
        kind = "output"
        blame = false
        server = "studio"
        pipeline = "videos"
        request = {{ endpoint = "/v1/videos", form.prompt = "a rabbit" }}
        psnr = 25

        [check.logged]
        kind = "device"
        blame = false
        server = "studio"
        request = {{ endpoint = "/v1/videos", form.prompt = "a rabbit" }}
        log = 'loaded on device: (\\w+)'
        device = "meta"

        [check.uncapped]
        kind = "image-count"
        blame = false
        pipeline = "images"
        limit = 2
        image-size = "8x8"

        [check.hub]
        kind = "output"
        blame = false
        pipeline = "hub"
        seed = 5
        """
    repo.write({"backport.toml": config})

    result = repo.backport("validate", "--base", "HEAD^", "--json", expect=1)

    assert result.verdicts("image") | result.verdicts("video") | result.verdicts("hub") == {
        "image": "regressed",
        "video": "passed",
        "hub": "passed",
    }
    assert result.findings("logged")["logged"]["verdict"] == "failed"
    assert result.verdicts("uncapped") == {"2 images": "passed", "3 images": "failed"}
    assert result.json["checks"][-2]["models"] == [f"acme/tiny@{commit}"]
    assert result.err.count("server studio: running") == 2


def test_the_demo_finds_each_fault(tmp_path):
    done = subprocess.run([*BACKPORT, "demo", "--ml"], cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    for line in (
        "Not a client error, but 500",
        "head at most 4 images",
        "regressed serving: videos",
        f"--onto {RELEASE}",
    ):
        assert line in done.stdout
