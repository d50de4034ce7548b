"""Converts the npm backport's .backportrc.json."""

import json
import re
from typing import Any, get_args

from backport.forge.settings import MergeMethod
from backport.init.migration import DRAFT, FROM_THE_REMOTE, NO_COUNTERPART, Migration

FILE = ".backportrc.json"
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FORMER_NAMES = {"labels": "targetPRLabels", "addOriginalReviewers": "copySourcePRReviewers"}
_COPIED = {"copySourcePRLabels": "labels", "copySourcePRReviewers": "reviewers"}
_INSTEAD = {
    **dict.fromkeys(("repoOwner", "repoName", "upstream", "gitHostname"), FROM_THE_REMOTE),
    **dict.fromkeys(("targetBranchChoices", "targetBranches", "branches"), "use --onto, or labels"),
    **dict.fromkeys(("githubToken", "accessToken"), "set GITHUB_TOKEN, or run `gh auth login`"),
    **dict.fromkeys(("githubApiBaseUrlV3", "githubApiBaseUrlV4"), f"{FROM_THE_REMOTE}, or GITHUB_API_URL"),
    **dict.fromkeys(("fork", "repoForkOwner"), "the branch goes to origin, or to --push-remote"),
    **dict.fromkeys(("multipleBranches", "multipleCommits", "multiple"), "always possible"),
    **dict.fromkeys(("cherryPickRef", "cherrypickRef"), "always on"),
    **dict.fromkeys(("publishStatusCommentOnFailure", "publishStatusCommentOnAbort"), "use `comment --sources`"),
    **dict.fromkeys(
        ("conflictResolution", "commitConflicts", "autoResolveConflictsWithTheirs"),
        "see --resolve and `publish --with-conflict`; conflict markers are never committed",
    ),
    "sourceBranch": "use --from",
    "signoff": "use --signoff",
}
_BRANCHES = {"targetBranch": "{onto}", "sourceBranch": "{from}"}
_IN_TEXT = _BRANCHES | {
    "commitMessages": "{title}",
    "sourcePullRequest.title": "{title}",
    "#sourcePullRequest.number": "{prs}",
}
_TEMPLATES = {
    "backportBranchName": ("branch", _BRANCHES | {"refValues": "pr-{prs}", "sourcePullRequest.number": "{prs}"}),
    "prTitle": ("title", _IN_TEXT),
    "prDescription": ("body", _IN_TEXT),
}
_VARIABLE = re.compile(r"(#?)\{\{\s*(.*?)\s*\}\}|\{(\w+)\}", re.DOTALL)
_LITERAL = r"((?:[^\\^$.*+?()[\]{}|]|\\[^\w{}])*)"
# A narrower group, such as (\d+), would here match labels that it was meant to leave out.
_ANY_NAME = re.compile(rf"\^?{_LITERAL}\((?:\.|\\S|\[\^ \])[+*]\){_LITERAL}\$?")


def migrate(text: str) -> Migration:
    document: object = json.loads(_STRING_OR_COMMENT.sub(lambda match: match[1] or " ", text))
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    config = {_FORMER_NAMES.get(key) or key: value for key, value in document.items() if value is not None}
    result = Migration(FILE)
    for key in _TEMPLATES:
        if isinstance(config.get(key), str):
            _convert_template(key, config.pop(key), result)
    if isinstance(config.get("branchLabelMapping"), dict):
        _convert_label_mapping(config.pop("branchLabelMapping"), result)
    if isinstance(config.get("targetPRLabels"), list):
        _convert_labels(config.pop("targetPRLabels"), result)
    _convert_switches(config, result)
    result.dropped |= {key: _INSTEAD.get(key, NO_COUNTERPART) for key in config}
    return result


def _convert_switches(config: dict[str, Any], result: Migration) -> None:
    def is_on(key: str, default: bool = False) -> bool:
        """Takes a switch out of `config`. A value that is not a boolean stays there, to be listed as dropped."""
        return isinstance(config.get(key, default), bool) and config.pop(key, default) is True

    if copied := [ours for theirs, ours in _COPIED.items() if is_on(theirs)]:
        result.github["copy"] = copied
    if "copySourcePRLabels" in config:
        result.dropped["copySourcePRLabels"] = 'there are no patterns; copy = ["labels"] copies all'
        del config["copySourcePRLabels"]
    if is_on("draft"):
        result.github["draft"], result.changed["draft"] = True, DRAFT
    if config.get("autoMergeMethod", "merge") in get_args(MergeMethod):
        method = config.pop("autoMergeMethod", "merge")
        if is_on("autoMerge"):
            result.github["auto-merge"], result.changed["autoMerge"] = method, "only once the evidence passes"
    if is_on("publishStatusCommentOnSuccess", default=True):
        result.github["source-comment"] = True


def _convert_template(key: str, template: str, result: Migration) -> None:
    ours, known = _TEMPLATES[key]

    def translated(match: re.Match[str]) -> str:
        sign, name = match[1] or "", match[2] or match[3] or ""
        return known.get(sign + name) or sign + known[name]

    try:
        result.github[ours] = _VARIABLE.sub(translated, template)
    except KeyError as error:
        result.dropped[key] = f"`{ours}` has nothing for its {error}"


def _convert_label_mapping(rules: dict[str, object], result: Migration) -> None:
    for pattern, branch in rules.items():
        match = _ANY_NAME.fullmatch(pattern)
        fits = isinstance(branch, str) and re.fullmatch(r"[^${}]*\$1(?!\d)[^${}]*", branch)
        if match and (match[1] or match[2]) and fits and "target-label" not in result.github:
            result.github["target-label"] = re.sub(r"\\(.)", r"\1", f"{match[1]}{{name}}{match[2]}")
            result.github["target-branch"] = str(branch).replace("$1", "{name}")
        else:
            result.dropped[f"branchLabelMapping {pattern}"] = "`target-label` is one form with a {name}, and no regex"


def _convert_labels(labels: list[object], result: Migration) -> None:
    fixed = [label for label in labels if isinstance(label, str) and not re.search(r"\$\d|\{\{", label)]
    if fixed:
        result.github["labels"] = fixed
    for label in labels:
        if label not in fixed:
            result.dropped[f"targetPRLabels {label}"] = "a label takes no placeholder"
