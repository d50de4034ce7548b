import pytest

from backport.git.diff import DiffHunk, FilePatch
from backport.record.hunk_matching import match_hunks
from support.repo import RELEASE


def module(**bodies):
    functions = dict.fromkeys(("load", "save", "close", "reset"), "pass") | bodies
    return "".join(f"def {name}():\n    start()\n    {body}\n    end()\n\n\n" for name, body in functions.items())


def test_the_report_shows_only_the_hunks_that_differ(repo):
    repo.commit("Add the store", {"store.py": module()})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Save", {"store.py": "# Old.\n" + module(save="write()")}, on=RELEASE)
    fixed = {"load": "check(limit)", "save": "flush(force=True)", "close": "check(limit)"}
    repo.commit("Fix (#1)", {"store.py": module(**fixed), "logo.png": b"\0"})
    repo.pick(1, expect=3)
    adapted = "# Old.\n" + module(save="flush(True)", close="check(limit)") + "import compat\n"
    repo.stage({"store.py": adapted, "logo.png": None})
    [pick] = repo.go_on().json["picks"]

    def lines(side):
        return [(hunk["path"], hunk["new"][0]) for hunk in side]

    assert [(each["state"], lines(each["source"]), lines(each["pick"])) for each in pick["hunks"]] == [
        ("dropped", [("logo.png", 0)], []),
        ("dropped", [("store.py", 3)], []),
        ("adapted", [("store.py", 9)], [("store.py", 10)]),
        ("same", [("store.py", 15)], [("store.py", 16)]),
        ("added", [], [("store.py", 26)]),
    ]
    assert pick["differences"] == [{"path": "logo.png", "kind": "dropped"}, {"path": "store.py", "kind": "adapted"}]
    report = repo.backport("report").out
    assert "5 hunks: 1 as on the source, 1 adapted, 2 dropped, 1 added" in report
    assert "@@ dropped: source line 3 @@ def load():\n-    pass\n+    check(limit)\n" in report
    assert "@@ adapted: source line 9, backport line 10 @@ def save():\n" in report
    assert "-+    flush(force=True)\n" in report
    assert "++    flush(True)\n" in report
    assert "def close" not in report


def patch(*hunks, path="a.py"):
    """Each hunk is a string of lines that it adds, one for each word; `_` is a blank line."""
    added = ([word.strip("_") for word in hunk.split()] for hunk in hunks)
    return [FilePatch(path, path, [DiffHunk(10 * n, 10 * n, [], lines) for n, lines in enumerate(added)], frozenset())]


@pytest.mark.parametrize(
    ("source", "pick", "states"),
    [
        (patch("a b c d e f"), patch("a b", "c d", "e f"), ["same"]),
        (patch("_ a b"), patch("a b _"), ["same"]),
        (patch("a b c"), patch("a c b"), ["adapted"]),
        (patch("a b c d"), patch("a"), ["adapted"]),
        (patch("a b c", "a b d"), patch("a b c e"), ["adapted", "dropped"]),
        (patch("a b", "c d"), patch("a b", "c e", path="moved.py"), ["same", "adapted"]),
    ],
)
def test_hunks_are_matched_however_git_cuts_them(source, pick, states):
    assert [match.state for match in match_hunks(source, pick)] == states
