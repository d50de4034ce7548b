import pytest

from backport.analysis.followups.search import NEXT_CHANGES
from backport.analysis.followups.title_patterns import is_fix
from support.repo import RELEASE

LOAD = 'def load(path, dtype):\n    """Loads a model."""\n    model = read(path)\n    return model.to(dtype)\n'
NAMES = ("types", "style", "offload", "words", "layout", "indent", "large", "old_name")


def audit(repo, *options, **where):
    return repo.backport("audit", "--onto", RELEASE, *options, expect=0, **where)


@pytest.fixture
def history(repo):
    files = {f"pkg/{name}.py": LOAD.replace("load", name) for name in NAMES}
    files["pkg/indent.py"] = "for part in parts:\n    check(part)\n    save(part)\n"
    repo.commit("Start", files | {"examples/train.py": LOAD, "pkg/__init__.py": '__version__ = "1.0"\n'})
    for _ in range(NEXT_CHANGES):  # Otherwise whatever rewrites these files would be a follow-up.
        repo.git("commit", "--allow-empty", "--message=Wait")
    repo.git("branch", "--force", RELEASE)

    def edit(name, old, new):
        return {f"pkg/{name}.py": files[f"pkg/{name}.py"].replace(old, new)}

    guard = "    if dtype is None:\n        return model\n    return"
    for message, changed in {
        "Fix training (#1)": {"examples/train.py": LOAD.replace("    return", guard)},
        "Fix dtype assignment when type hint is AutoModel (#2)": edit("types", "    return", guard),
        "Fix style transfer pipeline crash (#3)": edit("style", "    return", guard),
        "handle offloaded weights (#4)": edit("offload", "    return", guard),
        "Fix a serious bug (#5)": edit("words", "a model", "one model"),
        "Fix the loader (#6)": edit("layout", "read(path)", "read(\n        path,\n    )  # lazily"),
        "Fix whitespace (#7)": edit("indent", "    save", "save"),
        "Add schedulers (#8)": edit(
            "large", "    return", "".join(f"    step({n})\n" for n in range(60)) + "    return"
        ),
        "Add a model (#9)": {"pkg/new.py": "SIZE = 1\n"},
        "Fix a test (#10)": {"tests/test_new.py": "SIZE = 1\n"},
        "Fix CI (#11)": {".github/ci.yml": "on: push\n"},
        "Start 1.1 (#12)": {"pkg/__init__.py": '__version__ = "1.1"\n'},
        "Move the loader (#13)": {"pkg/old_name.py": None, "pkg/moved.py": files["pkg/old_name.py"]},
        "Fix the moved loader (#14)": {"pkg/moved.py": files["pkg/old_name.py"] + "register()\n"},
    }.items():
        repo.commit(message, changed)


def test_what_a_pr_changes_decides_whether_it_is_listed_and_the_rest_is_counted(repo, history):
    found = audit(repo, "--all", "--json").json
    table = audit(repo).out

    ranked = sorted(found["missing"], key=lambda fix: fix["rank"])
    assert [fix["pr"] for fix in ranked if not fix["possible"]] == [3, 2, 14, 7, 1]
    assert [fix["pr"] for fix in ranked if fix["possible"]] == [4, 13]
    reasons = {5: "docs", 6: "docs", 8: "feature", 9: "new-code", 10: "tests", 11: "tooling", 12: "versions"}
    assert {other["pr"]: other["reason"] for other in found["others"]} == reasons
    assert found["left_out"]["docs"] == 2
    assert table.index("#3 ") < table.index("#1 ") < table.index("Possible fixes") < table.index("#4 ")
    assert "It also lacks 7 PRs that --all would list:\n     1 with over 50 lines" in table
    assert "Fix a test" not in table
    assert "Fix a test" in audit(repo, "--all").out


def test_a_path_is_read_as_git_reads_it_and_must_exist(repo, history):
    found = audit(repo, "--path", "style.py", "--path", "../tests/", "--json", cwd="pkg").json

    assert ([fix["pr"] for fix in found["missing"]], found["left_out"]) == ([3], {"tests": 1})
    refused = repo.backport("audit", "--onto", RELEASE, "--path", "pkg/stile.py", expect=2).err
    assert "Neither branch has 'pkg/stile.py'" in refused
    assert "pkg/style.py" in refused


def test_a_squash_message_that_lists_another_commit_is_no_follow_up(repo):
    repo.commit("Fix the cache (#1)", {"cache.py": "SIZE = 1\n"})
    repo.git("branch", "--force", RELEASE)
    listed = "* Add an option\n\n* Fix the cache (#1)\n\nFixes a regression in #1.\n\n* Tidy"
    repo.commit(f"Add an option (#2)\n\n{listed}", {"option.py": "MMAP = True\n"})
    repo.commit("Wait (#3)\n\n* Fix the cache (#1)\n\n* Fix a regression from #1", {"wait.py": "WAIT = 1\n"})

    assert [(fix["pr"], fix["kind"]) for fix in audit(repo, "--json").json["missing"]] == [(3, "follow-up")]


def test_a_word_for_a_chore_does_not_outweigh_the_fault():
    assert is_fix("Fix dtype assignment when type hint is AutoModel")
    assert is_fix("Fix style transfer pipeline crash")
    assert not is_fix("Fix type hints")
    assert not is_fix("Fix style")
