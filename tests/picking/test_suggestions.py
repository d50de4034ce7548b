"""How suggestions are shown, taken and recorded. What the rules suggest is tested in tests/resolving."""

import pytest

from support.repo import RELEASE, Repo

BOTH = "one = 10\ntwo = 20\n"
OLDER = "release/0.9"


@pytest.fixture
def adjacent(repo):
    """PR 1 changes the line beside one that the release changed, in x.py and y.py, and a file that it deleted."""
    repo.commit("Files", dict.fromkeys(("x.py", "y.py"), "one = 1\ntwo = 2\n") | {"gone.txt": "old\n"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Ten", dict.fromkeys(("x.py", "y.py"), "one = 10\ntwo = 2\n") | {"gone.txt": None}, on=RELEASE)
    repo.commit("Twenty (#1)", dict.fromkeys(("x.py", "y.py"), "one = 1\ntwo = 20\n") | {"gone.txt": "new\n"})
    repo.commit("Add b (#2)", {"b.py": "B = 1\n"})
    return repo


def resolutions(result):
    conflicts = result.json["picks"][0]["conflicts"]
    return {each["path"]: "rule" if each["confidence"] else each["resolution"] for each in conflicts}


def test_a_stop_shows_the_suggestion_and_accept_takes_it(adjacent):
    stop = adjacent.backport("cherry-pick", 1, 2, "--onto", RELEASE, expect=3).out

    assert " confidence):\n  @@ -1,2 +1,2 @@\n   one = 10\n  -two = 2\n  +two = 20\n" in stop
    assert "\n  backport cherry-pick --continue --accept\n" in stop
    assert "<<<<<<<" in adjacent.read("x.py")
    status = adjacent.status()
    assert set(resolutions(status).values()) == {None}
    suggested = {each["path"]: each["suggestion"] for each in status.json["picks"][0]["conflicts"]}
    adjacent.go_on(expect=3)

    assert adjacent.go_on("--continue", "--accept").states == [(1, "resolved"), (2, "clean")]

    assert (adjacent.read("x.py"), adjacent.git("status", "--porcelain"), adjacent.git("ls-files", "gone.txt")) == (
        BOTH,
        "",
        "",
    )
    pick = adjacent.clone("fresh", "--single-branch").status().json["picks"][0]
    for each in pick["conflicts"]:
        made = suggested[each["path"]]
        assert (each["resolution"], each["confidence"], each["unreviewed"]) == (made["rule"], made["confidence"], False)
        assert each["caused_by"] == [{"commit": adjacent.git("rev-parse", RELEASE), "pr": None}]
    assert pick["warnings"] == [{"kind": "left-out", "message": suggested["gone.txt"]["left_out"][0]}]


def test_accept_overwrites_nothing_that_was_edited_or_staged(adjacent):
    adjacent.pick(1, expect=3)
    adjacent.stage({"x.py": "staged = 1\n"})
    adjacent.write({"y.py": "edited = 1\n"})

    assert "was not taken for:\n  y.py\n" in adjacent.go_on("--continue", "--accept", expect=3).err

    adjacent.git("add", "y.py")
    assert resolutions(adjacent.go_on()) == {"gone.txt": "rule", "x.py": "manual", "y.py": "manual"}
    assert (adjacent.read("x.py"), adjacent.read("y.py")) == ("staged = 1\n", "edited = 1\n")


def test_auto_is_unreviewed_through_a_rebase_and_until_a_person_amends_it(adjacent):
    hook = adjacent.hook("pre-commit", "echo '# tidied' >> x.py; git add x.py")
    (pick,) = adjacent.pick(1, "--resolve", "auto", "--resolver", "echo %A in $PWD; false").json["picks"]
    assert (pick["unreviewed"], pick["warnings"][0]["kind"]) == (True, "resolver")
    assert str(adjacent.path) not in adjacent.git("show", "-s")
    hook.unlink()
    assert "| resolved (3 conflicts, unreviewed)" in adjacent.backport("report", expect=0).out
    adjacent.commit("Moves on", {"z.py": "Z = 1\n"}, on=RELEASE)
    adjacent.git("rebase", RELEASE)

    adjacent.stage({"y.py": BOTH + "three = 3\n"})
    adjacent.git("commit", "--amend", "--no-edit")

    status = adjacent.status()
    assert resolutions(status) == {"gone.txt": "rule", "x.py": "rule", "y.py": "manual"}
    assert [each["unreviewed"] for each in status.json["picks"][0]["conflicts"]] == [True, True, False]


def test_auto_never_drops_a_whole_change(adjacent):
    adjacent.commit("Newer (#3)", {"gone.txt": "newer\n"})

    assert "nothing of the change would be left" in adjacent.pick(3, "--resolve", "auto", expect=3).err

    (pick,) = adjacent.go_on("--continue", "--accept").json["picks"]
    assert (pick["state"], [each["kind"] for each in pick["warnings"]]) == ("skipped", ["emptied", "left-out"])


def test_a_resolver_is_asked_once_and_also_at_later_stops(diverged, tmp_path):
    diverged.commit("Retry most (#4)", {"limits.py": "RETRIES = 9\n"})
    resolver = f"echo . >> {tmp_path}/asked; (cat %B; echo OWN = $(wc -l < {tmp_path}/asked)) | sed s/5/6/ > %A"

    diverged.pick(2, 4, "--resolver", resolver, expect=3)
    result = diverged.go_on("--continue", "--accept", expect=3)

    assert diverged.git("show", "HEAD:limits.py") == "RETRIES = 6\nOWN = 1"
    first, second = (pick["conflicts"][0] for pick in result.json["picks"])
    assert (first["resolution"], first["confidence"], second["suggestion"]["rule"]) == ("resolver", "low", "resolver")


def test_several_targets_go_on_past_a_conflict_and_share_its_resolution(diverged):
    diverged.git("branch", OLDER, RELEASE)
    diverged.git("branch", "next", f"{RELEASE}^")
    diverged.write({"a.py": "work in progress\n"})
    targets = [word for name in (RELEASE, "next", OLDER) for word in ("--onto", name)]
    forecast = diverged.backport("plan", 1, 2, *targets, "--json", expect=3).json

    result = diverged.backport("cherry-pick", 1, 2, *targets, "--json", expect=3)

    for document in (forecast, result.json):
        states = [(each["onto"], each["picks"][1]["state"]) for each in document["backports"]]
        assert states == [(RELEASE, "conflict"), ("next", "clean"), (OLDER, "conflict")]
    assert (diverged.branch, diverged.read("a.py")) == ("main", "work in progress\n")
    assert diverged.git("show", "backport/next/1-2:limits.py") == "RETRIES = 5"
    first, second = (Repo(diverged.path / line.split()[2]) for line in result.err.splitlines() if "Next: cd" in line)
    assert len(diverged.git("worktree", "list").splitlines()) == 3
    assert "suggested: earlier" not in result.err
    first.stage({"limits.py": "RETRIES = 4\n"})
    assert f"is offered your resolution: cd {second.path}" in first.go_on().err

    (conflict,) = second.go_on("--continue", "--accept").json["picks"][1]["conflicts"]

    assert (conflict["resolution"], diverged.git("show", f"backport/{OLDER}/1-2:limits.py")) == (
        "earlier",
        "RETRIES = 4",
    )
    assert len(diverged.git("worktree", "list").splitlines()) == 1


def test_a_targets_worktree_goes_on_abort_unless_it_holds_files_of_its_own(diverged, tmp_path):
    diverged.git("branch", OLDER, RELEASE)
    diverged.pick(2, "--onto", OLDER, "--worktree", tmp_path / "aside", expect=3)
    empty, used = map(Repo, sorted((tmp_path / "aside").iterdir()))
    used.write({"__pycache__/ignored": "mine\n"})

    empty.go_on("--abort")
    used.go_on("--abort")

    assert (empty.path.exists(), used.read("__pycache__/ignored")) == (False, "mine\n")
    assert diverged.git("branch", "--list", "backport/*") == ""
