import pytest

from support.repo import RELEASE
from support.suites import NO_COVERAGE


@pytest.fixture
def picked(diverged):
    diverged.commit("Add d", {"d.py": "D = 1\n"}, on=RELEASE)
    diverged.commit("Add d (#4)", {"d.py": "D = 1\n"})
    diverged.pick(1, 2, 3, 4, expect=3)
    diverged.stage({"limits.py": "RETRIES = 4\n"})
    diverged.go_on("--continue", "--note", "Four.")
    diverged.commit("Format", {"a.py": "A = 1  # one\n"}, author="Helper <helper@example.com>")
    return diverged


@pytest.mark.parametrize("options", [(), ("--single-branch",)])
def test_a_fresh_clone_rebuilds_the_whole_record(picked, options):
    status = picked.status()

    assert status.states == [(1, "clean"), (2, "resolved"), (3, "clean"), (4, "applied")]
    assert status.json["release_only"] == [{"commit": picked.head, "author": "Helper", "subject": "Format"}]
    expected = status.json
    if options:  # Hunks are matched against the source commits, which that clone lacks.
        expected["picks"] = [pick | {"hunks": []} for pick in expected["picks"]]
    assert picked.clone("fresh", *options).status().json == expected


def test_a_detached_checkout_has_the_record_too(picked):
    clone = picked.clone("ci")
    clone.git("switch", "--detach")

    assert clone.status().json["picks"] == picked.status().json["picks"]


def test_a_fresh_clone_can_append(picked):
    picked.commit("Add e (#5)", {"e.py": "E = 1\n"}, on="main")

    assert picked.clone("fresh").go_on(5).states[-2:] == [(4, "applied"), (5, "clean")]


def test_a_rebase_moves_the_base(picked):
    moved = picked.commit("Moves on", {"z.py": "Z = 1\n"}, on=RELEASE)
    before = picked.status().states
    picked.git("rebase", RELEASE)

    status = picked.status()

    assert (status.json["base"], status.states, len(status.json["release_only"])) == (moved, before, 1)


def test_an_amended_pick_no_longer_claims_the_same_change(diverged):
    diverged.pick(1)
    diverged.stage({"a.py": "A = 2\n", "extra.py": "E = 1\n"})
    diverged.git("commit", "--amend", "--no-edit")

    assert diverged.status().json["picks"][0]["differences"] == [
        {"path": "a.py", "kind": "adapted"},
        {"path": "extra.py", "kind": "added"},
    ]


def test_a_pick_that_was_reset_away_or_reverted_is_not_claimed(diverged):
    diverged.pick(1, 3)
    diverged.git("reset", "--hard", "HEAD^")
    diverged.git("revert", "HEAD")

    (pick,) = diverged.status().json["picks"]

    assert (pick["pr"], pick["warnings"][0]["kind"]) == (1, "undone")
    assert diverged.go_on(1).json["picks"][0]["warnings"][0]["kind"] == "mentioned"
    assert diverged.read("a.py") == "A = 1\n"


