"""The uses that no import shows: fixtures, plugins, entry points, and files that are known by their path."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from posixpath import basename, dirname, splitext

from backport_validators.layout import PROJECT_FILES, TEST_FOLDERS, folders_of
from backport_validators.reach.effects import ON_IMPORT, Node
from backport_validators.reach.lexing import tokens
from backport_validators.reach.modules import Modules
from backport_validators.reach.outline import EVERY_NAME
from backport_validators.reach.shapes import Kind
from backport_validators.reach.spread import AS_FILE, Spread
from backport_validators.reach.uses import Use
from backport_validators.trees import is_within

# A group's heading or an entry, in TOML, in setup.cfg or in setup.py.
_ENTRY_POINT = re.compile(
    r"""^\[(?P<of_entries>[\w.]*(?:entry-points|plugins)\.["']?)?(?P<table>[\w.-]+)["']?\]"""
    r"""|(?P<key>[\w.]+)["']?[ \t]*(?:=[ \t]*$|[:=][ \t]*[\[{(])"""
    r"""|(?P<name>[\w.-]+)["']?[ \t]*=[ \t]*["']?(?P<target>[A-Za-z_][\w.]*)(?P<attribute>:[\w.]+)?(?=["'\s])""",
    re.MULTILINE,
)
_OF_PLUGINS = re.compile(
    r"app|base_url|event_loop\w*|(?:aiohttp|anyio|browser|celery|django|docker|httpserver|live_server|vcr)_\w+"
)


class Suite:
    """`plugins` are the modules that pytest's arguments load."""

    def __init__(self, modules: Modules, plugins: Iterable[str]) -> None:
        self._modules = modules
        self._layout = modules.layout
        self.everywhere: Node | None = None  # something affected that any test may run
        named = [*plugins, *(name for each in modules.mentions.values() for name in each.plugins)]
        named += [target for group, _, target, _ in self._entry_points if group == "pytest11"]
        # Each file that pytest loads by itself, with the folder whose tests it serves.
        self.scopes = {path: dirname(path) for path in modules.names if basename(path) == "conftest.py"}
        self.scopes |= {path: "" for name in named for path in modules.files.get(name, ())}
        self._listed: set[tuple[str, str]] = set()
        self._entries: dict[str, list[tuple[str, str, str]]] = {}
        for group, name, target, attribute in self._entry_points:
            for path in modules.files.get(target, ()) if group != "pytest11" else ():
                self._entries.setdefault(path, []).append((group, name, attribute[1:].partition(".")[0]))

    def users(self, spread: Spread, node: Node) -> Iterator[Use]:
        if node.name == AS_FILE:
            yield from self._readers(spread, node.path)
            return
        if node.path in self.scopes and node.name.isidentifier():
            yield from self._askers(spread, node)
        for group, name, attribute in self._entries.get(node.path, ()):
            if attribute and node.name not in (attribute, ON_IMPORT):
                continue
            if group.endswith("scripts"):
                yield from self._runners(spread, name)
            elif loaders := [each for each in self._modules.with_word(_word(group)) if basename(each) != "setup.py"]:
                yield from spread.uses.with_word(_word(group), "loads", loaders)
            else:
                self.everywhere = self.everywhere or node

    def _askers(self, spread: Spread, node: Node) -> Iterator[Use]:
        """A name that is gone may have been a fixture, and so may one that a call or a decorator has made."""
        origins = spread.effects.origins(node)
        fixtures = [each for each in origins if each.kind is Kind.FIXTURE]
        made = (
            each
            for each in origins
            if (each.kind < Kind.CLASS and each.decorators) or (each.kind is Kind.VALUE and each.calls)
        )
        if (origins or node.name in spread.effects.defined(node.path)) and not (fixtures or any(made)):
            return
        names = sorted({node.name, *(name for unit in fixtures for name in unit.names)})
        scope = self.scopes[node.path]
        served = [path for path, is_test in self._test_code.items() if not is_test or is_within(path, scope)]
        asking = [use for name in (*names, EVERY_NAME) for use in spread.uses.with_word(name, "asks for", served)]
        yield from asking
        # It may override the fixture of another plugin, whose own fixtures and hooks ask for it.
        overrides = _OF_PLUGINS.fullmatch(node.name) or (fixtures and not asking and not spread.links[node].cause)
        if overrides or set(names).intersection(tokens(str(self._layout.pytest_settings.get("usefixtures", "")))):
            yield from (Use(path, None, "may be given") for path in served if self._test_code[path])

    def _readers(self, spread: Spread, path: str) -> Iterator[Use]:
        """Code that has the file's name, or that of a folder which it may list to find the file."""
        layout, modules = self._layout, self._modules
        if basename(path) != "__init__.py":
            yield from spread.uses.with_word(_word(path), "names")
        suffix = splitext(path)[1]
        if suffix == ".py" and (layout.top_package(path) or layout.is_test(path) or path in self.scopes):
            return
        for folder in takewhile(lambda each: self._holds_only_data(each, path), folders_of(path)):
            if (folder, suffix) in self._listed:
                return
            self._listed.add((folder, suffix))
            # A folder's name is a common word. Outside tests it takes a computed file name too, such as "*.yaml".
            computing = modules.with_word(suffix) if suffix not in ("", ".py") else []
            naming = [each for each in modules.with_word(_word(folder)) if each in self._test_code or each in computing]
            # Code that lies elsewhere has to name the folder above as well, and is found by that.
            above = dirname(folder) if self._holds_only_data(dirname(folder), path) else ""
            near = [each for each in naming if is_within(each, above)]
            yield from spread.uses.with_word(_word(folder), "names the folder of", near)

    def _holds_only_data(self, folder: str, path: str) -> bool:
        is_code = folder in self._layout.roots or (folder in self._layout.packages and folder != dirname(path))
        return not is_code and basename(folder) not in TEST_FOLDERS

    def _runners(self, spread: Spread, command: str) -> Iterator[Use]:
        mentions = self._modules.mentions
        naming = self._modules.with_word(_word(command))
        able = [each for each in naming if mentions[each].starts_processes or self._test_code.get(each)]
        for use in spread.uses.with_word(_word(command), "runs", able):
            if use.unit and set(tokens(command)) <= set(use.unit.words.split()):
                yield use

    @cached_property
    def _test_code(self) -> dict[str, bool]:
        """The files that may ask for a fixture, and whether each is a test file."""
        layout, found = self._layout, {}
        for path, mentions in self._modules.mentions.items():
            if path.endswith(".py") and (
                path in self.scopes
                or "pytest" in mentions.modules
                or "pytest.fixture" in mentions.modules
                or layout.supports_tests(path)
            ):
                found[path] = layout.is_test(path)
        return found

    @cached_property
    def _entry_points(self) -> list[tuple[str, str, str, str]]:
        """The group, name, module and attribute of each."""
        tree, found = self._layout.tree, []
        for content in tree.read(each for each in tree.files if basename(each) in PROJECT_FILES).values():
            group, is_group = "", False
            for match in _ENTRY_POINT.finditer(content.decode(errors="replace")):
                if not match["name"]:
                    group = match["table"] or match["key"]
                    is_group = bool(match["of_entries"]) or group == "pytest11" or "." in (match["key"] or "")
                elif is_group or match["attribute"]:
                    found.append((group, match["name"], match["target"], match["attribute"] or ""))
        return found


def _word(path: str) -> str:
    """What stands for a name among the words of a string: its last part, if it has spaces or hyphens."""
    return (tokens(basename(path)) or [path])[-1]
