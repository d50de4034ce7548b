"""Each job is struck at random moments, and must end as it does undisturbed once its messages have been followed.

The whole trial is `KILLS=30 pytest -s tests/kills`: that many signals for each job, and a fifth as many full disks.
"""
# ruff: noqa: T201

import os
import random
import re
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from itertools import cycle, islice
from pathlib import Path

import psutil
import pytest

from support.fault_injection import FULL_DISK, SIGNALS, can_mount, processes_in, random_moment, run_struck
from support.processes import BACKPORT, wait_until
from support.repo import RELEASE
from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow

KILLS, SEED = int(os.environ.get("KILLS", 1)), os.environ.get("SEED", "0")
CONTINUE = ("cherry-pick", "--continue")
SERVER = Path(__file__).parents[1] / "support/plain_server.py"
SERVED = """
[check.static]
enabled = false
[check.child]
kind = "command"
run = "sleep 600 & sleep 0.2"
[server.s]
run = "python server.py {port}"
ready = "/health"
[check.answer]
kind = "http"
server = "s"
endpoint = "/a"
"""


def follow_messages(repo, command, first):
    """As a person would who does what they are told, and never resolves a conflict twice."""
    attempt, tried, said = first, set(), []
    for _ in range(8):
        result = repo.backport(*attempt)
        text = result.out + result.err
        said.append(f"$ backport {' '.join(map(str, attempt))}\n{text}")
        if result.code in (0, 1):
            return
        tried.add(attempt)
        if switch := re.search(r"`git (switch \S+)`", text):
            repo.git(*switch[1].split())
            attempt = CONTINUE
        elif "No series is in progress" in text and command in tried:
            return
        elif "No series is in progress" in text:
            attempt = command
        elif ("--continue" in text or "Go on in" in text) and CONTINUE not in tried:
            attempt = CONTINUE
        else:
            break
    raise AssertionError("No way on:\n" + "\n".join(said))


def trial(repo, command, outcome, *, expect=0, meanwhile=lambda: None, reset=lambda: None, folders=()):
    """`outcome` gives what must come out the same. `meanwhile` looks at what a blow left."""
    root, folders = repo.path.parent, [repo.path, *folders]
    for folder in folders:
        shutil.copytree(folder, f"{folder}.before", symlinks=True)
    calm = run_struck(repo, command)
    assert calm.code == expect, calm.said
    wanted = outcome()
    generator = random.Random(f"{SEED} {command}")
    blows = list(islice(cycle(generator.sample(list(SIGNALS), len(SIGNALS))), KILLS))
    blows += [FULL_DISK] * (KILLS // 5 if KILLS >= 5 and can_mount(root) else 0)
    struck, faults = Counter(), 0
    while blows:
        for folder in folders:
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}.before", folder, symlinks=True)
        repo.git("status")  # The copies have new inodes.
        reset()
        blow, moment = blows[-1], random_moment(generator, calm.times)
        first = generator.choice([command, CONTINUE]) if command[0] in ("cherry-pick", "refresh") else command
        ending = run_struck(repo, command, blow, moment)
        if not ending.struck:
            continue
        struck[blows.pop()] += 1
        try:
            assert ending.code != 70, ending.said
            assert "Traceback" not in ending.said, ending.said
            meanwhile()
            follow_messages(repo, command, first)
            assert outcome() == wanted
            wait_until(lambda: not processes_in(root), seconds=10)
        except AssertionError as error:
            faults += 1
            print(f"\n--- {blow} at {moment} of {len(calm.times)}, exit {ending.code}: {error}")
            for process in processes_in(root):
                with suppress(psutil.NoSuchProcess):
                    print(f"Left running: {process.cmdline()}")
                    process.kill()
    print(f"\n{' '.join(map(str, command))}: {dict(struck)}, {faults} faults")
    assert not faults


def picking_trial(repo, *command):
    def outcome():
        picks = repo.status().json["picks"]
        conflicts = [(each["resolution"], each["unreviewed"]) for pick in picks for each in pick["conflicts"]]
        commits = repo.git("log", "--format=%T %s", f"{RELEASE}..").splitlines()
        ended = repo.backport(*CONTINUE).code == 2
        states = [(each["pr"], each["state"]) for each in picks]
        return commits, states, conflicts, repo.git("status", "--porcelain", "--branch"), ended

    trial(repo, command, outcome)


@pytest.fixture
def resolved(diverged):
    diverged.pick(1, 2, 3, expect=3)
    diverged.stage({"limits.py": "RETRIES = 4\n"})
    return diverged


