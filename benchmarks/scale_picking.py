"""Measures how plan, cherry-pick and status grow with the series and with the history, on generated repositories.

The release is cut at the first commit, so that all of the history lies between the two branches. The PRs are the
newest commits but a hundred. One in ten is on the release already. CPU time includes git's; memory is that of the
largest process.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

RELEASE = "release/1.0"
FILES = 400
LATER = 100


def commit(branch: str, number: int, message: str, files: dict[str, str], parent: str = "") -> str:
    def data(text: str) -> str:
        return f"data {len(text)}\n{text}\n"

    person = f"Contributor <contributor@example.com> {1_500_000_000 + 600 * number} +0000"
    head = f"commit refs/heads/{branch}\nmark :{number + 1}\nauthor {person}\ncommitter {person}\n"
    changes = "".join(f"M 644 inline {path}\n{data(text)}" for path, text in files.items())
    return head + data(message) + (f"from {parent}\n" if parent else "") + changes


def module(name: str, value: int) -> str:
    steady = "".join(f"def {name}_{line}(value):\n    return value + {line}\n\n\n" for line in range(10))
    return f"{steady}LIMIT_{name} = {value}\n"


def history(commits: int, wanted: range) -> Iterator[str]:
    def path(kind: str, number: int) -> str:
        return f"{kind}/part{number // 20}/m{number}.py"

    start = {path(kind, each): module(f"{kind}{each}", 0) for kind in ("busy", "quiet") for each in range(FILES)}
    yield commit("main", 0, "Start", start)
    yield commit(RELEASE, commits, "Cut the release", {"VERSION": "1.0\n"}, ":1")
    for number in range(1, commits):
        kind, file = "quiet" if number in wanted else "busy", number % FILES
        message = f"Raise the limit of module {file} to {number} (#{number})\n\n{'The reasons for it. ' * 15}\n"
        files = {path(kind, file): module(f"{kind}{file}", number)}
        yield commit("main", number, message, files)
        if number in wanted and number % 10 == 0:
            yield commit(RELEASE, commits + number, message, files)


def generate(folder: Path, commits: int, wanted: range) -> None:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=folder, stdin=subprocess.PIPE, text=True) as importer:
        assert importer.stdin
        importer.stdin.writelines(history(commits, wanted))
    for arguments in (
        ("config", "user.name", "Benchmark"),
        ("config", "user.email", "benchmark@example.com"),
        ("checkout", "--quiet", "--force", RELEASE),
        ("commit-graph", "write", "--reachable"),  # as `git gc` does
    ):
        subprocess.run(["git", *arguments], cwd=folder, check=True)


def measure(folder: Path, command: list[str]) -> str:
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command[1]} exited with {process.returncode}")
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", metavar="PRSxCOMMITS", default=["20x10000", "200x10000", "20x100000"])
    parser.add_argument("--backport", default="backport")
    options = parser.parse_args()
    print("| PRs | Commits | plan | cherry-pick | status |\n| --- | --- | --- | --- | --- |")
    for size in options.sizes:
        prs, commits = map(int, size.split("x"))
        wanted = range(commits - LATER - prs, commits - LATER)
        series = [*map(str, wanted), "--onto", RELEASE]
        with tempfile.TemporaryDirectory() as folder:
            generate(Path(folder), commits, wanted)
            commands = (["plan", *series], ["cherry-pick", *series], ["status"])
            figures = [measure(Path(folder), [options.backport, *command]) for command in commands]
        print(f"| {prs} | {commits:,} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
