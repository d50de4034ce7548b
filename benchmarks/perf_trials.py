"""Counts the alarms of a `perf` check on equal code and on 2.1% more work, with pyperf's beside them.

Every trial is a whole `backport validate` on a throwaway repository, with real timings.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

STEPS = {"base": 1000, "equal": 1000, "slower": 1021}
# Like timeit, it reports the best of a few wall times.
WORKLOAD = """\
import binascii, time

BLOCK = bytes(range(64))

def seconds():  # {name:6}
    times = []
    for _ in range({repeats}):
        started = time.perf_counter()
        for _ in range({steps}):
            binascii.crc_hqx(BLOCK, 0)
        times.append(time.perf_counter() - started)
    return min(times)
"""
BENCH = 'from workload import seconds\n\nprint(f"took {seconds():.9f}s")\n'
PYPERF_BENCH = """\
import pyperf
from workload import seconds

pyperf.Runner(loops=1, values=10).bench_time_func("work", lambda loops: seconds())
"""
CONFIG = """\
check.static.enabled = false

[check.speed]
kind = "perf"
run = "exec {python} -S bench.py"
metric = 'took ([\\d.]+)s'
max-slowdown = "1%"
budget = {budget}
"""
# Bursts of work of random length, as other jobs on a CI machine make.
LOAD = """\
import random, time
while True:
    end = time.monotonic() + random.expovariate(2)
    while time.monotonic() < end:
        bytes(bytearray(2**22))
    time.sleep(random.expovariate(4))
"""


class Trial(NamedTuple):
    tool: str
    head: str
    verdict: str
    seconds: float


def output(folder: Path, *command: str | Path, ok: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in ok:
        raise SystemExit(f"{' '.join(map(str, command))} exited with {done.returncode}\n{done.stderr}")
    return done.stdout


def write_side(folder: Path, name: str, repeats: int) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "workload.py").write_text(WORKLOAD.format(name=name, steps=STEPS[name], repeats=repeats))
    (folder / "bench.py").write_text(BENCH)
    (folder / "pyperf_bench.py").write_text(PYPERF_BENCH)


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._seconds_per_process = [1.0]
        self._seconds_taken: list[float] = []

    def trial(self, tool: str, head: str) -> Trial:
        with tempfile.TemporaryDirectory() as folder:
            verdict, seconds = (self._backport if tool == "backport" else self._pyperf)(Path(folder), head)
        print(f"{tool} on {head}: {verdict} in {seconds:.1f} s", file=sys.stderr, flush=True)
        return Trial(tool, head, verdict, seconds)

    def _backport(self, folder: Path, head: str) -> tuple[str, float]:
        git = ("git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
        output(folder, *git, "init")
        for name in ("base", head):
            write_side(folder, name, self._options.repeats)
            output(folder, *git, "add", "--all")
            output(folder, *git, "commit", "--message", name)
        (folder / "backport.toml").write_text(CONFIG.format(python=sys.executable, budget=self._options.budget))
        printed = output(folder, self._options.backport, "validate", "--base", "HEAD^", "--json", ok=(0, 1, 4))
        (result,) = json.loads((folder / ".git/backport/runs/1/run.json").read_text())["results"]
        self._seconds_taken.append(result["seconds"])
        return json.loads(printed)["verdict"], result["seconds"]

    def _pyperf(self, folder: Path, head: str) -> tuple[str, float]:
        """It cannot stop by itself, so it gets as many processes as fill the time that backport takes on average."""
        python, started = self._options.pyperf, time.monotonic()
        budget = statistics.fmean(self._seconds_taken or [self._options.budget / 4])
        processes = max(round(budget / 2 / statistics.fmean(self._seconds_per_process[-5:])), 1)
        for name in random.sample(["base", head], 2):
            side = folder / ("base" if name == "base" else "head")
            write_side(side, name, self._options.repeats)
            output(side, python, "pyperf_bench.py", "--quiet", f"--processes={processes}", f"--output={side}.json")
        seconds = time.monotonic() - started
        self._seconds_per_process.append(seconds / 2 / processes)
        printed = output(folder, python, "-m", "pyperf", "compare_to", "--min-speed=1", "base.json", "head.json")
        return next((word for word in ("slower", "faster") if f"x {word}" in printed), "not significant"), seconds


@contextmanager
def load(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", LOAD]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="for each tool, on equal code and on slower code")
    parser.add_argument("--budget", type=float, default=90, help="the most seconds for each trial")
    parser.add_argument("--repeats", type=int, default=10, help="of the work in each process, whose best time counts")
    parser.add_argument("--load", type=int, default=2, help="processes that keep the machine busy in bursts")
    parser.add_argument("--jobs", type=int, default=1, help="trials at a time, which load each other")
    parser.add_argument("--backport", default="backport")
    parser.add_argument("--pyperf", help="an interpreter that has pyperf")
    options = parser.parse_args()
    cases = [(tool, head) for tool in ["backport", *["pyperf"] * bool(options.pyperf)] for head in ("equal", "slower")]
    contest = Contest(options)
    # The cases take turns, so that all meet the same load.
    with load(options.load), ThreadPoolExecutor(options.jobs) as pool:
        trials = list(pool.map(lambda case: contest.trial(*case), cases * options.trials))
    for case in cases:
        own = [each for each in trials if (each.tool, each.head) == case]
        verdicts = ", ".join(f"{number} {word}" for word, number in Counter(each.verdict for each in own).most_common())
        print(f"{case[0]:9}{case[1]:7}{verdicts}; mean {statistics.fmean(each.seconds for each in own):.1f} s")


if __name__ == "__main__":
    main()
