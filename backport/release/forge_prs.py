"""Reads from the forge the PRs that were asked for on a release, and those that go into it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from backport.forge.interface import Forge
from backport.forge.merged_prs import merged_pulls
from backport.forge.model import ListedPull, Pull, ReleasePull
from backport.forge.settings import GitHubSettings, fill, load_settings
from backport.git.branches import Branches, Tip
from backport.git.repository import Repository
from backport.publishing.pr_body import PullRecord, read_record
from backport.release.model import Gap
from backport_evidence.errors import RefusedError

_MOST_BRANCHES = 3
_OTHER_WAYS = "If the project asks in another way, give --label or --milestone, or set `target-label` in [github]."


class Asking(NamedTuple):
    """What marks a PR as asked for. With neither, it is the release's own label."""

    labels: Sequence[str] = ()
    milestone: str | None = None


class ForgePrs(NamedTuple):
    asked: Sequence[ListedPull] = ()  # merged into the source branch
    waiting: Sequence[Pull] = ()  # asked for, and not merged yet
    backports: Sequence[ReleasePull] = ()  # open or merged
    gaps: Sequence[Gap] = ()
    has_statuses: bool = False  # whether a commit that none of `backports` holds is known to have no status


def read_prs(
    forge: Forge, repository: Repository, branches: Branches, source: Tip, target: Tip, asking: Asking
) -> ForgePrs:
    is_given = bool(asking.labels or asking.milestone)
    settings = load_settings(repository, target.commit, source.commit)
    labels = list(asking.labels if is_given else _label_for(settings, target.name))
    asked, gaps = None, []
    try:
        if labels or is_given:
            asked = merged_pulls(forge, repository, source, labels=labels, milestone=asking.milestone)
    except RefusedError:  # There is no such label.
        if is_given:
            raise
    if asked is None:
        cause = f"{forge.address.slug} has no label '{labels[0]}'" if labels else f"No label stands for {target.name}"
        gaps.append(Gap(f"{cause}, so no PR counts as asked for.", _OTHER_WAYS))
    bases = _branches_with(repository, branches, source, target) if target.is_tag else [target.name]
    if not bases:
        message = f"No branch holds {target.name}, so its PRs and their evidence cannot be found."
        gaps.append(Gap(message, "If one does, run `git fetch`."))
    backports = [item for base in bases for item in forge.release_pulls(base) if _leads_to(item.pull, base, target)]
    wanted = {label.casefold() for label in labels}
    listed = forge.labelled_pulls(labels[0]) if asked is not None and labels and not asking.milestone else []
    waiting = [pull for pull in listed if pull.base == source.name and wanted <= set(map(str.casefold, pull.labels))]
    return ForgePrs(asked or (), waiting, backports, gaps, bool(bases))


def record_of(pull: Pull) -> PullRecord | None:
    with suppress(RefusedError):  # A newer version may have written it.
        return read_record(pull.body)
    return None


def _leads_to(pull: Pull, base: str, target: Tip) -> bool:
    """A PR that is stacked on another leads there too. Nothing more can be merged into a tag."""
    if pull.open and target.is_tag:
        return False
    record = None if pull.base == base else record_of(pull)
    return pull.base == base or bool(record and record.stack and record.backport.onto == base)


def _label_for(settings: GitHubSettings, branch: str) -> list[str]:
    """Returns the label that asks for a backport to the branch, if the settings give it one."""
    before, _, after = settings.target_branch.partition("{name}")
    match = re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", branch)
    labels = [fill(settings.target_label, {"name": match[1]})] if match else []
    return labels if settings.targets(labels) == [branch] else []


def _branches_with(repository: Repository, branches: Branches, source: Tip, tag: Tip) -> list[str]:
    """Returns the remote's branches that hold the tag, the oldest first. Its PRs went into one of them."""
    prefix = f"refs/remotes/{branches.remote}/"
    options = (f"--contains={tag.commit}", "--sort=committerdate", "--format=%(refname)")
    names = (ref.removeprefix(prefix) for ref in repository.git.text("for-each-ref", *options, prefix).split())
    return [name for name in names if name not in ("HEAD", source.name)][:_MOST_BRANCHES]
