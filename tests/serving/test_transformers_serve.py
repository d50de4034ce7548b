"""`--serve` on a copy of the source of `transformers serve`, with a real chat model."""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from backport_validators.services.huggingface import Model, fetch
from support.loopback_only import ISOLATED

pytestmark = pytest.mark.slow

MODEL = Model(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    include=("*.json", "model.safetensors"),
)
MAIN = "import typer\nfrom copied.serve import Serve\n\nif __name__ == '__main__':\n    typer.run(Serve)\n"
QUIET = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DO_NOT_TRACK": "1",
}
# Its limit would take minutes to find on a CPU.
CONFIG = """
[server.api]
run = "python main.py {model} --host 127.0.0.1 --port {{port}} --device cpu"
[check.serving]
kind = "serving"
server = "api"
routes = ["chat"]
limits = false
timeout = "2m"
"""


def source_of_the_server():
    folder = Path(find_spec("transformers").origin).parent / "cli"
    files = {"copied/__init__.py": "", "main.py": MAIN}
    for path in folder / "serve.py", *folder.glob("serving/*.py"):
        dots = "." * (len(path.relative_to(folder).parts) + 1)
        text = re.sub(rf"from {re.escape(dots)}(?=\w)", "from transformers.", path.read_text())
        files[f"copied/{path.relative_to(folder)}"] = text.replace(f"from {dots} ", "from transformers ")
    return files


def test_planted_faults_are_caught_and_the_rest_passes(repo, hub_cache):
    model, files, chat = fetch(MODEL, os.environ).path, source_of_the_server(), "copied/serving/chat_completion.py"
    repo.commit("Base", files)
    # Only a stream's last chunks are made this way.
    planted = files[chat].replace("finish_reason=finish_reason, model=", "finish_reason=None, model=")
    repo.commit("Head", {chat: planted})
    repo.write({"backport.toml": CONFIG.format(model=model)})

    command = [*ISOLATED, sys.executable, "-m", "backport", "validate", "--base", "HEAD^", "--json"]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # The server's sockets live there, and need short paths.
        env = os.environ | QUIET | {"TMPDIR": folder}
        done = subprocess.run(command, cwd=repo.path, env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 1, done.stdout + done.stderr
    verdicts = {
        each["id"]: each["verdict"] for each in json.loads(done.stdout)["findings"] if each["check"] == "serving"
    }
    assert {name for name in verdicts if verdicts[name] == "regressed"} == {
        "chat: streamed",
        "chat: streamed with usage",
    }
    assert {verdicts[name] for name in ("chat", "chat: sampled", "chat: conversation", "chat: padding")} == {"passed"}
    cost = next(each for each in json.loads(done.stdout)["findings"] if each["id"] == "chat: cost")
    assert "The counts equal base's" in cost["detail"]
    assert "incomplete" not in cost["detail"]
