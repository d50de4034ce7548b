"""`perf` with `concurrency`, leaks, and the short load of `--serve`, on a real server."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SERVER = (Path(__file__).parents[1] / "support/token_server.py").read_text()
TABLE = '[check.static]\nenabled = false\n[server.s]\nrun = "python server.py {port}"\n[check.load]\nserver = "s"\n'
PERF = 'kind = "perf"\nrequest = { endpoint = "/v1/chat/completions", json = { stream = true, messages = [] } }\n'
SERVING = 'kind = "serving"\nroutes = ["chat"]\nlimits = false\nblame = false\n'
STREAM = '        await stream(writer, sent.get("max_tokens", TOKENS))\n'
LOOP = "    for number in range(tokens):\n"
TOKEN = '        writer.write(event({"content": " word"}))\n'


def before_streaming(line):
    return STREAM, f"        {line}\n{STREAM}"


LOCK = STREAM, f"        async with LOCK:\n    {STREAM}"
BUFFER = TOKEN, '    writer.write(event({"content": " word"}) * tokens)\n'
LEAK = before_streaming('KEPT.append(b"x" * 2**20)')
WARM_UP = before_streaming('KEPT.append(b"x" * 2**20 * (len(KEPT) < 30))')
CROWDED = LOOP, f"    if len(OPEN) > 3:\n        return writer.write(event({{'content': 'a'}}))\n{LOOP}"


@pytest.fixture
def load(repo):
    def compare(check, *edits, expect, both=()):
        text = SERVER
        for subject, changes in ("Base", both), ("Head", edits):
            for old, new in changes:
                assert old in text
                text = text.replace(old, new)
            repo.commit(subject, {"server.py": f"{text}# {subject}\n"})
        repo.write({"backport.toml": TABLE + check})
        found = repo.backport("validate", "--base", "HEAD^", "--json", expect=expect).findings("load")
        return found.get("chat: load") or found["load"]

    return compare


def test_each_level_gets_its_metrics_and_a_point_in_the_plot(load, repo):
    finding = load(f"{PERF}concurrency = [8, 1]\nmax-pairs = 1", LOCK, expect=4)

    pairs = {timing["name"]: timing["pairs"][0] for timing in finding["timings"]}
    metrics = ("latency", "time to first token", "time per token")
    assert pairs.keys() >= {f"{tail}{name} at {n}" for tail in ("", "p95 ") for name in metrics for n in (1, 8)}
    assert pairs["throughput at 8"][1] <= 10  # Each request holds the lock for 0.1 s.
    assert min(pairs["time to first token at 1"]) >= 0.03  # The role comes at once, and is no token.
    page = repo.backport("report", "--format", "html").out
    assert all(f"<title>{side} at {level}: " in page for side in ("base", "head") for level in (1, 8))


def test_a_stream_without_concurrency_gets_its_metrics(load):
    finding = load(f"{PERF}max-pairs = 1", BUFFER, expect=4)

    pairs = {timing["name"]: timing["pairs"][0] for timing in finding["timings"]}
    assert pairs.keys() >= {"wall time", "time to first token", "time per token"}
    assert pairs["time to first token"][1] >= 0.1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (CROWDED, "The stream stops short, without choices.0.finish_reason or [DONE]."),
        ((LOOP, f"    tokens = 2 if len(OPEN) > 3 else tokens\n{LOOP}"), "with 25% of the content"),
        (before_streaming("await asyncio.sleep(99 * (len(OPEN) == 4))"), "No whole reply came in 2 s."),
        (("        OPEN.add(writer)\n", "        OPEN.add(writer)\n        len(OPEN) > 3 and exit(3)\n"), "a crash"),
    ],
)
def test_what_fails_only_under_load_is_regressed(load, edit, words):
    finding = load(f'{PERF}concurrency = [4]\nmax-pairs = 1\ntimeout = "2s"', edit, expect=1)

    assert finding["verdict"] == "regressed"
    assert words in finding["detail"]


def test_a_load_that_neither_side_serves_is_a_failure(load):
    assert load(f"{PERF}concurrency = [4]", both=[CROWDED], expect=1)["verdict"] == "failed"


def test_256_streams_are_open_at_once(load):
    # No stream of the burst goes on until all are open, and a stream that waits in vain is lost.
    wait = "    KEPT.append(1)\n    while 2 < len(KEPT) < 258 and len(OPEN) < 256:\n        await asyncio.sleep(0.05)\n"
    finding = load(f"{PERF}concurrency = [256]\nmax-pairs = 1", both=[(LOOP, wait + LOOP)], expect=4)

    assert "throughput at 256" in json.dumps(finding["timings"])


@pytest.mark.parametrize(("edit", "code"), [(LEAK, 1), (WARM_UP, 4)])
def test_a_leak_is_caught_and_a_warm_up_is_not(load, edit, code):
    quick = "0.03, 0.01, 8", "0, 0, 2"
    finding = load(f'{PERF}max-memory-growth = "500%"\nmax-pairs = 1', edit, both=[quick], expect=code)

    assert ("It leaks host memory: 1.0 MiB a request" if code == 1 else "grows by 0 KiB") in finding["detail"]


def test_the_short_load_names_each_fault(load):
    finding = load(SERVING, LOCK, BUFFER, expect=1)

    assert "The stream is held back" in finding["detail"]
    assert "Requests are served one at a time" in finding["detail"]


def test_mistakes_in_the_settings(repo):
    repo.commit("Head", {"limits.py": "RETRIES = 2\n"})
    for check, words in (
        (f"{TABLE}{PERF}concurrency = [0]", "concurrency"),
        (f"{TABLE}{PERF}concurrency = [2]\nmetric = '(\\d+)'", "metrics of its own"),
        ('[check.load]\nkind = "perf"\nrun = "true"\nconcurrency = [2]', "is for a `server`"),
    ):
        repo.write({"backport.toml": check})
        assert words in repo.backport("validate", "--base", "HEAD^", expect=2).err
