"""Loads the [github] table of the configuration. A pick reads it, so little is imported here."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from backport.git.repository import Repository
from backport_evidence.errors import RefusedError, did_you_mean
from backport_validators.config.files import config_files

MergeMethod = Literal["merge", "squash", "rebase"]
Copied = Literal["labels", "milestone", "assignees", "reviewers"]

_NAMED_IN_BRANCH = 6
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDERS = {
    "branch": ("onto", "from", "prs"),
    "title": ("onto", "from", "prs", "title"),
    "body": ("onto", "from", "prs", "title"),
    "target_label": ("name",),
    "target_branch": ("name",),
}
_MAY_HAVE_TABLE = re.compile(rb"""(?m)^[^#=:\n]*\bgithub["']?[ \t]*[].=]|\bgithub[ \t]*=[ \t]*\{""")


class GitHubSettings(Struct, frozen=True, rename="kebab"):
    """These keys shape the backport's PR. Whatever notifies a person or needs more rights is off by default."""

    #: The name of a backport's branch. `{onto}` is the release, `{from}` is the source branch, and `{prs}` is `12-15`.
    branch: str = "backport/{onto}/{prs}"
    #: The PR's title. It takes `{onto}`, `{from}`, `{prs}` (`#12, #15`) and `{title}`, the picks' titles.
    #: Without it, a title reads `[release/1.0] Backport #12: Its title`.
    title: str | None = None
    #: The Markdown above the picks in the PR's body. It takes the same placeholders as `title`.
    body: str = "Backport from {from} onto {onto}. The evidence is in a comment below."
    #: The form of a label that asks for a backport. It needs `{name}` once, and some text.
    target_label: str = "backport {name}"
    #: The branch that a label of the form `target-label` stands for, such as `release/{name}`.
    target_branch: str = "{name}"
    #: These labels are added to every backport's PR. One that a person removes is not put back.
    labels: tuple[str, ...] = ()
    #: Copies any of `labels`, `milestone`, `assignees` and `reviewers` from the source PRs. Teams, and labels that ask
    #: for a backport, are not copied. A milestone is copied if the sources have only one.
    copy: tuple[Copied, ...] = ()
    #: Assigns the backport to the authors of the source PRs. One whom a person unassigns is not put back.
    assign_author: bool = False
    #: Asks the code owners of the files that conflicted for a review. Without it, the PR's body only suggests them.
    request_owners: bool = False
    #: Keeps the PR a draft until its evidence passes. Once a person changes the draft state, it is left alone.
    draft: bool = False
    #: Switches auto-merge on with this method, `merge`, `squash` or `rebase`, once the evidence passes.
    auto_merge: MergeMethod | None = None
    #: Sets the commit status `backport/evidence`, which is on by default for a backport's PR.
    #: With `true`, `backport comment` sets it on other PRs too.
    status: bool | None = None
    #: Links the backport on each source PR, in one comment that has a line for each release.
    source_comment: bool = False
    #: Lists the check runs and statuses of the PR's head in the evidence. They never change the verdict.
    import_checks: bool = False

    def branch_name(self, onto: str, source: str, names: Iterable[str]) -> str:
        """Fills in `branch`. `names` are PR numbers and short commit ids. The caller checks that git accepts it."""
        listed = list(dict.fromkeys(names))
        if len(listed) > _NAMED_IN_BRANCH:
            listed[_NAMED_IN_BRANCH - 1 :] = [f"and-{len(listed) - _NAMED_IN_BRANCH + 1}-more"]
        return fill(self.branch, {"onto": onto, "from": source, "prs": "-".join(listed)})

    def targets(self, labels: Iterable[str]) -> list[str]:
        """Returns the branches that these labels ask for. They are other people's text, and may not exist."""
        before, _, after = self.target_label.partition("{name}")
        pattern = re.compile(rf"{re.escape(before)}([^\s-]\S*){re.escape(after)}", re.IGNORECASE)
        matches = filter(None, map(pattern.fullmatch, labels))
        return list(dict.fromkeys(fill(self.target_branch, {"name": match[1]}) for match in matches))


def fill(template: str, values: Mapping[str, str]) -> str:
    """Replaces the placeholders in one pass, so that a value is never read as a template."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def load_settings(repository: Repository, head: str, source: str | None, file: Path | None = None) -> GitHubSettings:
    """Reads the first [github] table found, so an old release's own checks do not hide the source branch's table.

    Files without the table are not parsed: a mistake in them is for `validate` to report.
    """
    commits = {"head": head} | ({"the source branch": source} if source else {})
    for config in config_files(file, repository.git, commits):
        # Without its NULs, UTF-16 is enough like ASCII.
        table = config.table() if _MAY_HAVE_TABLE.search(config.content.replace(b"\0", b"")) else None
        if table and "github" in table:
            return _parse(table["github"], f"{config.origin}, [github]")
    return GitHubSettings()


def _parse(table: object, place: str) -> GitHubSettings:
    from backport_validators.config.convert import as_table, convert

    settings = convert(as_table(table, place), GitHubSettings, place)
    for key, known in _PLACEHOLDERS.items():
        for name in _PLACEHOLDER.findall(getattr(settings, key) or ""):
            if name not in known:
                raise RefusedError(
                    f"{place}: `{key.replace('_', '-')}` has no placeholder {{{name}}}.",
                    hint=f"{did_you_mean(name, known)}It has: {', '.join(f'{{{word}}}' for word in known)}.",
                )
    if settings.target_label.count("{name}") != 1 or settings.target_label == "{name}":
        raise RefusedError(
            f"{place}: `target-label` needs {{name}} once, and some text.", hint='Write it as "backport {name}".'
        )
    return settings
