import pytest

from support.repo import RELEASE


@pytest.fixture
def fix(repo):
    return repo.commit("Retry more (#1)", {"limits.py": "RETRIES = 5\n"})


def backport_by_hand(repo, *arguments):
    repo.git("switch", RELEASE)
    repo.git("cherry-pick", *arguments)
    repo.git("switch", "main")


def test_the_same_content_is_applied_and_makes_no_commit(repo, fix):
    repo.commit("By hand", {"limits.py": "RETRIES = 5\n"}, on=RELEASE)

    result = repo.pick(1)

    assert (result.states, repo.head) == ([(1, "applied")], repo.git("rev-parse", RELEASE))
    assert repo.status().states == [(1, "applied")]
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize("how", ["marked", "same patch", "ancestor"])
def test_a_fix_whose_lines_changed_since_is_applied(repo, fix, how):
    if how == "ancestor":
        repo.git("branch", "--force", RELEASE, fix)
    else:
        backport_by_hand(repo, *(["-x"] if how == "marked" else []), fix)
    repo.commit("Document #1", {"notes.txt": "More retries.\n"}, on=RELEASE)
    repo.commit("Tune", {"limits.py": "RETRIES = 6\n"}, on=RELEASE)

    (pick,) = repo.pick(1).json["picks"]

    assert (pick["state"], pick["warnings"][0]["kind"]) == ("applied", "changed-since")


def test_a_reverted_backport_is_not_there(repo, fix):
    backport_by_hand(repo, "-x", fix)
    repo.git("switch", RELEASE)
    repo.git("revert", "HEAD")
    repo.commit("Tune", {"limits.py": "RETRIES = 2\n"})

    assert repo.pick(1, expect=3).states == [(1, "conflict")]


def test_a_backport_that_was_undone_without_a_word_is_picked(repo, fix):
    backport_by_hand(repo, "-x", fix)
    repo.commit("Tidy", {"limits.py": "RETRIES = 1\n"}, on=RELEASE)

    (pick,) = repo.pick(1).json["picks"]

    assert (pick["state"], pick["warnings"][0]["kind"], repo.read("limits.py")) == (
        "clean",
        "mentioned",
        "RETRIES = 5\n",
    )


def test_a_mention_alone_is_only_a_warning(repo, fix):
    repo.commit("Work around #1", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)

    (pick,) = repo.pick(1, expect=3).json["picks"]

    assert (pick["state"], pick["warnings"][0]["kind"]) == ("conflict", "mentioned")


def test_a_patch_that_differs_in_indentation_is_another_patch(repo):
    repo.commit("Check (#1)", {"limits.py": "RETRIES = 1\nif A:\n    b()\n    c()\n"})
    repo.commit("Check", {"limits.py": "RETRIES = 1\nif A:\n    b()\nc()\n"}, on=RELEASE)

    assert repo.pick(1, expect=3).states == [(1, "conflict")]


def test_a_pr_of_several_commits_that_was_squashed_onto_the_release(repo):
    repo.commit("Try (#1)", {"limits.py": "RETRIES = 3\n", "scratch.txt": "x\n"})
    repo.commit("Settle (#1)", {"limits.py": "RETRIES = 5\n", "scratch.txt": None})
    repo.commit("By hand", {"limits.py": "RETRIES = 5\n"}, on=RELEASE)

    assert repo.pick(1).states == [(1, "applied")]
    assert repo.head == repo.git("rev-parse", RELEASE)


def kinds(pick):
    return [warning["kind"] for warning in pick["warnings"]]


def assert_in_doubt(repo, carrier):
    (pick,) = repo.pick(1, expect=3).json["picks"]
    doubt = pick["warnings"][-1]
    assert (pick["state"], doubt["kind"], doubt["message"][:8]) == ("conflict", "maybe-applied", carrier[:8])
    assert "--skip" in doubt["message"]


def mark(source):
    return f"Port\n\n(cherry picked from commit {source})"


@pytest.mark.parametrize(
    "later",
    [
        [("Tidy", "RETRIES = 1  # keep\n")],
        [("Drop #1, it broke production", "RETRIES = 2\n")],
        [("Tidy", "# RETRIES = 5\n")],
        [("Tidy", "OTHER = True\n")],
        [("Tidy", "RETRIES = 1\n"), ("Tune", "RETRIES = 2\n")],
        [("Tune", "RETRIES = 6\n"), ("Tidy", "\n")],
    ],
)
def test_a_backport_that_may_have_been_undone_stops(repo, fix, later):
    carrier = repo.commit(mark(fix), {"limits.py": "RETRIES = 5\n"}, on=RELEASE)
    for message, text in later:
        repo.commit(message, {"limits.py": text}, on=RELEASE)

    assert_in_doubt(repo, carrier)

    repo.stage({"limits.py": "RETRIES = 5\n"})
    assert kinds(repo.go_on().json["picks"][0]) == ["mentioned"]


