"""What a node needs in order to run checks without the checkout's disk, and what it does with it."""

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


def make_task(
    checkout: Git,
    change: Change,
    subject: ComparedCommits,
    series: SeriesPath,
    loaded: LoadedConfig,
    warnings: Sequence[str],
) -> RayTask:
    upstream = change.upstream.commit if change.upstream else None
    commits = [
        *dict.fromkeys(
            filter(None, [subject.base, subject.head, upstream, *(each.cause.commit for each in series.stops)])
        )
    ]
    objects = checkout.text("rev-list", "--objects", "--no-walk", "--stdin", stdin="\n".join(commits) + "\n")
    pack = checkout.run("pack-objects", "--quiet", "--stdout", stdin=objects + "\n").stdout
    settings, root = loaded.config.settings, checkout.folder
    paths = (
        []
        if settings.build
        else built_files.built_paths(built_files.ignored_paths(checkout), Layout(change.head, settings.source))
    )
    files = (file for path in paths for file in (root / path, *(root / path).rglob("*")))
    built = {
        str(file.relative_to(root)): file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"
    }
    object_format = checkout.text("rev-parse", "--show-object-format")
    return RayTask(pack, commits, object_format, upstream, subject, series, loaded, built, root, warnings)


def run_task(task: RayTask, checks: Sequence[str], with_devices: bool) -> bytes:
    """Runs on a node. Returns a bundle."""
    if not with_devices:
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")  # They are other tasks'.
    with tempfile.TemporaryDirectory(prefix="backport-node-") as folder:
        checkout = _unwrap(task, Path(folder).resolve())
        change = Change(checkout, task.subject.base, task.subject.head, task.upstream)
        loaded = task.loaded.on(None)._replace(places=(checkout.folder,))
        options = RunOptions(checks, python_from=task.origin)
        runner = Runner(checkout, change, task.series, loaded, Store(checkout.folder / ".git/backport"), options)
        bundle = io.BytesIO()
        runner.export(runner.run(task.subject, task.warnings, _Silence()), bundle)
        return bundle.getvalue()


def _unwrap(task: RayTask, folder: Path) -> Git:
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


class _Silence:
    def announce(self, text: str) -> None: ...

    def started(self, check: str, side: str) -> None: ...

    def advanced(self, done: int, total: int) -> None: ...

    def finished(self, result: CheckResult) -> None: ...
