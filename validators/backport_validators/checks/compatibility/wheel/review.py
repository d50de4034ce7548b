"""Reports what head's wheel newly lacks, and the entry points that no longer load."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from posixpath import dirname, splitext
from tempfile import TemporaryDirectory

from backport_evidence.text import count, first_few
from backport_evidence.verdicts.compatibility import Incompatibility, Severity
from backport_validators.api.check import Contexts
from backport_validators.checks.compatibility.wheel.building import Builder, BuildFailedError, NotCheckedError
from backport_validators.checks.compatibility.wheel.contents import Wheel
from backport_validators.checks.compatibility.wheel.distributions import Distribution, project_folders
from backport_validators.checks.compatibility.wheel.entry_points import Loading, entry_points, load, scripts
from backport_validators.python.project_layout import folders_of
from backport_validators.workspace.workspace import Side


def wheel_faults(contexts: Contexts, setting: bool | None) -> Iterator[Incompatibility]:
    """`setting` is the check's `wheel`."""
    if setting is False:
        return
    head = contexts("head")
    folders = project_folders(head.project.layouts["base"], head.project.layouts["head"])
    if setting and not folders:
        detail = "Not checked: no setup.py or pyproject.toml describes a package. Add one, or take out `wheel = true`."
        yield Incompatibility("wheel", Severity.NOT_RUN, detail, ())
    for folder in folders:
        # Beside the worktrees, it is removed even after a kill.
        with TemporaryDirectory(dir=head.root.parent, ignore_cleanup_errors=True) as scratch:
            yield from _Comparison(contexts, folder, Path(scratch), asked=bool(setting)).faults()


