"""Compares the time to the first token of a `perf` check with guidellm's, on a mock server whose delay is known.

Give it a network namespace that has only loopback: `unshare --net python tests/support/loopback_only.py python ...`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path
from statistics import median

SERVER = (Path(__file__).parents[1] / "tests/support/token_server.py").read_text()
FIRST, EACH, PORT = 0.2, 0.02, "8000"
QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
CONFIG = """\
server.mock.run = "python server.py {{port}}"
[check.load]
kind = "perf"
server = "mock"
request = {{ endpoint = "/v1/chat/completions", json = {{ stream = true, messages = [] }} }}
concurrency = {levels}
max-pairs = 3
"""


def ours(folder: Path, levels: list[int]) -> dict[int, float]:
    (folder / "backport.toml").write_text(CONFIG.format(levels=levels))
    git = ["git", "-c", "user.name=Trial", "-c", "user.email=trial@example.com"]
    for command in "init", "add server.py", "commit -m Base", "add backport.toml", "commit -m Head":
        subprocess.run([*git, *command.split()], cwd=folder, check=True, capture_output=True)
    validate = [sys.executable, "-m", "backport", "validate", "--base", "HEAD^", "--json"]
    findings = json.loads(subprocess.run(validate, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)["findings"]
    pairs = {timing["name"]: timing["pairs"] for finding in findings for timing in finding["timings"]}
    return {level: 1000 * median(chain(*pairs[f"time to first token at {level}"])) for level in levels}


def guidellms(program: str, tokenizer: str, folder: Path, level: int) -> float:
    options = {
        "backend": f"kind=openai_http,target=http://127.0.0.1:{PORT}",
        "profile": f"kind=concurrent,streams={level}",
        "constraint": f"kind=max_requests,count={max(20, 8 * level)}",
        "tokenizer": f"kind=huggingface_auto,model={tokenizer}",
        "data": "kind=synthetic_text,prompt_tokens=8,output_tokens=8",
        "output": "kind=json,path=bench.json",
    }
    command = [program, "run", *(part for name, value in options.items() for part in (f"--{name}", value))]
    with subprocess.Popen([sys.executable, "server.py", PORT], cwd=folder) as server:
        try:
            subprocess.run(command, cwd=folder, env=os.environ | QUIET, stdout=subprocess.DEVNULL, check=True)
        finally:
            server.terminate()
    metrics = json.loads((folder / "bench.json").read_text())["benchmarks"][0]["metrics"]
    return float(metrics["time_to_first_token_ms"]["successful"]["median"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guidellm", help="the path of the program")
    parser.add_argument("tokenizer", help="a folder with any tokenizer, which guidellm needs")
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 8])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "server.py").write_text(SERVER.replace("0.03, 0.01", f"{FIRST}, {EACH}"))
        for level, first in ours(folder, options.levels).items():
            print(f"At {level}: the server waits {FIRST * 1000:g} ms, and we measure {first:.1f} ms.", flush=True)
            print(f"  guidellm: {guidellms(options.guidellm, options.tokenizer, folder, level):.1f} ms", flush=True)


if __name__ == "__main__":
    main()
