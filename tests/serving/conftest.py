import os
from pathlib import Path
from textwrap import dedent, indent

import pytest

from support.processes import is_running
from support.suites import NO_STATIC

SERVER = Path(__file__).parents[1] / "support/plain_server.py"
PRELUDE = """\
import base64, io, os, random, time

def picture(shade=0, size=(32, 32), mode="RGB", noise=0):
    from PIL import Image
    values = (x * 4 + shade * (x % 3) + random.randint(0, noise) for _ in range(size[1]) for x in range(size[0]))
    file = io.BytesIO()
    Image.frombytes("L", size, bytes(value % 256 for value in values)).convert(mode).save(file, "PNG")
    return {"data": [{"b64_json": base64.b64encode(file.getvalue()).decode()}], "created": time.time()}
"""
# Read before any test replaces the home folder, so that a model is downloaded only once.
HUB_CACHE = os.environ.get("HF_HUB_CACHE") or f"{os.environ.get('HF_HOME', Path.home() / '.cache/huggingface')}/hub"


class Service:
    """Compares two versions of a server's `answer(path, fields)`."""

    source = SERVER.read_text()

    def __init__(self, repo, pids):
        self.repo = repo
        self.pids = pids

    def prepare(self, base, head, checks, *, top="", files=None):
        def rules(body, top=""):
            return f"{PRELUDE}\n{top}\ndef answer(path, fields):\n{indent(dedent(body), '    ')}\n"

        self.repo.commit("Base", {"server.py": self.source, "rules.py": rules(base)} | (files or {}))
        self.repo.commit("Head", {"rules.py": rules(head or base, top) + "# head\n"})
        server = f'[server.s]\nrun = "python server.py {{port}}"\nready = "/health"\nenv.PIDS = "{self.pids}"\n'
        self.repo.write({"backport.toml": f"{NO_STATIC}{server}{dedent(checks)}"})

    def compare(self, *arguments, expect, **options):
        self.prepare(*arguments, **options)
        result = self.repo.backport("validate", "--base", "HEAD^", "--json", expect=expect)
        assert self.survivors == []
        return result

    @property
    def starts(self):
        return len(self.pids.read_text().splitlines())

    @property
    def survivors(self):
        return [pid for pid in self.pids.read_text().split() if is_running(pid)]


@pytest.fixture
def service(repo, tmp_path):
    (tmp_path / "pids").touch()
    return Service(repo, tmp_path / "pids")


@pytest.fixture
def hub_cache(monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", HUB_CACHE)
