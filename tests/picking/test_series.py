import pytest

from support.repo import RELEASE, Repo


def test_picks_in_the_order_given_and_keeps_author_and_message(repo):
    first = repo.commit("Add a (#1)\n\nWhy.\n# Not a comment\n\nSigned-off-by: A <a@example.com>", {"a.py": "A = 1\n"})
    repo.commit("Add b (#2)", {"b.py": "B = 1\n"}, author="Zoë <zoe@example.com>")
    repo.git("commit", "--amend", "--no-edit", "--date=1600000000 +0530")
    second = repo.head

    result = repo.backport("cherry-pick", 2, 1, "--onto", RELEASE, expect=0)

    assert result.out == (
        f"backport/release/1.0/2-1, on release/1.0 at {repo.git('rev-parse', RELEASE)[:8]}\n"
        "  #2  clean     Add b\n"
        "  #1  clean     Add a\n"
        "\n"
        "Next: backport validate\n"
    )
    assert repo.branch == "backport/release/1.0/2-1"
    for source, picked in ((second, "HEAD^"), (first, "HEAD")):
        assert repo.git("show", "-s", "--format=%an %ae %ai", picked) == repo.git(
            "show", "-s", "--format=%an %ae %ai", source
        )
        message = repo.git("show", "-s", "--format=%B", picked)
        assert message.startswith(repo.git("show", "-s", "--format=%B", source))
        assert f"\n(cherry picked from commit {source})\n" in message
    assert repo.git("show", "-s", "--format=%(trailers:key=Signed-off-by,valueonly)") == "A <a@example.com>"


def test_json_has_the_public_keys(diverged):
    document = diverged.pick(2, expect=3).json

    assert (document["schema"], document["onto"], document["base"]) == (1, RELEASE, diverged.git("rev-parse", RELEASE))
    (pick,) = document["picks"]
    assert (pick["pr"], pick["commits"], pick["warnings"]) == (2, [diverged.git("rev-parse", "main^")], [])
    (conflict,) = pick["conflicts"]
    undecided = {"resolution": None, "confidence": None, "kept": None, "unreviewed": False}
    assert conflict.items() >= {"path": "limits.py", "kind": "content", **undecided}.items()


def test_appends_and_ignores_what_the_series_has(diverged):
    diverged.pick(1)

    assert diverged.go_on(3, 1).states == [(1, "clean"), (3, "clean")]
    assert diverged.git("rev-list", "--count", f"{RELEASE}..") == "2"


def test_refs_as_people_type_them(diverged):
    commit = diverged.git("rev-parse", "--short=10", "main")

    result = diverged.pick("#1,1", "acme/service#1", "https://example.test/acme/service/pull/3/files", commit)

    assert result.states == [(1, "clean"), (3, "clean")]


def test_a_commit_id_of_digits_is_a_commit(repo):
    repo.commit("Plain", {"a.py": "A = 1\n"})
    tree = repo.git("rev-parse", "HEAD^{tree}")
    made = (repo.git("commit-tree", tree, "-p", RELEASE, "-m", f"Plain {number}") for number in range(2000))
    commit = next(each for each in made if each[:7].isdigit())
    repo.git("reset", "--hard", commit)

    (pick,) = repo.pick(commit[:7]).json["picks"]

    assert (pick["pr"], pick["commits"], pick["state"]) == (None, [commit], "clean")


def test_signoff(diverged):
    diverged.pick(1, "--signoff")

    assert diverged.git("show", "-s", "--format=%B").endswith("\nSigned-off-by: Release Manager <release@example.com>")


@pytest.mark.parametrize("options", [(), ("--single-branch",), ("--origin", "company")])
def test_target_that_is_only_on_the_remote(diverged, options):
    clone = diverged.clone("clone", *options)

    assert clone.pick(1).json["base"] == diverged.git("rev-parse", RELEASE)
    assert clone.git("config", f"branch.{clone.branch}.merge", check=False) == ""


