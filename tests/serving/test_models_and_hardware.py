import hashlib
import tomllib
from pathlib import Path

import pytest

from backport_validators.config.parser import parse_config

pytestmark = pytest.mark.slow

COMMIT = "c0ffee" + "0" * 34
DIGEST = hashlib.sha256(b"rows\n").hexdigest()
HTTP = '[server.s]\nrun = "x"\n[pipeline.p]\nfactory = "a:b"\n[check.c]\n'


@pytest.fixture
def cached(tmp_path, monkeypatch):
    snapshot = tmp_path / "my cache/datasets--acme--prompts/snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    (snapshot / "rows.txt").write_text("rows\n")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def dataset(repo="acme/prompts", file="rows.txt", sha256=DIGEST):
    return f"""\
        [model.rows]
        repo = "{repo}"
        type = "dataset"
        revision = "c0ffee00"
        file = "{file}"
        sha256 = "{sha256}"
        [check.first]
        kind = "command"
        run = "true"
        [check.c]
        kind = "command"
        run = "grep rows {{model.rows}}"
        """


def test_a_pinned_file_reaches_the_check_and_its_revision_the_report(repo, cached):
    repo.compare({}, {"a": "a\n"}, dataset(), expect=0)

    assert f"Models: `acme/prompts/rows.txt@{COMMIT}`" in repo.backport("report").out


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (dataset(repo="acme/other"), "acme/other/rows.txt@c0ffee00 is missing: it is not in the cache"),
        (dataset(file="other.txt"), "has no such path"),
        (dataset().replace("type =", 'include = ["*.safetensors"]\ntype ='), "the cache has no *.safetensors"),
        (dataset(sha256="0" * 64), f"rows.txt has SHA-256 {DIGEST}, not 0000"),
    ],
)
def test_a_missing_model_is_named_before_anything_starts(repo, cached, config, message):
    result = repo.compare({}, {"a": "a\n"}, config, expect=4)

    assert result.verdicts("c") | result.verdicts("first") == {"c": "not-run", "first": "passed"}
    assert result.err.index(message) < result.err.index("running on")


def test_what_needs_other_hardware_is_pending(repo):
    config = """\
        env = { CUDA_VISIBLE_DEVICES = "", HIP_VISIBLE_DEVICES = "" }
        server.big = { run = "exit 1", gpus = 4 }
        pipeline.p = { factory = "absent:build" }
        check.a = { kind = "http", server = "big", endpoint = "/a" }
        check.b = { kind = "command", run = "false", needs = "npu" }
        check.c = { kind = "device", pipeline = "p", device = "cuda" }
        check.d = { kind = "command", run = "false", gpus = 1, platform.cpu = { run = "true", gpus = 0 } }
        """

    result = repo.compare({}, {"a": "a\n"}, config, expect=4)

    assert [check["pending_on"] for check in result.json["checks"]] == [
        None,
        "4 GPUs",
        "npu",
        "cuda or rocm",
        None,
        None,
    ]
    assert result.verdicts("d") == {"d": "passed"}
    assert "Still to run on **npu**: `b`." in repo.backport("report").out


def test_artifacts_are_kept_by_pattern(repo):
    config = '[check.c]\nkind = "command"\nrun = "mkdir -p o/d; echo hi > o/d/a.txt"\nartifacts = ["o/**/*.txt"]\n'

    result = repo.compare({}, {"a": "a\n"}, config, expect=0)

    (artifact,) = result.json["checks"][1]["artifacts"]
    assert (repo.read(f".git/backport/runs/1/{artifact['path']}"), artifact["size"]) == ("hi\n", 3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (HTTP + 'kind = "http"\nserver = "ss"', "[check.c]: there is no server 'ss'.\nhint: Did you mean 's'?"),
        (HTTP + 'kind = "http"\nserver = "s"', "it needs an `endpoint`"),
        (HTTP + 'kind = "http"\nserver = "s"\nendpoint = "http://other.test/a"', "must be a path"),
        (HTTP + 'kind = "http"\nserver = "s"\nendpoint = "/a"\nexpect.staus = 1', "`expect`: there is no key 'staus'"),
        (HTTP + 'kind = "http"\nserver = "s"\nendpoint = "/a"\nexpect.log = "("', "log is not a regular expression"),
        (
            HTTP + 'kind = "http"\nserver = "s"\nrequest = { endpoint = "/a", json = {}, form = {} }',
            "either `json`, or `form`",
        ),
        (HTTP + 'kind = "http"\nserver = "s"\nrequest = { endpoint = "/a", method = "PO ST" }', "must be a word"),
        (HTTP + 'kind = "http"\nserver = "s"\nrequest = { endpoint = "/a", headers.A = "兔" }', "plain ASCII"),
        (HTTP + 'kind = "padding"\nserver = "s"', "it needs an `endpoint`"),
        (HTTP + 'kind = "padding"\npipeline = "p"\ngpus = 1', "belong in its table"),
        (HTTP + 'kind = "device"\nserver = "s"\ndevice = "cuda"', "it needs an `endpoint`"),
        (HTTP + 'kind = "device"\nserver = "s"\nlog = "on (.*)"', "it needs the `device`"),
        (
            HTTP + 'kind = "output"\npipeline = "p"\nplatform.cuda.sim = 1',
            "[check.c.platform.cuda]: there is no key 'sim'",
        ),
        (HTTP + 'kind = "output"\npipeline = "p"\nplatform.cude.ssim = 1', "Did you mean 'cuda'?"),
        (HTTP + 'kind = "output"\npipeline = "p"\naccept = " "', "`accept`"),
        (HTTP + 'kind = "command"\nrun = "cat {model.absent}"', "there is no model 'absent'"),
        (HTTP + 'kind = "command"\nrun = "x"\nartifacts = ["../*"]', "not a pattern for files in the project"),
        ('[model.m]\nrepo = "a/b"\nrevision = "main"', "needs a pinned `revision`"),
        ('[pipeline.p]\nrepo = "a/b"', "needs a pinned `revision`"),
        ('[pipeline.p]\nfactory = "a.b"', "'module:function'"),
    ],
)
def test_a_mistake_is_named_with_its_place(diverged, config, message):
    diverged.write({"backport.toml": config})

    assert message in diverged.backport("validate", "--base", "HEAD^", expect=2).err


def test_the_shipped_example_parses():
    (example,) = Path(__file__).parents[2].glob("examples/*/backport.toml")

    assert "padding" in parse_config(tomllib.loads(example.read_text()), "example").checks
