"""The Action's real installation step, held to the lowest versions that pyproject.toml declares.

It needs the package index. torch, diffusers and transformers are empty stand-ins, since the real ones take gigabytes.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pexpect
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support.repo import RELEASE
from support.wheels import Index

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STEPS = {step.get("id"): step for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]}
OUTSIDE = dict(os.environ)  # Read before any test hides the user's proxy, and pip's settings and cache.
STAND_INS = ("torch", "diffusers", "transformers")
# They decode and compare images, video and sound, draw the differences, and use the list of PRs and the forge.
FILES = ("tests/serving/test_output.py", "tests/serving/test_drawing.py", "tests/picking/test_pr_search.py")
CHOSEN = "arrays_that or precision or deep_pixels or sound or a_video or large_picture or the_list"


def lowest_versions():
    lowest = {}
    for requirement in map(Requirement, (*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["ml"])):
        bounds = [each.version for each in requirement.specifier if each.operator == ">="]
        assert bounds, f"{requirement} needs a lower bound"
        name = canonicalize_name(requirement.name)
        lowest[name] = Version(bounds[0] + ("+empty" if name in STAND_INS else ""))
    return lowest


def install(folder, extras, **variables):
    variables |= {"PYTHON": sys.executable, "EXTRAS": extras, "GITHUB_ACTION_PATH": str(ROOT)}
    variables |= {"RUNNER_TEMP": str(folder), "GITHUB_OUTPUT": str(folder / "output")}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS["install"]["run"]]
    return subprocess.run(command, env=OUTSIDE | variables, cwd=folder, capture_output=True, text=True)


def run(*command, cwd, expect=0, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


def test_the_action_installs_ml_and_the_demo_and_decoders_run_on_the_lowest_versions(diverged, tmp_path):
    lowest, index = lowest_versions(), Index(tmp_path / "wheels")
    for name in STAND_INS:
        index.wheel(name, str(lowest[name]))
    (tmp_path / "pins").write_text("".join(f"{name}=={version}\n" for name, version in lowest.items()))
    links = f"{index.folder} {OUTSIDE.get('PIP_FIND_LINKS', '')}"

    done = install(tmp_path, "ml", PIP_CONSTRAINT=str(tmp_path / "pins"), PIP_FIND_LINKS=links)

    assert done.returncode == 0, done.stderr
    venv = Path((tmp_path / "output").read_text().strip().removeprefix("home=")) / "venv"
    (site,) = venv.glob("lib/*/site-packages")
    names = (folder.stem.split("-") for folder in site.glob("*.dist-info"))
    assert lowest.items() <= {canonicalize_name(name): Version(version) for name, version in names}.items()

    (tmp_path / "event").write_text(json.dumps({"repository": {"default_branch": "main"}}))
    step = {"BACKPORT_PYTHON": str(venv / "bin/python"), "GITHUB_EVENT_PATH": str(tmp_path / "event")}
    step |= {"INPUT_STEP": "pick", "INPUT_FOLDER": str(tmp_path)}
    assert "`token` is empty" in run("bash", "-c", STEPS["backport"]["run"], cwd=tmp_path, expect=2, **step)

    assert "✅ **Passed**" in run(venv / "bin/backport", "demo", cwd=tmp_path, VIRTUAL_ENV=str(venv))

    # This terminal never says where its cursor is, which early versions of prompt_toolkit do not survive.
    terminal = os.environ | {"TERM": "xterm"}
    chooser = pexpect.spawn(f"{venv}/bin/backport", ["plan", "--onto", RELEASE], cwd=diverged.path, env=terminal)
    chooser.timeout = 120
    chooser.expect("Add c")
    chooser.send("\r")
    chooser.expect("Next: backport cherry-pick 3")
    chooser.close()

    # What only the tests need comes from our own environment, after the lowest versions.
    (site / "tests.pth").write_text(sysconfig.get_path("purelib"))
    options = ("-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}", "-k", CHOSEN)
    assert int(re.search(r"(\d+) passed", run(venv / "bin/pytest", *options, *FILES, cwd=ROOT))[1]) >= 17


def test_an_unknown_extra_is_refused(tmp_path):
    done = install(tmp_path, "ml] --index-url=x [")

    assert (done.returncode, done.stdout) == (2, "::error::The input `extras` must be ml, or be left out.\n")
