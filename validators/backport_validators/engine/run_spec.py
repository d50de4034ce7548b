"""Everything that it takes to run checks. It can be handed to another process."""

from pathlib import Path
from typing import NamedTuple

from backport_evidence.model.run import PlannedCheck
from backport_validators.config.loader import LoadedConfig
from backport_validators.engine.bisection import Series
from backport_validators.system.disk_cache import Memo
from backport_validators.system.git import Git
from backport_validators.workspace.workspace import Project


class Job(NamedTuple):
    checkout: Git
    project: Project
    loaded: LoadedConfig
    series: Series
    run_folder: Path
    memo: Memo
    planned: dict[str, PlannedCheck]
    keys: dict[str, str]  # for each check, a digest of base's tree, its settings and the conditions
