"""PRs that a bot landed by pushing, which the forge shows as closed."""

import pytest

from backport.forge.merge_bots import commits_naming
from backport.git.repository import Repository

URL = "https://github.test/acme/service/pull"


def test_only_a_commit_that_says_that_it_is_the_pr_counts(repo):
    landings = [
        "Fix it (#1)",
        f"Fix it\n\nPull Request resolved: {URL}/2\nApproved by: https://github.test/ann",
        f"lib: fix it\n\nPR-URL: {URL}/3\nRefs: {URL}/20",
        f"Fix it\n\nCOPYBARA_INTEGRATE_REVIEW={URL}/4 from ann:fix 1a2b3c",
        "[CORE-1] Fix it\n\nCloses #5 from ann/fix.",
        "Auto merge of #6 - ann:fix, r=bob",
    ]
    mentions = [
        "Do it another way\n\nCloses #7",
        "Vendor it\n\nPR-URL: https://github.test/other/project/pull/8",
        f'Revert "Fix it (#9)"\n\nReverted {URL}/9 on behalf of ann',
        f"Port it (#21)\n\nPR-URL: {URL}/10",
        f"Fix it\n\nPR-URL: {URL}/110",
    ]
    for message in landings + mentions:
        repo.git("commit", "--allow-empty", "--cleanup=verbatim", "--message", message)

    found = commits_naming(Repository(repo.path), repo.head, "acme/service", range(1, 21))

    assert {number: commit.message.strip() for number, (commit,) in found.items()} == dict(enumerate(landings, 1))


@pytest.mark.parametrize("reverted", [True, False])
def test_of_two_landings_the_last_is_picked_only_if_the_first_was_reverted(repo, github, reverted):
    first = repo.commit(f"Add a\n\nPR-URL: {URL}/1", {"a.py": "A = 1\n"})
    repo.git("revert", first) if reverted else repo.commit("Other", {"z.py": "Z = 1\n"})
    again = [repo.commit(f"Add {name}\n\nPR-URL: {URL}/1", {f"{name}.py": "X = 2\n"}) for name in "ab"]
    repo.git("push", "origin", "main")
    github.add_pull(1, state="closed")

    if reverted:
        assert repo.pick(1).json["picks"][0]["commits"] == again
    else:
        assert "Several commits claim to be #1" in repo.pick(1, expect=2).err
