"""A job's summary, the comment and the status tell the same verdict."""

from pathlib import Path

import pytest

from support.repo import RELEASE

pytestmark = pytest.mark.slow

LABELS = [f"backport {RELEASE}"]


def test_a_change_that_did_not_run_is_incomplete_in_both_jobs(runner, github, repo):
    repo.commit("Configure", {"backport.toml": "[check.gate]\nkind = 'command'\nrun = 'python -c pass'\n"})
    runner.merge(1, {"a.py": "def f():\n    return 1\n"}, LABELS)
    event = runner.event(1)
    (backport,) = runner.pick(event).outputs["backports"]

    summary = runner.validate(backport, event).summary

    assert "leaves the verdict to" in summary
    assert "**Incomplete**" in summary
    assert "**Incomplete**" in runner.post(backport, event, expect=4).summary
    assert github.status(backport["head"]) == "pending"


def test_the_merged_configuration_is_no_trial(runner, github, repo):
    check = "[check.gate]\nkind = 'command'\nrun = '{}'\n"
    repo.commit("Configure", {"backport.toml": check.format("test ! -e a.txt || test -e $HOME/mended")})
    runner.merge(1, {"a.txt": "a\n", "pyproject.toml": "[tool.backport]\n"}, LABELS)
    event = runner.event(1)
    (backport,) = runner.pick(event).outputs["backports"]
    runner.validate(backport, event, expect=1)
    runner.post(backport, event, expect=1)

    (Path.home() / "mended").touch()
    runner.validate(backport, event)
    runner.post(backport, event)

    assert github.status(backport["head"]) == "success"
