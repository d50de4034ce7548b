"""Runs the commands of each tutorial, taken from the page itself, and compares their output with what the page shows.

Each `sh` block is a step, and a `text` block after it is that step's whole output, in which a line of `...` stands for
any number of lines. A comment just above a step may say `<!-- exit 3 -->` or `<!-- not run -->`.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.fake_github import SLUG
from support.repo import RELEASE

pytestmark = pytest.mark.slow

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"
READERS_REPOSITORY, FAKE_REPOSITORY = "github.com/YOU/shop", f"github.test/{SLUG}"
# What differs between two runs, or between two machines.
VARYING = {
    r"\b[0-9a-f]{8,40}\b": "COMMIT",
    r"\b\d+(\.\d+)? m?s\b": "TIME",
    r"on \S+ \S+ UTC \((run \d+), \w+\)": r"on DATE (\1, PLATFORM)",
    r"(SSIM|PSNR) [\d.]+": r"\1 FIGURE",
}


@dataclass
class Step:
    script: str
    exit_code: int
    output: str | None = None


def read_steps(page):
    steps, comment = [], ""
    for token in MarkdownIt().parse((TUTORIALS / page).read_text(encoding="utf-8")):
        if token.info == "sh" and comment != "<!-- not run -->":
            exit_code = re.fullmatch(r"<!-- exit (\d+) -->", comment)
            steps.append(Step(token.content, int(exit_code[1]) if exit_code else 0))
        elif token.info == "text":
            assert steps[-1].output is None, f"This output follows no command:\n{token.content}"
            steps[-1].output = token.content
        comment = token.content.strip() if token.type == "html_block" else ""
    return steps


class Terminal:
    """Runs scripts in bash, each in the folder where the one before it ended."""

    def __init__(self, folder):
        self.folder = folder
        self._last_folder_file = folder / "last-folder"

    def run(self, script):
        script = f"trap 'pwd > \"$LAST_FOLDER_FILE\"' EXIT\n{script.replace(READERS_REPOSITORY, FAKE_REPOSITORY)}"
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LAST_FOLDER_FILE": str(self._last_folder_file),
            "HF_HUB_OFFLINE": "1",
            "PYTHONUNBUFFERED": "1",  # Standard output and standard error then keep their order, as in a terminal.
        }
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        self.folder = Path(self._last_folder_file.read_text().strip())
        return done.returncode, done.stdout.replace(FAKE_REPOSITORY, READERS_REPOSITORY)


def masked(output):
    for pattern, replacement in VARYING.items():
        output = re.sub(pattern, replacement, output)
    return output


def matches(shown, printed):
    lines = masked(shown).splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, masked(printed)) is not None


def follow(page, folder):
    terminal = Terminal(folder)
    for step in read_steps(page):
        exit_code, printed = terminal.run(step.script)
        assert exit_code == step.exit_code, f"{step.script}\nprinted:\n{printed}"
        if step.output is not None:
            assert matches(step.output, printed), f"{step.script}\nprinted:\n{printed}\n{page} shows:\n{step.output}"


def test_first_backport(github, tmp_path):
    for branch in ("main", RELEASE):  # The reader starts with an empty repository on GitHub.
        github.origin.git("update-ref", "-d", f"refs/heads/{branch}")

    follow("first-backport.md", tmp_path)

    (pull,), (comment,) = github.pulls.values(), github.comments
    assert pull["base"] == RELEASE
    assert "test_total_is_never_negative" in comment["body"]
    assert github.status(github.tip(pull["head"])) == "success"


def test_model_server(tmp_path):
    follow("model-server.md", tmp_path)

    assert "data:image/png" in (tmp_path / "painter-report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("head 0a1b2c3d in 12.5 s\nmore\n1 fixed\n", True),
        ("head 0a1b2c3d in 12.5 s\nmore\n2 fixed\n", False),
        ("head 0a1b2c3d in 12.5 s\n1 fixed\n1 regressed\n", False),
    ],
)
def test_only_ids_times_and_elided_lines_may_differ(printed, expected):
    assert matches("head 99ffee00 in 0.3 s\n...\n1 fixed\n", printed) is expected
