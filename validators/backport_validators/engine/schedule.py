"""Decides which checks need to run, and which of them go together."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from posixpath import normpath

from backport_evidence.errors import RefusedError, did_you_mean
from backport_evidence.model.run import CheckResult, Finding, PlannedCheck
from backport_evidence.model.shards import Shard
from backport_validators.api.check import Check, PairedCheck
from backport_validators.api.suite import SuiteCheck
from backport_validators.config.parser import Config
from backport_validators.system.git_trees import Change, is_within
from backport_validators.workspace.workspace import Project


def chosen_checks(checks: Mapping[str, Check], only: Collection[str]) -> dict[str, Check]:
    for name in only:
        if name not in checks:
            hint = f"{did_you_mean(name, checks)}The checks are: {', '.join(checks)}."
            raise RefusedError(f"There is no check '{name}'.", hint=hint)
    return {name: check for name, check in checks.items() if not only or name in only}


def result_if_untriggered(planned: PlannedCheck, check: Check, project: Project) -> CheckResult | None:
    """Returns the result of a check whose `paths` the change does not touch, or None if it must run."""
    if not check.paths or first_trigger(check.paths, project.change.paths):
        return None
    detail = f"No changed file is among its `paths`: {', '.join(check.paths)}."
    if unmatched := _unmatched_patterns(check.paths, project.change):
        detail += f" No file at all matches {', '.join(unmatched)}."
    finding = Finding.skipped(planned.name, detail, warning=bool(unmatched))
    return CheckResult(planned, (finding,), project.hardware.platform, is_suite=isinstance(check, SuiteCheck))


def groups_of(checks: Mapping[str, Check]) -> list[list[str]]:
    """Returns the groups of checks that must run together, in order. Paired checks come last, each by itself."""
    paired = [name for name, check in checks.items() if isinstance(check, PairedCheck)]
    others = {name: check for name, check in checks.items() if name not in paired}
    return [*_sharing_services(others), *([name] for name in paired)]


def share_of(checks: Mapping[str, Check], shard: Shard) -> dict[str, Check]:
    """Returns one shard's checks. The groups are dealt out in turn, but every shard runs its part of a suite."""
    groups = groups_of({name: check for name, check in checks.items() if not isinstance(check, SuiteCheck)})
    elsewhere = {name for place, group in enumerate(groups) if not shard.owns(place) for name in group}
    return {name: check for name, check in checks.items() if name not in elsewhere}


def _sharing_services(checks: Mapping[str, Check]) -> Iterator[list[str]]:
    """Groups the checks that are linked through a server or a pipeline, in the order configured."""
    waiting = list(checks)
    while waiting:
        group = {waiting[0]}
        while True:
            services = {service for name in group for service in checks[name].services}
            alike = (name for name in waiting if checks[name].environment == checks[waiting[0]].environment)
            linked = {name for name in alike if services.intersection(checks[name].services)}
            if linked <= group:
                break
            group |= linked
        yield [name for name in waiting if name in group]
        waiting = [name for name in waiting if name not in group]


def needs_devices(config: Config, names: Collection[str]) -> bool:
    """Whether the checks ask for an accelerator, or start a server or a pipeline that lacks `gpus = 0`."""
    checks = [config.checks[name] for name in names]
    specs = [config.services[name] for check in checks for name in check.services]
    asked = any(check.gpus or set(check.platforms) - {"cpu"} for check in checks)
    return config.hardware.platform != "cpu" and (asked or any(spec.gpus != 0 for spec in specs))


def first_trigger(patterns: Sequence[str], paths: Iterable[str]) -> str | None:
    """Returns the first path that matches. A `*` also matches a slash, so a pattern errs towards running the check."""
    globs = [normpath(pattern).replace("**/", "*") for pattern in patterns]
    return next((path for path in paths if any(_matches(path, glob) for glob in globs)), None)


def _unmatched_patterns(patterns: Sequence[str], change: Change) -> list[str]:
    """Returns the patterns that match no file at all. A misspelt one would switch its check off unseen."""
    trees = [change.head, change.base, *([change.upstream] if change.upstream else [])]
    return [pattern for pattern in patterns if not any(first_trigger([pattern], tree.files) for tree in trees)]


def _matches(path: str, glob: str) -> bool:
    return is_within(path, glob) or fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")
