"""Works out which checks the evidence needs from which platforms."""

from collections.abc import Collection

from backport_evidence.model.run import PlannedCheck, Run
from backport_validators.config.loader import LoadedConfig
from backport_validators.config.parser import Config


def whole_plan(loaded: LoadedConfig, tried: Collection[PlannedCheck]) -> tuple[PlannedCheck, ...]:
    """Plans each check on every configured platform that it suits, and on every other that it was `tried` on."""
    declared = loaded.config.platforms
    suited: dict[str, list[PlannedCheck]] = {name: [] for name in loaded.config.checks}
    unsuited: dict[str, PlannedCheck] = {}
    for platform in dict.fromkeys([*declared, *sorted(check.platform for check in tried if check.platform)]):
        there = loaded.on(platform)
        for check in there.plan():
            if (platform in declared or check in tried) and _suits(there.config, check.name):
                suited.setdefault(check.name, []).append(check)
            elif check.name not in unsuited or check in tried:
                unsuited[check.name] = check
    # A check that none of them ran, or can run, is still owed.
    for name, check in unsuited.items():
        suited[name] = suited.get(name) or [check]
    return tuple(check for checks in suited.values() for check in checks)


def tried_before(before: Run | None) -> list[PlannedCheck]:
    """Returns the checks with a result in the same commits' last run, so that other platforms' stay in the evidence."""
    return [result.check for result in before.results if result.run] if before else []


def _suits(config: Config, name: str) -> bool:
    check, platform = config.checks[name], config.hardware.platform
    return platform in (check.platforms or [platform]) and not (platform == "cpu" and config.gpus_of(name))