class _Comparison:
    """Compares the wheels of one project. Each is built when it is first needed."""

    def __init__(self, contexts: Contexts, folder: str, scratch: Path, *, asked: bool) -> None:
        project = contexts("head").project
        self._contexts = contexts
        self._scratch = scratch
        self._asked = asked
        self._id = f"wheel of {folder}" if folder else "wheel"
        self._change = project.change
        self._sources = {side: Distribution(layout, folder) for side, layout in project.layouts.items()}
        self._configuring = tuple(self._sources["head"].configuring(self._change))
        self._altering = tuple(self._sources["head"].altering(self._change))
        self._not_checked = Severity.NOT_RUN if asked else Severity.SKIPPED
        self._wheels: dict[Side, Wheel] = {}

    def faults(self) -> Iterator[Incompatibility]:
        if not self._asked and not (self._altering and self._sources["head"].is_package):
            return
        try:
            try:
                self._wheel("head")
            except BuildFailedError as error:
                yield self._failed_build(error)
                return
            yield from self._missing_files()
            yield from self._entry_points()
        except NotCheckedError as error:
            yield Incompatibility(self._id, self._not_checked, f"Not checked: {error}", (), error.output)

    def _builder(self, side: Side) -> Builder:
        return Builder(self._contexts(side), self._sources[side], self._scratch / side, asked=self._asked)

    def _wheel(self, side: Side) -> Wheel:
        if side not in self._wheels:
            builder = self._builder(side)
            self._wheels[side] = Wheel(builder.build(), builder.folder / "wheel", builder.source, self._sources[side])
        return self._wheels[side]

    @cached_property
    def _base(self) -> Wheel | None:
        """Base's wheel, or None if it has none. Then all that head's shows is new."""
        try:
            return self._wheel("base") if self._sources["base"].is_package else None
        except BuildFailedError:
            return None

    def _failed_build(self, error: BuildFailedError) -> Incompatibility:
        if self._base:
            detail = f"Base's wheel builds, and head's does not: {error}."
            return Incompatibility(self._id, Severity.BROKEN, detail, self._configuring or self._altering, error.output)
        detail = f"Not checked: neither side's wheel builds here: {error}. Mend the build, or set `wheel = false`."
        return Incompatibility(self._id, self._not_checked, detail, (), error.output)

    def _missing_files(self) -> Iterator[Incompatibility]:
        """Yields one finding for each file, or for each folder of which the wheel has nothing."""
        head = self._wheel("head")
        shipped_folders = {folder for path in head.shipped for folder in folders_of(path)}
        groups = defaultdict(list)
        for path in head.left_out:
            if found := self._missing_file(head, path):
                absent = (folder for folder in reversed([*folders_of(path)]) if folder not in shipped_folders)
                groups[next(absent, path)].append(found)
        for folder, faults in groups.items():
            worst = next((fault for fault in faults if fault.severity is Severity.BROKEN), faults[0])
            if others := [fault.id for fault in faults if fault is not worst]:
                more = f"It lacks {count(len(others), 'other file')} there too: {first_few(others, 3)}."
                worst = worst._replace(id=f"{folder}/", detail=f"{worst.detail} {more}")
            yield worst

    def _missing_file(self, head: Wheel, path: str) -> Incompatibility | None:
        old = self._change.written.get(path, path)
        lacks = f"Head's wheel lacks {path}"
        advice = self._advice(path)
        user = head.needed.get(path)
        if user and (old != path or self._configuring or user in self._change.written):
            if self._base and old in self._base.needed:
                return None
            verb = "imports" if path.endswith(".py") else "names"
            causes = (path,) if old != path else (user,) if user in self._change.written else self._configuring
            return Incompatibility(path, Severity.BROKEN, f"{lacks}, which {user} {verb}. {advice}", causes)
        if not head.is_product(path):
            return None
        if old and (old != path or self._configuring) and self._base and old in self._base.shipped:
            causes = (path,) if old != path else self._configuring
            return Incompatibility(path, Severity.BROKEN, f"{lacks}, which base's had. {advice}", causes)
        if old or not head.is_in_shipped_package(path) or head.is_excluded(path) or self._is_usual(head, path):
            return None
        return Incompatibility(path, Severity.CHANGED, f"{lacks}, which is new. {advice}", (path,))

    def _is_usual(self, head: Wheel, path: str) -> bool:
        """Whether the release already leaves out files of this type in this folder."""
        alike = (
            other
            for other in head.left_out
            if (dirname(other), splitext(other)[1]) == (dirname(path), splitext(path)[1])
        )
        return any(other in self._change.base.files for other in alike)

    def _advice(self, path: str) -> str:
        layout = self._sources["head"].layout
        if not path.endswith(".py"):
            return "List it as package data in the build files."
        if layout.top_package(path) and dirname(path) not in layout.packages:
            return f"Add {dirname(path)}/__init__.py, or pick the pull request that adds it."
        return "List it, or its package, in the build files."

    def _entry_points(self) -> Iterator[Incompatibility]:
        head = self._wheel("head")
        remaining = scripts(head) | {each.name for each in entry_points(head).values()}
        if self._configuring and self._sources["base"].may_have_scripts_besides(remaining) and self._base:
            for name in sorted(scripts(self._base) - scripts(head)):
                yield Incompatibility(
                    name, Severity.CHANGED, "The wheel no longer installs this command.", self._configuring
                )
        is_edited = any(map(self._sources["head"].has_entry_point, self._change.written))
        if not (self._asked or self._configuring or self._change.removed or is_edited):
            return  # Loading may import all of torch, and new files alone do not alter an entry point.
        for id, loading in load(self._builder("head"), head).items():
            target = entry_points(head)[id].value
            if loading.outcome == "lacks a dependency":
                detail = f"Not checked: {target} needs another package ({loading.error}). Install it to check this."
                yield Incompatibility(id, self._not_checked, detail, ())
            elif (
                loading.outcome == "failed"
                and (before := self._base_loadings.get(id, Loading("loaded"))).outcome != "failed"
            ):
                severity = Severity.BROKEN if before.outcome == "loaded" else Severity.UNCHECKED
                detail = f"The entry point {target} does not load from head's wheel: {loading.error}."
                detail += f" On base it cannot be tried here ({before.error})." if before.error else ""
                yield Incompatibility(id, severity, detail, self._altering, loading.traceback)

    @cached_property
    def _base_loadings(self) -> dict[str, Loading]:
        return load(self._builder("base"), self._base) if self._base else {}
