"""Keeps what base did in earlier runs, under its tree, the check, the conditions and what was asked of it."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome
from backport_evidence.storage.redaction import Redactor
from backport_validators.engine.cache_key import describe_inputs
from backport_validators.services.pool import ServicePool
from backport_validators.system.disk_cache import DiskCache, digest
from backport_validators.system.git_trees import Change

_SETTLED = (Outcome.PASSED, Outcome.FAILED, Outcome.SKIPPED)


class _Answer(Struct):
    observations: list[Observation]


class BaseCache(NamedTuple):
    cache: DiskCache
    check_key: str  # stands for base's tree, the check's settings and the conditions
    change: Change
    services: ServicePool
    redactor: Redactor
    proves: bool

    def key(self, asked: object, head_files: Collection[str]) -> str:
        change, services = self.change, self.services
        overlay = {path: change.head.files[path] for path in sorted(head_files)}
        # Whether a failure on base is a proof depends on what the series adds.
        added = sorted(path for path, old in change.written.items() if old != path) if overlay or self.proves else []
        inputs = describe_inputs(services.located, services.places)
        return digest("base", self.check_key, asked, overlay, added, inputs)

    def load(self, key: str) -> list[Observation] | None:
        answer = self.cache.recall(key, _Answer)
        return answer.observations if answer else None

    def save(self, key: str, observations: list[Observation]) -> None:
        # A time-out may be the machine's fault, and a sample points to files of its own run.
        if all(seen.outcome in _SETTLED and seen.sample is None for seen in observations):
            # A later run would not know this run's worktrees by their paths.
            clean = self.redactor.text
            kept = [replace(seen, detail=clean(seen.detail), output=clean(seen.output)) for seen in observations]
            self.cache.note(key, _Answer(kept))
