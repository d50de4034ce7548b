"""Finds the uses that no import shows: fixtures, plugins, settings and entry points."""

import re
from collections.abc import Iterator
from functools import cached_property
from posixpath import basename, dirname

from backport_validators.python.project_layout import PROJECT_FILES, is_conftest
from backport_validators.selection.data_file_readers import DataFileReaders, word_of
from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.module_graph import ModuleGraph
from backport_validators.selection.propagation import AS_FILE, Propagation
from backport_validators.selection.reverse_index import Use
from backport_validators.selection.scanning.lexer import tokens
from backport_validators.selection.scanning.module_summary import EVERY_NAME
from backport_validators.selection.scanning.references import COMPUTED_PLUGINS, DJANGO_APPS
from backport_validators.selection.scanning.statements import FUNCTION_KINDS, StatementKind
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
        self.everywhere: Node | None = None  # something affected that any test may run
        named = _PLUGIN.findall(arguments) + [name for found in modules.references.values() for name in found.plugins]
        named += [target for group, _, target, _ in self._entry_points if group == "pytest11"]
        # Each file that pytest loads by itself, with the folder whose tests it serves.
        self.scopes = {path: dirname(path) for path in modules.names if is_conftest(path)}
        self.scopes |= {path: "" for name in named for path in modules.files.get(name, ())}
        if COMPUTED_PLUGINS in named:
            files = modules.references
            helpers = (path for path in files if files[path].parameters and not layout.is_test(path))
            self.scopes = dict.fromkeys(filter(layout.supports_tests, helpers), "") | self.scopes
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

    def users(self, propagation: Propagation, node: Node) -> Iterator[Use]:
        if node.name == AS_FILE:
            yield from self._readers.of(propagation.uses, node.path, is_edited=not propagation.links[node].cause)
            return
        if node.path in self.scopes and node.name.isidentifier():
            yield from self._fixture_users(propagation, node)
        for group, name in self._entries_of(node):
            if group.endswith("scripts"):
                yield from self._command_users(propagation, name)
            else:
                yield from propagation.uses.with_word(word_of(group), "loads", self._loaders(group))

    def on_affected(self, propagation: Propagation, node: Node) -> None:
        """Notes at once whether every test may run the node, since such a node ends the search."""
        if self.everywhere:
            return
        if node.name == AS_FILE:
            is_everywhere = not node.path.endswith(".py") and word_of(node.path) in self._configured
        else:
            is_everywhere = (
                not self._configured.isdisjoint(self._modules.names.get(node.path, ()))
                or (node.name.isupper() and DJANGO_APPS in propagation.effects.defined(node.path))
                or any(not (group.endswith("scripts") or self._loaders(group)) for group, _ in self._entries_of(node))
            )
        self.everywhere = node if is_everywhere else None

    def serving(self, folder: str) -> list[str]:
        """Returns the files that pytest loads by itself for the tests of a folder."""
        if folder not in self._serving:
            self._serving[folder] = [path for path, scope in self.scopes.items() if is_within(folder, scope)]
        return self._serving[folder]

    def is_leaf(self, path: str) -> bool:
        """Tells whether this is a test file that no other file and no setting names."""
        if not self._layout.is_test(path) or path in self.scopes or path in self._entries:
            return False
        names = self._modules.names[path]
        return self._configured.isdisjoint(names) and all(self._modules.naming(name) <= {path} for name in names)

    def _entries_of(self, node: Node) -> Iterator[tuple[str, str]]:
        for group, name, attribute in self._entries.get(node.path, ()):
            if not attribute or node.name in (attribute, ON_IMPORT):
                yield group, name

    def _loaders(self, group: str) -> list[str]:
        return [path for path in self._modules.with_word(word_of(group)) if basename(path) != "setup.py"]

    def _fixture_users(self, propagation: Propagation, node: Node) -> Iterator[Use]:
        """Yields the code that may ask for the name as a fixture."""
        origins = propagation.effects.origins(node)
        fixtures = [unit for unit in origins if unit.kind is StatementKind.FIXTURE]
        # A name that is gone may have been a fixture, and so may one that a decorator or a call has made.
        is_gone = not origins and node.name not in propagation.effects.defined(node.path)
        is_decorated = any(unit.kind in FUNCTION_KINDS and unit.decorators for unit in origins)
        is_computed = any(unit.kind is StatementKind.VALUE and unit.calls for unit in origins)
        if not (fixtures or is_gone or is_decorated or is_computed):
            return
        names = sorted({node.name, *(name for unit in fixtures for name in unit.names)})
        scope = self.scopes[node.path]
        served = [path for path, is_test in self._test_code.items() if not is_test or is_within(path, scope)]
        able = [path for path in served if self._may_ask(path, names)]
        asking = [use for name in (*names, EVERY_NAME) for use in propagation.uses.with_word(name, "asks for", able)]
        yield from asking
        # It may override the fixture of another plugin, whose own fixtures and hooks ask for it.
        overrides = _OF_PLUGINS.fullmatch(node.name) or (fixtures and not asking and not propagation.links[node].cause)
        if overrides or set(names).intersection(tokens(str(self._layout.pytest_settings.get("usefixtures", "")))):
            yield from (Use(path, None, "may be given") for path in served if self._test_code[path])

    def _may_ask(self, path: str, names: list[str]) -> bool:
        references = self._modules.references[path]
        words = references.parameters, references.words
        return references.parameters == EVERY_NAME or any(f" {name} " in text for name in names for text in words)

    def _command_users(self, propagation: Propagation, command: str) -> Iterator[Use]:
        references = self._modules.references
        naming = self._modules.with_word(word_of(command))
        able = [path for path in naming if references[path].starts_processes or self._test_code.get(path)]
        for use in propagation.uses.with_word(word_of(command), "runs", able):
            if use.unit and set(tokens(command)) <= set(use.unit.words.split()):
                yield use

    @cached_property
    def _test_code(self) -> dict[str, bool]:
        """Maps each file that may ask for a fixture to whether it is a test file."""
        layout, found = self._layout, {}
        for path, references in self._modules.references.items():
            uses_pytest = "pytest" in references.modules or "pytest.fixture" in references.modules
            if path.endswith(".py") and (uses_pytest or path in self.scopes or layout.supports_tests(path)):
                found[path] = layout.is_test(path)
        return found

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
                elif is_group or match["attribute"]:
                    found.append((group, match["name"], match["target"], match["attribute"] or ""))
        return found
