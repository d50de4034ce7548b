"""The [github] table of the configuration. A pick reads it, so little is imported here."""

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
    """Whatever notifies a person, or could hold a PR back for want of a permission, is off by default."""

    branch: str = "backport/{onto}/{prs}"
    title: str | None = None
    body: str = "Backport from {from} onto {onto}. The evidence is in a comment below."
    target_label: str = "backport {name}"
    target_branch: str = "{name}"
    labels: tuple[str, ...] = ()
    copy: tuple[Copied, ...] = ()
    request_owners: bool = False
    draft: bool = False
    auto_merge: MergeMethod | None = None
    status: bool | None = None  # None: on a backport's PR, but not on others that `comment` posts to
    source_comment: bool = False
    import_checks: bool = False

    def branch_name(self, onto: str, source: str, names: Iterable[str]) -> str:
        """`names` are PR numbers and short commit ids. The caller checks that git accepts the result."""
        listed = list(dict.fromkeys(names))
        if len(listed) > _NAMED_IN_BRANCH:
            listed[_NAMED_IN_BRANCH - 1 :] = [f"and-{len(listed) - _NAMED_IN_BRANCH + 1}-more"]
        return fill(self.branch, {"onto": onto, "from": source, "prs": "-".join(listed)})

    def targets(self, labels: Iterable[str]) -> list[str]:
        """The branches that these labels ask for. They are other people's text, and may not exist."""
        before, _, after = self.target_label.partition("{name}")
        pattern = re.compile(rf"{re.escape(before)}([^\s-]\S*){re.escape(after)}", re.IGNORECASE)
        matches = filter(None, map(pattern.fullmatch, labels))
        return list(dict.fromkeys(fill(self.target_branch, {"name": match[1]}) for match in matches))


def fill(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a value is never read as a template."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def load_settings(repository: Repository, head: str, source: str | None, file: Path | None = None) -> GitHubSettings:
    """From the first file that has the table, so an old release's own checks do not hide the source branch's table.

    Other files are not parsed: a mistake in them is for `validate` to report.
    """
    commits = {"head": head} | ({"the source branch": source} if source else {})
    for each in config_files(file, repository.git, commits):
        # Without its NULs, UTF-16 is enough like ASCII.
        table = each.table() if _MAY_HAVE_TABLE.search(each.content.replace(b"\0", b"")) else None
        if table and "github" in table:
            return _parse(table["github"], f"{each.origin}, [github]")
    return GitHubSettings()


def _parse(table: object, place: str) -> GitHubSettings:
    from backport_validators.config.convert import as_table, convert

    settings = convert(as_table(table, place), GitHubSettings, place)
    for key, known in _PLACEHOLDERS.items():
        for name in _PLACEHOLDER.findall(getattr(settings, key) or ""):
            if name not in known:
                raise RefusedError(
                    f"{place}: `{key.replace('_', '-')}` has no placeholder {{{name}}}.",
                    hint=f"{did_you_mean(name, known)}It has: {', '.join(f'{{{each}}}' for each in known)}.",
                )
    if settings.target_label.count("{name}") != 1 or settings.target_label == "{name}":
        raise RefusedError(
            f"{place}: `target-label` needs {{name}} once, and some text.", hint='Write it as "backport {name}".'
        )
    return settings
