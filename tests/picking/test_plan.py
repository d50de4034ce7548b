import random
import shlex

import pytest

from support.repo import RELEASE

LINES = [f"line {number}\n" for number in range(12)]


def plan(repo, *arguments, expect):
    return repo.backport("plan", *arguments, "--onto", RELEASE, "--json", expect=expect)


def warning(pick, kind):
    (message,) = (each["message"] for each in pick["warnings"] if each["kind"] == kind)
    return message


def everything(repo):
    """Every file but git's objects."""
    files = (file for file in repo.path.rglob("*") if file.is_file() and ".git/objects" not in str(file))
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def test_a_plan_goes_past_a_conflict_and_changes_nothing_even_when_it_fetches(diverged):
    diverged.commit("Retry most (#4)", {"limits.py": "RETRIES = 9\n"})
    clone = diverged.clone("clone", "--single-branch")
    diverged.commit("Add e (#5)", {"e.py": "E = 1\n"})
    clone.stage({"a.py": "staged\n"})
    clone.write({"c.py": "edited\n"})
    before = everything(clone)

    result = plan(clone, 1, 2, 4, 5, "--resolve", "none", expect=3)

    assert everything(clone) == before
    assert result.states == [(1, "clean"), (2, "conflict"), (4, "clean"), (5, "clean")]
    stop = result.json["picks"][1]
    assert warning(stop, "assumed") == "From here on, the plan assumes that its own lines win in limits.py."
    assert stop["conflicts"][0]["caused_by"] == [{"commit": diverged.git("rev-parse", RELEASE), "pr": None}]
    assert (result.json["head"], stop["picked_as"], stop["conflicts"][0]["suggestion"]) == (None, [], None)
    assert clone.git("show", f"{result.json['tree']}:limits.py") == "RETRIES = 9"
    assert result.err.endswith(f"Next: backport cherry-pick 1 2 4 5 --onto {RELEASE} --resolve none\n")


@pytest.mark.parametrize(("refs", "kind", "advised"), [((3, 2, 1), "order", "1 2 3"), ((3,), "prerequisites", "1 2 3")])
def test_plan_and_pick_offer_the_same_way_round_a_conflict_and_it_works(repo, refs, kind, advised):
    for number in (1, 2, 3):
        repo.commit(f"Retry more (#{number})", {"limits.py": f"RETRIES = {number + 1}\n"})

    said = warning(plan(repo, *refs, expect=3).json["picks"][0], kind)

    assert said.endswith(f"cleanly: backport cherry-pick {advised} --onto {RELEASE}")
    assert warning(repo.pick(*refs, expect=3).json["picks"][0], kind) == said
    repo.go_on("--abort")
    repo.backport(*shlex.split(said.partition(": backport ")[2]), expect=0)
    assert repo.read("limits.py") == "RETRIES = 4\n"


@pytest.mark.parametrize("how", ["by hand", "skip", "auto"])
def test_the_way_round_a_conflict_is_not_offered_once_it_is_settled(repo, how):
    repo.commit("Retry more (#1)", {"limits.py": "RETRIES = 2\n"})
    repo.commit("Retry yet more (#2)", {"limits.py": "RETRIES = 2\nWAIT = 1\n"})
    assert warning(plan(repo, 2, expect=3).json["picks"][0], "prerequisites")

    if how == "auto":
        settled = repo.pick(2, "--resolve", "auto")
    else:
        repo.pick(2, expect=3)
        repo.stage({"limits.py": "RETRIES = 1\nWAIT = 1\n"})
        settled = repo.go_on("--skip") if how == "skip" else repo.go_on()

    assert settled.json["picks"][0]["warnings"] == repo.status().json["picks"][0]["warnings"] == []


@pytest.mark.parametrize("command", ["plan", "cherry-pick"])
def test_a_warning_names_a_pick_of_the_series_by_its_pr(repo, command):
    repo.commit("Add both (#1)", {"a.py": "A = 1\n"})
    repo.commit("Remove it (#2)", {"a.py": None})
    repo.commit("Add it again, with more (#3)", {"a.py": "A = 1\n", "b.py": "B = 1\n"})

    picks = repo.backport(command, 1, 3, "--onto", RELEASE, "--json").json["picks"]

    assert warning(picks[1], "partly-applied") == "The pick of #1 looks like it, but lacks a part of it, in b.py."


def test_an_order_that_does_not_matter_is_not_mentioned(diverged):
    picks = plan(diverged, 3, 2, 1, expect=3).json["picks"]

    assert {each["kind"] for pick in picks for each in pick["warnings"]} == {"assumed"}


