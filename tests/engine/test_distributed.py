import json
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.loopback_only import ISOLATED
from support.processes import is_running
from support.repo import RELEASE
from support.suites import APP, CHANGED, module

pytestmark = pytest.mark.slow

COMMANDS = """
[check.lint]
kind = "command"
run = "echo token=$API_TOKEN; echo made > out.txt"
artifacts = ["out.txt"]

[check.small]
kind = "command"
run = "test ! -e large"
"""
TESTS = '[check.tests]\nkind = "pytest"\n'


def comparable(document):
    return sorted(
        (each["check"], each["id"], each["verdict"], each["detail"], str(each["caused_by"]))
        for each in document["findings"]
    )


@pytest.fixture
def series(repo):
    base = {
        "tests/test_a.py": module(passes="assert core.VALUE"),
        "tests/test_b.py": module(regresses="assert core.VALUE == 1"),
        "tests/test_c.py": module(goes="assert core.VALUE"),
    }
    repo.commit("Base", APP | base)
    repo.git("branch", "--force", RELEASE)
    repo.commit("Grow (#1)", {"large": "\n", "tests/test_c.py": None})
    repo.commit("Change (#2)", CHANGED | {"tests/test_d.py": module(proves="assert core.VALUE == 2")})
    repo.pick(1, 2)
    repo.write({"backport.toml": COMMANDS})
    return repo


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """Calling it gives this machine an accelerator, as far as its maker's tool says, or takes it away."""
    tool = tmp_path / "bin/nvidia-smi"
    tool.parent.mkdir()
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def plug(present):
        tool.write_text("#!/bin/sh\n" + "echo 'Card, 1.0'\n" * present)
        tool.chmod(0o755)

    plug(False)
    return plug


def test_merged_shards_give_the_findings_of_one_run(series, tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "a-long-secret-value")
    series.write({"backport.toml": COMMANDS + TESTS})
    whole = series.validate(expect=1).json
    poster = series.clone("poster")
    poster.git("branch", RELEASE, f"origin/{RELEASE}")
    poster.write({"backport.toml": COMMANDS + TESTS})
    bundles = [tmp_path / f"{number}.zip" for number in (1, 2)]
    for number, bundle in enumerate(bundles, 1):
        series.backport("validate", "--fresh", "--shard", f"{number}/2", "--export", bundle)

    part = poster.backport("merge", bundles[0], "--json")
    merged = poster.backport("merge", *bundles, "--json", expect=1).json

    assert part.verdicts("tests")["(shard 2/2)"] == part.verdicts("lint")["lint"] == "not-run"
    assert "test_regresses" not in part.verdicts("tests")
    assert comparable(merged) == comparable(whole)
    assert merged["proofs"] == whole["proofs"]
    folder = poster.path / ".git/backport/runs" / merged["run"]
    (artifact,) = next(each for each in merged["checks"] if each["name"] == "lint")["artifacts"]
    assert (folder / artifact["path"]).read_text() == "made\n"
    assert next(folder.glob("checks/lint/*/1-head/output.log")).read_text() == "token=[redacted]"


def test_one_shard_is_no_evidence_and_shards_that_run_no_test_are_no_pass(repo, tmp_path):
    repo.commit(
        "Base", APP | {f"tests/test_{name}.py": module(it="core.VALUE and pytest.skip('no GPU')") for name in "ab"}
    )
    repo.commit("Head", CHANGED)
    for number in (1, 2):
        repo.validate("--base", "HEAD^", "--shard", f"{number}/2", "--export", tmp_path / f"{number}.zip", expect=0)

    assert repo.backport("report", "--json").json["verdict"] == "not-run"
    assert "No test ran in any shard" in repo.backport("merge", *tmp_path.glob("*.zip"), expect=4).out


def test_each_platform_has_a_column_and_a_missing_one_is_not_run(repo, tmp_path, gpu):
    config = """\
        platforms = ["cpu", "cuda"]

        [check.both]
        kind = "command"
        run = "true"
        platform.cuda.run = "test ! -e new"

        [check.kernel]
        kind = "command"
        run = "true"
        needs = "cuda"

        [check.proof]
        kind = "command"
        run = "ls | grep -q ^ne"
        proves = 1
        """
    repo.commit("Head (#1)", {"new": "\n", "backport.toml": config})
    poster = repo.clone("poster")
    cpu, cuda = tmp_path / "cpu.zip", tmp_path / "cuda.zip"
    repo.validate("--base", "HEAD^", "--export", cpu, expect=4)
    gpu(True)
    repo.validate("--base", "HEAD^", "--export", cuda, expect=1)
    gpu(False)

    def cells(result):
        return {
            (each["check"], each["platform"]): each["verdict"]
            for each in result.json["findings"]
            if each["check"] not in ("static", "compatibility", "proof")
        }

    missing = {("both", "cpu"): "passed", ("both", "cuda"): "not-run", ("kernel", "cuda"): "not-run"}
    whole = missing | {("both", "cuda"): "regressed", ("kernel", "cuda"): "passed"}
    assert cells(poster.backport("merge", cpu, "--json", expect=4)) == missing
    assert cells(poster.backport("merge", cpu, cuda, "--json", expect=1)) == whole
    report = poster.backport("report").out
    assert "| Check | cpu | cuda |" in report
    assert "| `both` | passed: 1 passed | **regressed**: 1 regressed |" in report

    poster.write({"backport.toml": repo.read("backport.toml").partition("\n")[2]})
    poster.validate("--base", "HEAD^", expect=4)
    assert cells(poster.backport("report", "--json")) == whole, "a local run does not hide the other platform"
    assert cells(poster.backport("merge", cpu, "--json", expect=1)) == whole, "nor does a later merge"
    assert [each["shown_by"] for each in poster.backport("report", "--json").json["proofs"]] == [
        [{"check": "proof", "id": "proof"}]
    ]


