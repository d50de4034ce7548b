"""The uses that no import shows: fixtures, plugins, settings and entry points."""

import re
from collections.abc import Iterator
from functools import cached_property
from posixpath import basename, dirname

from backport_validators.python.project_layout import PROJECT_FILES
from backport_validators.selection.data_file_readers import DataFileReaders, word_of
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import AS_FILE, Propagation
from backport_validators.selection.reverse_index import Use
from backport_validators.selection.scanning.lexer import tokens
from backport_validators.selection.scanning.module_summary import EVERY_NAME
from backport_validators.selection.scanning.references import COMPUTED_PLUGINS, DJANGO_APPS
from backport_validators.selection.scanning.statements import StatementKind
from backport_validators.system.git_trees import is_within

# A group's heading or an entry, in TOML, in setup.cfg or in setup.py.
_ENTRY_POINT = re.compile(
    r"""^\[(?P<of_entries>[\w.]*(?:entry-points|plugins)\.["']?)?(?P<table>[\w.-]+)["']?\]"""
    r"""|(?P<key>[\w.]+)["']?[ \t]*(?:=[ \t]*$|[:=][ \t]*[\[{(])"""
    r"""|(?P<name>[\w.-]+)["']?[ \t]*=[ \t]*["']?(?P<target>[A-Za-z_][\w.]*)(?P<attribute>:[\w.]+)?(?=["'\s])""",
    re.MULTILINE,
)
_PLUGIN = re.compile(r"(?<!\S)-p ?([\w.]+)(?!\S)")
_SETTINGS_ARGUMENT = re.compile(r"(?<!\S)(?:--ds|-c|--config-file|--envfile)[= ](\S+)")
_NOT_LOADED = ("addopts", "filterwarnings", "markers", "norecursedirs", "python_files", "pythonpath", "testpaths")
_OF_PLUGINS = re.compile(
    r"app|base_url|event_loop\w*|(?:aiohttp|anyio|browser|celery|django|docker|httpserver|live_server|vcr)_\w+"
)