def test_warnings_are_recorded_until_a_later_pick_settles_them(repo):
    repo.commit("Add a helper (#1)", {"helper.py": "def help():\n    return 1\n"})
    repo.commit("Use it (#2)", {"user.py": "from helper import help\n\nVALUE = help()\n", "b.py": "B = 1\n"})
    repo.commit("Revert a part of #2 (#3)", {"b.py": None})

    forecast = plan(repo, 2, expect=0).json["picks"][0]["warnings"]

    assert sorted(each["kind"] for each in forecast) == ["dangling-import", "reverted"]
    repo.pick(2)
    assert repo.clone("fresh").status().json["picks"][0]["warnings"] == forecast
    repo.commit("Do without", {"user.py": "VALUE = 1\n"})
    assert [each["kind"] for each in repo.status().json["picks"][0]["warnings"]] == ["reverted"]
    repo.git("reset", "--hard", "HEAD^")
    appended = repo.backport("plan", 1, 3, "--json", expect=0).json["picks"]
    assert [pick["warnings"] for pick in appended] == [[], [], []]
    assert [pick["warnings"] for pick in repo.go_on(1, 3).json["picks"]] == [[], [], []]


def random_history(repo, chance):
    """Edits, new files and deletions on both branches, with reverts, and PRs that the release has too."""
    start = {name: list(LINES) for name in ("a", "b", "c")}
    repo.commit("Files", {name: "".join(lines) for name, lines in start.items()})
    repo.git("branch", "--force", RELEASE)

    def change(files, mark):
        name = chance.choice("aabbcd")
        if name in files and chance.random() < 0.1:
            del files[name]
            return {name: None}
        lines = files[name] = list(files.get(name, LINES))
        place = chance.randrange(len(lines))
        lines[place : place + chance.randrange(2)] = [f"{mark}\n"]
        return {name: "".join(lines)}

    files, commits = dict(start), {}
    for number in range(1, 7):
        if number > 2 and chance.random() < 0.2:
            repo.git("revert", "--no-commit", "HEAD")
            repo.git("commit", "-m", f"Take it back (#{number})")
            files = {name: repo.read(name).splitlines(True) for name in "abcd" if (repo.path / name).exists()}
        else:
            repo.commit(f"Change (#{number})", change(files, f"main {number}"))
        commits[number] = repo.head
    files = dict(start)
    repo.git("switch", RELEASE)
    for number in range(chance.randrange(3)):
        repo.commit("Only here", change(files, f"release {number}"))
    if chance.random() < 0.5:
        repo.git("cherry-pick", commits[chance.randint(1, 3)], check=False)
        repo.git("reset", "--hard")
    repo.git("switch", "main")
    return commits


def decisions(pick):
    """Without the ids of picked commits, which a plan makes up."""
    kinds = [each["kind"] for each in pick["warnings"] if each["kind"] != "assumed"]
    return pick["pr"], pick["state"], pick["conflicts"], pick["differences"], sorted(kinds)


@pytest.mark.parametrize("seed", range(14))
def test_on_random_histories_plan_cherry_pick_and_git_agree(repo, seed):
    chance = random.Random(seed)
    commits = random_history(repo, chance)
    refs = chance.sample(sorted(commits), 4)
    arguments = (*(refs if seed % 2 else sorted(refs)), "--resolve", ("suggest", "auto", "auto", "none")[seed % 4])
    before = repo.snapshot()

    forecast = plan(repo, *arguments, expect=None)
    real = repo.pick(*arguments, expect=forecast.code)

    picks = real.json["picks"]
    reached = [pick for pick in picks if pick["state"] != "pending"]
    expected = {pick["pr"]: decisions(pick) for pick in forecast.json["picks"]}
    for pick in reached:
        # At a stop, a pick is not made yet, so neither what it lacks nor what it will disturb is known.
        if real.code == 0 or pick["state"] != "applied":
            assert decisions(pick) == expected[pick["pr"]]
    if real.code:
        assert real.code == 3
        repo.go_on("--abort")
        assert [line for line in repo.snapshot()[0].split("\n") if "/dropped/" not in line] == before[0].split("\n")
        assert repo.snapshot()[1:] == before[1:]
        return
    assert repo.git("rev-parse", "HEAD^{tree}") == forecast.json["tree"]
    if all(pick["state"] != "resolved" for pick in picks):
        repo.git("switch", "--detach", RELEASE)
        for pick in picks:
            if pick["state"] == "clean":
                repo.git("cherry-pick", commits[pick["pr"]])
        assert repo.git("rev-parse", "HEAD^{tree}") == forecast.json["tree"]