def test_a_stale_local_release_gives_way_to_the_remote(diverged):
    clone = diverged.clone("clone")
    clone.git("branch", RELEASE, f"origin/{RELEASE}^")

    result = clone.pick(1)

    assert result.json["base"] == diverged.git("rev-parse", RELEASE)
    assert f"on origin/{RELEASE} at" in result.err


def test_worktree_leaves_a_dirty_checkout_alone(diverged, tmp_path):
    diverged.write({"a.py": "work in progress\n"})

    diverged.pick(2, 3, "--worktree", tmp_path / "aside", "--branch", "später/eins", expect=3)
    aside = Repo(tmp_path / "aside")
    aside.stage({"limits.py": "RETRIES = 5\n"})

    assert aside.go_on().states == [(2, "resolved"), (3, "clean")]
    assert (aside.branch, diverged.branch, diverged.read("a.py")) == ("später/eins", "main", "work in progress\n")


def test_runs_from_a_subfolder_and_ignores_inherited_git_variables(diverged, monkeypatch):
    (diverged.path / "sub").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("GIT_INDEX_FILE", str(diverged.path / "elsewhere"))
        diverged.backport("cherry-pick", 1, "--onto", RELEASE, cwd="sub", expect=0)

    assert diverged.git("status", "--porcelain") == ""
    assert diverged.read("a.py") == "A = 1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1", "--onto", "release/1.O"], "Did you mean 'release/1.0'?"),
        (["1", "--onto", "main"], "both source and target"),
        (["1", "--onto", RELEASE, "--from", "trunk"], "no branch 'trunk'"),
        (["1", "--onto", RELEASE, "--branch", "a..b"], "cannot name the backport branch"),
        (["1", "--onto", RELEASE, "--branch", "release"], "git cannot start release"),
        (["1", "--onto", RELEASE, "--remote", "nowhere"], "no remote 'nowhere'"),
        (["1", "--onto", RELEASE, "--onto", "other"], "no branch 'other'"),
        (["1", "--onto", RELEASE, "--onto", "other", "--branch", "x"], "--branch cannot name"),
        (["1", "--onto", RELEASE, "--resolver", "true"], "has no %A"),
        (["1", "--onto", RELEASE, "--accept"], "--accept goes with --continue"),
        (["1", "--onto", RELEASE, "--resolve", "none", "--resolver", "true"], "nothing to do with --resolve none"),
        (["nonsense", "--onto", RELEASE], "'nonsense' is not a PR number"),
        ([",", "--onto", RELEASE], "nothing to pick"),
        (["1"], "Name the release with --onto"),
        (["--continue"], "No series is in progress"),
        (["--skip", "--abort"], "only one of"),
        ([], "Name the PRs"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(diverged, arguments, message):
    before = diverged.snapshot()

    assert message in diverged.backport("cherry-pick", *arguments, expect=2).err
    assert diverged.snapshot() == before


def test_uncommitted_changes_are_refused(diverged):
    diverged.write({"a.py": "mine\n"})

    assert "uncommitted changes in a.py" in diverged.pick(1, expect=2).err
    assert diverged.read("a.py") == "mine\n"


def test_an_ignored_file_is_not_overwritten_by_the_switch(repo):
    repo.commit("Track it", {"local.cfg": "theirs\n"}, on=RELEASE)
    repo.commit("Ignore it (#1)", {".gitignore": "local.cfg\n"})
    repo.write({"local.cfg": "mine\n"})

    repo.pick(1, expect=2)

    assert (repo.read("local.cfg"), repo.branch) == ("mine\n", "main")


@pytest.mark.parametrize(("theirs", "mine"), [("cfg", "cfg"), ("cfg", "cfg/data"), ("cfg/deep/a", "cfg")])
def test_an_ignored_file_is_not_overwritten_by_a_pick(repo, theirs, mine):
    repo.commit("Add it (#1)", {theirs: "theirs\n"})
    repo.git("switch", RELEASE)
    repo.write({mine: "mine\n", ".git/info/exclude": "cfg\n"})

    assert f"would overwrite {mine}," in repo.pick(1, expect=5).err
    assert repo.read(mine) == "mine\n"

    repo.write({mine: None})
    assert repo.go_on().states == [(1, "clean")]


def test_a_tracked_link_that_becomes_a_folder_is_not_in_the_way(repo):
    (repo.path / "docs").symlink_to("real")
    repo.git("add", "docs")
    repo.commit("Link", {"real/a": "a\n"})
    repo.git("branch", "--force", RELEASE)
    repo.git("rm", "docs")
    repo.commit("Folder (#1)", {"docs/a": "b\n"})

    assert (repo.pick(1).states, repo.read("docs/a"), repo.read("real/a")) == ([(1, "clean")], "b\n", "a\n")


@pytest.mark.parametrize("installed", [None, "git-lfs"])
def test_a_missing_git_lfs_is_a_warning(repo, monkeypatch, installed):
    monkeypatch.setattr("shutil.which", lambda name: installed)
    repo.commit("Model (#1)", {"data/.gitattributes": "*.bin filter=lfs\n", "data/a.bin": "pointer\n"})
    repo.commit("Another (#2)", {"data/deep/b.bin": "pointer\n"})
    repo.commit("Text (#3)", {"data/c.txt": "text\n"})

    warned = [[each["kind"] for each in pick["warnings"]] for pick in repo.pick(1, 2, 3).json["picks"]]

    assert warned == ([[], [], []] if installed else [["lfs"], ["lfs"], []])


def test_a_scissors_line_cuts_nothing(repo):
    repo.commit(f"Add a (#1)\n\n# {'-' * 24} >8 {'-' * 24}\nAfter", {"a.py": "A = 1\n"})
    repo.git("config", "commit.verbose", "true")

    assert repo.pick(1).states == [(1, "clean")]
    assert "\nAfter\n" in repo.git("show", "-s", "--format=%B")


def test_an_existing_branch_is_not_replaced(diverged):
    diverged.pick(1)
    diverged.git("switch", "main")

    assert "exists already" in diverged.pick(1, expect=2).err


def test_a_missing_identity_is_refused_before_any_change(diverged):
    diverged.git("config", "--global", "--remove-section", "user")
    diverged.git("config", "user.useConfigOnly", "true")

    assert "user.name" in diverged.pick(1, expect=2).err
    assert diverged.branch == "main"


def test_a_shallow_clone_without_the_parent_is_refused(diverged):
    clone = diverged.clone("shallow", "--depth=1", "--no-single-branch")

    assert "shallow" in clone.pick(3, expect=2).err


def test_a_second_command_is_refused_while_the_first_lives(diverged):
    from backport.git.repository import Repository

    with Repository(diverged.path).locked():
        assert "Another backport command" in diverged.pick(1, expect=2).err
    diverged.pick(1)


def test_a_branch_that_is_only_on_the_remote_is_not_taken(diverged):
    diverged.git("branch", "release/2.0", RELEASE)

    assert "exists already, on origin" in diverged.clone("clone").pick(1, "--branch", "release/2.0", expect=2).err


def test_a_new_branch_does_not_inherit_the_state_of_a_deleted_one(diverged):
    diverged.pick(2, "--branch", "x", expect=3)
    diverged.git("cherry-pick", "--abort")
    diverged.git("switch", RELEASE)
    diverged.git("branch", "-D", "x")
    diverged.git("switch", "--create", "x")
    mine = diverged.commit("My work", {"w.py": "W = 1\n"})

    assert "not a backport branch" in diverged.backport("status", expect=2).err
    diverged.go_on("--abort", expect=2)
    assert diverged.git("rev-parse", "x") == mine


def test_the_queue_follows_a_renamed_branch(diverged):
    diverged.pick(1, 2, 3, expect=3)
    diverged.git("branch", "--move", "good")
    diverged.git("branch", "--move", "better")
    diverged.stage({"limits.py": "RETRIES = 4\n"})

    result = diverged.go_on()

    assert (result.json["branch"], result.states) == ("better", [(1, "clean"), (2, "resolved"), (3, "clean")])
