"""Outlines a module as its top-level statements: the names that each defines, and those that it uses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from msgspec import Struct

from backport_validators.python.imports import bindings
from backport_validators.selection.scanning import references, statements
from backport_validators.selection.scanning.annotations import PARAMETER, SIGNATURE, Annotations
from backport_validators.selection.scanning.lazy_imports import lazy_tables
from backport_validators.selection.scanning.lexer import LexedSource, tokens
from backport_validators.selection.scanning.statements import StatementKind, StatementShape

_ATTRIBUTE_BY_NAME = re.compile(r'\((?:(?<=attr\()|(?<=object\())\s*([\w.]+),\s*"(\d+)"')
_IMPORT_LINE = re.compile(r"\n[ \t]*+(?:from [\w.]+ )?import (?:\([^)]*\)|[^\n;]*)")
_FIELD = re.compile(r"\{([^{}]*)")
_STORE = re.compile(r"\n[ \t]++(\w++(?:\.[\w.]++|(?=\[)))(?:\[[^=\n]*\])? *+[-+|]?=(?!=)")
_GLOBAL = re.compile(r"global ([\w, ]+)")
_INTROSPECTION = frozenset({"globals", "eval", "exec"})
_READS_OWN_NAMES = re.compile(r"\be(?:val|xec)\(|globals\(\)(?!\[.*\] = )|modules\[__name__\](?! = )")
_COMPUTED_FIXTURE = re.compile(r'getfixturevalue\((?!\s*"\d+"\s*\))')
EVERY_NAME = "*"


class Unit(Struct, array_like=True, gc=False):
    """A statement, or one name of an import. The lists hold dotted names.

    A name of the module itself has a colon before it, and a relative one keeps its dots.
    """

    kind: StatementKind
    names: list[str]
    digest: str
    uses: list[str]
    loads: list[str]  # what it imports
    words: str = ""  # those of its strings, and the fixtures that it may ask for
    decorators: list[str] = []
    calls: list[str] = []  # on import, for a value; the bases, for a class
    stores: list[str] = []  # what it alters: on import, or when called if it is a definition
    inner_calls: list[str] = []  # those in the body of a class, outside its methods
    needed: bool = False  # It is an import, and the module uses it.


def outline(text: str) -> list[Unit]:
    source = LexedSource(text)
    if source.is_understood:
        return list(_UnitReader(source, text).units())
    used = [name.removesuffix(".*") for name in references.scan_python(text).modules]
    return [Unit(StatementKind.EFFECT, [], _digest([text]), used, used, references.spaced({*tokens(text), EVERY_NAME}))]


class _UnitReader:
    def __init__(self, source: LexedSource, text: str) -> None:
        self._source = source
        self._text = text
        self._shapes = list(statements.shapes(source, source.code.lstrip("\n")))
        self._computes_names = references.computes_names(text)
        self._may_use_fixtures = "test" in source.code or "fixture" in source.code
        self._annotations = Annotations(source.code, may_use_fixtures=self._may_use_fixtures)
        self._may_run_commands = self._may_use_fixtures or references.starts_processes(source.code)
        self._lists_folders = references.LISTS.search(source.code) is not None
        self._used: set[str] = set()
        self._meanings: dict[str, set[str]] = defaultdict(set)
        for shape in self._shapes:
            for name in shape.names:
                if shape.imported:
                    self._meanings[name].add(shape.imported[0])
                if not shape.imported or shape.conditions:
                    self._meanings[name].add(f":{name}")
        self._has_star = EVERY_NAME in self._meanings

    def units(self) -> Iterator[Unit]:
        shapes = self._shapes
        units = [self._import(shape, *shape.imported) if shape.imported else self._unit(shape) for shape in shapes]
        self._used |= self._annotations.names
        for unit, shape in zip(units, shapes, strict=True):
            unit.needed = bool(shape.imported) and unit.names[0] in self._used
        yield from units
        if any(statements.MODULE_GETATTR in unit.names for unit in units):
            yield from self._lazy_names(units)
        if ">>>" in self._text:
            examples = "\n".join(text for text in self._source.strings if ">>>" in text)
            used = [*_imported_by_text(examples), *self._resolved(tokens(examples))]
            yield Unit(StatementKind.DOCTESTS, [], "", used, used, f" {EVERY_NAME} ")

    def _lazy_names(self, units: list[Unit]) -> Iterator[Unit]:
        """Yields a unit for each name in `__getattr__`'s table. It uses its own entry, and the code that serves it."""
        tables = lazy_tables(self._source, self._shapes)
        others = [unit for index, unit in enumerate(units) if index not in tables]
        serving = [unit for unit in others if unit.kind not in statements.IMPORT_KINDS and unit.names != ["__all__"]]
        definitions = [unit for unit in serving if unit.kind in statements.DEFINITION_KINDS]
        foreign = {name for unit in definitions for name in unit.uses if name[0] != ":"} - {"."}
        digest = _digest([unit.digest for unit in serving])
        for name, homes in (entry for table in tables.values() for entry in table):
            yield Unit(StatementKind.VALUE, [name], _digest([digest, name, *homes]), [*homes, *foreign], homes)

    def _import(self, shape: StatementShape, bound: str, loaded: str) -> Unit:
        uses = [bound, *self._resolved(tokens(shape.conditions))] if shape.conditions else [bound]
        context = _digest([self._source.text(shape.context)]) if shape.context else ""
        return Unit(shape.kind, shape.names, f"{shape.names[0]} {loaded} {context}", uses, [loaded])

    def _unit(self, shape: StatementShape) -> Unit:
        code = f"{shape.conditions}\n{shape.code}"
        text = self._source.text(code)
        literals = set(self._source.literals(code))
        words = self._words(code, literals)
        if shape.names in (["__all__"], ["pytest_plugins"]):
            literals.clear()
        loads = references.named_modules(text.replace("\0", '"'), literals, self._computes_names)
        loads.update(name for text in literals if "import " in text for name in _imported_by_text(text))
        chains = self._chains(shape, code, literals)
        uses = set(loads)
        inner: dict[str, set[str]] = {}
        for name, bound, loaded in bindings(code) if "import " in code else ():
            inner.setdefault(name, set()).add(bound)
            loads.add(loaded)
            # What it imports for others or for the effect, it may need all of.
            is_local = shape.is_definition and "global" not in chains
            if not (is_local and any(chain.partition(".")[0] == name for chain in chains)):
                uses.add(loaded.removesuffix(".*"))
        resolved = self._resolved(chains, inner)
        uses.update(resolved)
        if references.SUBCLASSES in code:
            words.update(self._listed_subclasses(shape, chains))
        if _reads_own_names(shape, code, chains):
            uses.add(f":{EVERY_NAME}")
        if shape.is_definition:
            places = _STORE.findall(code.replace("): ", "):\n "))
            stores = self._resolved([*shape.stores, *places, *tokens(" ".join(_GLOBAL.findall(code)))], inner)
            stores += [name for name in resolved if statements.ALTERS.search(name)]
        else:
            stores = self._resolved(shape.stores, unknown=True)
        return Unit(
            shape.kind,
            shape.names,
            _digest([self._source.text(shape.context), text, *sorted(uses)]),
            list(uses),
            list(loads),
            references.spaced(words),
            self._resolved(shape.decorators, unknown=True) + self._resolved(set(shape.inner_decorators)),
            self._resolved(shape.calls),
            stores,
            self._resolved(set(shape.inner_calls)),
        )

    def _words(self, code: str, literals: set[str]) -> set[str]:
        words = references.words_of(literals, may_be_commands=self._may_run_commands)
        words.update([references.LISTING] if self._lists_folders and references.LISTS.search(code) else ())
        if self._may_use_fixtures:
            words.update(PARAMETER.findall(" ".join(SIGNATURE.findall(code))))
            words.update([EVERY_NAME] if _COMPUTED_FIXTURE.search(code) else ())
        return words

    def _listed_subclasses(self, shape: StatementShape, chains: set[str]) -> Iterator[str]:
        """Yields `Base.__subclasses__` for each class that is asked, or the bare word if the class cannot be told."""
        for chain in (name for name in chains if name.endswith(references.SUBCLASSES)):
            if chain == f"cls.{references.SUBCLASSES}" and shape.kind is StatementKind.CLASS:
                chain = f"{shape.names[0]}.{references.SUBCLASSES}"
            known = [".".join(name.lstrip(":").split(".")[-2:]) for name in self._resolved([chain])]
            yield from known or [references.SUBCLASSES]

    def _chains(self, shape: StatementShape, code: str, literals: set[str]) -> set[str]:
        """Returns the dotted names in a statement."""
        is_plain = shape.is_definition and not (shape.decorators and shape.kind in statements.FUNCTION_KINDS)
        code = self._annotations.strip(code, in_signatures=is_plain)
        if "attr(" in code or "object(" in code:
            code = _ATTRIBUTE_BY_NAME.sub(self._as_attribute, code)
        if "import " in code:
            code = _IMPORT_LINE.sub("", code)
        fields = (field for text in literals if "{" in text for field in _FIELD.findall(text))
        # A forward reference, or a name for getattr.
        quoted = tokens(" ".join(text for text in literals if text.isidentifier() or "[" in text or "|" in text))
        named = (word for word in quoted if word[0].isupper() or f":{word}" in self._meanings.get(word, ()))
        return {*tokens(" ".join([code, *fields])), *named}

    def _as_attribute(self, call: re.Match[str]) -> str:
        name = self._source.strings[int(call[2])]
        return f"({call[1]}.{name}" if name.isidentifier() else call[0]

    def _resolved(
        self, chains: Iterable[str], inner: dict[str, set[str]] | None = None, *, unknown: bool = False
    ) -> list[str]:
        found = []
        meanings, inner, keeps_others = self._meanings, inner or {}, unknown or self._has_star
        for chain in chains:
            root = chain.partition(".")[0] if "." in chain else chain
            if root in meanings or root in inner:
                self._used.add(root)
                found += [meaning + chain[len(root) :] for meaning in (*meanings.get(root, ()), *inner.get(root, ()))]
            elif keeps_others and (unknown or root.isidentifier()):
                found.append(f":{chain}")
        return found


def _reads_own_names(shape: StatementShape, code: str, chains: set[str]) -> bool:
    if not shape.is_definition and ("locals()" in code or "vars()" in code):
        return True
    return (not _INTROSPECTION.isdisjoint(chains) or "modules[__name__" in code) and bool(_READS_OWN_NAMES.search(code))


def _imported_by_text(text: str) -> list[str]:
    """Returns what the code in a string imports. It is taken to use all of that."""
    return [name.removesuffix(".*") for name in references.imported_in(text)]


def _digest(pieces: list[str]) -> str:
    return blake2b("\0".join(pieces).encode(), digest_size=8).hexdigest()
