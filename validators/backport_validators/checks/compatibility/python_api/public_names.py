"""Finds the names by which a release's users know a function, a class or a constant."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import griffe

from backport_validators.checks.compatibility.python_api.modules import UNRESOLVED, Member, Modules
from backport_validators.system.git import to_text

Place = tuple[str, str]  # a module, and a name in it
_DOCS = ("*.md", "*.mdx", "*.rst")
_NOT_FOR_USERS = re.compile(
    r"change|history|news|release|announce|contribut|design|develop|internal|agents|claude|^\.|(?:^|/)tests?/", re.I
)
_DISTINCTIVE = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]")


class PublicNames:
    """Answers for the things called `names` on base. `listed` is the setting `public`."""

    def __init__(self, modules: Modules, names: Collection[str], listed: Sequence[str]) -> None:
        self._modules = modules
        self._listed = listed
        tree = modules.layout.tree
        pages = (path for path in tree.grep(names, *_DOCS) if not _NOT_FOR_USERS.search(path))
        self._docs = "\n".join(map(to_text, tree.read(pages).values()))
        whole = tree.read(tree.grep(["automodule", ":::"], *_DOCS, whole_words=False)).values()
        self._documented_modules = set(re.findall(r"(?:automodule::|:::) +([\w.]+)", to_text(b"\n".join(whole))))
        exporting = {*tree.grep(["__all__"], "*.py"), *tree.named("__init__.py")}
        wildcards = tree.grep(["import *"], "*__init__.py", whole_words=False)
        exporters = exporting.intersection([*tree.grep(names, "*.py"), *wildcards], modules.names)
        self._exports: dict[str, list[Place]] = {}  # by the dotted name of each thing that they lead to
        for module in filter(None, (modules.module(modules.names[path]) for path in exporters)):
            for name, member in list(module.members.items()):
                if isinstance(member, griffe.Alias) and member.target_path.rpartition(".")[2] in names:
                    for path in self._way_of(member):
                        self._exports.setdefault(path, []).append((module.path, name))

    def of(self, place: Place) -> list[Place]:
        """Returns the public places that lead to this one, the shortest first."""
        places = {place, *self._exports.get(".".join(place), ())}
        public = [each for each in places if self._is_public(*each)]
        if not (public or self._listed) and self._is_named_in_docs(*place):
            return [place]
        return sorted(public, key=lambda each: (each[0].count("."), each))

    def _way_of(self, member: Member) -> Iterator[str]:
        seen = set()
        with suppress(*UNRESOLVED):
            while isinstance(member, griffe.Alias) and member.target_path not in seen:
                seen.add(member.target_path)
                yield member.target_path
                module, _, name = member.target_path.rpartition(".")
                member = self._modules.member(module, name) or member

    def _is_public(self, module_name: str, name: str) -> bool:
        module, member = self._modules.module(module_name), self._modules.member(module_name, name)
        if not (module and member):
            return False
        dotted, exported = f"{module_name}.{name}", name in (module.exports or ())
        is_offered = exported or _is_offered(module, member)
        if self._listed:
            inside = (dotted.removeprefix(entry) for entry in self._listed if f"{dotted}.".startswith(f"{entry}."))
            return any(not rest or (is_offered and "._" not in rest) for rest in inside)
        if re.search(
            rf"\b{re.escape(dotted)}\b|from {re.escape(module_name)} import (?:.*|\([^)]*)\b{name}\b", self._docs
        ):
            return not name.startswith("_")
        if "._" in f".{module_name}" or module.exports is not None:
            return exported and "._" not in f".{module_name}"
        return is_offered and (module.is_init_module or module_name in self._documented_modules)

    def _is_named_in_docs(self, module: str, name: str) -> bool:
        """Whether the docs give its name as code, without the module. That says something only of a long name."""
        member = self._modules.member(module, name)
        if not member or member.is_alias or "._" in f".{module}.{name}" or not _DISTINCTIVE.search(name):
            return False
        return re.search(rf"(?:`~?|\[\[autodoc\]\] +|auto\w+:: +)(?:[\w.]+\.)?{name}\b", self._docs) is not None


def _is_offered(module: griffe.Module, member: Member) -> bool:
    """Whether the module seems to have it for others: not a logger, and not what it imports for its own use."""
    if member.name.startswith("_"):
        return False
    if isinstance(member, griffe.Alias):
        return module.is_init_module and member.target_path.partition(".")[0] in module.modules_collection
    return not (isinstance(member, griffe.Attribute) and re.search(r"(?i)logger\(|TypeVar\(", str(member.value)))
