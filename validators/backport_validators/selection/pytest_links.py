"""Finds the uses that no import shows: fixtures, plugins, settings and entry points."""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from posixpath import dirname

from backport_validators.python.project_layout import PROJECT_FILES, is_conftest
from backport_validators.selection.data_file_readers import DataFileReaders, word_of
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import AS_FILE, Link, Propagation
from backport_validators.selection.reverse_index import Use
from backport_validators.selection.scanning.outline import DJANGO_APPS, STARTING_PROCESSES
from backport_validators.selection.scanning.strings import tokens
from backport_validators.selection.scanning.units import EVERY_NAME, FUNCTION_KINDS, Unit, UnitKind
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
    """Knows what pytest loads and hands to tests by itself. `arguments` are pytest's, as one line."""

    def __init__(self, modules: ModuleGraph, arguments: str) -> None:
        self._modules = modules
        self._layout = layout = modules.layout
        named = [*_PLUGIN.findall(arguments), *self._listed_plugins()]
        named += [target for group, _, target, _ in self._entry_points if group == "pytest11"]
        # Each file that pytest loads by itself, with the folder whose tests it serves.
        self.scopes = {path: dirname(path) for path in modules.names if is_conftest(path)}
        self.scopes |= {path: "" for name in named for path in modules.files.get(name, ())}
        if EVERY_NAME in named:
            helpers = (path for path in modules.words.having("pytest") if not layout.is_test(path))
            self.scopes = dict.fromkeys(sorted(filter(layout.supports_tests, helpers)), "") | self.scopes
        # The modules and files that pytest's settings hand to a plugin.
        settings = (str(value) for key, value in layout.pytest_settings.items() if key not in _NOT_LOADED)
        self._configured = set(tokens(" ".join([*settings, *_SETTINGS_ARGUMENT.findall(arguments)])))
        self._readers = DataFileReaders(modules, self._test_code, self.scopes)
        self._serving: dict[str, list[str]] = {}
        self._entries: dict[str, list[tuple[str, str, str]]] = {}
        for group, name, target, attribute in self._entry_points:
            if group != "pytest11":
                for path in modules.files.get(target, ()):
                    self._entries.setdefault(path, []).append((group, name, attribute[1:].partition(".")[0]))

    def follow(self, propagation: Propagation, node: Node) -> None:
        if self._is_everywhere(propagation, node):
            propagation.add_everywhere(node)
        if node.name == AS_FILE:
            index, is_edited = propagation.uses, not propagation.links[node].cause
            propagation.follow(node, self._readers.by_name(index, node.path, is_edited=is_edited))
            readers = self._readers.by_computed_name(index, node.path, is_edited=is_edited)
            computing = partial(propagation.follow, node, readers)
            # Nothing records which data a test reads, so an edited file needs a test that names it, or all its readers.
            propagation.as_lookup(computing, only_if=not is_edited or self._modules.is_named_by_tests(node.path))
            return
        if node.name == ON_IMPORT and not self._layout.is_test(node.path):
            # This short cut may select every test before the module's many importers are parsed.
            link = Link("imports", node, propagation.links[node].distance + 1)
            for path in (path for path, imported in self._imported.items() if node.path in imported):
                propagation.add(Node(path, ON_IMPORT), link)
        if node.path in self.scopes and node.name.isidentifier():
            propagation.follow(node, self._fixture_users(propagation, node))
        for group, name in self._entries_of(node):
            if group.endswith("scripts"):
                propagation.follow(node, self._command_users(propagation, name))
                continue
            loaders = (use for use in propagation.uses.with_word(word_of(group), "loads") if "setup.py" not in use.path)
            propagation.follow(node, found := list(loaders))
            if not found:
                propagation.as_lookup(partial(propagation.add_everywhere, node))

    def _is_everywhere(self, propagation: Propagation, node: Node) -> bool:
        if node.name == AS_FILE:
            return not node.path.endswith(".py") and word_of(node.path) in self._configured
        is_setting = node.name.isupper() and DJANGO_APPS in propagation.effects.defined(node.path)
        return is_setting or not self._configured.isdisjoint(self._modules.names.get(node.path, ()))

    def _listed_plugins(self) -> Iterator[str]:
        """Yields the names in each `pytest_plugins`, and EVERY_NAME for one that is computed."""
        for path in sorted(self._modules.words.having("pytest_plugins")):
            for unit in self._modules.units(path):
                if unit.names == ["pytest_plugins"] or any(name.startswith(":pytest_plugins") for name in unit.stores):
                    yield from [*unit.words.split(), *([EVERY_NAME] if unit.stores else ())]

    def serving(self, folder: str) -> list[str]:
        """Returns the files that pytest loads by itself for the tests of a folder."""
        if folder not in self._serving:
            self._serving[folder] = [path for path, scope in self.scopes.items() if is_within(folder, scope)]
        return self._serving[folder]

    def _entries_of(self, node: Node) -> Iterator[tuple[str, str]]:
        for group, name, attribute in self._entries.get(node.path, ()):
            if not attribute or node.name in (attribute, ON_IMPORT):
                yield group, name

    def _fixture_users(self, propagation: Propagation, node: Node) -> Iterator[Use]:
        """Yields the code that may ask for the name as a fixture."""
        origins = propagation.effects.origins(node)
        fixtures = [unit for unit in origins if unit.kind is UnitKind.FIXTURE]
        # A name that is gone may have been a fixture, and so may one that a decorator or a call has made.
        is_gone = not origins and node.name not in propagation.effects.defined(node.path)
        is_decorated = any(unit.kind in FUNCTION_KINDS and unit.decorators for unit in origins)
        is_computed = any(unit.kind is UnitKind.VALUE and unit.calls for unit in origins)
        if not (fixtures or is_gone or is_decorated or is_computed):
            return
        names = sorted({node.name, *(name for unit in fixtures for name in unit.names)})
        scope = self.scopes[node.path]
        served = [path for path, is_test in self._test_code.items() if not is_test or is_within(path, scope)]
        words = self._modules.words
        able = set(served) & set().union(*map(words.having, [*names, "getfixturevalue", ">>>"]))
        asking = [use for name in (*names, EVERY_NAME) for use in propagation.uses.with_word(name, "asks for", able)]
        yield from asking
        # It may override the fixture of another plugin, whose own fixtures and hooks ask for it.
        overrides = _OF_PLUGINS.fullmatch(node.name) or (fixtures and not asking and not propagation.links[node].cause)
        if overrides or set(names).intersection(tokens(str(self._layout.pytest_settings.get("usefixtures", "")))):
            whole_file = Unit(UnitKind.DATA, [])
            yield from (Use(path, whole_file, "may be given") for path in served if self._test_code[path])

    def _command_users(self, propagation: Propagation, command: str) -> Iterator[Use]:
        words = self._modules.words
        starting = set().union(*map(words.having, STARTING_PROCESSES))
        able = [path for path in words.having(command) if path in starting or self._test_code.get(path)]
        for use in propagation.uses.with_word(word_of(command), "runs", able):
            if set(tokens(command)) <= set(use.unit.words.split()):
                yield use

    @cached_property
    def _imported(self) -> dict[str, set[str]]:
        """Maps each file that serves all tests, or those of a top folder, to the files that it is certain to import."""
        widest = (path for path, scope in self.scopes.items() if "/" not in scope)
        return {path: self._modules.imported_by(path, self._modules.certain_imports(path)) for path in widest}

    @cached_property
    def _test_code(self) -> dict[str, bool]:
        """Maps each file that may ask for a fixture to whether it is a test file."""
        layout, able = self._layout, self._modules.words.having("pytest").union(self.scopes)
        paths = (path for path in self._modules.names if path in able or layout.supports_tests(path))
        return {path: layout.is_test(path) for path in paths}

    @cached_property
    def _entry_points(self) -> list[tuple[str, str, str, str]]:
        """Lists the group, name, module and attribute of each entry point in the build files."""
        tree, found = self._layout.tree, []
        for content in tree.read(tree.named(*PROJECT_FILES)).values():
            group, is_group = "", False
            for match in _ENTRY_POINT.finditer(content.decode(errors="replace")):
                if not match["name"]:
                    group = match["table"] or match["key"]
                    is_group = bool(match["of_entries"]) or group == "pytest11" or "." in (match["key"] or "")
                elif is_group or (group and match["attribute"]):
                    found.append((group, match["name"], match["target"], match["attribute"] or ""))
        return found
