"""Counts the alarms of a `perf` or `cost` check on a GPU pipeline, on equal code and on 2.1% more work.

A call runs a small encoder, then 48 steps of eight 4096-wide layers, and takes about 85 ms on an H200. The slower head
runs 49 steps. Every trial is a whole `backport validate` on a throwaway repository. This interpreter needs torch.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

STEPS = {"base": "48", "equal": "47 + 1", "slower": "48 + 1"}
MODEL = """\
import torch
from torch import nn


def layers(count, width, **where):
    return nn.Sequential(*(part for _ in range(count) for part in (nn.Linear(width, width, **where), nn.GELU())))


class Pipeline:
    def __init__(self, device, width):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        where = dict(device=device, dtype=torch.bfloat16 if device == "cuda" else torch.float32)
        self.text_encoder = layers(4, width, **where)
        self.transformer = layers(8, width, **where)
        self.prompt = torch.randn(width // 8, width, **where)
        self.noise = torch.randn(width, width, **where)

    def __call__(self):
        latents = self.noise + self.text_encoder(self.prompt).mean(0)
        for _ in range({steps}):
            latents = latents - 0.02 * self.transformer(latents)
        return latents[:8, :8]
"""
CONFIG = """\
check.static.enabled = false
check.compatibility.enabled = false

[pipeline.model]
factory = "model:Pipeline"
arguments = {{ device = "{device}", width = {width} }}

[server.model]
run = "python server.py {{port}} {device} {width}"

[check.trial]
kind = "{kind}"
"""
SERVER = """\
import json, sys, torch
from http.server import BaseHTTPRequestHandler, HTTPServer

from model import Pipeline

torch.set_grad_enabled(False)
pipeline = Pipeline(sys.argv[2], int(sys.argv[3]))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(pipeline().sum().item()).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


class Trial(NamedTuple):
    head: str
    verdict: str
    seconds: float


def configuration(options: argparse.Namespace) -> str:
    device, width = ("cpu", 128) if options.cpu else ("cuda", 4096)
    settings: dict[str, object] = {"max-growth": options.bound}
    if options.kind == "perf":
        settings = {"max-slowdown": options.bound, "budget": options.budget, "alternate": options.alternate}
        settings |= {} if options.server else {"components": ["text_encoder", "transformer"]}
        settings |= {"starts": options.starts} if options.starts else {}
    settings |= {"server": "model", "endpoint": "/"} if options.server else {"pipeline": "model"}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    python = f"python = {json.dumps(sys.executable)}\n"
    return python + CONFIG.format(device=device, width=width, kind=options.kind) + lines


def trial(options: argparse.Namespace, number: int, head: str) -> Trial:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        git = ("git", "-C", name, "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
        subprocess.run([*git, "init"], check=True, capture_output=True)
        (folder / "server.py").write_text(SERVER)
        for side in ("base", head):
            (folder / "model.py").write_text(MODEL.format(steps=STEPS[side]))
            subprocess.run([*git, "add", "--all"], check=True)
            subprocess.run([*git, "commit", "--quiet", "--message", side], check=True)
        (folder / "backport.toml").write_text(configuration(options))
        command, started = [*shlex.split(options.backport), "validate", "--base", "HEAD^", "--json"], time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.monotonic() - started
        if done.returncode not in (0, 1, 4):
            raise SystemExit(f"backport exited with {done.returncode}\n{done.stdout}{done.stderr}")
        result = next(
            result
            for result in json.loads((folder / ".git/backport/runs/1/run.json").read_text())["results"]
            if any(finding["check"] == "trial" for finding in result["findings"])
        )
    verdict = json.loads(done.stdout)["verdict"]
    details = [finding.get("detail", "") for finding in result["findings"]] + result.get("remarks", [])
    print("\n    ".join([f"{number} {head}: {verdict} in {seconds:.1f} s", *filter(None, details)]), flush=True)
    if options.keep:
        with options.keep.open("a") as file:
            file.write(json.dumps({"head": head, "verdict": verdict, "seconds": seconds, "result": result}) + "\n")
    return Trial(head, verdict, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=("perf", "cost"), default="perf")
    parser.add_argument("--trials", type=int, default=10, help="on slower code, and as many on equal code")
    parser.add_argument("--only", choices=("slower", "equal"), help="run only these trials")
    parser.add_argument("--budget", type=float, default=60, help="the seconds of a perf check")
    parser.add_argument("--bound", default="1%", help="max-slowdown or max-growth")
    parser.add_argument("--starts", type=int, help="the most starts of each side in a perf check")
    parser.add_argument("--alternate", action="store_true", help="load one side at a time")
    parser.add_argument(
        "--jobs", type=int, default=1, help="trials at a time; on one GPU they disturb each other's timing"
    )
    parser.add_argument("--server", action="store_true", help="put the pipeline behind a server")
    parser.add_argument("--cpu", action="store_true", help="use a small pipeline on the CPU")
    parser.add_argument("--keep", type=Path, help="append each trial's samples to this file, as a line of JSON")
    parser.add_argument("--backport", default="backport", help="the command that runs backport")
    options = parser.parse_args()
    heads = [options.only] if options.only else ["slower", "equal"]
    cases = [(number + 1, head) for number in range(options.trials) for head in heads]
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = list(pool.map(lambda case: trial(options, *case), cases))
    for head in heads:
        own = [each for each in trials if each.head == head]
        verdicts = ", ".join(f"{number} {word}" for word, number in Counter(each.verdict for each in own).most_common())
        times = [each.seconds for each in own]
        print(f"{options.kind} on {head}: {verdicts}; mean {statistics.fmean(times):.1f} s, longest {max(times):.1f} s")


if __name__ == "__main__":
    main()
