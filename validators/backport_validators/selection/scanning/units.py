"""Defines the unit of change and of use: a top-level statement, a method, an imported name or an entry of a table."""

from enum import IntEnum

from msgspec import Struct

EVERY_NAME = "*"
MODULE_GETATTR = "__getattr__"
SUBCLASSES = "__subclasses__"
LISTING = "<lists>"  # among the words of a unit that lists a folder


class UnitKind(IntEnum):
    FUNCTION = 0
    FIXTURE = 1
    METHOD = 2  # named `Class.method`
    CLASS = 3  # without its methods
    REGISTRY = 4  # a class that hears of each subclass
    OBJECT = 5  # a value made on the spot, and so known by no other name
    VALUE = 6
    IMPORT = 7
    LAZY_IMPORT = 8  # one that runs when the name is first asked for, or only for a type checker
    ALTERATION = 9  # a statement whose whole effect is on what it stores in
    EFFECT = 10  # one whose effect cannot be told, or one that pytest applies unasked
    DOCTESTS = 11
    UNREADABLE = 12  # a whole module that does not parse
    DATA = 13  # a whole file that is not Python


FUNCTION_KINDS = frozenset({UnitKind.FUNCTION, UnitKind.FIXTURE, UnitKind.METHOD})
CLASS_KINDS = frozenset({UnitKind.CLASS, UnitKind.REGISTRY})
DEFINITION_KINDS = FUNCTION_KINDS | CLASS_KINDS
VALUE_KINDS = frozenset({UnitKind.OBJECT, UnitKind.VALUE})
IMPORT_KINDS = frozenset({UnitKind.IMPORT, UnitKind.LAZY_IMPORT})


class Unit(Struct, array_like=True, gc=False):
    """The lists hold dotted names. A name of the module itself has a colon before it, and a relative one its dots."""

    kind: UnitKind
    names: list[str]
    uses: list[str] = []
    loads: list[str] = []  # what it imports
    words: str = ""  # those of its strings, and the fixtures that it may ask for, each between spaces
    labels: str = ""  # likewise `.name` for each attribute that it reads, and `=text` for each short string
    keys: list[str] = []  # under which it puts something in a registry
    decorators: list[str] = []
    calls: list[str] = []  # on import, for a value; the bases, for a class
    stores: list[str] = []  # what it alters: on import, or when called if it is a definition
    inner_calls: list[str] = []  # those in a class's body outside its methods, or in a statement's conditions
    is_needed: bool = False  # It is an import, and the module uses it.
    is_certain: bool = False  # It is an import that runs whenever the module does.
    line: int = 0
    digest: str = ""  # only where two versions of a file are compared

    @property
    def owner(self) -> str:
        """The class of a method, or nothing."""
        return self.names[0].partition(".")[0] if self.kind is UnitKind.METHOD else ""
