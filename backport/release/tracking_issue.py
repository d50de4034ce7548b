"""Keeps one issue up to date with the state of a release."""

import re
from collections.abc import Callable

from backport.forge.interface import Forge
from backport.forge.model import Issue
from backport.publishing.evidence_comment import Action
from backport.release.model import Release
from backport.release.render import render_markdown
from backport_evidence.errors import GitHubError
from backport_evidence.reports.size_limit import GITHUB_LIMIT
from backport_validators.system.disk_cache import digest

# The issue is found by this label, and not by its author: anyone can paste the marker, but not set a label.
LABEL = "backport-tracking"
_END = "<!-- backport:release-end -->"
_FOOTER = "`backport release --issue` rewrites this part. Text above and below it is kept."


def update_issue(forge: Forge, release: Release) -> tuple[Action, Issue]:
    name = release.target.name
    start = f"<!-- backport:release {digest(name)[:16]} -->"

    def find() -> Issue | None:
        marked = (issue for issue in forge.issues(LABEL) if start in issue.body)
        return min(marked, key=lambda issue: (not issue.open, issue.number), default=None)

    issue = find()
    old = issue.body.replace("\r\n", "\n") if issue else start
    before, _, rest = old.partition(start)
    # If a person has deleted the end marker, nothing after the start is known to be ours.
    after = re.sub(rf"(?s)\A.*?^{_END}", "", rest, flags=re.MULTILINE)
    room = GITHUB_LIMIT - len(before + start + _FOOTER + _END + after) - 8
    body = before + "\n\n".join([start, render_markdown(release, room), _FOOTER, _END]) + after
    if issue is None:
        return "created", _create(forge, f"Backports to {name}", body, find)
    if body == old:
        return "unchanged", issue
    forge.edit_issue(issue.number, body)
    return "updated", issue


def _create(forge: Forge, title: str, body: str, find: Callable[[], Issue | None]) -> Issue:
    issue = forge.create_issue(title, body, LABEL, find)
    if LABEL not in map(str.casefold, issue.labels):
        raise GitHubError(
            f"#{issue.number} was opened, but the token may not label it, so it will not be found again: {issue.url}",
            hint=f"Have the label {LABEL} put on it, and use a token with write access.",
        )
    return issue
