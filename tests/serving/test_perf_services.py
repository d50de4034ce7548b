import json
from pathlib import Path

import pytest

from backport_validators.system.hardware import Hardware

pytestmark = pytest.mark.slow

CHECK = r"""
[check.speed]
kind = "perf"
server = "s"
request = { endpoint = "/v1/run", json = {} }
metric.latency = { json = "latency" }
"""
STAGES = r"stages = 'Pipeline\.(\S+?)(?:\.forward)? took ([\d.]+)s'"
PROFILED = """
    cold = not os.environ.get("WARM")
    os.environ["WARM"] = "1"
    for _ in range(2):
        print(f"[Profiler] Pipeline.text_encoder.forward took {{99 if cold else {}:.6f}}s")
    print("[Profiler] Pipeline.denoising took 100.000000s")
    return 200, {{"latency": 113.125}}
"""
ANSWER = 'return 200, {"latency": 1.125}'


def timings(repo):
    results = json.loads((repo.path / ".git/backport/runs/1/run.json").read_text())["results"]
    (result,) = (each for each in results if any(finding.get("timings") for finding in each["findings"]))
    return result, {timing["name"]: timing for timing in result["findings"][0]["timings"]}


def test_a_stage_comes_from_the_log_of_several_fresh_servers_without_their_warm_up(service):
    check = f"{CHECK}{STAGES}\nmax-pairs = 100\nmax-stage-slowdown.text_encoder = '50%'"
    top = "print('[Profiler] Pipeline.text_encoder.forward took 7.000000s')"
    result = service.compare(PROFILED.format(0.4), PROFILED.format(1.6), check, top=top, expect=1)
    assert result.findings("speed")["speed"]["detail"].startswith("text_encoder 4.0 times slower, ")
    stored, measured = timings(service.repo)
    assert {tuple(pair) for pair in measured["text_encoder"]["pairs"]} == {(0.8, 3.2)}
    assert service.starts == 2 * len(measured["peak memory"]["pairs"]) >= 8
    assert sorted(execution["side"] for execution in stored["executions"]) == ["base", "head"]
    assert len(list(service.repo.path.glob(".git/backport/runs/1/checks/speed/*"))) == 2
    assert not any("took turns" in remark for remark in stored["remarks"])


@pytest.mark.parametrize("reason", ["setting", "gpus", "crowded"])
def test_servers_that_do_not_fit_together_take_turns(service, monkeypatch, tmp_path, reason):
    lock = f"import fcntl; held = open('{tmp_path}/device', 'w'); fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    server = lock + (Path(__file__).parents[1] / "support/plain_server.py").read_text()
    if reason == "gpus":
        monkeypatch.setattr(
            "backport_validators.config.parser.detect_hardware", lambda _: Hardware("npu", ("0", "1", "2"))
        )
    check = ("gpus = 2" if reason == "gpus" else "") + f"{CHECK}max-pairs = 2\n"
    check += "alternate = true" if reason == "setting" else ""
    result = service.compare(ANSWER, None, check, files={"server.py": server}, expect=4)
    assert "in 2 pairs" in result.findings("speed")["speed"]["detail"]
    stored, _ = timings(service.repo)
    assert any("took turns" in remark for remark in stored["remarks"])
    assert any(execution["exit_code"] == 1 for execution in stored["executions"]) == (reason == "crowded")


def test_one_start_a_side_decides_though_the_sides_do_not_fit_together(service):
    answer = 'return 200, {{"latency": {}}}'
    check = f"{CHECK}starts = 1\nalternate = true\nbudget = 0.001"
    result = service.compare(answer.format(1.125), answer.format(1.375), check, expect=1)
    detail = result.findings("speed")["speed"]["detail"]
    assert detail.startswith("latency 22.2% worse. latency: 1.125 → 1.375, +22.2% ")
    assert "in 8 pairs from 1 start of each side" in detail
    assert "It cannot rule out" in detail
    assert service.starts == 2


