"""Takes annotations out of code. They are no use of a type, since whoever has an object of it has had to make it."""

import re

from backport_validators.selection.scanning.lexer import DEFINITION, tokens

SIGNATURE = re.compile(r"def \w+(\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)[^:\n]*+):")
PARAMETER = re.compile(r"[(,]\s*(\w+)")
_DEFAULT = re.compile(r"=[^\n]*")
_LONG_DEFAULT = re.compile(r"=[^\n]*[(\[{]\n")
_TYPED_NAME = re.compile(r'\n([ \t]*+)((?:self\.)?\w++): ([\w.\[\], |"]+)(?= = )')
# These act on the annotations of plain functions and of methods.
_READERS = (
    *("fastapi", "typer", "get_type_hints", "inject", "beartype", "typeguard", "__annotations__"),
    *("validate_call", "dispatchmethod"),
)


class Annotations:
    """Removes the annotations of one module, whose `code` is that of a LexedSource."""

    def __init__(self, code: str, *, may_use_fixtures: bool) -> None:
        self.names: set[str] = set()  # those that were taken out
        self._are_read = any(reader in code for reader in _READERS)
        self._may_use_fixtures = may_use_fixtures

    def strip(self, code: str, *, in_signatures: bool) -> str:
        if self._are_read:
            return code
        code = _TYPED_NAME.sub(self._variable, code)
        return SIGNATURE.sub(self._signature, code) if in_signatures else code

    def _signature(self, signature: re.Match[str]) -> str:
        text = signature[1]
        if (":" not in text and ">" not in text) or "Annotated" in text or _LONG_DEFAULT.search(text):
            return text
        # A parameter may be a fixture that is imported.
        parameters = PARAMETER.findall(text) if self._may_use_fixtures else []
        return " ".join([*_DEFAULT.findall(text), *parameters, *self._dotted(text), ""])

    def _variable(self, typed: re.Match[str]) -> str:
        """Drops a variable's annotation. A class's field keeps it, since a library may build the field from it."""
        indentation, name, annotation = typed.groups()
        code, start = typed.string, typed.start()
        is_parameter = code.count("(", 0, start) != code.count(")", 0, start)
        if is_parameter or (indentation and "." not in name and _lies_in_class(code, start, len(indentation))):
            return typed[0]
        return " ".join([f"\n{indentation}{name}", *self._dotted(annotation)])

    def _dotted(self, annotations: str) -> list[str]:
        """Notes the annotations' names, and returns the dotted ones, which stay: if gone, they fail on import."""
        names = tokens(annotations)
        self.names.update(names)
        return [name for name in names if "." in name]


def _lies_in_class(code: str, position: int, depth: int) -> bool:
    """Tells whether the nearest definition above that is indented less is a class."""
    above = DEFINITION.finditer(code, 0, position)
    keywords = [match[1] for match in above if len(match[0]) - len(match[0].lstrip()) < depth]
    return keywords[-1:] == ["class"]
