"""What `release` tells with no forge."""

import pytest

from support.repo import RELEASE

GATE = 'diff-coverage = "off"\n[check.static]\nenabled = false\n[check.compatibility]\nenabled = false\n'
GATE += '[check.gate]\nkind = "command"\nrun = "true"\n'


def release(repo, *options, expect=0):
    return repo.backport("release", "--onto", RELEASE, *options, expect=expect)


def rows(result, *keys):
    return {row["pr"] or row["title"]: tuple(row[key] for key in keys or ["state"]) for row in result.json["prs"]}


def on_release(repo, *command):
    repo.git("switch", RELEASE)
    repo.git(*command)
    repo.git("switch", "main")


def test_each_change_of_the_release_gets_its_state(repo):
    fixes = {n: repo.commit(f"Fix part {n} (#{n})", {f"p{n}.py": f"LIMIT_{n} = limit({n})\n"}) for n in range(1, 5)}
    both = repo.commit("Fix both (#5)", {"a.py": "A = first()\n", "b.py": "B = second()\n"})
    repo.git("revert", "--no-edit", fixes[2])
    repo.commit("Release 1.0.1", {"about.py": '__version__ = "1.0.1"\n'}, on=RELEASE)
    on_release(repo, "cherry-pick", "-x", fixes[1], fixes[2], fixes[3])
    on_release(repo, "revert", "--no-edit", "HEAD")
    repo.commit(f"Fix both (#5)\n\n(cherry picked from commit {both})", {"a.py": "A = first()\n"}, on=RELEASE)
    repo.commit("Hotfix the till (#20)", {"till.py": "OPEN = is_open()\n"}, on=RELEASE)
    repo.commit("Hotfix the cart (#21)", {"cart.py": "FULL = is_full()\n"}, on=RELEASE)
    repo.commit("Port the cart's hotfix (#22)", {"cart.py": "FULL = is_full()\n"})
    before = repo.snapshot()

    found, table = release(repo, "--json"), release(repo)

    assert rows(found) == {
        2: ("reverted",),
        5: ("partial",),
        'Revert "Fix part 3 (#3)"': ("release-only",),
        20: ("release-only",),
        3: ("undone",),
        1: ("landed",),
        22: ("landed",),
    }
    assert {row["evidence"] for row in found.json["prs"]} == {"unknown"}
    assert not found.json["forge"]
    assert "1 reverted on main, 1 perhaps incomplete, 2 never on main, 1 undone, 2 landed." in table.out
    assert "Git alone cannot tell what was asked for" in table.err
    assert "--repo" in table.err
    assert "### Never on `main` (2)" in release(repo, "--format", "markdown").out
    assert "--repo" in release(repo, "--issue", expect=2).err
    assert repo.snapshot() == before


def test_a_release_that_is_merged_back_has_nothing_that_main_lacks(repo):
    repo.commit("Add a model (#1)", {"model.py": "SIZE = 1\n"})
    repo.commit("Hotfix the till (#2)", {"till.py": "OPEN = is_open()\n"}, on=RELEASE)
    repo.git("merge", "--message=Sync", RELEASE)

    assert rows(release(repo, "--json")) == {2: ("landed",)}


@pytest.mark.slow
def test_a_run_in_this_clone_is_evidence_for_the_very_files_that_landed(repo):
    repo.commit("Fix a (#1)", {"a.py": "A = first()\n"})
    late = repo.commit("Fix b (#2)", {"b.py": "B = second()\n"})
    repo.write({"backport.toml": GATE})
    repo.pick(1)
    repo.validate(expect=0)
    branch = repo.branch
    repo.git("switch", RELEASE)
    repo.git("merge", "--squash", branch)
    repo.git("commit", "--message=[1.0] Backport #1 (#30)")
    repo.git("cherry-pick", late)

    assert rows(release(repo, "--json"), "state", "evidence") == {1: ("landed", "passed"), 2: ("landed", "unknown")}


@pytest.mark.slow
def test_notes_credit_the_authors_since_the_last_version_and_warn_of_changed_promises(repo):
    api = '__all__ = ["total"]\n\n\ndef total(price, tax=0.2):\n    return price * tax\n'
    repo.commit("Start", {"shop/__init__.py": api, "shop/about.py": '__version__ = "1.0.0"\n'})
    repo.git("branch", "--force", RELEASE)
    old = repo.commit("Fix the till (#1)", {"till.py": "OPEN = is_open()\n"})
    ann, bob = "Ann <ann@example.com>", "Bob *B* <bob@example.com>"
    tax = repo.commit("Fix `tax` for @all (#2)", {"shop/__init__.py": api.replace("0.2", "0.3")}, author=ann)
    speed = repo.commit("Speed the cart up (#3)", {"cart.py": "FULL = is_full()\n"}, author=bob)
    wrong = repo.commit("Fix the door (#4)", {"door.py": "SHUT = is_shut()\n"})
    on_release(repo, "cherry-pick", old)
    repo.git("tag", "v1.0.1", RELEASE)
    on_release(repo, "cherry-pick", tax, speed, wrong)
    repo.git("tag", "v1.0.2rc1", RELEASE)
    on_release(repo, "revert", "--no-edit", "HEAD")
    repo.commit("Release 1.0.2", {"shop/about.py": '__version__ = "1.0.2"\n'}, on=RELEASE)
    repo.git("tag", "v1.0.2", RELEASE)

    assert repo.backport("release", "--onto", "v1.0.2", "--notes", expect=0).out.split("\n\n") == [
        "## v1.0.2",
        "2 changes since `v1.0.1`.",
        "### Compatibility",
        "- `shop.total(tax)`: Its default changed from 0.2 to 0.3. (#2)",
        "### Fixes",
        "- Fix `tax` for `@all` (#2) by Ann",
        "### Other changes",
        r"- Speed the cart up (#3) by Bob \*B\*",
        "### Contributors",
        "Ann, Bob \\*B\\*\n",
    ]
    assert "(#1)" in release(repo, "--notes", "--since", "v1.0.1^", "--json").json["notes"]
    assert 1 not in rows(release(repo, "--since", "v1.0.1", "--json"))
    assert "'main' is not on release/1.0" in release(repo, "--since", "main", expect=2).err


def test_a_pr_that_only_resembles_the_backport_of_another_has_not_landed(repo):
    first = repo.commit("Fix the token (#1)", {"ci.py": "TOKEN = read_token()\n"})
    repo.commit("Tidy (#2)", {"ci.py": None})
    repo.commit("Use it again (#3)", {"ci.py": "TOKEN = read_token()\n", "tests/test_ci.py": "assert token()\n"})
    on_release(repo, "cherry-pick", "-x", first)

    assert rows(release(repo, "--json")).keys() == {1}


def test_picks_that_have_not_landed_are_not_left_out_silently(repo):
    repo.commit("Fix the till (#1)", {"till.py": "OPEN = is_open()\n"})
    repo.backport("cherry-pick", "1", "--onto", RELEASE, "--branch", "mine", expect=0)

    assert f"This leaves out #1, which you have picked but {RELEASE} lacks." in release(repo, "--notes").err
    assert "use --onto mine." in release(repo).err
    assert "- Fix the till (#1) by" in repo.backport("release", "--onto", "mine", "--notes", expect=0).out

    repo.git("branch", "--force", RELEASE)

    assert "leaves out" not in release(repo, "--notes").err
