"""A merge driver that settles a conflict by keeping both sides."""

import pytest

from support.repo import RELEASE


@pytest.mark.parametrize("command", ["plan", "cherry-pick"])
@pytest.mark.parametrize(
    ("release", "before", "after", "warns"),
    [
        (b"alpha==2.0\r\nbeta==1.0.0\r\n", "alpha==2.0\nbeta==1.0.0\n", "alpha==2.0\nbeta==1.0.1\n", True),
        ("beta==0.27.3\n", "beta==1.0.0\n", "beta==1.0.1\n", True),
        ("News\n- Old fix\n", "News\n- A feature\n", "News\n- A feature\n- The fix\n", True),
        ("News\n- Old fix\n", "News\n", "News\n- The fix\n", False),
        ("News\n- Old fix\n", "News\nNothing yet\n", "News\n- The fix\n", False),
        ("beta==1.0.0\n", "beta==1.0.0\n", "beta==1.0.1\n", False),
    ],
)
def test_lines_that_the_source_lacks_are_a_warning(repo, command, release, before, after, warns):
    attributes = {".gitattributes": "*.txt merge=union\n"}
    repo.commit("Release", attributes | {"sub/list.txt": release}, on=RELEASE)
    repo.commit("Main", attributes | {"sub/list.txt": before})
    repo.commit("Change (#1)", {"sub/list.txt": after})

    (pick,) = repo.backport(command, 1, "--onto", RELEASE, "--json", expect=0).json["picks"]

    assert [warning["kind"] for warning in pick["warnings"]] == ["extra-lines"] * warns
    if command == "cherry-pick":
        assert repo.status().json["picks"][0]["warnings"] == pick["warnings"]


def test_a_repository_without_merge_attributes_pays_nothing(diverged):
    log = diverged.backport("-v", "cherry-pick", 1, "--onto", RELEASE, expect=0).err

    assert "cherry-pick" in log
    assert "merge-tree" not in log
    assert "check-attr" not in log