def test_an_ancestor_that_a_merge_dropped_stops(repo, fix):
    repo.git("switch", RELEASE)
    repo.commit("Two", {"limits.py": "RETRIES = 2\n"})
    repo.git("merge", "--strategy=ours", "main")

    assert_in_doubt(repo, fix)


@pytest.mark.parametrize(
    ("ported", "whole"),
    [
        ({"limits.py": "RETRIES = 4\nWAIT = True\n", "news": "More\n"}, True),
        ({"limits.py": "RETRIES = 2\nWAIT = True\n", "news": "More\n"}, False),
        ({"limits.py": "RETRIES = 5\n", "news": "More\n"}, False),
        ({"news": "More\n"}, False),
    ],
)
def test_an_adapted_backport_counts_only_if_it_is_whole(repo, ported, whole):
    fix = repo.commit("Fix (#1)", {"limits.py": "RETRIES = 5\nWAIT = True\n", "news": "More\n"})
    repo.commit("Two", {"limits.py": "RETRIES = 2\n"}, on=RELEASE)
    carrier = repo.commit(mark(fix), ported, on=RELEASE)

    if whole:
        assert repo.pick(1).states == [(1, "applied")]
    else:
        assert_in_doubt(repo, carrier)


def test_the_same_patch_in_a_twin_function_is_another_patch(repo):
    body = "    a\n    b\n    c\n    x = {}\n    d\n    e\n    g\n\n\n"
    twins = f"def f():\n{body}def h():\n{body}"
    repo.commit("Twins", {"m.py": twins.format(1, 1)})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Fix h (#1)", {"m.py": twins.format(1, 2)})
    carrier = repo.commit("Fix f", {"m.py": twins.format(2, 1)}, on=RELEASE)
    repo.commit("Tweak h", {"m.py": twins.format(2, 3)}, on=RELEASE)

    assert_in_doubt(repo, carrier)


@pytest.mark.parametrize("reverted", [False, True])
def test_a_pr_of_several_commits_that_was_merged_into_the_release(repo, reverted):
    parts = [repo.commit(f"Try {number} (#1)", {"limits.py": f"RETRIES = {number}\n"}) for number in (3, 5)]
    repo.git("switch", "--create", "port", RELEASE)
    repo.git("cherry-pick", "-x", *parts)
    repo.git("switch", RELEASE)
    repo.git("merge", "--no-ff", "port", "-m", "Merge pull request #50 from someone/port")
    if reverted:
        repo.git("revert", "--mainline=1", "HEAD")
    repo.commit("Tune", {"limits.py": "RETRIES = 2\n"})

    (pick,) = repo.pick(1, expect=3 if reverted else 0).json["picks"]

    assert (pick["state"], kinds(pick)[-1]) == (
        ("conflict", "maybe-applied") if reverted else ("applied", "changed-since")
    )


@pytest.mark.parametrize(("parts", "text", "state"), [(1, 2, "skipped"), (2, 2, "skipped"), (1, 5, "applied")])
def test_a_change_that_a_merge_driver_discards_is_not_applied(repo, parts, text, state):
    repo.write({".git/info/attributes": "limits.py merge=ours\n"})
    repo.git("config", "merge.ours.driver", "true")
    repo.commit("Ours", {"limits.py": f"RETRIES = {text}\n"}, on=RELEASE)
    for number in range(parts):
        repo.commit("More (#1)", {"limits.py": f"RETRIES = {5 + number}\n"})

    (pick,) = repo.pick(1).json["picks"]

    assert (pick["state"], kinds(pick)) == (state, ["discarded"] if state == "skipped" else [])


@pytest.mark.parametrize("appended", [False, True])
def test_a_removal_that_is_asked_for_too_early_is_picked_once_it_has_something_to_remove(repo, appended):
    repo.commit("Feature (#1)", {"limits.py": "RETRIES = 1\nBUG = 1\n"})
    repo.commit("Remove the bug (#2)", {"limits.py": "RETRIES = 1\n"})

    result = repo.pick(2) and repo.go_on(1) if appended else repo.pick(2, 1)

    assert (result.states, kinds(result.json["picks"][1])) == ([(1, "clean"), (2, "clean")], ["order"])
    assert repo.read("limits.py") == "RETRIES = 1\n"


def test_an_applied_pr_that_a_newer_one_undoes_is_not_picked_again(repo):
    repo.commit("Older (#1)", {"a.py": "A = 1\n"})
    repo.commit("Add b (#2)", {"b.py": "B = 1\n"})
    repo.commit("Remove b (#3)", {"b.py": None})
    repo.commit("By hand", {"b.py": "B = 1\n"}, on=RELEASE)

    assert repo.pick(2, 3, 1).states == [(2, "applied"), (3, "clean"), (1, "clean")]
    assert not (repo.path / "b.py").exists()


def test_an_append_tries_an_applied_pr_again(diverged):
    diverged.commit("By hand", {"a.py": "A = 1\n"}, on=RELEASE)
    head = diverged.pick(1, 3).json["head"]
    assert (diverged.go_on(1).states, diverged.head) == ([(1, "applied"), (3, "clean")], head)

    diverged.commit("Drop a", {"a.py": None}, on=RELEASE)
    diverged.git("rebase", RELEASE)

    assert (diverged.go_on(1).states, diverged.read("a.py")) == ([(3, "clean"), (1, "clean")], "A = 1\n")


SOURCE = """\
def fetch(url):
    reply = get(url)
    log(reply)
    return reply


def store(item):
    check(item)
    write(item)
    return item
"""
GUARD = "    if not url:\n        raise ValueError(url)\n"
GUARDED = SOURCE.replace("    reply = get", f"{GUARD}    reply = get")
LATE = SOURCE.replace("    return reply", f"{GUARD}    return reply")
PORTER = "Porter <porter@example.com>"


@pytest.fixture
def service(repo):
    repo.commit("Service", {"service.py": SOURCE})
    repo.git("branch", "--force", RELEASE)
    return repo


def forecast(repo, *refs):
    return repo.backport("plan", *refs, "--onto", RELEASE, "--resolve", "none", "--json").json["picks"]


def test_each_mark_lets_a_copy_be_adapted_and_a_mention_does_not(repo):
    marks = {
        "Port\n\nChange-Id: I2": "applied",
        "[1.0] Raise limit 3 (#3) (#30)": "applied",
        "[PR #4/{id:.7} backport][1.0] Something else": "applied",
        "Work around #5": "conflict",
        'Revert "Raise limit 6 (#6)"\n\n(cherry picked from commit {id})': "conflict",
        "Raise limit 7 (#7), partial backport": "conflict",
    }
    repo.commit("Limits", {f"m{number}.py": "LIMIT = 1\n" for number in range(1, 8)})
    repo.git("branch", "--force", RELEASE)
    sources = [
        repo.commit(f"Raise limit {number} (#{number})\n\nChange-Id: I{number}", {f"m{number}.py": "LIMIT = 5\n"})
        for number in range(1, 8)
    ]
    repo.git("switch", RELEASE)
    repo.stage({"m1.py": "LIMIT = 4\n"})
    repo.git("commit", "--reuse-message", sources[0], "--no-edit")
    repo.git("commit", "--amend", "--message", "Raise limit 1")
    for number, message in enumerate(marks, 2):
        repo.commit(message.format(id=sources[number - 1]), {f"m{number}.py": "LIMIT = 4\n"}, author=PORTER)

    assert [pick["state"] for pick in forecast(repo, *range(1, 8))] == ["applied", *marks.values()]


@pytest.mark.parametrize("whole", [True, False])
def test_a_port_under_another_title_may_reword_a_line_but_not_lack_one(repo, whole):
    ports = {
        "[1.0] Raise the limit of model 1 (#31)": True,  # It is the same author's twin of the PR.
        "[BP] Something else (#2) (#32)": True,
        "Something else (#33)\n\nPick from #3 to make it work.": True,
        "Cherry-pick #4 #40 #41 (#34)": True,
        "Something else (#35)\n\nWe may backport #5 later.": False,
        "Partial backport of #6 (#36)": False,
        "cp: Something else (#7) (#37)": True,
        "Port of #8: Something else (#38)": True,
    }
    for number in range(1, 9):
        repo.commit(f"Raise the limit of model {number} (#{number})", {f"m{number}.py": "LIMIT = 5\nwait(1)\n"})
    repo.git("switch", RELEASE)
    for number, message in enumerate(ports, 1):
        repo.stage({f"m{number}.py": "LIMIT = 4\n" + ("wait(1)\n" if whole else "")})
        repo.git("commit", "--date=2020-01-01", "--author=Contributor <other@example.com>", "--message", message)

    applied = [pick["state"] == "applied" for pick in forecast(repo, *range(1, 9))]

    assert applied == [whole and is_port for is_port in ports.values()]


@pytest.mark.parametrize("message", ["Backport #1", "Port\n\n(cherry picked from commit {})"])
def test_an_old_line_that_the_porter_only_indents_is_not_the_new_one(service, message):
    fix = service.commit(
        "Time out (#1)", {"service.py": SOURCE.replace("    log(reply)", "    log(reply)\n    log(url)")}
    )
    service.commit(
        message.format(fix), {"service.py": SOURCE.replace("    log(reply)", "      log(reply)")}, on=RELEASE
    )

    assert forecast(service, 1)[0]["state"] == "conflict"


def test_a_deleted_file_is_gone_although_the_release_has_its_like(service):
    fix = service.commit("Drop it (#1)", {"service.py": None, "limits.py": "RETRIES = 5\n"})
    service.commit("Keep a copy", {"old/service.py": SOURCE, "limits.py": "RETRIES = 2\n"}, on=RELEASE)
    service.commit(mark(fix), {"service.py": None, "limits.py": "RETRIES = 5\n"}, on=RELEASE)

    assert forecast(service, 1)[0]["state"] == "applied"


@pytest.mark.parametrize(("suffix", "kept", "state"), [("md", 9, "applied"), ("md", 7, "clean"), ("py", 9, "clean")])
def test_a_port_may_lack_a_little_only_of_a_change_to_docs(repo, suffix, kept, state):
    pages = {f"page{number}.{suffix}": f"TEXT = {number}\n" for number in range(10)}
    repo.commit("Write (#1)", pages)
    repo.commit("Backport #1", dict(list(pages.items())[:kept]), on=RELEASE)

    (pick,) = forecast(repo, 1)

    assert (pick["state"], kinds(pick)[-1]) == (state, "incomplete" if state == "applied" else "partly-applied")


def test_a_squash_that_names_prs_holds_those_whose_code_it_has(repo):
    repo.commit("One (#1)", {"a.py": "A = 1\n", "tests/test_a.py": "assert A\n", "docs/a.md": "A\n"})
    repo.commit("Two (#2)", {"b.py": "B = 1\n", "c.py": "C = 1\n"})
    repo.commit("Three (#3)", {"d.py": "D = 1\n", "tests/test_d.py": "assert D\n"})
    repo.commit("Pick #1 #2 (#9)", {"a.py": "A = 1\n", "b.py": "B = 1\n", "d.py": "D = 1\n"}, on=RELEASE)

    one, two, unnamed = repo.pick(1, 2, 3).json["picks"]

    assert (one["state"], kinds(one)) == ("applied", ["incomplete"])
    assert "docs/a.md, tests/test_a.py" in one["warnings"][0]["message"]
    assert (two["state"], kinds(two), repo.read("c.py")) == ("clean", ["mentioned", "partly-applied"], "C = 1\n")
    assert (unnamed["state"], kinds(unnamed)) == ("clean", ["partly-applied"])


@pytest.mark.parametrize(
    ("message", "text", "state"),
    [
        ("Backport #1", LATE, "applied"),
        ("By hand", LATE, "applied"),
        ("Backport #1", SOURCE.replace("    return item", f"{GUARD}    return item"), "clean"),
    ],
)
def test_lines_that_git_would_add_again_count_only_in_their_own_function(service, message, text, state):
    service.commit("Guard (#1)", {"service.py": GUARDED})
    service.commit(message, {"service.py": text}, on=RELEASE, author=PORTER)

    assert service.pick(1).states == [(1, state)]
    assert service.read("service.py").partition("def store")[0].count(GUARD) == 1


def test_a_copy_that_leaves_out_what_would_have_applied_is_picked_however_large_the_rest(service):
    table = "".join(f"KEY_{number} = {number}\n" for number in range(20))
    fix = service.commit("Guard (#1)", {"service.py": GUARDED, "table.py": table})
    service.commit(mark(fix), {"table.py": table}, on=RELEASE)

    assert (service.pick(1).states, service.read("service.py")) == ([(1, "clean")], GUARDED)


def test_a_file_that_the_release_lacks_is_excused_unless_it_has_another_name_there(service):
    service.git("mv", "service.py", "client.py")
    service.commit("Rename, and add a model", {"model.py": "SIZE = 1\n"})
    service.commit("Tune (#1)", {"model.py": "SIZE = 2\n", "limits.py": "RETRIES = 5\n"})
    service.commit("Guard (#2)", {"client.py": GUARDED, "wait.py": "A = 1\nB = 2\nC = 3\n"})
    service.commit("Pick #1 #2", {"limits.py": "RETRIES = 5\n", "wait.py": "A = 1\nB = 2\nC = 3\n"}, on=RELEASE)

    tuned, guarded = forecast(service, 1, 2)

    assert (tuned["state"], kinds(tuned), guarded["state"]) == ("applied", ["incomplete"], "clean")


def test_a_backport_outlasts_a_release_s_upkeep_but_not_the_loss_of_a_part(service):
    files = {"service.py": GUARDED, "limits.py": "RETRIES = 5\nWAIT = 1\nCAP = 2\n", "changelog/1.rst": "Guard.\n"}
    backport_by_hand(service, "-x", service.commit("Guard (#1)", files))
    service.commit("Release", {"changelog/1.rst": None, "service.py": GUARDED.replace("log(", "note(")}, on=RELEASE)
    assert forecast(service, 1)[0]["state"] == "applied"

    service.commit("Tidy", {"service.py": SOURCE}, on=RELEASE)
    assert forecast(service, 1)[0]["state"] == "clean"

    service.git("switch", RELEASE)
    service.git("revert", "HEAD")
    assert forecast(service, 1)[0]["state"] == "applied"


def test_a_line_that_was_moved_and_moved_back_is_not_there(service):
    moved = SOURCE.replace("    check(item)\n    write(item)\n", "    write(item)\n    check(item)\n")
    backport_by_hand(service, "-x", service.commit("Check last (#1)", {"service.py": moved}))
    service.commit("Tidy", {"service.py": SOURCE}, on=RELEASE)

    assert (service.pick(1).states, service.read("service.py")) == ([(1, "clean")], moved)


def test_one_commit_of_a_pr_does_not_stand_for_the_next(repo):
    first, _ = (repo.commit("More (#1)", {"limits.py": f"RETRIES = {number}\n"}) for number in (3, 5))
    backport_by_hand(repo, "-x", first)

    assert (repo.pick(1).states, repo.read("limits.py")) == ([(1, "clean")], "RETRIES = 5\n")


@pytest.mark.parametrize("values", [(2, 5, 2), (2, 5, 7, 2)])
def test_a_value_that_the_release_once_had_is_not_the_change_back_to_it(repo, values):
    commits = [
        repo.commit(f"Set it (#{at})", {"limits.py": f"RETRIES = {each}\n"}) for at, each in enumerate(values, 1)
    ]
    backport_by_hand(repo, *commits[:2])

    assert forecast(repo, len(values))[0]["state"] == ("clean" if len(values) == 3 else "conflict")


@pytest.mark.parametrize("fixed", [GUARDED, SOURCE.replace("get(url)", "get(url, timeout=5)")])
def test_a_copy_is_not_excused_for_code_that_has_only_moved(service, fixed):
    fetch, store = SOURCE.split("\n\n\n")
    fix = service.commit("Guard (#1)", {"service.py": fixed, "limits.py": "RETRIES = 5\n"})
    service.commit("Sort", {"service.py": f"{store}\n\n{fetch}\n"}, on=RELEASE)
    service.commit(mark(fix), {"limits.py": "RETRIES = 5\n"}, on=RELEASE)

    (pick,) = forecast(service, 1)

    assert (pick["state"], kinds(pick)[-1]) == ("conflict", "maybe-applied")


def test_what_only_looks_like_docs_or_is_hidden_by_a_setting_must_be_there_too(repo):
    repo.commit("Start", {"pool.c": "int size;\n"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("One (#1)", {"a.py": "A = 1\n", "news/views.py": "SHOWN = 5\n"})
    repo.commit("Two (#2)", {"pool.c": "int size;\nint most;\n#  define LOCKED 1\n"})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.head},vendor")
    repo.commit("Three (#3)", {"b.py": "B = 1\n", ".gitmodules": '[submodule "v"]\npath = vendor\nignore = all\n'})
    ported = {"a.py": "A = 1\n", "pool.c": "int size;\nint most;\n", "b.py": "B = 1\n"}
    repo.commit("Pick #1 #2 #3", ported | {".gitmodules": repo.read(".gitmodules")}, on=RELEASE)
    repo.git("config", "submodule.v.ignore", "all")

    assert [pick["state"] for pick in forecast(repo, 1, 2, 3)] == ["clean", "conflict", "clean"]


def test_a_line_that_only_seems_to_have_its_match_is_warned_of(repo):
    steps = "".join(f"step({number})\n" for number in range(5))
    wrapped = "from tools import (one,\n    two, three{})\n"
    # Each has main before the fix, the release, the fix and its backport; then the state, and whether it is incomplete.
    cases = {
        "reworded.py": (
            ("", "", "self.url = url or conf.url\n", "self.url = url or conf.URL\n"),
            ("applied", False),
        ),
        "neighbour.py": (
            (
                f"self.uri = uri or conf.uri\n{steps}connect(\n    uri=self.uri,\n)\n",
                f"self.uri = uri or conf.URI\n{steps}connect(\n    uri=self.uri,\n)\n",
                f"self.url = uri or conf.uri\n{steps}connect(\n    uri=self.url,\n)\n",
                f"self.url = uri or conf.URI\n{steps}connect(\n)\n",
            ),
            ("applied", True),
        ),
        "older.py": (
            (
                f"{steps}send(proxy)\n",
                f"{steps}if proxy is None:\n    warn()\nsend(proxy)\n",
                f"{steps}if proxy is None:\n    proxy = default\nsend(proxy)\n",
                f"{steps}proxy = default\nif proxy is None:\n    warn()\nsend(proxy)\n",
            ),
            ("applied", True),
        ),
        "unmoved.py": (
            (
                f"strip(chunk)\n{steps}",
                f"{steps[:24]}strip(chunk)\n{steps[24:]}",
                f"{steps}strip(chunk)\n",
                f"{steps[:24]}strip(chunk)\n{steps[24:]}",
            ),
            ("clean", False),
        ),
        "wrapped.py": (
            (wrapped.format(""), wrapped.format(""), wrapped.format(", four"), wrapped.format("")),
            ("applied", True),
        ),
    }
    repo.commit("Start", {path: texts[0] for path, (texts, _) in cases.items()})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Drift", {path: texts[1] for path, (texts, _) in cases.items()}, on=RELEASE)
    for number, (path, (texts, _)) in enumerate(cases.items(), 1):
        rest = {f"rest{number}.py": steps * 2}
        fix = repo.commit(f"Fix (#{number})", {path: texts[2], **rest})
        repo.commit(mark(fix), {path: texts[3], **rest}, on=RELEASE)

    picks = [forecast(repo, number)[0] for number in range(1, len(cases) + 1)]

    assert [(pick["state"], "incomplete" in kinds(pick)) for pick in picks] == [state for _, state in cases.values()]


def test_a_port_may_lack_an_import_and_a_mention_may_not(repo):
    for number in (1, 2):
        repo.commit(f"Guard (#{number})", {f"m{number}.py": f"from new import get\n{SOURCE}"})
    repo.commit("Backport #1", {"m1.py": SOURCE}, on=RELEASE)
    repo.commit("As in #2", {"m2.py": SOURCE}, on=RELEASE)

    ported, mentioned = forecast(repo, 1, 2)

    assert (ported["state"], kinds(ported), mentioned["state"]) == ("applied", ["incomplete"], "conflict")


def test_a_line_in_a_renamed_twin_file_does_not_count_twice(repo):
    one, two = SOURCE, SOURCE.replace("item", "thing")
    repo.commit("Twins", {"new/one.py": one, "new/two.py": two})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Rename", {"new/one.py": None, "new/two.py": None, "old/one.py": one, "old/two.py": two}, on=RELEASE)
    guarded = [text.replace("    log(reply)\n", f"{GUARD}    log(url)\n") for text in (one, two)]
    fix = repo.commit("Guard (#1)", {"new/one.py": guarded[0], "new/two.py": guarded[1]})
    lacking = guarded[1].replace("    if not url:\n", "")
    repo.commit(mark(fix), {"old/one.py": guarded[0], "old/two.py": lacking}, on=RELEASE)

    assert forecast(repo, 1)[0]["state"] == "conflict"
