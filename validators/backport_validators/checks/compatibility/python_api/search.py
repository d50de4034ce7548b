"""Finds what a change does to the public Python API. It loads only the modules that can have to do with it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import griffe

from backport_evidence.verdicts.compatibility import Incompatibility, Severity
from backport_validators.checks.compatibility.python_api.breakages import Breakage, breakages
from backport_validators.checks.compatibility.python_api.modules import Member, Modules
from backport_validators.checks.compatibility.python_api.public_names import Place, PublicNames
from backport_validators.python.project_layout import Layout
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Change

_DEFINITION = re.compile(rb"^\s*(?:(?:async )?def [^_][^)]*|def __init__[^)]*|class \w+|__all__[^\])]*)", re.MULTILINE)
_MOST_DEPENDENTS = 40
_STEPS_TO_DEPENDENTS = 2


class ApiChanges:
    """A `Search` for changes to `base`. `listed` is the setting `public`, and `roots` the setting `source`."""

    def __init__(self, base: Layout, listed: Sequence[str], roots: Sequence[str]) -> None:
        self._base = Modules(base)
        self._listed = listed
        self._roots = roots

    def __call__(self, change: Change) -> Iterator[Incompatibility]:
        base, head = self._base, Modules(Layout(change.head, self._roots))
        for entry in self._listed:
            if entry not in base and not base.member(*entry.rpartition(".")[::2]):
                detail = f"`public` lists {entry}, which the release does not have. Give a module's or a class's name."
                yield Incompatibility(entry, Severity.UNCHECKED, detail, ())
        paths = [path for path in change.paths if path in base.names]
        changed = self._changed(head, paths)
        if changed:
            yield from self._public_changes(head, changed)
        for path, reason in (base.unreadable | head.unreadable).items():
            if path in paths:
                old, new = (
                    set(_DEFINITION.findall(b"".join(tree.read([path]).values())))
                    for tree in (change.base, change.head)
                )
                detail = f"Its API was not compared, because the Python that runs backport cannot read it: {reason}."
                yield Incompatibility(path, Severity.UNCHECKED if old - new else Severity.SKIPPED, detail, (path,))

    def _public_changes(self, head: Modules, changed: dict[Place, list[str]]) -> Iterator[Incompatibility]:
        public, seen = PublicNames(self._base, {name for _, name in changed}, self._listed), set()
        for place, cause in changed.items():
            for module, name in public.of(place):
                for found in self._breakages(head, (module, name)):
                    is_module_gone = module not in head
                    if (key := module if is_module_gone else found.definition) not in seen:
                        seen.add(key)
                        id = module if is_module_gone else f"{module}.{name}{found.suffix}"
                        yield Incompatibility(id, Severity.CHANGED, found.detail, tuple(cause))

    def _changed(self, head: Modules, paths: Sequence[str]) -> dict[Place, list[str]]:
        """Returns the things whose interface differs, public or not, each with the files that may be the cause."""
        changed: dict[Place, list[str]] = {}
        for path, place, old in self._members(paths):
            is_edited = _text(old) != _text(head.member(*place)) or _leaves_all(old, head.module(place[0]))
            if is_edited and any(self._breakages(head, place)):
                changed[place] = [path]
        # A class inherits from a private one, and a default is a constant from another module.
        fresh = dict(changed)
        for _ in range(_STEPS_TO_DEPENDENTS):
            members = ((self._base.member(*place), cause) for place, cause in fresh.items())
            causes = {old.name: cause for old, cause in members if isinstance(old, griffe.Class | griffe.Attribute)}
            fresh = {}
            for _, place, old in self._members(self._dependents(causes)):
                used = causes.keys() & _taken_over(_text(old)) if isinstance(old, griffe.Object) else set()
                if used and place not in changed and any(self._breakages(head, place)):
                    changed[place] = fresh[place] = [path for name in used for path in causes[name]]
        return changed

    def _dependents(self, names: Collection[str]) -> list[str]:
        tree = self._base.layout.tree
        texts = tree.read(path for path in tree.grep(names, "*.py") if path in self._base.names)
        return [path for path in texts if _taken_over(to_text(texts[path])).intersection(names)][:_MOST_DEPENDENTS]

    def _members(self, paths: Iterable[str]) -> Iterator[tuple[str, Place, Member]]:
        for path in paths:
            module = self._base.module(self._base.names[path])
            for name, member in list(module.members.items()) if module else ():
                if name.isidentifier() and not name.startswith("__"):
                    yield path, (self._base.names[path], name), member

    def _breakages(self, head: Modules, place: Place) -> Iterator[Breakage]:
        old, new, module = self._base.member(*place), head.member(*place), head.module(place[0])
        if old is None or (module and str(module.filepath) in head.unreadable):
            return
        if new is None and module and "__getattr__" in module.members and re.search(rf"\b{place[1]}\b", module.source):
            return  # It is served on request, as a deprecated name is.
        if new and _leaves_all(old, module):
            yield Breakage(old.path, "", "It is no longer in `__all__`.")
        yield from breakages(old, new)


def _leaves_all(old: Member, module: griffe.Module | None) -> bool:
    was_exported = isinstance(old.parent, griffe.Module) and old.name in (old.parent.exports or ())
    return was_exported and module is not None and module.exports is not None and old.name not in module.exports


def _taken_over(code: str) -> set[str]:
    """Returns the names of the base classes in some code, and of the constants that may be its defaults."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"\bclass \w+\([^)]*|= ?(?:\w+\.)*_?[A-Z][A-Z\d_]*\b", code))))


def _text(member: Member | None) -> str:
    if isinstance(member, griffe.Alias):
        return member.target_path
    return member.source if member else ""
