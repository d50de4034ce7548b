"""Decides which two commits to compare, and gets the checks ready."""

import gc
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.record.reader import CurrentBackport, find_current, require_current
from backport.validating.config_warnings import config_warnings
from backport.validating.descriptions import read_descriptions
from backport.validating.pr_steps import describe_series
from backport_evidence.errors import RefusedError
from backport_evidence.model.run import CheckResult, ComparedCommits, Run
from backport_evidence.storage.bundle import Bundle
from backport_evidence.storage.store import Store
from backport_evidence.text import count
from backport_validators.config.files import FILE_NAMES
from backport_validators.config.loader import LoadedConfig, is_trial, load_config
from backport_validators.engine.bisection import SeriesPath
from backport_validators.engine.runner import Runner, RunOptions
from backport_validators.python.project_layout import PYTEST_FILES
from backport_validators.system.git_trees import Change, Tree, is_within
from backport_validators.workspace.executor import Progress
from backport_validators.workspace.shared_paths import lfs_files


class Validation(NamedTuple):
    repository: Repository
    current: CurrentBackport | None
    subject: ComparedCommits
    change: Change
    series: SeriesPath
    loaded: LoadedConfig
    warnings: list[str]

    def runner(self, options: RunOptions) -> Runner:
        if self.loaded.config.services:
            gc.set_threshold(700)  # The command makes collections rare, but decoded video must be freed soon.
        return Runner(self.repository.git, self.change, self.series, self.loaded, Store(self.repository.data), options)

    def run_on_ray(self, address: str, only: Collection[str], progress: Progress, *, install: bool = False) -> Run:
        from backport_validators.distributed.ray_scheduler import run_on_ray
        from backport_validators.distributed.ray_task import make_task

        task = make_task(self.repository.git, self.change, self.subject, self.series, self.loaded, self.warnings)
        return self.merge(*run_on_ray(address, task._replace(install=install), only, progress))

    def merge(self, bundles: Sequence[Bundle], lost: Sequence[CheckResult] = ()) -> Run:
        from backport_validators.distributed.merge_bundles import merge_bundles

        store = Store(self.repository.data)
        return merge_bundles(bundles, self.subject, self.change, self.series.stops, self.loaded, store, lost)


def describe_validation(
    repository: Repository,
    *,
    base: str | None,
    head: str | None,
    config: Path | None,
    in_force: bool = False,
    usual_base: str | None = None,
    serve: Sequence[str] = (),
) -> Validation:
    """Finds the two commits and the configuration. `usual_base` serves if neither `base` nor a backport names one.

    With `in_force`, `config` is no trial, whatever the checkout has.
    """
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
    if config and not in_force:
        loaded = loaded._replace(trial=is_trial(loaded, repository.git, change))
    warnings = [*config_warnings(repository, change, loaded), *_checkout_warnings(repository, change, loaded)]
    warnings += _trial_warnings(repository, change, loaded)
    loaded = loaded.with_servers(serve)
    backport = current.backport if current and subject.branch else None
    series = describe_series(repository, change, backport, loaded.config)
    if any(check.reads_descriptions for check in loaded.config.checks.values()):
        descriptions, unread = read_descriptions(repository, branches, change, series)
        series, warnings = series._replace(descriptions=descriptions), [*warnings, *unread]
    return Validation(repository, current, subject, change, series, loaded, warnings)


def _trial_warnings(repository: Repository, change: Change, loaded: LoadedConfig) -> Iterator[str]:
    if loaded.trial:
        with suppress(RefusedError):
            usual, own = (
                load_config(None, repository.git, change).config.required_coverage,
                loaded.config.required_coverage,
            )
            if usual is not None and (own is None or own < usual):
                yield f"{loaded.origin} asks for less diff coverage than the configuration in force."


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


def _checkout_warnings(repository: Repository, change: Change, loaded: LoadedConfig) -> Iterator[str]:
    """Warns of what a run will not see, though the user may think that it does."""
    if change.head.commit == repository.git.commit_id("HEAD"):
        changed = [path for path in repository.changed_files() if path != FILE_NAMES[0]]
        # A folder that holds any of the configuration's `files` is the configuration's.
        untracked = [path for path in _untracked_sources(repository) if basename(path) != loaded.file_name]
        unseen = [path for path in (*changed, *untracked) if not any(is_within(file, path) for file in loaded.shared)]
        if unseen:
            yield f"The run did not see uncommitted changes to {count(len(unseen), 'file')}, such as {unseen[0]}."
    if loaded.file_name and not loaded.content.strip():
        yield f"{loaded.origin} is empty, so only the default checks ran."
    if _uses_lfs(change.head) and not (shutil.which("git-lfs") and "filter.lfs.smudge" in repository.config):
        shared = lfs_files(repository.git, loaded.config.settings.share)
        if not shared or set(lfs_files(repository.git)).difference(shared):
            yield "git-lfs is not set up, so the checks saw only pointers for the files that it stores."


def _untracked_sources(repository: Repository) -> Iterator[str]:
    """Yields untracked paths that look like a part of the project. Reports and bundles at the top do not."""
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
    for path in repository.git.fields(*listing):
        name = basename(path.rstrip("/"))
        if name.startswith(".") or name.endswith(("__pycache__", ".egg-info", ".pyc")):
            continue
        is_code = name.endswith(".py") or name in PYTEST_FILES or any((repository.root / path).glob("*.py"))
        if is_code or "/" in path.rstrip("/"):
            yield path


def _uses_lfs(tree: Tree) -> bool:
    texts = tree.read(path for path in tree.files if basename(path) == ".gitattributes").values()
    return any(b"filter=lfs" in line.partition(b"#")[0] for text in texts for line in text.splitlines())
