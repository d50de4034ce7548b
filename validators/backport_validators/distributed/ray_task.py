"""Packs what a node needs in order to run checks without the checkout's disk, and runs them there."""

import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from backport_evidence.model.run import CheckResult, ComparedCommits
from backport_evidence.storage.store import Store
from backport_validators.config.loader import LoadedConfig
from backport_validators.engine.bisection import SeriesPath
from backport_validators.engine.runner import Runner, RunOptions
from backport_validators.python.project_layout import Layout
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from backport_validators.system.hardware import VISIBILITY
from backport_validators.workspace import built_files


class RayTask(NamedTuple):
    pack: bytes  # the commits below with their trees, and no history
    commits: list[str]
    object_format: str
    upstream: str | None
    subject: ComparedCommits
    series: SeriesPath
    loaded: LoadedConfig
    built: dict[str, bytes]
    origin: Path  # the checkout, to which `python` is relative
    warnings: Sequence[str]
    install: bool = False


def make_task(
    checkout: Git,
    change: Change,
    subject: ComparedCommits,
    series: SeriesPath,
    loaded: LoadedConfig,
    warnings: Sequence[str],
) -> RayTask:
    upstream = change.upstream.commit if change.upstream else None
    stops = (stop.cause.commit for stop in series.stops)
    commits = list(dict.fromkeys(filter(None, [subject.base, subject.head, upstream, *stops])))
    objects = checkout.text("rev-list", "--objects", "--no-walk", "--stdin", stdin="\n".join(commits) + "\n")
    pack = checkout.run("pack-objects", "--quiet", "--stdout", stdin=objects + "\n").stdout
    settings, root = loaded.config.settings, checkout.folder
    built: dict[str, bytes] = {}
    if not settings.build:
        for path in built_files.built_paths(built_files.ignored_paths(checkout), Layout(change.head, settings.source)):
            files = (file for file in (root / path, *(root / path).rglob("*")) if file.is_file())
            built |= {str(file.relative_to(root)): file.read_bytes() for file in files if file.suffix != ".pyc"}
    loaded = loaded._replace(shared={path: file.in_memory() for path, file in loaded.shared.items()})
    if settings.share:
        advice = "Put it where every node can read it, and give its path in `env`."
        warnings = [*warnings, f"--ray does not send what `share` names, so the checks ran without it. {advice}"]
    object_format = checkout.text("rev-parse", "--show-object-format")
    return RayTask(pack, commits, object_format, upstream, subject, series, loaded, built, root, warnings)


def run_task(task: RayTask, checks: Sequence[str], with_devices: bool) -> bytes:
    """Runs these checks on a node, and returns their bundle."""
    if not with_devices:
        os.environ.update({name: "" for names in VISIBILITY.values() for name in names})  # They are other tasks'.
    with tempfile.TemporaryDirectory(prefix="backport-node-") as folder:
        checkout = _make_checkout(task, Path(folder).resolve())
        change = Change(checkout, task.subject.base, task.subject.head, task.upstream)
        loaded = task.loaded.on(None)._replace(places=(checkout.folder,))
        options = RunOptions(checks, python_from=task.origin, install=task.install)
        runner = Runner(checkout, change, task.series, loaded, Store(checkout.folder / ".git/backport"), options)
        bundle = io.BytesIO()
        runner.export(runner.run(task.subject, task.warnings, _SilentProgress()), bundle)
        return bundle.getvalue()


def _make_checkout(task: RayTask, folder: Path) -> Git:
    checkout = Git(folder)
    checkout.run("init", "--quiet", "--template=", f"--object-format={task.object_format}")
    pack = folder / ".git/objects/pack/pack-task.pack"
    pack.write_bytes(task.pack)
    checkout.run("index-pack", str(pack))
    (folder / ".git/shallow").write_text("\n".join(task.commits) + "\n")
    checkout.run("checkout", "--quiet", "--detach", task.subject.head)
    for path, content in task.built.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return checkout


class _SilentProgress:
    def announce(self, text: str) -> None: ...

    def started(self, check: str, side: str) -> None: ...

    def advanced(self, done: int, total: int, seconds_left: float | None = None) -> None: ...

    def finished(self, result: CheckResult) -> None: ...