def test_a_new_series(repo):
    repo.commit("By hand", {"b.py": "B = 1\n"}, on=RELEASE)
    repo.commit("Add a (#1)", {"a.py": "A = 1\n", "limits.py": "RETRIES = 2\n"})
    repo.commit("Add b (#2)", {"b.py": "B = 1\n"})
    repo.commit("Move a (#3)", {"a.py": None, "pkg/a.py": "A = 1\n", "limits.py": "RETRIES = 3\n"})

    picking_trial(repo, "cherry-pick", 1, 3, 2, "--onto", RELEASE)


def test_continuing_with_a_resolution(resolved):
    picking_trial(resolved, *CONTINUE)


def test_resolving_by_rule(repo):
    repo.commit("Use os", {"limits.py": "import os\n\nRETRIES = 1\n"}, on=RELEASE)
    repo.commit("Use sys (#1)", {"limits.py": "import sys\n\nRETRIES = 1\n"})
    repo.commit("Add c (#2)", {"c.py": "C = 1\n"})

    picking_trial(repo, "cherry-pick", 1, 2, "--onto", RELEASE, "--resolve", "auto")


def test_refreshing(resolved):
    resolved.go_on()
    resolved.commit("Only for the release", {"z.py": "Z = 1\n"})
    resolved.commit("Moves on", {"y.py": "Y = 1\n"}, on=RELEASE)

    picking_trial(resolved, "refresh")


def test_a_second_command_is_refused_while_the_first_lives_and_not_after(diverged, tmp_path):
    diverged.pick(1)
    diverged.write({"backport.toml": '[check.slow]\nkind = "command"\nrun = "mkdir ~/begun && sleep 600; true"\n'})
    first = subprocess.Popen([*BACKPORT, "validate", "--only", "slow"], cwd=diverged.path)
    try:
        wait_until((tmp_path / "home/begun").exists)
        for command in (("cherry-pick", 3), ("refresh",), ("validate",), ("publish",)):
            assert "Another backport command" in diverged.backport(*command, expect=2).err
    finally:
        first.kill()
        first.wait()
    assert processes_in(tmp_path)

    diverged.backport("validate", "--only", "slow", expect=0)

    wait_until(lambda: not processes_in(tmp_path))


def test_validating(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PIDS", os.devnull)
    answer = "def answer(path, fields):\n    return {}, {{}}\n".format
    repo.commit("Serve", {"server.py": SERVER.read_text(), "rules.py": answer(200)})
    repo.commit("Break it", {"rules.py": answer(500)})
    repo.write({"backport.toml": SERVED})

    def outcome():
        findings = repo.backport("report", "--format", "json").json["findings"]
        worktrees = repo.git("worktree", "list"), list(tmp_path.glob("home/tmp/backport-sides-*/head"))
        return [(each["check"], each["verdict"]) for each in findings], worktrees

    def is_not_green():
        assert "Passed" not in repo.backport("report").out

    trial(repo, ("validate", "--base", "HEAD^"), outcome, expect=1, meanwhile=is_not_green)


@pytest.mark.parametrize("rewritten", [False, True], ids=["first", "rewritten"])
def test_publishing(repo, github, rewritten):
    github.add_pull(1, landed=[repo.commit("Add a (#1)", {"a.py": "A = 1\n"})])
    repo.git("push", "origin", "main")
    repo.write(
        {
            "backport.toml": NO_COVERAGE
            + '[check.static]\n[github]\nsource-comment = true\ndraft = true\nauto-merge = "squash"'
        }
    )
    repo.pick(1)
    repo.backport("validate", expect=0)
    if rewritten:
        repo.backport("publish", expect=0)
        repo.git("commit", "--amend", "--no-edit")
    before = deepcopy((github.pulls, github.comments, github.statuses))

    def reset():
        github.pulls, github.comments, github.statuses = deepcopy(before)

    def outcome():
        pulls = [(each["body"], each["draft"], each["auto_merge"]) for each in github.pulls.values()]
        comments = [(each["pr"], each["body"]) for each in github.comments]
        return pulls, comments, github.tip(f"acme:{repo.branch}") == repo.head, github.status(repo.head)

    def meanwhile():
        for lock in github.origin.path.rglob("*.lock"):  # A real remote's git is not killed with ours.
            lock.unlink()
        # Auto-merge is never on for a commit that has not passed.
        assert not (rewritten and github.pulls[100]["auto_merge"] and github.tip(f"acme:{repo.branch}") == repo.head)

    trial(repo, ("publish",), outcome, meanwhile=meanwhile, reset=reset, folders=[github.origin.path])
