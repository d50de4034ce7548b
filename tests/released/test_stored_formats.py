"""What an earlier release stored must open whole. The fixtures never change."""

import shutil
from pathlib import Path

import pytest

from backport.forge.html_comment_data import reveal
from backport.publishing.evidence_comment import PostedNotes, Validated
from backport.publishing.pr_body import read_record
from backport_evidence.model.evidence import Evidence
from backport_evidence.reports.json import run_document
from backport_evidence.storage.bundle import Bundle
from support.repo import Repo

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
PICKED = [(1, "clean"), (4, "applied"), (2, "resolved")]


@pytest.fixture
def clone(tmp_path):
    Repo(tmp_path).git("clone", "--branch", "sample", str(FIXTURES / "history.bundle"), "clone")
    return Repo(tmp_path / "clone")


@pytest.fixture
def stored(clone):
    shutil.copytree(FIXTURES / "data", clone.path / ".git/backport")
    return clone


def test_trailers(clone):
    status = clone.status()

    pick = status.json["picks"][2]
    assert status.states == PICKED
    assert (pick["conflicts"][0]["kept"], pick["notes"]) == ("edited", ["Four is enough."])


def test_a_stopped_series_goes_on(stored):
    assert stored.status().states == [*PICKED, (5, "conflict"), (3, "pending")]
    assert stored.go_on("--skip").states == [*PICKED, (5, "skipped"), (3, "clean")]


def test_runs_and_notes(stored):
    report = stored.backport("report", "--json", expect=0)

    assert (report.verdicts("a"), report.json["stale"]) == ({"a": "fixed"}, False)
    assert [note["text"] for note in report.json["notes"]] == ["Checked on a GPU."]


def test_a_run_of_model_checks(repo):
    repo.write({".git/backport/runs/3/run.json": (FIXTURES / "model-run.json").read_bytes()})

    report = repo.backport("report", "--json", expect=0)

    checks = {check["name"]: check for check in report.json["checks"]}
    assert (checks["interpolator"]["pending_on"], len(checks["same-video"]["artifacts"])) == ("cuda or rocm", 3)
    assert {"name": "padded length", "base": 64, "head": 5} in report.findings("padding")["short"]["measures"]


def test_the_commits_that_a_comment_is_about(clone):
    assert reveal("validated", (FIXTURES / "comment.txt").read_text(), Validated).head == clone.head


def test_the_record_in_a_pr_and_the_notes_in_a_comment():
    picks = read_record((FIXTURES / "pull-body.txt").read_text()).backport.picks
    notes = reveal("notes", (FIXTURES / "comment.txt").read_text(), PostedNotes).notes

    assert [(pick.pr, pick.state) for pick in picks] == PICKED
    assert [note.text for note in notes] == ["Checked on a GPU."]


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 99}', "Upgrade backport"), ('{"format": 1, "id', "damaged")]
)
def test_a_newer_or_damaged_file_is_refused_and_left_alone(stored, text, message):
    stored.write({".git/backport/runs/1/run.json": text})

    assert message in stored.backport("report", expect=2).err
    assert stored.read(".git/backport/runs/1/run.json") == text


def test_a_bundle(tmp_path):
    bundle = Bundle("run.zip", FIXTURES.with_name("bundle-1") / "run.zip")
    run = bundle.record.run

    _, small, speed = run_document(Evidence(None, run))["findings"]

    assert bundle.record.checks == ("static", "small", "speed")
    assert (small["verdict"], small["output"], small["caused_by"][0]["pr"]) == ("regressed", "too large", 7)
    timing = speed["timings"][0]
    assert list(timing) == ["name", "unit", "role", "pairs", "ratio", "verdict", "needed"]
    assert (timing["role"], len(timing["pairs"]), timing["verdict"]) == ("metric", 12, "regressed")
    assert timing["ratio"] == pytest.approx({"estimate": 1.457, "low": 1.071, "high": 2.338}, abs=0.001)
    assert (tmp_path / bundle.unpack(run.results[1], tmp_path, "part").artifacts[0].path).read_text() == "made\n"
