"""Resolutions made for another target, and those of an outside program."""

import psutil
import pytest

from backport.git.repository import Repository
from backport.resolving.suggestion import earlier_picks
from backport_evidence.errors import RefusedError
from support.repo import RELEASE

REST = "\n\n\n\n\nZ = 0\n"
RIVALS = {"a.py": ("A = 'one'" + REST, "A = [2]" + REST, "A = {3: 4}" + REST)}


def test_a_resolution_made_for_another_target_is_reused(repo, diverge, suggested):
    source = diverge({**RIVALS, "logo.png": (b"\0a", b"\0b", b"\0c")})
    for branch in ("other", "newer", "adapted", "squashed"):
        repo.git("branch", branch, RELEASE)
    mark = f"(cherry picked from commit {source})"
    repo.commit(f"Both\n\n{mark}\n(cherry picked from commit {'1' * 40})", {"a.py": "A = 0\n"}, on="squashed")
    assert earlier_picks(Repository(repo.path), source) == []
    assert not suggested(source).suggestion.resolved

    repo.commit(f"Fix\n\n{mark}", {"a.py": "A = {2: 4}" + REST, "logo.png": b"\0d"}, on="other")
    same = suggested(source)
    assert (same.text("a.py"), same.read("logo.png")) == ("A = {2: 4}" + REST, b"\0d")
    assert same.rule("a.py") == same.rule("logo.png") == ("earlier", "high")
    assert "lacks the line `A = {3: 4}`, which the pick adds" in same.left_out("a.py")

    repo.commit("Move on", {"a.py": "A = [2]" + REST.replace("0", "1")}, on="newer")
    moved = suggested(source, "newer")
    assert (moved.text("a.py"), moved.rule("a.py")) == ("A = {2: 4}" + REST.replace("0", "1"), ("earlier", "low"))

    repo.commit(f"Fix\n\n{mark}", {"a.py": "A = 5" + REST, "limits.py": "RETRIES = 9\n"}, on="adapted")
    adapted = suggested(source)
    assert (adapted.text("limits.py"), adapted.suggestion.resolved["a.py"].elsewhere) == (
        "RETRIES = 9\n",
        ("limits.py",),
    )
    assert adapted.rule("a.py") == ("earlier", "low")
    assert adapted.read("logo.png") == b"\0b"
    assert "logo.png is as the earlier pick left it" in adapted.left_out("logo.png")


def test_an_unreviewed_guess_does_not_become_sure_by_being_reused(repo, diverge, suggested):
    source = diverge({"pins.txt": ("tool==1.1\n", "tool==1.0\n", "tool==1.1\nother==2\n")})
    repo.pick("1", "--resolve", "auto")
    assert suggested(source).rule("pins.txt") == ("earlier", "low")


def test_a_resolver_gets_the_three_versions_and_no_token(repo, diverge, suggested, monkeypatch, tmp_path):
    source = diverge({"it's $(a).py": RIVALS["a.py"]})
    monkeypatch.setenv("GITHUB_TOKEN", "secret-token")
    monkeypatch.setenv("COPY", "Bearer secret-token")
    seen = tmp_path / "seen"
    outcome = suggested(source, resolver=f"(head -qn1 %O %A %B; echo %P 100%%; pwd; env) > {seen}; cp %B %A")
    lines = seen.read_text().splitlines()
    assert lines[:5] == ["A = 'one'", "A = [2]", "A = {3: 4}", "it's $(a).py 100%", str(repo.path)]
    assert "secret-token" not in seen.read_text()
    assert (outcome.text("it's $(a).py"), outcome.rule("it's $(a).py")) == (RIVALS["a.py"][2], ("resolver", "low"))
    assert "loses the line `A = [2]`" in outcome.left_out("it's $(a).py")
    with pytest.raises(RefusedError, match="no %A"):
        suggested(source, resolver="mytool")


def test_a_resolver_that_fails_or_breaks_a_guard_gives_way_to_the_rules(diverge, suggested):
    beside = ("int a;\nint b;\n", "long a;\nint b;\n", "int a;\nlong b;\n")
    source = diverge({**RIVALS, "b.c": beside})
    for command, for_python, for_c in (
        ("echo Out of credit >&2; exit 9 # %A", "exited with 9: Out of credit", "exited with 9"),
        ("true %A", "wrote no result", "wrote no result"),
        ("git merge-file %A %O %B; true", "conflict markers", "conflict markers"),
        ("echo 'f(' > %A", "syntax error", "unmatched"),
        ("printf 'missing\\n#if 1\\n' > %A", "`missing` undefined", "unmatched"),
    ):
        outcome = suggested(source, resolver=command)
        assert for_python in outcome.suggestion.remarks[0]
        assert for_c in outcome.suggestion.remarks[1]
        assert (list(outcome.suggestion.unresolved), outcome.text("b.c")) == (["a.py"], "long a;\nlong b;\n")


def test_a_resolver_that_hangs_is_ended_and_not_asked_again(resolve, monkeypatch):
    monkeypatch.setattr("backport.resolving.external_command.TIMEOUT", 0.3)
    outcome = resolve({**RIVALS, "b.py": RIVALS["a.py"]}, resolver="sleep 600; true %A")
    first, second = outcome.suggestion.remarks
    assert "timed out after" in first
    assert "timed out on another file" in second
    assert not [child for child in psutil.Process().children() if "resource_tracker" not in str(child.cmdline())]
