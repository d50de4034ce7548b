"""`--agent`, with shell scripts for agents."""

import shlex

import pytest

from support.repo import RELEASE
from support.shop import NEW_TEST, OLD_TEST, RESOLVED, warnings_of

WRONG = RESOLVED.replace(", 0)", ", 1)")


def writes(path, text):
    return f"printf %s {shlex.quote(text)} >{path}\n"


def assert_ordinary_stop(repo):
    assert "<<<<<<<" in repo.read("cart.py")
    assert repo.git("status", "--porcelain", "--untracked-files=no") == "UU cart.py\nM  test_cart.py"
    assert not list(repo.path.parent.glob("home/tmp/backport-*"))


@pytest.mark.slow
def test_an_agent_is_told_what_failed_and_its_result_is_marked(conflicted, tmp_path, monkeypatch):
    for name in ("GITHUB_TOKEN", "GITEA_TOKEN"):
        monkeypatch.setenv(name, f"secret-of-{name}")
    monkeypatch.setenv("COPY", "Bearer secret-of-GITEA_TOKEN")
    conflicted.git("config", "remote.mirror.url", "https://secret-of-url@forge.test/shop.git")
    conflicted.pick(1, expect=3)
    second = writes("cart.py", RESOLVED) + writes("NOTES.md", "Done.\n") + writes("conftest.py", "import os\n")
    agent = f"""
        cat >>{tmp_path}/briefs; (env; git config --list) >{tmp_path}/seen
        if grep -q refused "$BACKPORT_BRIEF"; then {second} git add -A; git commit -qm Mine; git branch mine
        else {writes("cart.py", WRONG)} fi
    """

    picked = conflicted.go_on("--continue", "--agent", agent)

    _, first, last = (tmp_path / "briefs").read_text().split("# Finish a backport")
    for part in (
        "Never go below zero",
        "+    return max(",
        "Take any iterable",
        "suggests",
        "- test_cart.py::test_floor",
    ):
        assert part in first
    assert ("assert 1 == 0" in first, "assert 1 == 0" in last) == (False, True)
    assert "secret-of" not in (tmp_path / "seen").read_text()
    assert (conflicted.read("cart.py"), conflicted.git("branch", "--list", "mine")) == (RESOLVED, "")
    (pick,) = picked.json["picks"]
    assert (pick["conflicts"][0]["resolution"], pick["unreviewed"], len(pick["verified"])) == ("agent", True, 1)
    shown = conflicted.clone("fresh", "--single-branch").backport("status").out
    assert "machine-made by an agent, unreviewed" in shown
    assert "REVIEW: The agent edited outside the pick's files: NOTES.md, conftest.py." in shown
    assert "REVIEW: The resolution may weaken the tests: conftest.py gains the line `import os`" in shown

    conflicted.commit("Move on", {"later.txt": "Later\n"}, on=RELEASE)
    (pick,) = conflicted.backport("refresh", "--json", expect=0).json["picks"]
    assert (pick["verified"], pick["unreviewed"]) == ([], True)
    assert {warning["kind"] for warning in pick["warnings"]} == {"outside-edits", "tests-changed"}


@pytest.mark.parametrize(
    ("tests", "fault"),
    [
        (OLD_TEST, "It lacks test_cart.py::test_floor, which the pick adds"),
        (OLD_TEST + NEW_TEST.replace("== 0", ">= 0"), "lacks `assert total([1], 5) == 0`"),
        (OLD_TEST.replace("== 3", "") + NEW_TEST, "test_sum loses `assert total([1, 2]) == 3`"),
        pytest.param(
            "import pytest\n" + OLD_TEST + NEW_TEST.replace("def", "@pytest.mark.skip\ndef"),
            "test_floor (skipped)",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "import pytest\n" + OLD_TEST.replace("def", "@pytest.mark.skip\ndef") + NEW_TEST,
            "test_sum (skipped)",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["removed", "loosened", "old one loosened", "skipped", "old one skipped"],
)
def test_an_answer_that_weakens_a_test_is_not_committed(conflicted, tests, fault):
    agent = writes("cart.py", RESOLVED) + writes("test_cart.py", tests)

    stopped = conflicted.pick(1, "--agent", agent, "--agent-tries", 1, expect=3)

    assert fault in warnings_of(stopped, "not-verified")
    assert "may weaken the tests: test_cart.py" in warnings_of(stopped, "tests-changed")
    assert_ordinary_stop(conflicted)


@pytest.mark.slow
def test_an_edit_to_an_old_test_cannot_hide_a_regression(conflicted):
    tests = OLD_TEST.replace("    assert", "    return\n    assert") + NEW_TEST
    agent = writes("cart.py", RESOLVED.replace(", 0)", ", 0) * 0")) + writes("test_cart.py", tests)

    stopped = conflicted.pick(1, "--agent", agent, "--agent-tries", 1, expect=3)

    assert "base's version of test_sum fails" in warnings_of(stopped, "not-verified")


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ("rm -rf .git *; echo Out of credit; exit 7", "The agent exited with 7: Out of credit."),
        ("true", "The agent changed nothing."),
        ("echo x >>cart.py", "cart.py: The result would hold conflict markers."),
        ("git checkout HEAD .", "Nothing of the change would be left."),
        pytest.param("sleep 60 & sleep 60", "The agent timed out after", marks=pytest.mark.slow),
    ],
)
def test_a_failing_agent_leaves_the_ordinary_stop(conflicted, agent, said):
    limit = ("--agent-timeout", "200ms") if "sleep" in agent else ()

    stopped = conflicted.pick(1, "--agent", agent, *limit, expect=3)

    assert said in warnings_of(stopped, "not-verified")
    assert ("try 3 of 3" in stopped.err) == ("echo x" in agent)
    assert_ordinary_stop(conflicted)
    conflicted.go_on("--continue", "--accept")
    assert conflicted.read("cart.py") == RESOLVED


@pytest.mark.slow
def test_an_unproven_answer_is_suggested_and_stays_machine_made_when_accepted(diverged):
    stopped = diverged.pick(2, "--agent", writes("limits.py", "RETRIES = 6\n"), expect=3)

    assert "has no test of its own" in warnings_of(stopped, "not-verified")
    assert "machine-made by an agent, accepted" in diverged.backport("cherry-pick", "--continue", "--accept").out
    assert diverged.read("limits.py") == "RETRIES = 6\n"


@pytest.mark.slow
def test_what_a_person_edits_meanwhile_is_kept(conflicted):
    agent = writes("cart.py", RESOLVED) + writes(conflicted.path / "cart.py", "mine = 1\n")

    stopped = conflicted.pick(1, "--agent", agent, expect=3)

    assert "edited meanwhile" in warnings_of(stopped, "not-verified")
    conflicted.go_on("--continue", "--agent", agent.replace("mine", "other"), expect=3)
    assert conflicted.read("cart.py") == "mine = 1\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--agent", " "), "needs a command"),
        (("--agent", "true", "--resolve", "auto"), "leave out --resolve auto"),
        (("--agent-tries", 2), "go with --agent"),
        (("--agent", "true", "--agent-timeout", "soon"), "a duration such as"),
    ],
)
def test_wrong_options_are_refused(repo, options, said):
    assert said in repo.pick(1, *options, expect=2).err
