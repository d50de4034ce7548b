"""A push and a comment start a backport."""

import pytest

from backport.action.slash_command import parse_command
from support.fake_github import Fault
from support.repo import RELEASE

OTHER = "release/2.0"
LABELS = [f"backport {RELEASE}"]


def comment(github, number, body, author="release-manager"):
    """Posts a comment, and returns its event."""
    posted = github.add_comment(number, author, body)
    issue = {"number": number, "pull_request": {"url": "…"}}
    return {"issue": issue, "comment": {"id": posted["id"], "body": body, "user": {"login": author}}}


def push(repo, before):
    repo.git("push", "origin", "--all")
    return {"ref": "refs/heads/main", "before": before, "after": repo.head}


def replies(github):
    return [each["body"] for each in github.comments if each["body"].startswith("<!-- backport:reply")]


def opened(github, step):
    return [github.pulls[each["pr"]]["head"].removeprefix("acme:backport/") for each in step.outputs["backports"]]


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("/backport release/1.2", ["release/1.2"]),
        ("/Backport  to `1.2`, topic.\r\nThanks for the fix!", ["1.2", "topic"]),
        ("/backport topic", ["topic"]),
        ("/backport\nrelease/1.2", []),
        ("/backported release/1.2", None),
        ("> /backport release/1.2", None),
        ("Should we\n/backport release/1.2", None),
    ],
)
def test_what_a_comment_asks_for(body, names):
    assert parse_command(body) == names


@pytest.mark.slow
def test_a_comment_starts_a_backport_and_gets_one_reply(runner, github, repo):
    repo.commit("Short names", {"backport.toml": '[github]\ntarget-branch = "release/{name}"\n'})
    runner.merge(1, {"a.py": "A = 1\n"}, ["backport 2.0"])
    event = comment(github, 1, "/backport 1.0 @all")
    github.faults = [Fault("POST .*/pulls$", 403)]
    runner.pick(event, expect=5)
    assert "Cannot open the pull request" in replies(github)[0]

    step = runner.pick(event, expect=2)

    (reply,) = replies(github)
    assert opened(github, step) == [f"{RELEASE}/1"]
    assert f"The backport to {RELEASE} waits for evidence: <https://github.test/acme/service/pull/100>" in reply
    assert "There is no branch `'release/@all'`" in reply
    assert "Cannot open" not in reply


@pytest.mark.slow
def test_comments_that_start_nothing(runner, github):
    runner.merge(1, {"a.py": "A = 1\n"}, [])
    github.add_pull(2, state="closed")
    github.outsiders.add("stranger")

    for number, body, author, answer in (
        (1, f"/backport {RELEASE}", "stranger", "write access"),
        (1, "/backport", "release-manager", "Name a branch"),
        (2, f"/backport {RELEASE}", "release-manager", "closed and not merged"),
    ):
        assert runner.pick(comment(github, number, body, author)).outputs == {"backports": []}
        assert answer in replies(github)[-1]
    runner.pick(comment(github, 1, "/backports are slow"))
    runner.pick(comment(github, 1, "/backport") | {"issue": {"number": 1}})
    assert (len(replies(github)), len(github.writes)) == (3, 3)

    github.faults = [Fault("permission", 403)]
    runner.pick(comment(github, 1, f"/backport {RELEASE}"), expect=5)
    assert "The token needs" in replies(github)[-1]


@pytest.mark.slow
def test_a_push_backports_what_it_landed_in_any_way(runner, github, repo):
    repo.git("push", "origin", "--all")
    before, asked = repo.head, github.add_pull(1)
    runner.pick(comment(github, 1, f"/backport {OTHER}"))
    assert f"will be backported to {OTHER}" in replies(github)[0]
    asked.update(state="closed", landed=[repo.commit("Squashed (#1)", {"a.py": "A = 1\n"})])
    github.add_pull(2, labels=LABELS, landed=[repo.commit(f"Rebased {name}", {name: "1\n"}) for name in "bc"])
    repo.commit("By a bot\n\nPull Request resolved: https://github.test/acme/service/pull/3", {"d": "1\n"})
    github.add_pull(3, labels=LABELS, state="closed", base="gh/ann/1/base")
    github.add_pull(4, landed=[repo.commit("Not asked for (#4)", {"e": "1\n"})])
    repo.commit("Names an issue (#5)", {"f": "1\n"})

    step = runner.pick(push(repo, before))

    assert opened(github, step) == [f"{OTHER}/1", f"{RELEASE}/2", f"{RELEASE}/3"]
    assert github.origin.git("diff", "--name-only", RELEASE, f"backport/{RELEASE}/2").split() == ["b", "c"]
    assert opened(github, runner.pick(runner.event(3))) == [f"{RELEASE}/3"]
    assert opened(github, runner.pick(push(repo, "0" * 40))) == []
