"""What `release` reads from a forge, and its tracking issue."""

import subprocess

import pytest

from support.fake_github import Fault
from support.repo import RELEASE

LABEL = f"backport {RELEASE}"


def release(repo, *options, expect=0):
    return repo.backport("release", "--onto", RELEASE, *options, expect=expect)


def rows(repo, *options):
    found = release(repo, "--json", *options).json["prs"]
    return {row["pr"]: (row["state"], row["backport"], row["evidence"]) for row in found}


def propose(site, work, name, base="main", **facts):
    work.propose(site.repo, name, {f"{name}.py": f"{name.upper()} = 1\n"}, start=f"origin/{base}")
    site.repo.git("push", "origin", name)
    return site.open_pull(name, base, f"Add {name}", **facts)


@pytest.mark.slow
def test_a_pr_is_followed_from_its_label_to_the_release_in_one_tracking_issue(site, work):
    repo = site.repo
    work.start(site, labels=[LABEL])
    waiting = propose(site, work, "waiting", labels=[LABEL])
    hotfix = propose(site, work, "hotfix", RELEASE)
    assert rows(repo) == {1: ("asked", None, None), waiting: ("asked", None, None), hotfix: ("open", hotfix, "none")}

    repo.git("switch", f"backport/{RELEASE}/1")
    work.validate(repo)
    backport = work.publish(repo)["pr"]
    issue = release(repo, "--issue", "--json").json["issue"]
    assert "### Open (2)\n\n| PR | Title | Backport | Evidence | Remarks |\n" in site.issue_body(issue["number"])
    assert f"| #1 | `Add a` | #{backport} | passed |" in site.issue_body(issue["number"])

    site.issue_body(issue["number"], f"Ship on Friday.\r\n{site.issue_body(issue['number'])}\r\nAsk Ann.")
    site.squash(backport)
    site.squash(hotfix)
    other = site.clone("other")
    assert rows(other) == {
        waiting: ("asked", None, None),
        hotfix: ("release-only", hotfix, "none"),
        1: ("landed", backport, "passed"),
    }
    assert release(repo, "--issue", "--json").json["issue"] == issue | {"action": "updated"}
    body = site.issue_body(issue["number"])
    assert (body[:15], body[-8:], "### Landed (1)" in body) == ("Ship on Friday.", "Ask Ann.", True)
    assert "unchanged" in release(repo, "--issue").err


@pytest.mark.slow
@pytest.mark.parametrize("method", ["merge", "rebase"])
def test_every_pick_of_a_backport_has_its_evidence_however_it_was_merged(gitea, work, method):
    repo = gitea.repo
    work.start(gitea)
    second = propose(gitea, work, "b")
    gitea.squash(second)
    repo.git("switch", f"backport/{RELEASE}/1")
    repo.go_on(second)
    work.validate(repo, passing=False)
    backport = work.publish(repo)["pr"]
    assert gitea.try_merge(backport, method) == ""

    assert rows(gitea.clone("other")) == dict.fromkeys([1, second], ("unverified", backport, "failed"))


@pytest.fixture
def picked(repo, github):
    """#1 asks for a backport, and #2 has landed it. `status` gives that PR its status."""
    source = repo.commit("Fix a (#1)", {"a.py": "A = first()\n"})
    base = repo.git("rev-parse", RELEASE)
    landed = repo.commit("[1.0] Fix a (#1) (#2)", {"a.py": "A = first()\n"}, on=RELEASE)
    repo.git("push", "origin", "main", RELEASE, f"{landed}:refs/heads/topic")
    github.add_pull(1, landed=[source], labels=[LABEL])
    github.add_pull(2, base=RELEASE, landed=[landed])

    def status(state, against=base):
        description = f"Words (against base {against[:12]})"
        github.statuses[landed] = [{"context": "backport/evidence", "state": state, "description": description}]

    return status