def test_kernel_time_comes_by_stage_from_calls_of_its_own(repo):
    source = """
        import sys, time, torch

        torch.set_num_threads(1)
        sys.modules["backport_kernel_time"].profiled_device = lambda: "cpu"  # Its operators stand in for kernels.

        class Pipeline:
            def encode(self):
                time.sleep(0.2 if torch.autograd.profiler._is_profiler_enabled else 0)

            def denoise(self):
                for _ in range({}):
                    torch.ones(128, 128) @ torch.ones(128, 128)

            def __call__(self):
                self.encode()
                self.denoise()
    """
    config = """
        check.static.enabled = false
        check.compatibility.enabled = false
        pipeline.p.factory = "model:Pipeline"
        [check.speed]
        kind = "perf"
        pipeline = "p"
        components = ["encode", "denoise"]
        starts = 1
        max-pairs = 12
    """
    repo.compare({"model.py": source.format(1)}, {"model.py": source.format(200)}, config, expect=1)
    measured = timings(repo)[1]
    assert {name for name in measured if "kernel" in name} == {"kernel time", "denoise kernel time"}
    assert measured["kernel time"]["verdict"] == "regressed"
    assert measured["kernel time"]["pairs"] == measured["denoise kernel time"]["pairs"]
    assert (measured["wall time"]["rounds"], measured["kernel time"]["rounds"]) == ([12], [8])
    assert min(base for base, _ in measured["encode"]["pairs"]) < 0.2


def test_a_request_that_fails_fast_is_no_gain(service):
    result = service.compare(ANSWER, 'return 500, {"latency": 0.001}', f"{CHECK}proves = 7", expect=1)
    finding = result.findings("speed")["speed"]
    assert (finding["verdict"], finding["detail"]) == ("regressed", "On head only: Failed with 500")


def test_a_job_is_timed_to_its_end(service):
    rules = """
        if path == "/v1/run":
            os.environ["END"] = str(time.time() + 0.2)
        done = time.time() > float(os.environ["END"])
        return 200, {"id": 1, "status": "completed" if done else "queued", "latency": 1}
    """
    service.compare(rules, None, f"{CHECK}max-pairs = 1\nwarm-up = 0", expect=4)
    assert min(timings(service.repo)[1]["wall time"]["pairs"][0]) >= 0.2


def test_hooks_time_a_pipelines_components_however_they_are_entered(repo):
    source = """
        import time, torch

        class Part(torch.nn.Module):
            def forward(self, seconds):
                time.sleep(seconds)

            def decode(self, seconds):
                self(seconds)

        class Pipeline:
            def __init__(self):
                self.text_encoder, self.vae, self.idle = Part(), Part(), Part()

            def denoise(self):
                time.sleep(0.01)

            def __call__(self):
                self.text_encoder({0})
                self.text_encoder.forward({0})
                self.denoise()
                self.vae.decode(0.1)
                return {{"stats": {{"steps": 250}}}}
    """
    config = """
        check.static.enabled = false
        check.compatibility.enabled = false
        pipeline.p.factory = "model:Pipeline"
        [check.speed]
        kind = "perf"
        pipeline = "p"
        components = ["text_encoder", "denoise", "vae", "idle"]
        metric.steps.json = "stats.steps"
        max-pairs = 1
    """
    result = repo.compare({"model.py": source.format(0.01)}, {"model.py": source.format(0.04)}, config, expect=4)
    assert "idle missing on base and on head" in result.findings("speed")["speed"]["detail"]
    base, head = (
        {name: timing["pairs"][0][side] for name, timing in timings(repo)[1].items() if timing["pairs"]}
        for side in (0, 1)
    )
    assert (base["text_encoder"] >= 0.02, head["text_encoder"] >= 0.08, head["steps"]) == (True, True, 250)
    assert 0.19 <= head["text_encoder"] + head["denoise"] + head["vae"] <= head["wall time"]
    assert head["peak memory"] > 2**26


def test_a_servers_kernel_time_comes_from_its_own_process(service, monkeypatch):
    monkeypatch.setattr("backport_validators.config.parser.detect_hardware", lambda _: Hardware("xpu", ("0",)))
    stand_in = """
        import backport_kernel_time as kernels, contextlib, torch.nn
        @contextlib.contextmanager
        def watch(measured):
            before = len(WORK)
            yield
            measured["kernels"] = {"": sum(WORK[before:])}
        WORK, kernels.profiled_device, kernels.watch_kernels = [], lambda: "xpu", watch
    """
    answer = "import gpu\ngpu.WORK.append({})\nreturn 200, {{}}"
    check = '[check.speed]\nkind = "perf"\nserver = "s"\nendpoint = "/x"\nstarts = 1\nmax-pairs = 8\n'

    service.compare(answer.format(0.5), answer.format(0.75), check, files={"gpu.py": stand_in}, expect=1)

    assert timings(service.repo)[1]["kernel time"]["pairs"] == [[0.5, 0.75]] * 8
