"""Decides which two commits to compare, and gets the checks ready."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.record.reader import CurrentBackport, find_current, require_current
from backport.validating.checkout_warnings import checkout_warnings
from backport.validating.pr_steps import describe_series
from backport_evidence.errors import RefusedError
from backport_evidence.model.run import CheckResult, ComparedCommits, Run
from backport_evidence.storage.bundle import Bundle
from backport_evidence.storage.store import Store
from backport_validators.config.loader import LoadedConfig, load_config
from backport_validators.engine.bisection import SeriesPath
from backport_validators.engine.runner import Runner, RunOptions
from backport_validators.system.git_trees import Change
from backport_validators.workspace.executor import Progress


class Validation(NamedTuple):
    repository: Repository
    current: CurrentBackport | None
    subject: ComparedCommits
    change: Change
    series: SeriesPath
    loaded: LoadedConfig
    warnings: list[str]

    def runner(self, options: RunOptions) -> Runner:
        return Runner(self.repository.git, self.change, self.series, self.loaded, Store(self.repository.data), options)

    def run_on_ray(self, address: str, only: Collection[str], progress: Progress) -> Run:
        from backport_validators.distributed.ray_scheduler import run_on_ray
        from backport_validators.distributed.ray_task import make_task

        task = make_task(self.repository.git, self.change, self.subject, self.series, self.loaded, self.warnings)
        return self.merge(*run_on_ray(address, task, only, progress))

    def merge(self, bundles: Sequence[Bundle], lost: Sequence[CheckResult] = ()) -> Run:
        from backport_validators.distributed.merge_bundles import merge_bundles

        store = Store(self.repository.data)
        return merge_bundles(bundles, self.subject, self.change, self.series.stops, self.loaded, store, lost)


def describe_validation(
    repository: Repository, *, base: str | None, head: str | None, config: Path | None, usual_base: str | None = None
) -> Validation:
    """Finds the two commits and the configuration. `usual_base` serves if neither `base` nor a backport names one."""
    if base is None and head is not None:
        raise RefusedError("--head needs --base.", hint="Name both commits, or neither.")
    hint = "Switch to one, or name a base with --base REF."
    current = find_current(repository) if base or usual_base else require_current(repository, hint=hint)
    if not (base or current):
        base = usual_base
    branches = current.branches if current else Branches(repository)
    subject = _subject(repository, branches, current, base, head or "HEAD")
    if current and subject.branch and current.backport.unfinished:
        raise RefusedError("The series has picks left.", hint="Run `backport cherry-pick --continue` first.")
    if subject.base == subject.head:
        raise RefusedError(
            f"Base and head are the same commit, {subject.head[:8]}, so there is nothing to compare.",
            hint="Pick something that the release lacks, or name two commits with --base and --head.",
        )
    source = branches.find(current.backport.source) if current else branches.default_source()
    change = Change(repository.git, subject.base, subject.head, source.commit if source else None)
    loaded = load_config(config, repository.git, change)
    warnings = list(checkout_warnings(repository, change, loaded))
    backport = current.backport if current and subject.branch else None
    series = describe_series(repository, change, backport, loaded.config)
    return Validation(repository, current, subject, change, series, loaded, warnings)


def _subject(
    repository: Repository, branches: Branches, current: CurrentBackport | None, base: str | None, head: str
) -> ComparedCommits:
    head_commit, head_name = _resolve(repository, branches, head, "--head")
    base_commit, base_name = _resolve(repository, branches, base, "--base") if base else (None, "")
    if current and head_commit == current.backport.head and base_commit in (None, current.backport.base):
        backport = current.backport
        return ComparedCommits(backport.base, backport.head, backport.onto, head_name, backport.branch)
    return ComparedCommits(base_commit or head_commit, head_commit, base_name, head_name)


def _resolve(repository: Repository, branches: Branches, revision: str, option: str) -> tuple[str, str]:
    """Returns the commit, and a name by which to tell later whether it has moved."""
    commit = repository.git.commit_id(revision)
    if commit is None:
        revision = branches.require(revision, option).shown
        commit = repository.git.text("rev-parse", revision)
    name = repository.git.attempt("rev-parse", "--verify", "--symbolic-full-name", revision).text
    return commit, name if name.startswith("refs/") else commit
