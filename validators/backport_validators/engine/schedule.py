"""Decides which checks need to run, and which of them go together."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from posixpath import normpath

from backport_evidence.errors import RefusedError, did_you_mean
from backport_evidence.model.run import CheckResult, Finding, PlannedCheck, Verdict
from backport_evidence.model.shards import Shard
from backport_validators.api.check import Check
from backport_validators.config.parser import Config
from backport_validators.system.git_trees import Change, is_within
from backport_validators.workspace.workspace import Project


def chosen_checks(checks: Mapping[str, Check], only: Collection[str]) -> dict[str, Check]:
    for name in only:
        if name not in checks:
            hint = f"{did_you_mean(name, checks)}The checks are: {', '.join(checks)}."
            raise RefusedError(f"There is no check '{name}'.", hint=hint)
    return {name: check for name, check in checks.items() if not only or name in only}


def untriggered(planned: PlannedCheck, check: Check, project: Project) -> CheckResult | None:
    """The result of a check whose `paths` the change does not touch."""
    if not check.paths or first_trigger(check.paths, project.change.paths):
        return None
    name, idle = planned.name, idle_patterns(check.paths, project.change)
    detail = f"No changed file is among its `paths`: {', '.join(check.paths)}."
    if idle:
        detail += f" No file at all matches {', '.join(idle)}."
    finding = Finding(name, name, Verdict.SKIPPED, detail, warning=bool(idle))
    return CheckResult(planned, (finding,), project.hardware.platform)


def groups_of(checks: Mapping[str, Check]) -> list[list[str]]:
    """What must run on one bench, in order. The checks that run alone come last."""
    together = _sharing_targets({name: check for name, check in checks.items() if not check.runs_alone})
    return [*together, *([name] for name, check in checks.items() if check.runs_alone)]


def share_of(checks: Mapping[str, Check], shard: Shard) -> dict[str, Check]:
    """The groups are dealt out in turn, except that every shard runs its part of a divisible check."""
    groups = groups_of({name: check for name, check in checks.items() if not check.divisible})
    own = {name for place, group in enumerate(groups) if shard.owns(place) for name in group}
    return {name: check for name, check in checks.items() if check.divisible or name in own}


def _sharing_targets(checks: Mapping[str, Check]) -> Iterator[list[str]]:
    """Groups the checks that are linked through a server or a pipeline, in the order configured."""
    waiting = dict(checks)
    while waiting:
        first = next(iter(waiting))
        targets, known = set(waiting[first].targets), 0
        while known != (known := len(targets)):
            targets.update(*[check.targets for check in waiting.values() if targets.intersection(check.targets)])
        names = [name for name, check in waiting.items() if name == first or targets.intersection(check.targets)]
        waiting = {name: check for name, check in waiting.items() if name not in names}
        yield names


def needs_devices(config: Config, names: Collection[str]) -> bool:
    """Whether they ask for an accelerator, or start a server or a pipeline that does not renounce one."""
    checks = [config.checks[name] for name in names]
    targets = [config.targets[name] for check in checks for name in check.targets]
    asked = any(check.gpus or set(check.platforms) - {"cpu"} for check in checks)
    return config.hardware.platform != "cpu" and (asked or any(target.gpus != 0 for target in targets))


def first_trigger(patterns: Sequence[str], paths: Iterable[str]) -> str | None:
    """A `*` also matches a slash, so a pattern errs towards running the check."""
    globs = [normpath(pattern).replace("**/", "*") for pattern in patterns]
    return next((path for path in paths if any(_matches(path, glob) for glob in globs)), None)


def idle_patterns(patterns: Sequence[str], change: Change) -> list[str]:
    """Those that match no file at all. A misspelt one would switch its check off unseen."""
    trees = [change.head, change.base, *([change.upstream] if change.upstream else [])]
    return [each for each in patterns if not any(first_trigger([each], tree.files) for tree in trees)]


def _matches(path: str, glob: str) -> bool:
    return is_within(path, glob) or fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")
