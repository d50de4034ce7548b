"""Everything that it takes to run checks. It can be handed to another process."""

from pathlib import Path
from typing import NamedTuple

from backport_evidence.runs import PlannedCheck
from backport_validators.blame import Series
from backport_validators.config_source import LoadedConfig
from backport_validators.git import Git
from backport_validators.memo import Memo
from backport_validators.workspace import Project


class Job(NamedTuple):
    checkout: Git
    project: Project
    loaded: LoadedConfig
    series: Series
    run_folder: Path
    memo: Memo
    planned: dict[str, PlannedCheck]
    keys: dict[str, str]  # for each check, a digest of base's tree, its settings and the conditions
