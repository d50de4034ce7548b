"""Measures what backport adds to plain git and to the checks themselves, side by side, on any history.

It works in a throwaway clone. Install backport from a wheel first: an editable install may lack bytecode.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

RELEASE = "release/1.0"
# cherry-picker wants these, and reads a version out of the branch's name.
PICKER_CONFIG = 'team = "a"\nrepo = "b"\ncheck_sha = "{sha}"\nfix_commit_msg = false\ndefault_branch = "main"\n'
Commands = Sequence[Sequence[str]]


def git(folder: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def measure(folder: Path, commands: Commands, ok: Sequence[int] = (0,)) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak memory in MB of the largest process."""
    started, cpu, peak = time.perf_counter(), 0.0, 0
    for command in commands:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in ok:
            raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
        cpu, peak = cpu + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    return time.perf_counter() - started, cpu, peak / 1024


def race(folder: Path, contenders: dict[str, Commands], reset: Callable[[], None], rounds: int) -> None:
    samples: dict[str, list[tuple[float, float, float]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            reset()
            samples[name].append(measure(folder, contenders[name]))
    plain, plain_cpu, _ = map(statistics.median, zip(*samples["git"], strict=True))
    for name, taken in samples.items():
        wall, cpu, _ = map(statistics.median, zip(*taken, strict=True))
        print(
            f"  {name:14}{wall * 1000:6.0f} ms {wall / plain:5.1f} times git; CPU {cpu * 1000:4.0f} ms "
            f"{cpu / plain_cpu:5.1f} times git; {max(mb for *_, mb in taken):3.0f} MB"
        )


def clone(source: Path, onto: str, folder: Path) -> Path:
    origin, work = folder / "origin.git", folder / "work"
    git(folder, "init", "--bare", "--initial-branch=main", str(origin))
    git(source, "push", str(origin), "main:refs/heads/main", f"{git(source, 'rev-parse', onto)}:refs/heads/{RELEASE}")
    git(folder, "clone", "--branch", RELEASE, str(origin), str(work))
    git(work, "config", "user.name", "Benchmark")
    git(work, "config", "user.email", "benchmark@example.com")
    (work / ".cherry_picker.toml").write_text(PICKER_CONFIG.format(sha=git(work, "rev-parse", "HEAD")))
    git(work, "add", ".cherry_picker.toml")
    git(work, "commit", "--message", "Configure cherry-picker")
    git(work, "push")
    return work


def time_picks(work: Path, options: argparse.Namespace) -> None:
    def reset() -> None:
        """Starts on the release with a settled index, where plain git has least to do."""
        git(work, "checkout", "--quiet", RELEASE)
        for branch in git(work, "branch", "--format=%(refname:short)").split():
            if branch != RELEASE:
                git(work, "branch", "-D", branch)
        subprocess.run(["git", "config", "--remove-section", "cherry-picker"], cwd=work, capture_output=True)
        time.sleep(1.1)
        git(work, "status")

    for prs in dict.fromkeys([tuple(options.prs), tuple(options.prs[-1:])]):
        commits = [git(work, "log", "-1", "--format=%H", "-F", f"--grep=(#{pr})", "origin/main") for pr in prs]
        contenders: dict[str, Commands] = {
            "git": [["git", "checkout", "-b", "plain", RELEASE], ["git", "cherry-pick", "-x", *commits]],
            "backport": [[options.backport, "cherry-pick", *prs, "--onto", RELEASE]],
        }
        if len(prs) == 1 and options.cherry_picker:
            contenders["cherry-picker"] = [[options.cherry_picker, "--no-push", *commits, RELEASE]]
        print(f"cherry-pick {' '.join(prs)}, medians of {options.rounds}:")
        race(work, contenders, reset, options.rounds)
    reset()


def time_plan(work: Path, options: argparse.Namespace) -> None:
    command = [options.backport, "plan", *options.plan, "--onto", RELEASE]
    seconds = statistics.median(measure(work, [command], ok=(0, 3))[0] for _ in range(options.rounds))
    print(f"plan {' '.join(options.plan)}: {seconds:.2f} s, median of {options.rounds}")


def time_validate(work: Path, options: argparse.Namespace) -> None:
    measure(work, [[options.backport, "cherry-pick", *options.prs, "--onto", RELEASE]])
    config = ["--config", str(options.config.resolve())] if options.config else []
    added = []
    for number in range(1, options.validations + 1):
        total, *_ = measure(work, [[options.backport, "validate", *config]], ok=(0, 1, 4))
        run = json.loads((work / f".git/backport/runs/{number}/run.json").read_text())
        checks = sum(each["seconds"] for result in run["results"] for each in result["executions"])
        print(f"validate: {total:.2f} s, of which the checks' own processes took {checks:.2f} s")
        added.append(total - checks)
    print(f"validate adds {statistics.median(added):.2f} s, median of {len(added)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a clone with a branch `main`")
    parser.add_argument("onto", help="the release's commit")
    parser.add_argument("prs", nargs="+", help="squashed PRs that pick cleanly")
    parser.add_argument("--plan", nargs="+", metavar="PR", help="PRs to forecast, which may conflict")
    parser.add_argument("--backport", default="backport")
    parser.add_argument("--cherry-picker", help="the cherry_picker command, to measure beside a single pick")
    parser.add_argument("--config", type=Path, help="the configuration for validate")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--validations", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = clone(options.repository, options.onto, Path(folder))
        time_picks(work, options)
        if options.plan:
            time_plan(work, options)
        if options.validations:
            time_validate(work, options)


if __name__ == "__main__":
    main()
