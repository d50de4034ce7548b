"""Converts cherry-picker's .cherry_picker.toml."""

import tomllib

from backport.init.migration import DRAFT, FROM_THE_REMOTE, NO_COUNTERPART, Migration

FILE = ".cherry_picker.toml"
_INSTEAD = {
    "team": FROM_THE_REMOTE,
    "repo": FROM_THE_REMOTE,
    "default_branch": "it is the remote's default branch, or --from",
    "require_version_in_branch_name": "any branch can be a release",
    "fix_commit_msg": f"{NO_COUNTERPART}; a commit keeps its message",
}


def migrate(text: str) -> Migration:
    # That tool always gives a PR such a title.
    result = Migration(FILE, {"title": "[{onto}] {title}"})
    for key, value in tomllib.loads(text).items():
        if key != "draft_pr":
            result.dropped[key] = _INSTEAD.get(key, NO_COUNTERPART)
        elif value is True:
            result.github["draft"], result.changed[key] = True, DRAFT
    return result
