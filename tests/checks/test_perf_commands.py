"""Commands print their figures, so that no verdict here depends on the machine's load."""

import json
import re
from textwrap import dedent

import pytest

from backport_validators.checks.perf.metric_parsing import Metric, read_metric, read_stages
from backport_validators.services.messages import ServiceError
from support.processes import is_running
from support.suites import NO_STATIC

pytestmark = pytest.mark.slow

TOOK = r"metric = 'took (\S+)s'"
STAGES = r"stages = '\[profile\] (\S+) ran for ([\d.]+)'"


def compare(repo, base, head, settings, *, expect):
    config = f'{NO_STATIC}[check.speed]\nkind = "perf"\nrun = "sh bench.sh"\n{dedent(settings)}'
    result = repo.compare({"bench.sh": base}, {"bench.sh": f"{head}\n# head\n"}, config, expect=expect)
    return result.findings("speed")["speed"]


def stored(repo):
    (file,) = repo.path.glob(".git/backport/runs/*/run.json")
    (result,) = json.loads(file.read_text())["results"]
    return result, {timing["name"]: timing for timing in result["findings"][0].get("timings", ())}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("", "the verdict is settled"),
        ("max-pairs = 2", "it reached `max-pairs`"),
        ("budget = '1ms'", "it reached `budget`"),
    ],
)
def test_verbose_says_what_was_chosen_and_why_sampling_stopped(repo, settings, reason):
    repo.commit("Base", {".gitignore": "_version.py\n", "app/__init__.py": ""})
    repo.commit("Head", {"app/new.py": ""})
    check = f'[check.speed]\nkind = "perf"\nrun = "echo took 1.000s"\n{TOOK}\n{settings}'
    repo.write({"backport.toml": check, "app/_version.py": ""})

    log = repo.backport("validate", "--base", "HEAD^", "--verbose", expect=4 if settings else 0).err

    assert "the configuration is backport.toml" in log
    assert re.search(r"the project's interpreter is \S*python\S*, since ", log)
    assert "base borrows the checkout's built files: ['app/_version.py']" in log
    assert f"pairs, since {reason}" in log


def test_the_documented_check_finds_two_per_cent_and_times_each_sides_own_code(repo):
    config = r"""
        files = ["checks/"]
        [check.speed]
        kind = "perf"
        run = "python checks/bench.py"
        metric = 'took ([\d.]+)s'              # default: wall time
        max-slowdown = "1%"
        budget = "10m"
    """
    repo.write({"checks/bench.py": "import random, model\nprint(f'took {model.COST + random.random() / 1000:.4f}s')"})
    result = repo.compare(
        {"model/__init__.py": "COST = 1.000"}, {"model/__init__.py": "COST = 1.021"}, config, expect=1
    )
    assert re.match(r"metric 2\.[012]% slower\. metric: 1", result.findings("speed")["speed"]["detail"])


def test_pairs_come_in_random_order_and_the_record_stays_small(repo, tmp_path):
    calls = tmp_path / "calls"
    script = f"""
        sleep 600 &
        echo "${{PWD##*/}} $!" >> {calls}
        if [ -e warm ]; then echo took 1.0$(($(wc -l < {calls}) % 2))s; else touch warm; echo took 99s; fi
    """
    settings = f'{TOOK}\nmax-pairs = 30\nmax-slowdown = "0%"'
    finding = compare(repo, script, script, settings, expect=4)
    assert finding["verdict"] == "inconclusive"
    assert finding["detail"].endswith("It stopped at `max-pairs`.")
    sides, strays = zip(*map(str.split, calls.read_text().splitlines()), strict=True)
    assert set(zip(sides[::2], sides[1::2], strict=True)) == {("base", "head"), ("head", "base")}
    assert not any(map(is_running, strays))
    result, timings = stored(repo)
    assert (len(sides), len(timings["metric"]["pairs"]), max(map(max, timings["metric"]["pairs"]))) == (62, 30, 1.01)
    assert len(result["executions"]) == 1
    assert len(list(repo.path.glob(".git/backport/runs/1/checks/**/*"))) < 10


def test_neither_side_starts_with_the_bytecode_that_an_earlier_check_left(repo):
    script = "[ -e lib/__pycache__/a.pyc ] && echo took 0.500s || echo took 1.000s"
    earlier = '[check.other]\nkind = "command"\nrun = "mkdir -p lib/__pycache__; touch lib/__pycache__/a.pyc"'
    assert compare(repo, script, script, f"{TOOK}\n{earlier}", expect=0)["detail"].startswith("metric unchanged")


def test_wall_time_and_peak_memory_are_the_commands_own(repo):
    script = "python -S -c 'import time; held = b\"x\" * {} * 2**20; time.sleep({})'"
    settings = 'max-memory-growth = "10%"\nmax-slowdown = "100000%"'
    finding = compare(repo, script.format(30, 0), script.format(90, 0.1), settings, expect=1)
    assert finding["detail"].startswith("peak memory 2.")
    timings = stored(repo)[1]
    assert all(head >= 0.1 for _, head in timings["wall time"]["pairs"])
    assert all(30 < base / 2**20 < 50 and 90 < head / 2**20 < 110 for base, head in timings["peak memory"]["pairs"])


