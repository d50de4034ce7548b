import pytest

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import SeriesStep
from backport_validators.engine.bisection import Bisection, CommitState, SeriesPath
from support.repo import RELEASE
from support.suites import APP, module

pytestmark = pytest.mark.slow

NO_STATIC = "[check.static]\nenabled = false\n"


def pick_all(repo, base, *changes):
    repo.commit("Base", base)
    repo.git("branch", "--force", RELEASE)
    for number, files in enumerate(changes, 1):
        repo.commit(f"Change (#{number})", files)
    repo.pick(*range(1, len(changes) + 1))


def causes(result, check):
    failures = {name: each for name, each in result.findings(check).items() if each["caused_by"]}
    return {name.rpartition("::")[2]: [cause["pr"] for cause in each["caused_by"]] for name, each in failures.items()}


@pytest.mark.parametrize(
    ("script", "prs"),
    [
        ("test ! -e 1", [1]),
        ("test ! -e 3", [3]),
        ("test ! -e 5", [5]),
        ("! (test -e 2 && test -e 4)", [2, 4]),
        ("! (test -e 4 && test -e 5)", [4, 5]),
        ("if test -e 2 && test ! -e 4; then echo early; exit 1; fi; test ! -e 5", [5]),
        ("if test -e 4; then echo worse; fi; test ! -e 2", [2]),
        ("test -e 5 && exit 1; test ! -e 3 || no-such-command; test ! -e 1 || exit 3", [1]),
    ],
)
def test_a_failing_command_is_traced_to_one_pr_or_two(repo, script, prs):
    pick_all(repo, {"README": "\n"}, *({str(number): "\n"} for number in range(1, 6)))
    repo.write({"backport.toml": f'{NO_STATIC}[check.it]\nkind = "command"\nrun = "{script}"\n'})

    result = repo.validate(expect=1)

    assert causes(result, "it") == {"it": prs}
    commits = {pick["pr"]: pick["picked_as"][-1] for pick in repo.status().json["picks"]}
    assert [each["commit"] for each in result.findings("it")["it"]["caused_by"]] == [commits[pr] for pr in prs]
    assert repo.git("worktree", "list", "--porcelain").count("worktree ") == 1


def test_each_test_gets_its_own_cause_and_only_suspects_are_run(repo):
    tests = "from app import other\n" + module(
        a="assert core.VALUE == 1",
        b="assert other.X == 1",
        sound="assert core.VALUE",
    )
    pick_all(
        repo,
        APP | {"app/other.py": "X = 1\n", "tests/test_a.py": tests},
        {"app/core.py": "VALUE = 2\n"},
        {"app/other.py": "X = 2\nY = missing if X == 9 else 0\n"},
        {"tests/test_new.py": module(late="assert core.VALUE == 1")},
    )

    result = repo.validate(expect=1)

    assert causes(result, "tests") == {"test_a": [1], "test_b": [2], "test_late": [1]}
    assert causes(result, "static") == {"app/other.py": [2]}
    tried = "".join(file.read_text() for file in (repo.path / ".git/backport/runs/1/blame").rglob("events.jsonl"))
    assert "test_late" in tried
    assert "test_sound" not in tried
    report = repo.backport("report").out
    assert "**regressed**, caused by #2" in report
    assert "Look at" in report.splitlines()[0]


def test_a_fix_that_does_nothing_has_no_cause_and_blame_can_be_switched_off(repo):
    pick_all(repo, {"README": "\n"}, {"1": "\n"}, {"2": "\n"})
    idle = '[check.idle]\nkind = "command"\nrun = "false"\nproves = 1\n'
    repo.write({"backport.toml": f'{idle}[check.off]\nkind = "command"\nrun = "test ! -e 1"\nblame = false\n'})

    assert [each["caused_by"] for each in repo.validate(expect=1).json["findings"] if each["verdict"] != "passed"] == [
        [],
        [],
    ]


def test_each_pr_has_a_row_of_proof(repo):
    old = {"old": "assert core.VALUE"}
    first = old | {"one": "assert core.VALUE == 2"}
    pick_all(
        repo,
        APP | {"tests/test_a.py": module(**old)},
        {"app/core.py": "VALUE = 2\n", "tests/test_a.py": module(**first)},
        {"tests/test_a.py": module(**first, two="assert core.VALUE > 0")},
        {"three": "\n"},
        {"four": "\n"},
    )
    config = (
        '[check.tests]\nkind = "pytest"\n[check.has-three]\nkind = "command"\nrun = "ls | grep -q thr"\nproves = 3\n'
    )
    repo.write({"backport.toml": config})

    result = repo.validate(expect=0)

    assert {each["pr"]: [shown["id"] for shown in each["shown_by"]] for each in result.json["proofs"]} == {
        1: ["tests/test_a.py::test_one"],
        2: [],
        3: ["has-three"],
        4: [],
    }
    report = repo.backport("report").out
    assert "| #1 | 1 fails on base and passes on head | `tests/test_a.py::test_one` |" in report
    assert "| #2 | none: 1 result of its own passed, but base does not fail them |" in report
    assert "| #4 | none: no test or check of its own was run |" in report


def test_the_search_ends_where_every_commit_fails_in_another_way():
    stops = [SeriesStep(Cause(str(number), number)) for number in range(1, 1001)]
    tried = []

    def examine(commit, label):
        tried.append(commit)
        return {"it": CommitState.FAILS_OTHERWISE}

    assert Bisection(None, "0", SeriesPath(stops, None), examine).causes("it") == ()
    assert len(tried) < 30