def rewritten(bundle, change, extra=()):
    with zipfile.ZipFile(bundle) as archive:
        record = json.loads(archive.read("bundle.json"))
    change(record)
    other = bundle.with_name("other.zip")
    with zipfile.ZipFile(other, "w") as archive:
        archive.writestr("bundle.json", json.dumps(record))
        for name in extra:
            archive.writestr(name, "x")
    return other


def test_a_bundle_is_untrusted(series, tmp_path):
    bundle = tmp_path / "bundle.zip"
    series.validate("--export", bundle, expect=1)
    runs = series.path / ".git/backport/runs"

    def small(record):
        return next(result for result in record["run"]["results"] if result["check"]["name"] == "small")

    for change, complaint in [
        (lambda record: record["run"]["subject"].update(head="0" * 40), "is about 00000000"),
        (lambda record: record["run"]["subject"].update(base="--output=x"), "other than its id"),
        (lambda record: small(record)["check"].update(fingerprint="0"), "another configuration"),
        (lambda record: small(record)["check"].update(shard="3/2"), "not a shard"),
        (lambda record: small(record).update(artifacts=[{"path": "checks/small/../../../x", "size": 1}]), "outside"),
        (lambda record: small(record)["findings"][0].update(quarantined=True), "quarantine"),
        (lambda record: small(record)["findings"][0].update(check="lint"), "another check"),
        (lambda record: record["run"]["environment"].update(platform="@all"), "no platform"),
        (lambda record: record.update(format=99), "Upgrade"),
    ]:
        assert complaint in series.backport("merge", rewritten(bundle, change), expect=2).err
    assert "cannot be read" in series.backport("merge", tmp_path / "none.zip", expect=2).err
    assert [each.name for each in runs.iterdir()] == ["1"]

    series.backport("merge", rewritten(bundle, lambda record: small(record).update(findings=[]), ["../../x"]), expect=4)
    assert not list(tmp_path.rglob("x"))

    series.write({"backport.toml": COMMANDS + "timeout = 5\n"})
    assert "another configuration" in series.backport("merge", bundle, expect=2).err


def test_a_damaged_bundle_is_refused_or_read_as_it_was_written(series, tmp_path):
    from backport_evidence.errors import RefusedError
    from backport_evidence.storage.bundle import Bundle

    bundle = tmp_path / "bundle.zip"
    series.validate("--only", "lint", "--export", bundle, expect=0)
    sound, content, chance, refused = Bundle("it", bundle).record, bundle.read_bytes(), random.Random(1), 0
    for _ in range(500):
        place = chance.randrange(len(content))
        bundle.write_bytes(content[:place] + chance.choice([b"", chance.randbytes(1) + content[place + 1 :]]))
        try:
            read = Bundle("it", bundle)
            read.unpack(read.record.run.results[0], tmp_path / "unpacked", "part")
            assert read.record == sound
        except RefusedError:
            refused += 1
    assert refused > 250


def test_a_ray_cluster_gives_the_findings_of_a_local_run_and_survives_a_lost_node(series, tmp_path):
    asked = tmp_path / "asked"
    hang = f"test -e {asked} || {{ echo $$ > {asked}; sleep 600; }}"
    config = f'{COMMANDS}{TESTS}[check.long]\nkind = "command"\ncpus = 2\nrun = "{hang}"\n'
    series.write({"backport.toml": config + '[check.kernel]\nkind = "command"\nrun = "true"\ngpus = 1\n'})
    cluster = Path(__file__).parents[1] / "support/ray_cluster.py"

    done = subprocess.run(
        [*ISOLATED, sys.executable, cluster, asked, "validate", "--json"],
        cwd=series.path,
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_enable_worker_prestart": "false"},
        capture_output=True,
        text=True,
        check=False,
    )

    assert (done.returncode, done.stdout[:1]) == (1, "{"), done.stdout + done.stderr
    on_ray, local = comparable(json.loads(done.stdout)), comparable(series.validate(expect=1).json)
    assert on_ray[1][:4] == ("kernel", "kernel", "not-run", "No node has 1 CPU and 1 GPU.")
    assert [on_ray[0], *on_ray[2:]] == [local[0], *local[2:]]
    assert not is_running(asked.read_text().strip())
