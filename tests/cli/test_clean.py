"""`backport clean`, and what a killed or starved run leaves for the next command."""

import json
import resource
import subprocess
import sys
from pathlib import Path

from support.processes import BACKPORT, is_running
from support.repo import RELEASE, Repo
from support.suites import NO_STATIC, command


def listed(result, key="removed"):
    return sorted((each["kind"], Path(each["name"]).name) for each in result.json[key])


def test_old_runs_and_caches_go_and_each_branchs_evidence_stays(diverged):
    repo = diverged
    repo.write({"backport.toml": NO_STATIC + command("a", "true") + command("b", "test ! -e a.py")})
    repo.pick(1, "--branch", "one")
    repo.validate(expect=1)
    repo.validate("--fresh", expect=1)  # 2: b's result
    repo.validate("--only", "a", expect=0)
    repo.validate("--only", "a", expect=0)  # 4: a's result
    repo.backport("note", "Mine", expect=0)
    before = repo.backport("report").out
    for branch in ("deleted", "moved"):
        repo.pick(3, "--branch", branch)
        repo.commit(branch, {branch: "\n"})
        repo.validate(expect=0)  # 5, 6
    repo.commit("Follow-up", {"more": "\n"})
    repo.git("branch", "--delete", "--force", "deleted")
    repo.git("switch", "one")
    data = repo.path / ".git/backport"
    files = set(data.rglob("*"))

    forecast = repo.backport("clean", "--dry-run", "--json", expect=0)
    assert set(data.rglob("*")) == files
    result = repo.backport("clean", "--json", expect=0)

    assert listed(result) == listed(forecast) == [("cache", "cache"), ("run", "1"), ("run", "3"), ("run", "5")]
    gone = [Path(each["name"]) for each in result.json["removed"]]
    assert set(data.rglob("*")) == {file for file in files if not any(map(file.is_relative_to, gone))}
    assert repo.backport("report").out == before
    assert repo.backport("clean", expect=0).out == "There is nothing to remove.\n"


def test_only_our_idle_worktrees_go(diverged, tmp_path):
    repo, ours = diverged, diverged.path / ".git/backport/worktrees"
    repo.git("branch", "release/2.0", RELEASE)
    repo.backport("cherry-pick", 2, "--onto", RELEASE, "--onto", "release/2.0", expect=3)
    waiting = sorted(each.name for each in ours.iterdir())
    for folder in (ours / "idle", ours / "dirty", tmp_path / "theirs"):
        repo.git("worktree", "add", "-b", folder.name, str(folder))
    Repo(ours / "dirty").write({"__pycache__/ignored": "\n"})

    result = repo.backport("clean", "--json", expect=0)

    assert [name for kind, name in listed(result) if kind == "worktree"] == ["idle"]
    assert [name for _, name in listed(result, "kept")] == [*waiting, "dirty"]
    assert repo.git("worktree", "list").count("\n") == 4
    assert repo.git("branch", "--list", "idle")


def test_the_processes_and_worktrees_of_a_killed_run_go_and_no_others(repo, tmp_path):
    pids = [tmp_path / name for name in ("marked", "unmarked")]
    # The shell ends up as a process without our variables, as a server does that sets its title.
    script = f"(sleep 600 & echo $! > {pids[0]}); echo $$ > {pids[1]}; sleep 0.3; kill -9 $PPID; exec env -i sleep 600"
    repo.commit("Head", {"backport.toml": NO_STATIC + command("it", script)})
    subprocess.run([*BACKPORT, "validate", "--base", "HEAD^"], cwd=repo.path, check=False)
    other = Path.home() / "tmp/backport-sides-notes"
    other.mkdir()

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=next(other.parent.glob("*/head"))) as bystander:
        assert "Would end process" in repo.backport("clean", "--dry-run", expect=0).out
        assert all(is_running(pid.read_text().strip()) for pid in pids)
        repo.backport("clean", expect=0)
        assert bystander.poll() is None

    assert not any(is_running(pid.read_text().strip()) for pid in pids)
    assert list(other.parent.iterdir()) == [other]
    assert "\n" not in repo.git("worktree", "list")


def test_a_write_that_fails_leaves_no_verdict_and_the_same_command_finishes(repo):
    repo.commit("Head", {"backport.toml": NO_STATIC + command("it", "seq 1500; test ! -e backport.toml")})
    line = [sys.executable, "-B", *BACKPORT[1:], "validate", "--base", "HEAD^", "--json"]

    def limited(size):
        limit = (size, resource.RLIM_INFINITY)
        done = subprocess.run(
            line,
            cwd=repo.path,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        )
        return done.returncode, done.stdout and json.loads(done.stdout)["verdict"]

    assert [limited(size) for size in (0, 7000)] == [(5, b"")] * 2
    assert limited(resource.RLIM_INFINITY) == (1, "regressed")
    assert "\n" not in repo.git("worktree", "list")


def test_a_check_that_ran_on_a_full_disk_is_not_judged(repo, monkeypatch):
    repo.commit("Head", {"backport.toml": NO_STATIC + command("it", "echo 'No space left on device'; false")})
    monkeypatch.setattr("backport_validators.workspace.executor._LEAST_ROOM", 2**80)

    assert "is full" in repo.backport("validate", "--base", "HEAD^", expect=5).err
    assert repo.backport("report", "--json").json["verdict"] == "not-run"
