"""Times `backport release` on a real project's last 200 PRs, against the tests' fake GitHub.

    python benchmarks/release_scale.py CLONE main

Each PR asks for a backport, and has landed on the release as a PR of its own.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from backport.git.pr_refs import pr_number
from backport.git.repository import Repository

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fake_github import SLUG, TOKEN, FakeGitHub  # type: ignore[import-not-found]
from support.repo import Repo  # type: ignore[import-not-found]

PRS = 200


def measure(clone: Repo, origin: Repo, tip: str) -> None:
    github = FakeGitHub(origin)
    commits = Repository(clone.path).log("--first-parent", "--reverse", f"--max-count={PRS}", tip)
    head = commits[0].parents[0]
    for index, commit in enumerate(commits):
        message = f"{commit.subject}\n\n(cherry picked from commit {commit.id})"
        dates = {"GIT_COMMITTER_DATE": f"{commit.committed.split()[-1]} +0000"}
        base, head = head, origin.git("commit-tree", commit.tree, "-p", head, "-m", message, env=dates)
        origin.git("branch", f"backport-{index}", head)
        merged_at = f"{2026 + index}-01-01T00:00:00Z"
        github.add_pull(pr_number(commit) or index + 1, landed=[commit.id], labels=["backport r"], merged_at=merged_at)
        github.add_pull(1_000_000 + index, base="r", head=f"acme:backport-{index}", landed=[head])
        description = f"Passed (against base {base[:12]})"
        github.statuses[head] = [{"context": "backport/evidence", "state": "success", "description": description}]
    origin.git("branch", "--force", "r", head)
    origin.git("branch", "--force", "main", tip)
    clone.git("fetch", "origin", "+main:refs/remotes/origin/main", "r")
    command = ["backport", "release", "--onto=r", "--from=origin/main", f"--repo={SLUG}", "--issue"]
    variables = os.environ | {"GITHUB_API_URL": github.url, "GITHUB_TOKEN": TOKEN}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    table = subprocess.run(command, cwd=clone.path, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(*table.splitlines()[:12], "...", *table.splitlines()[-3:], sep="\n")
    print(f"{seconds:.1f} s, {cpu:.1f} s of CPU with the fake's git, and {len(github.requests)} requests")


if __name__ == "__main__":
    original = Repo(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory() as folder:
        origin, clone = Repo(Path(folder, "origin.git")), Repo(Path(folder, "clone"))
        original.git("clone", "--shared", "--bare", "--single-branch", "--no-tags", ".", str(origin.path))
        origin.git("config", "user.name", "Benchmark")
        origin.git("config", "user.email", "benchmark@example.com")
        origin.git("clone", "--shared", "--no-checkout", ".", str(clone.path))
        measure(clone, origin, original.git("rev-parse", sys.argv[2]))
