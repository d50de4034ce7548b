"""Holds everything that it takes to run checks, in a value that can be sent to another process."""

from pathlib import Path
from typing import NamedTuple

from backport_evidence.model.run import PlannedCheck
from backport_validators.config.loader import LoadedConfig
from backport_validators.engine.bisection import SeriesPath
from backport_validators.system.disk_cache import DiskCache
from backport_validators.system.git import Git
from backport_validators.workspace.workspace import Project


class RunSpec(NamedTuple):
    checkout: Git
    project: Project
    loaded: LoadedConfig
    series: SeriesPath
    run_folder: Path
    cache: DiskCache
    planned: dict[str, PlannedCheck]
    keys: dict[str, str]  # for each check, a digest of base's tree, its settings and the conditions
