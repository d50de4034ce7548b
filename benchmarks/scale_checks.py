"""Measures backport's own CPU time and peak memory as a suite or a log grows tenfold. Linux only.

Each case makes a throwaway repository. The processes of the checks are not counted.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

Files = dict[str, str]
PER_FILE = 100
# ru_maxrss would count the process that started this one.
MEASURED = """
import atexit, re, resource, sys
def tell():
    own = resource.getrusage(resource.RUSAGE_SELF)
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print(own.ru_utime + own.ru_stime, int(peak) / 1024, file=sys.stderr)
atexit.register(tell)
from backport.__main__ import main
main()
"""
PRINT = "for _ in range({megabytes}):\n    {indent}print(('step 12 of a run ' * 5 + 'went on as due\\n') * 10_000)\n"
PYTEST = '[check.it]\nkind = "pytest"\nselect = "all"\nargs = {}\n'


def suite(tests: int, failing: bool) -> Files:
    """When it is `failing`, one test in fifty regresses."""
    files = {"backport.toml": PYTEST.format(json.dumps(["-q", "--tb=short"]))}
    for number in range(tests // PER_FILE):
        claim = "app.VALUE == 1" if failing and number % 50 == 0 else "app.VALUE"
        test = f"@pytest.mark.parametrize('n', range({PER_FILE}))\ndef test_it(n):\n    assert {claim}\n"
        files[f"tests/test_{number}.py"] = f"import app, pytest\n{test}"
    return files


def command_log(megabytes: int, failing: bool) -> Files:
    """When it is `failing`, it fails on both sides, so that both logs must be compared."""
    script = PRINT.format(megabytes=megabytes, indent="") + f"raise SystemExit({int(failing)})\n"
    return {"backport.toml": '[check.it]\nkind = "command"\nrun = "python talk.py"\n', "talk.py": script}


def pytest_log(megabytes: int, failing: bool) -> Files:
    test = f"import app\ndef test_it():\n    {PRINT.format(megabytes=megabytes, indent='    ')}"
    return {
        "backport.toml": PYTEST.format('["-s"]'),
        "tests/test_it.py": test + "    assert app.VALUE == 1\n" * failing,
    }


CASES: dict[str, tuple[Callable[[int, bool], Files], int, str]] = {
    "tests": (suite, 5_000, "tests"),
    "command": (command_log, 100, "MB"),
    "pytest": (pytest_log, 100, "MB"),
}


def commit(folder: Path, files: Files) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change"]):
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True)


def measure(folder: Path, arguments: list[str], expected: int) -> str:
    env = os.environ | {"VIRTUAL_ENV": sys.prefix, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-c", MEASURED, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode != expected:
        raise SystemExit(f"{' '.join(arguments)} exited with {done.returncode}:\n{done.stderr}")
    seconds, megabytes = map(float, done.stderr.splitlines()[-1].split())
    return f"{seconds:5.1f} s {megabytes:4.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="Default: all.")
    parser.add_argument("--times", type=float, nargs="+", default=[1, 10], help="Multiples of the usual size.")
    options = parser.parse_args()
    for name in options.case or CASES:
        make, usual, unit = CASES[name]
        for failing in (False, True):
            for size in (int(usual * times) for times in options.times):
                with tempfile.TemporaryDirectory() as place:
                    folder = Path(place)
                    commit(folder, make(size, failing) | {"app.py": "VALUE = 1\n"})
                    commit(folder, {"app.py": "VALUE = 2\n"})
                    figures = {"validate": measure(folder, ["validate", "--base", "HEAD^", "--json"], int(failing))}
                    for form in ("markdown", "json", "html"):
                        figures[form] = measure(folder, ["report", "--format", form], 0)
                shown = "  ".join(f"{what} {figure}" for what, figure in figures.items())
                print(f"{name:8}{size:7,} {unit:6}{'failing' if failing else 'passing'}  {shown}", flush=True)


if __name__ == "__main__":
    main()