def test_a_union_merge_that_doubles_lines_shows_as_adapted(repo):
    repo.commit("List", {".gitattributes": "names merge=union\n", "names": "a\nb\n"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Windows", {"names": b"a\r\nb\r\n"}, on=RELEASE)
    repo.commit("Rename b (#1)", {"names": "a\nc\n"})

    assert repo.pick(1).json["picks"][0]["differences"] == [{"path": "names", "kind": "adapted"}]


def test_a_change_that_follows_a_rename_shows_as_moved(repo):
    repo.commit("Rename", {"limits.py": None, "bounds.py": "RETRIES = 1\n"}, on=RELEASE)
    repo.commit("More (#1)", {"limits.py": "RETRIES = 5\n"})

    assert repo.pick(1).json["picks"][0]["differences"] == [{"path": "bounds.py", "kind": "moved"}]


def test_a_merged_backport_does_not_make_the_release_or_its_branches_backports(diverged):
    diverged.pick(1)
    diverged.git("branch", "--force", RELEASE)
    diverged.git("switch", RELEASE)
    diverged.backport("status", expect=2)

    diverged.git("switch", "-c", "feature")
    diverged.backport("status", expect=2)
    diverged.commit("Feature", {"f.py": "F = 1\n"})
    diverged.backport("status", expect=2)


def test_a_backport_of_a_backport_has_its_own_record(diverged):
    diverged.git("branch", "release/0.9", f"{RELEASE}^")
    diverged.pick(1)
    diverged.git("branch", "--force", RELEASE)

    result = diverged.backport("cherry-pick", 1, "--from", RELEASE, "--onto", "release/0.9", "--json", expect=0)

    assert result.json["picks"][0]["commits"] == [diverged.git("rev-parse", RELEASE)]
    assert diverged.clone("fresh").status().json["onto"] == "release/0.9"


def test_a_commit_that_others_hold_is_not_rewritten_for_a_note(picked):
    picked.commit("Add e", {"e.py": "E = 1\n"})
    picked.commit("Add e (#5)", {"e.py": "E = 1\n"}, on="main")
    picked.git("update-ref", "refs/remotes/origin/published", "HEAD")
    head = picked.head

    assert picked.go_on(5).states[-1] == (5, "applied")
    assert picked.head == head


def test_a_damaged_trailer_is_named(diverged):
    diverged.pick(1)
    diverged.git("commit", "--amend", "-m", diverged.git("show", "-s", "--format=%B").replace('"picked"', '"pick'))

    assert f"trailer of commit {diverged.head[:8]} is damaged" in diverged.backport("status", expect=2).err


def test_an_empty_top_commit_takes_a_note(diverged):
    diverged.commit("By hand", {"c.py": "C = 1\n"}, on=RELEASE)
    diverged.pick(1)
    diverged.git("commit", "--allow-empty", "-m", "Trigger CI")

    diverged.go_on(3)

    assert diverged.clone("fresh").status().states == [(1, "clean"), (3, "applied")]


def test_a_validated_commit_is_not_rewritten_for_a_note(diverged):
    diverged.commit("By hand", {"c.py": "C = 1\n"}, on=RELEASE)
    diverged.pick(1)
    diverged.write({"backport.toml": NO_COVERAGE + "[check.static]\n"})
    diverged.backport("validate", expect=0)

    diverged.go_on(3)

    status = diverged.status()
    assert (status.states, status.json["evidence"]["stale"]) == ([(1, "clean"), (3, "applied")], False)


@pytest.mark.parametrize("rebased", [False, True])
@pytest.mark.parametrize(("reverts", "kinds"), [(1, ["undone"]), (2, []), (3, ["undone"])])
def test_undone_follows_rebases_and_reverts_of_reverts(diverged, rebased, reverts, kinds):
    diverged.pick(3, 1)
    for _ in range(reverts):
        diverged.git("revert", "HEAD")
    if rebased:
        diverged.commit("Moves on", {"z.py": "Z = 1\n"}, on=RELEASE)
        diverged.git("rebase", RELEASE)

    assert [[each["kind"] for each in pick["warnings"]] for pick in diverged.status().json["picks"]] == [[], kinds]


def test_a_pr_that_is_completed_later_is_listed_once(diverged):
    diverged.commit("Part (#4)", {"limits.py": "RETRIES = 7\n"})
    diverged.commit("Part (#4)", {"d.py": "D = 1\n"})
    diverged.pick(4, 1, expect=3)
    diverged.go_on("--skip")
    diverged.go_on(4, expect=3)
    diverged.stage({"limits.py": "RETRIES = 7\n"})

    result = diverged.go_on()

    assert result.states == [(4, "resolved"), (1, "clean")]
    assert result.json["picks"][0]["warnings"] == []


def test_what_was_kept_follows_an_amend(diverged):
    diverged.pick(2, expect=3)
    diverged.stage({"limits.py": "RETRIES = 5\n"})
    diverged.go_on()
    diverged.stage({"limits.py": "RETRIES = 9\n"})
    diverged.git("commit", "--amend", "--no-edit")

    assert diverged.status().json["picks"][0]["conflicts"][0]["kept"] == "edited"


def test_titles_survive_a_squash(diverged):
    diverged.pick(1, 3)
    diverged.git("rebase", "--interactive", RELEASE, env={"GIT_SEQUENCE_EDITOR": "sed -i.old 2s/pick/squash/"})

    assert [pick["title"] for pick in diverged.status().json["picks"]] == ["Add a (#1)", "Add c (#3)"]


def test_other_peoples_backport_trailers_stay(repo):
    message = 'Add a (#1)\n\nBackport-Note: "Care" is needed\nBackport-Series: 1.x, 2.x'
    repo.commit(message, {"a.py": "A = 1\n"})

    assert repo.pick(1).json["picks"][0]["notes"] == []
    assert repo.git("show", "-s", "--format=%B").startswith(message)
