"""Asks whether `audit` would have listed what real patch releases shipped.

    python benchmarks/audit_recall.py CLONE main v0.32.1..v0.32.2 v0.35.1..v0.35.2

For each range, it audits the older tag against the source branch as it was when the newer tag was made.
"""

import json
import re
import subprocess
import sys
import tempfile


def output(*command: str, cwd: str) -> str:
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout.strip()


def measure(clone: str, source: str, old: str, new: str) -> None:
    released = output("git", "log", "-1", "--format=%cI", new, cwd=clone)
    then = output("git", "rev-list", "-1", "--first-parent", f"--before={released}", source, cwd=clone)
    output("git", "branch", "--force", "then", then, cwd=clone)
    output("git", "branch", "--force", "before", f"{old}^{{commit}}", cwd=clone)
    options = ("--onto=before", "--from=then", "--all", "--json")
    found = json.loads(output("backport", "audit", *options, cwd=clone))
    places = {fix["pr"]: f"rank {fix['rank']}" for fix in found["missing"]}
    places |= {other["pr"]: f"left out: {other['reason']}" for other in found["others"]}
    possible = sum(fix["possible"] for fix in found["missing"])
    print(f"{new}: {len(found['missing']) - possible} fixes, {possible} possible, {len(found['others'])} left out")
    for subject in output("git", "log", "--format=%s", f"{old}..{new}", cwd=clone).splitlines():
        if number := re.search(r"\(#(\d+)\)$", subject):
            print(f"  {places.get(int(number[1]), 'not on the source branch yet'):20}  {subject}")


if __name__ == "__main__":
    original, branch, *ranges = sys.argv[1:]
    tip = output("git", "rev-parse", branch, cwd=original)
    with tempfile.TemporaryDirectory() as folder:
        output("git", "clone", "--shared", "--no-checkout", ".", folder, cwd=original)
        output("git", "remote", "remove", "origin", cwd=folder)
        for tags in ranges:
            measure(folder, tip, *tags.split(".."))
