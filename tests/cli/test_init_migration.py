"""`backport init` in a project that used another tool."""

import pytest

from backport.forge.settings import GitHubSettings, load_settings
from backport.git.repository import Repository

NPM = r"""// A comment, with a "quote
{
  "repoOwner": "acme", /* another */ "githubToken": "hunter2-hunter2",
  "targetBranchChoices": [{"name": "7.x", "checked": true}],
  "labels": ["backport", "v$1", "to {{targetBranch}}"],
  "copySourcePRLabels": true, "copySourcePRReviewers": true, "draft": true,
  "autoMerge": true, "autoMergeMethod": "squash",
  "prTitle": "[{{targetBranch}}] {{ commitMessages }} (#{{sourcePullRequest.number}})",
  "prDescription": "From {sourceBranch} 🍒, \"see\"\nhttps://acme.test/*x*/",
  "backportBranchName": "bp/{{targetBranch}}/{{refValues}}",
  "branchLabelMapping": {"^v(\\d+).(\\d+)$": "$1.$2", "^to\\.(.+)$": "release/$1", "^also-(.+)$": "$1"},
  "assignees": ["ann"], "odd\n[check.x]": 1
}"""


def init(repo, files):
    repo.write(files)
    shown = repo.backport("init", expect=0).out
    assert repo.read("backport.toml") in shown
    return shown, load_settings(Repository(repo.path), repo.head, None)


def left_behind(shown):
    lines = shown.partition("# Not carried over:\n")[2].partition("[github]")[0].splitlines()
    return [line.removeprefix("#   ").partition(": ")[0] for line in lines]


def test_the_npm_tools_settings_are_carried_over_or_listed(diverged):
    shown, settings = init(diverged, {".backportrc.json": NPM, ".cherry_picker.toml": ""})

    assert settings == GitHubSettings(
        branch="bp/{onto}/pr-{prs}",
        title="[{onto}] {title} ({prs})",
        body='From {from} 🍒, "see"\nhttps://acme.test/*x*/',
        target_label="to.{name}",
        target_branch="release/{name}",
        labels=("backport",),
        copy=("labels", "reviewers"),
        draft=True,
        auto_merge="squash",
        source_comment=True,
    )
    assert left_behind(shown) == [
        *(r"branchLabelMapping ^v(\d+).(\d+)$", "branchLabelMapping ^also-(.+)$"),
        *("targetPRLabels v$1", "targetPRLabels to {{targetBranch}}"),
        *("repoOwner", "githubToken", "targetBranchChoices", "assignees", "odd [check.x]"),
    ]
    assert "hunter2" not in shown
    assert ".cherry_picker.toml was not read" in shown
    diverged.pick("1")
    assert diverged.branch == "bp/release/1.0/pr-1"


def test_what_does_not_fit_is_not_guessed(repo):
    odd = """{"prDescription": "{{#each commits}}x{{/each}}", "copySourcePRLabels": ["^a"], "draft": "yes",
      "prTitle": 1, "autoMerge": true, "autoMergeMethod": "fast", "publishStatusCommentOnSuccess": false,
      "branchLabelMapping": {"^(.+)$": "$1", "^b-(.+)$": 2}}"""

    shown, settings = init(repo, {".backportrc.json": odd})

    assert settings == GitHubSettings()
    assert {each.split()[0] for each in left_behind(shown)} == {
        *("prDescription", "copySourcePRLabels", "draft", "prTitle"),
        *("autoMerge", "autoMergeMethod", "branchLabelMapping"),
    }


@pytest.mark.parametrize("broken", ["{", "[]", b"\xff{}"])
def test_cherry_pickers_settings_beside_a_file_that_cannot_be_read(repo, broken):
    own = 'team = "acme"\ncheck_sha = "abc"\ndefault_branch = "devel"\ndraft_pr = true\n'

    shown, settings = init(repo, {".backportrc.json": broken, ".cherry_picker.toml": own})

    assert "Nothing was carried over from .backportrc.json" in shown
    assert settings == GitHubSettings(title="[{onto}] {title}", draft=True)
    assert left_behind(shown) == ["team", "check_sha", "default_branch"]