def test_it_names_the_stage_that_slowed(repo):
    script = """
        echo [profile] text_encoder ran for 50.000s; echo warmed up
        echo [profile] text_encoder ran for {0}ms; echo [profile] text_encoder ran for {0}ms
        echo [profile] denoising ran for 100.000s; echo took 113.000s
    """
    settings = f"{TOOK}\n{STAGES}\nafter = 'warmed up'\nmax-slowdown = '1%'"
    finding = compare(repo, script.format(400), script.format(1600), settings, expect=1)
    assert finding["detail"].startswith("text_encoder 4.0 times slower, metric unclear, denoising unchanged")
    assert "800 ms → 3.2 s, +2.1% (+2.1% to +2.1%) of the total against a bound of 1%" in finding["detail"]


def test_a_rate_in_json_is_better_when_higher_and_a_gain_is_a_proof(repo):
    script = """echo '{{"speed": {{"tokens": {}}}}}'; echo '[INFO] done'"""
    settings = 'metric.rate = { json = "speed.tokens", better = "higher" }\nproves = 7'
    finding = compare(repo, script.format(100), script.format(200), settings, expect=0)
    assert (finding["verdict"], finding["detail"][:22]) == ("fixed", "rate 2.0 times better.")
    unnamed = settings.replace(".rate", "")
    finding = compare(repo, script.format(200), script.format(100), unnamed, expect=1)
    assert finding["verdict"] == "regressed"


def test_equal_figures_pass_with_a_warning_if_they_are_too_coarse_to_differ(repo):
    finding = compare(repo, "echo took 0.4s", "echo took 0.4s", TOOK, expect=0)
    assert finding["warning"]
    assert finding["detail"].endswith("in 8 pairs. metric is printed in steps of 100 ms: print more digits.")


GOOD, PART = "echo took 1.000s", "echo [profile] vae ran for 0.100s"


@pytest.mark.parametrize(
    ("base", "head", "settings", "verdict", "detail"),
    [
        (GOOD, "echo took 0.1s; exit 3", TOOK, "regressed", "On head only: The command exited with 3"),
        ("exit 3", GOOD, TOOK, "not-run", "On base only: The command exited with 3"),
        ("exit 3", "exit 3", "", "not-run", "On both sides: The command exited with 3"),
        (GOOD, "sleep 600", "timeout = '3s'", "regressed", "On head only: The command timed out"),
        (GOOD, f"{GOOD}; echo >> n; [ $(wc -l < n) -lt 4 ]", TOOK, "inconclusive", "On head, after 2 good runs"),
        (GOOD, "echo done", TOOK, "not-run", "On head only: Nothing matches"),
        (f"{GOOD}; {PART}", GOOD, f"{TOOK}\n{STAGES}", "not-run", "vae missing on head"),
        (GOOD, GOOD, f"{TOOK}\n{STAGES}", "not-run", "missing on base and on head"),
        (PART, PART, f"{STAGES}\nmax-pairs = 2\nmax-stage-slowdown.vea = '9%'", "not-run", "vea missing"),
        (GOOD, GOOD, "budget = '1ms'", "inconclusive", "at least 8 runs of each side to decide it. It stopped at `b"),
        (GOOD, GOOD, f"{TOOK}\nproves = 7", "failed", "The series should make it faster"),
    ],
)
def test_what_was_not_measured_does_not_pass(repo, base, head, settings, verdict, detail):
    finding = compare(repo, base, head, settings, expect=1 if verdict in ("regressed", "failed") else 4)
    assert finding["verdict"] == verdict
    assert detail in finding["detail"]
    assert (stored(repo)[0]["executions"][0]["exit_code"] == 3) == ("exit 3" in base + head)


@pytest.mark.parametrize("figure", ["nan", "NaN", "inf", "-1.5", "0", "0.000", "1.2.3", "1e999", "true", "null", '"a"'])
@pytest.mark.parametrize("metric", [Metric(pattern=r'"t": (\S+) }'), Metric(json="t")])
def test_a_figure_must_be_a_positive_number(figure, metric):
    with pytest.raises(ServiceError):
        read_metric("t", metric, f'{{"t": {figure} }}', None)


def test_units_are_read_from_the_text():
    def read(pattern, text):
        return read_metric("t", Metric(pattern), text, None)

    assert read(r"took ([\d.]+)", "took 250 ms\ntook 1.5 seconds") == (1.75, "s", 0.1)
    assert read(r"took (\S+)", "took 1,200us") == pytest.approx((0.0012, "s", 1e-6))
    assert read(r"took ([\d.]+)", "took 12 steps") == (12, "", 1)
    assert read_stages(r"([\d.]+)ms in (?P<name>\w+)", "2.0ms in vae")["vae"].value == 0.002


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("max-slowdown = 1", "a percentage such as '1%'"),
        ("metric = 'took'", "needs a group"),
        ("stages = 'took (.*)'", "needs 2 groups"),
        ("metric.a = { json = 'a', best = 'higher' }", "best"),
        ("metric = { json = 'a', better = 'more' }", "'more'"),
        ("components = ['vae']", "only a `pipeline`"),
    ],
)
def test_bad_settings_are_refused(repo, settings, message):
    config = f'[check.speed]\nkind = "perf"\nrun = "true"\n{settings}'
    assert message in repo.compare(None, {"a": "a"}, config, expect=2).err
