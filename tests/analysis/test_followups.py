import pytest

from support.repo import RELEASE

PARSE = "def parse(text):\n    fields = text.split(',')\n    return fields[0], fields[1]\n"
MENDED = PARSE.replace("split(',')", "split(',', 1)")
CAP = "CAP = limit_of('wan')\n"


@pytest.fixture
def feature(repo):
    return repo.commit("Parse pairs (#1)", {"parse.py": PARSE, "cap.py": CAP})


def sequels(pick):
    return [(each["kind"], each["message"].partition(":")[0]) for each in pick["warnings"]]


def planned(repo, *refs):
    return sequels(repo.backport("plan", *refs, "--onto", RELEASE, "--json").json["picks"][0])


def revert(repo, commit, message):
    repo.git("revert", "--no-commit", commit)
    repo.git("commit", "--message", message)
    return repo.head


def test_a_revert_warns_until_it_is_reverted_itself(repo, feature):
    undo = revert(repo, feature, f'Revert "Parse pairs (#1)" (#2)\n\nThis reverts commit {feature}.')
    assert planned(repo, 1) == [("reverted", "#2 reverts it")]

    redo = revert(repo, undo, 'Revert "Revert "Parse pairs (#1)" (#2)" (#3)')
    assert planned(repo, 1) == []

    revert(repo, redo, "Back to how it was (#4)")
    assert planned(repo, 1) == [("reverted", "#4 reverts it")]


def test_a_partial_revert_is_in_the_record_until_it_is_picked_too(repo, feature):
    repo.commit("[Revert] drop the cap from #1 (#2)", {"cap.py": None})

    assert planned(repo, 1, 2) == []
    assert sequels(repo.pick(1).json["picks"][0]) == [("reverted", "#2 reverts part of it")]
    assert "#2 reverts part of it" in repo.backport("status").out
    assert sequels(repo.go_on(2).json["picks"][0]) == []


def test_fixes_are_found_by_name_and_by_lines_unless_the_release_has_them(repo, feature):
    repo.commit("Allow commas in values (#2)", {"parse.py": MENDED})
    repo.commit(f"Retry more (#3)\n\nFixes: {feature[:12]}", {"limits.py": "RETRIES = 2\n"})
    repo.commit("Wait first (#4)\n\nA regression from #1.", {"wait.py": "WAIT = True\n"})
    repo.commit("By hand", {"wait.py": "WAIT = True\n"}, on=RELEASE)

    assert planned(repo, 1) == [
        ("follow-up", "#2 rewrites lines of it"),
        ("follow-up", "#3 names it, and follows it up"),
    ]