class PytestLinks:
    """`arguments` are pytest's, as one line."""

    def __init__(self, modules: ModuleGraph, arguments: str) -> None:
        self._modules = modules
        self._layout = modules.layout
        self.everywhere: Node | None = None  # something affected that any test may run
        named = [*_PLUGIN.findall(arguments), *(name for each in modules.mentions.values() for name in each.plugins)]
        named += [target for group, _, target, _ in self._entry_points if group == "pytest11"]
        # Each file that pytest loads by itself, with the folder whose tests it serves.
        self.scopes = {path: dirname(path) for path in modules.names if f"/{path}".endswith("/conftest.py")}
        self.scopes |= {path: "" for name in named for path in modules.files.get(name, ())}
        if COMPUTED_PLUGINS in named:
            layout = self._layout
            aids = (path for path, each in modules.mentions.items() if each.parameters and not layout.is_test(path))
            self.scopes = dict.fromkeys(filter(layout.supports_tests, aids), "") | self.scopes
        # The modules and files that pytest's settings hand to a plugin.
        settings = (str(value) for key, value in self._layout.pytest_settings.items() if key not in _NOT_LOADED)
        self._configured = set(tokens(" ".join([*settings, *_SETTINGS_ARGUMENT.findall(arguments)])))
        self._readers = DataFileReaders(modules, self._test_code, self.scopes)
        self._serving: dict[str, list[str]] = {}
        self._entries: dict[str, list[tuple[str, str, str]]] = {}
        for group, name, target, attribute in self._entry_points:
            for path in modules.files.get(target, ()) if group != "pytest11" else ():
                self._entries.setdefault(path, []).append((group, name, attribute[1:].partition(".")[0]))

    def users(self, spread: Propagation, node: Node) -> Iterator[Use]:
        if node.name == AS_FILE:
            yield from self._readers.of(spread, node.path)
            return
        if node.path in self.scopes and node.name.isidentifier():
            yield from self._askers(spread, node)
        for group, name in self._entries_of(node):
            if group.endswith("scripts"):
                yield from self._runners(spread, name)
            else:
                yield from spread.uses.with_word(word_of(group), "loads", self._loaders(group))

    def notice(self, spread: Propagation, node: Node) -> None:
        """As soon as a node is affected, since one that every test may run ends the search."""
        if not self.everywhere and self._is_everywhere(spread, node):
            self.everywhere = node

    def serving(self, folder: str) -> list[str]:
        """The files that pytest loads by itself for the tests of a folder."""
        if folder not in self._serving:
            self._serving[folder] = [path for path, scope in self.scopes.items() if is_within(folder, scope)]
        return self._serving[folder]

    def is_leaf(self, path: str) -> bool:
        """Whether it is a test file that no other file and no setting names."""
        if not self._layout.is_test(path) or path in self.scopes or path in self._entries:
            return False
        names = self._modules.names[path]
        return self._configured.isdisjoint(names) and all(self._modules.naming(name) <= {path} for name in names)

    def _is_everywhere(self, spread: Propagation, node: Node) -> bool:
        if node.name == AS_FILE:
            return not node.path.endswith(".py") and word_of(node.path) in self._configured
        return (
            not self._configured.isdisjoint(self._modules.names.get(node.path, ()))
            or (node.name.isupper() and DJANGO_APPS in spread.effects.defined(node.path))
            or any(not (group.endswith("scripts") or self._loaders(group)) for group, _ in self._entries_of(node))
        )

    def _entries_of(self, node: Node) -> Iterator[tuple[str, str]]:
        for group, name, attribute in self._entries.get(node.path, ()):
            if not attribute or node.name in (attribute, ON_IMPORT):
                yield group, name

    def _loaders(self, group: str) -> list[str]:
        return [each for each in self._modules.with_word(word_of(group)) if basename(each) != "setup.py"]

    def _askers(self, spread: Propagation, node: Node) -> Iterator[Use]:
        """A name that is gone may have been a fixture, and so may one that a call or a decorator has made."""
        origins = spread.effects.origins(node)
        fixtures = [each for each in origins if each.kind is StatementKind.FIXTURE]
        made = (
            each
            for each in origins
            if (each.kind < StatementKind.CLASS and each.decorators)
            or (each.kind is StatementKind.VALUE and each.calls)
        )
        if (origins or node.name in spread.effects.defined(node.path)) and not (fixtures or any(made)):
            return
        names = sorted({node.name, *(name for unit in fixtures for name in unit.names)})
        scope = self.scopes[node.path]
        served = [path for path, is_test in self._test_code.items() if not is_test or is_within(path, scope)]
        able = [path for path in served if self._may_ask(path, names)]
        asking = [use for name in (*names, EVERY_NAME) for use in spread.uses.with_word(name, "asks for", able)]
        yield from asking
        # It may override the fixture of another plugin, whose own fixtures and hooks ask for it.
        overrides = _OF_PLUGINS.fullmatch(node.name) or (fixtures and not asking and not spread.links[node].cause)
        if overrides or set(names).intersection(tokens(str(self._layout.pytest_settings.get("usefixtures", "")))):
            yield from (Use(path, None, "may be given") for path in served if self._test_code[path])

    def _may_ask(self, path: str, names: list[str]) -> bool:
        mentions = self._modules.mentions[path]
        words = mentions.parameters, mentions.words
        return mentions.parameters == EVERY_NAME or any(f" {name} " in each for name in names for each in words)

    def _runners(self, spread: Propagation, command: str) -> Iterator[Use]:
        mentions = self._modules.mentions
        naming = self._modules.with_word(word_of(command))
        able = [each for each in naming if mentions[each].starts_processes or self._test_code.get(each)]
        for use in spread.uses.with_word(word_of(command), "runs", able):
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
        for content in tree.read(tree.named(*PROJECT_FILES)).values():
            group, is_group = "", False
            for match in _ENTRY_POINT.finditer(content.decode(errors="replace")):
                if not match["name"]:
                    group = match["table"] or match["key"]
                    is_group = bool(match["of_entries"]) or group == "pytest11" or "." in (match["key"] or "")
                elif is_group or match["attribute"]:
                    found.append((group, match["name"], match["target"], match["attribute"] or ""))
        return found