def test_only_a_pass_against_the_commit_that_it_landed_on_counts_as_passed(repo, picked):
    assert rows(repo) == {1: ("unverified", 2, "none")}
    picked("pending")
    assert rows(repo) == {1: ("unverified", 2, "pending")}
    picked("success", "f" * 40)
    assert rows(repo) == {1: ("landed", 2, "stale")}
    picked("success")
    repo.git("tag", "v1.0.1", RELEASE)
    tagged = repo.backport("release", "--onto", "v1.0.1", "--json", expect=0)
    assert tagged.json["prs"][0]["evidence"] == "passed"
    assert "has no label 'backport v1.0.1', so no PR counts as asked for" in tagged.err


def test_what_goes_wrong_with_the_forge_is_named_and_a_rerun_leaves_one_issue(repo, github, picked, monkeypatch):
    assert "has no label 'bugg'" in release(repo, "--label", "bugg", expect=2).err
    github.denied = {"statuses"}
    refused = release(repo, expect=5).err
    assert "statuses=read" in refused
    assert "--offline" in refused
    github.denied, github.faults = set(), [Fault("POST .*/issues$", 502, stored=True)]
    release(repo, "--issue")
    assert len(github.issues) == 1

    github.requests.clear()
    assert rows(repo, "--offline") == {1: ("landed", None, "unknown")}
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "There is no token" in release(repo).err
    assert "There is no token" in release(repo, "--issue", expect=2).err
    assert github.requests == []


@pytest.mark.slow
def test_two_hundred_prs_take_fewer_than_twenty_requests(repo, github):
    def chain(branch, numbers, suffix=""):
        stream = ""
        for n in numbers:
            stream += f"commit refs/heads/{branch}\ncommitter A <a@example.com> {1_800_000_000 + n} +0000\n"
            stream += f"data <<END\nFix part {n} (#{n}){suffix}\nEND\n"
            stream += f"from {repo.git('rev-parse', branch)}\n" if n == numbers[0] else ""
            stream += f"M 644 inline p{n}.py\ndata <<END\nLIMIT = limit({n})\nEND\n"
        subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.path, input=stream.encode(), check=True)
        return zip(numbers, repo.git("rev-list", "--reverse", f"-{len(numbers)}", branch).split(), strict=True)

    for number, commit in chain("main", range(1, 201)):
        github.add_pull(number, landed=[commit], labels=[LABEL], merged_at=f"{2026 + number}-01-01T00:00:00Z")
    for number, commit in chain(RELEASE, range(1, 191), " again"):
        github.add_pull(1000 + number, base=RELEASE, head="acme:main", landed=[commit])
    repo.git("push", "origin", "main", RELEASE)

    counts = release(repo, "--issue", "--json").json["counts"]

    assert (counts["asked"], counts["unverified"], sum(counts.values())) == (10, 190, 200)
    assert len(github.requests) < 20


@pytest.mark.slow
def test_a_milestone_asks_a_stack_is_open_and_a_revert_warns_before_the_pick(repo, github, work):
    github.milestones[7] = "1.0.1"
    cut_after = repo.git("rev-parse", RELEASE)
    commits = [repo.commit(f"Fix part {n} (#{n})", {f"p{n}.py": f"LIMIT_{n} = limit({n})\n"}) for n in (1, 2, 3)]
    repo.git("revert", "--no-edit", "HEAD")
    repo.git("push", "origin", "main")
    for number, commit in enumerate([*commits, cut_after], 1):
        github.add_pull(number, landed=[commit], milestone=7)
    work.configure(repo)
    repo.pick(1, 2)
    first, second = (part["pr"] for part in work.publish(repo, "--stack")["parts"])

    assert rows(repo, "--milestone", "1.0.1") == {
        3: ("reverted", None, None),
        1: ("open", first, "pending"),
        2: ("open", second, "pending"),
        4: ("landed", None, None),
    }
    github.denied = {"triage"}
    assert "may not label it" in release(repo, "--issue", expect=5).err
    shallow = repo.clone("shallow", "--depth=1", "--no-single-branch")
    assert "the clone is shallow" in release(shallow, "--notes", "--from", "main").err