def test_upkeep_mentions_and_twins_are_no_fixes(repo):
    twin = PARSE.replace("def parse", "def other")
    repo.commit("Other", {"parse.py": twin})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Parse pairs (#1)", {"parse.py": f"{twin}\n\n{PARSE}", "cap.py": CAP})
    twin = MENDED.replace("def parse", "def other")
    quoted = PARSE.replace("'", '"')
    for message, files in {
        "Fix the other one (#2)": {"parse.py": f"{twin}\n\n{PARSE}"},
        "Fix quotes (#3)": {"parse.py": f"{twin}\n\n{quoted}"},
        "Changelog and doc fixes (#40)": {"cap.py": CAP.replace("wan", "Wan")},
        "Use a better word (#4)": {"parse.py": f"{twin}\n\n{quoted}".replace("fields", "parts")},
        "Fix the docs of #1 (#5)": {"docs/parse.md": "Pairs.\n"},
        "Parse triples (#6)\n\nLike #1.": {"triples.py": "N = 3\n"},
        "Fix #11 (#7)": {"limits.py": "RETRIES = 2\n"},
        "Pass the model (#8)": {"cap.py": "CAP = limit_of(model)\n", **{f"m{n}.py": "A = 1\n" for n in range(12)}},
    }.items():
        repo.commit(message, files)

    assert planned(repo, 1) == []


def test_merged_prs_are_named_by_their_own_commits(repo):
    def merge(number, message, files):
        repo.git("switch", "--create", f"topic-{number}")
        commit = repo.commit(message, files)
        repo.git("switch", "main")
        repo.git(
            "merge", "--no-ff", f"topic-{number}", "-m", f"Merge pull request #{number} from a/b\n\nTitle {number}"
        )
        return commit

    feature = merge(1, "Parse pairs", {"parse.py": PARSE})
    merge(2, f"Retry\n\nThis broke in {feature[:8]}.", {"limits.py": "RETRIES = 2\n"})

    assert sequels(repo.pick(1).json["picks"][0]) == [("follow-up", "#2 names it, and follows it up")]
    assert sequels(repo.go_on(2).json["picks"][0]) == []


def test_audit_lists_what_a_release_lacks_and_changes_nothing(repo):
    old = repo.commit("Cache replies (#1)", {"cache.py": "CACHE = {}\n", "a.py": "A = 1\n", "b.py": "B = 1\n"})
    repo.git("branch", "--force", RELEASE)
    feature = repo.commit("Parse pairs (#2)", {"parse.py": PARSE})
    repo.commit("Fix a crash on commas (#3)", {"parse.py": MENDED})
    revert(repo, old, "Revert #1 (#4)")
    repo.commit("Add a model (#5)", {"model.py": "SIZE = 1\n"})
    repo.commit("Fix the model (#6)", {"model.py": "SIZE = 2\n"})
    there = repo.commit("Fix the ignore list (#7)", {".gitignore": "build/\n"})
    undone = repo.commit("Fix retries (#8)", {"limits.py": "RETRIES = 5\n"})
    repo.git("switch", RELEASE)
    repo.git("cherry-pick", feature, there, undone)
    revert(repo, "HEAD", "Tidy")
    repo.git("switch", "main")
    repo.git("merge", "--strategy=ours", RELEASE)
    before = repo.snapshot(), repo.git("count-objects")

    found = repo.backport("audit", "--onto", RELEASE, "--json", expect=0).json
    table = repo.backport("audit", "--onto", RELEASE, "--from", "main", expect=0).out

    assert [(pick["pr"], sequels(pick)) for pick in found["picks"]] == [
        (1, [("reverted", "#4 reverts it")]),
        (2, [("follow-up", "#3 rewrites lines of it")]),
    ]
    missing = [(each["pr"], each["kind"], [one["pr"] for one in each["of"]]) for each in found["missing"]]
    assert missing == [(3, "follow-up", [2]), (4, "reverted", [1]), (8, "fix", [])]
    assert "may have undone it" in found["missing"][2]["doubt"]
    assert f"may lack:\n  {repo.git('log', '-1', '--format=%cs', undone)}  #8  Fix retries" in table
    assert "lacks 1 revert, 1 follow-up and 1 other fix." in table
    assert (repo.snapshot(), repo.git("count-objects")) == before
    assert "no branch 'release/9'" in repo.backport("audit", "--onto", "release/9", expect=2).err
    assert "both source and target" in repo.backport("audit", "--onto", "main", expect=2).err


def test_a_clone_that_lacks_later_files_or_earlier_commits_still_works(repo, feature):
    repo.commit("Fix commas (#2)", {"parse.py": MENDED})
    repo.commit("Mend (#3)", {"parse.py": PARSE + "\n"})
    repo.commit("Pick #2", {"other.py": "A = 1\n"}, on=RELEASE)
    shallow = repo.clone("shallow", "--depth=1", "--no-single-branch")
    assert shallow.backport("audit", "--onto", RELEASE, "--json", expect=0).json["complete"] is False

    blob = repo.git("rev-parse", "main^:parse.py")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert [kind for kind, _ in sequels(repo.pick(1).json["picks"][0])] == ["unchecked"]


def test_the_user_s_git_settings_change_no_answer(repo):
    repo.commit("Parse pairs", {"parse.py": PARSE, "wait.py": "WAIT = 1\n"})
    repo.git("branch", "--force", RELEASE)
    tuned = repo.commit("Wait (#1)", {"wait.py": "WAIT = 5\n"})
    repo.commit("Retry (#2)", {"limits.py": "RETRIES = 3\n", "tax.py": "RATE = 1\n"})
    repo.commit("Retry more (#3)", {"limits.py": "RETRIES = 5\n"})
    repo.commit("Bill (#4)", {"bill.py": "import tax\nTOTAL = tax.RATE\n"})
    repo.commit("Fix the bill (#5)", {"bill.py": "import tax\nTOTAL = tax.RATE + 1\n"})
    repo.commit(f"Port\n\n(cherry picked from commit {tuned})", {"wait.py": "WAIT = 5\n"}, on=RELEASE)
    repo.commit("Tune", {"wait.py": "WAIT = 6\n"}, on=RELEASE)

    def answers():
        picks = repo.backport("plan", 1, 3, 4, "--onto", RELEASE, "--json").json["picks"]
        return picks, repo.backport("audit", "--onto", RELEASE, "--json").json

    plain = answers()
    repo.write({".git/ignored": repo.git("rev-list", "main") + "\n"})
    settings = """color.ui=always diff.noprefix=true diff.context=9 diff.interHunkContext=9 diff.algorithm=patience
        diff.renames=copies diff.external=false diff.orderFile=.git/ignored diff.indentHeuristic=false log.follow=true
        log.decorate=full log.abbrevCommit=true log.diffMerges=first-parent format.pretty=oneline grep.lineNumber=true
        grep.patternType=perl blame.ignoreRevsFile=.git/ignored blame.showRoot=true blame.markIgnoredLines=true"""
    for setting in settings.split():
        repo.git("config", *setting.split("="))

    assert answers() == plain
    assert [pick["state"] for pick in plain[0]] == ["applied", "conflict", "clean"]
    assert plain[0][1]["conflicts"][0]["caused_by"][0]["pr"] == 2
    assert {each["kind"] for each in plain[0][2]["warnings"]} == {"follow-up", "dangling-import"}
