import pytest

from support.fake_github import SLUG, TOKEN
from support.repo import RELEASE


@pytest.mark.parametrize("command", [["--verbose", "cherry-pick"], ["cherry-pick", "-v"]])
def test_a_pick_shows_its_git_commands_beside_valid_json(diverged, command):
    result = diverged.backport(*command, "1", "--onto", RELEASE, "--json", expect=0)

    commands = [line.partition("] git ")[2] for line in result.err.splitlines()]
    assert any("cherry-pick" in command.split() for command in commands), result.err
    assert result.states == [(1, "clean")]


def test_nothing_is_shown_without_the_flag(diverged):
    assert "] git " in diverged.backport("plan", "1", "--onto", RELEASE, "--verbose", expect=0).err

    result = diverged.backport("cherry-pick", "1", "--onto", RELEASE, expect=0)

    assert result.err == ""
    assert "] git " not in result.out


def test_a_token_in_a_remotes_url_is_never_shown(diverged, github):
    # `publish` gives git the push URL itself, where other commands give only the remote's name.
    url = f"https://manager:only-in-the-url@github.test/{SLUG}.git"
    diverged.git("config", "--global", "--add", f"url.{github.origin.path}.insteadOf", url)
    diverged.git("remote", "set-url", "origin", url)
    diverged.git("remote", "set-url", "--push", "origin", url)
    diverged.git("push", "origin", "main", RELEASE)

    picked = diverged.backport("cherry-pick", "1", "--onto", RELEASE, "--verbose", expect=0)
    published = diverged.backport("publish", "--verbose", expect=0)

    shown = picked.out + picked.err + published.out + published.err
    assert "git ls-remote -- https://[redacted]@github.test/" in shown
    assert "only-in-the-url" not in shown
    assert TOKEN not in shown
