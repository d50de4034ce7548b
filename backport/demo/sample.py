"""A small image service whose release lacks two fixes."""

import json
import os
import sys
from pathlib import Path

from backport_validators.git import Git

RELEASE = "release/1.0"
# The user's own git settings, such as signing and hooks, have no place in a sample.
VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Demo" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "demo@example.com" for role in ("AUTHOR", "COMMITTER")},
}

LIMITS = """\
def accept(prompt, images):
    words = prompt.split()
    return {"words": words[:8], "images": images}
"""
_LIMITS_WITH_SEED = LIMITS.replace("images):", "images, seed=0):").replace("images}", 'images, "seed": seed}')
_SIZES = """\
def parse_size(text):
    width, height = text.split("x")
    return int(width), int(height)
"""
_TEST_LIMITS = """\
import pytest

from service.limits import accept


def test_short_prompt_is_kept():
    assert accept("a rabbit", [])["words"] == ["a", "rabbit"]


def test_blank_prompt_is_rejected():
    with pytest.raises(ValueError):
        accept("", [])
"""
_TEST_LONG_PROMPT = """

def test_long_prompt_is_rejected():
    with pytest.raises(ValueError):
        accept("word " * 9, [])
"""
_TEST_SIZES = """\
from service.sizes import parse_size


def test_capital_x():
    assert parse_size("512X256") == (512, 256)
"""


def with_prompt_limit(limits: str) -> str:
    guard = '    if len(words) > 8:\n        raise ValueError("the prompt has more than 8 words")\n'
    return limits.replace("    return", f"{guard}    return").replace("words[:8]", "words")


def build_sample(folder: Path) -> None:
    git = Git(folder)

    def commit(subject: str, files: dict[str, str]) -> None:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        git.run("add", "--all", env=VARIABLES)
        git.run("commit", "--message", subject, env=VARIABLES)

    git.run("init", "--initial-branch=main", env=VARIABLES)
    first = {"service/__init__.py": "", "service/limits.py": LIMITS, "service/sizes.py": _SIZES}
    commit("Start the service", first | {"tests/test_limits.py": _TEST_LIMITS, ".gitignore": "__pycache__/\n"})
    git.run("branch", RELEASE, env=VARIABLES)
    commit("Add a seed to requests (#11)", {"service/limits.py": _LIMITS_WITH_SEED})
    commit(
        "Reject long prompts instead of cutting them (#12)",
        {
            "service/limits.py": with_prompt_limit(_LIMITS_WITH_SEED),
            "tests/test_limits.py": _TEST_LIMITS + _TEST_LONG_PROMPT,
        },
    )
    commit(
        "Accept a capital X in sizes (#13)",
        {"service/sizes.py": _SIZES.replace("text.split", "text.lower().split"), "tests/test_sizes.py": _TEST_SIZES},
    )
    (folder / "backport.toml").write_text(
        f"python = {json.dumps(sys.executable, ensure_ascii=False)}\n", encoding="utf-8"
    )
