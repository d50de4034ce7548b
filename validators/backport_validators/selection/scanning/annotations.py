"""Takes annotations out of code. Whoever has an object of a type has had to make it, so they are no use of the type."""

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
    """Of one module, whose `code` is as in a Source."""

    def __init__(self, code: str, *, may_use_fixtures: bool) -> None:
        self.names: set[str] = set()  # those that were taken out
        self._are_read = any(each in code for each in _READERS)
        self._may_use_fixtures = may_use_fixtures

    def removed(self, code: str, *, in_signatures: bool) -> str:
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
        """A class's field keeps its type, since a library may build the field from it."""
        indentation, name, annotation = typed.groups()
        code, start = typed.string, typed.start()
        is_parameter = code.count("(", 0, start) != code.count(")", 0, start)
        if is_parameter or (indentation and "." not in name and _lies_in_class(code, start, len(indentation))):
            return typed[0]
        return " ".join([f"\n{indentation}{name}", *self._dotted(annotation)])

    def _dotted(self, annotations: str) -> list[str]:
        """These stay, since they fail on import if they are gone."""
        names = tokens(annotations)
        self.names.update(names)
        return [each for each in names if "." in each]


def _lies_in_class(code: str, position: int, depth: int) -> bool:
    """Whether the nearest definition above that is indented less is a class."""
    above = (each for each in DEFINITION.finditer(code, 0, position) if len(each[0]) - len(each[0].lstrip()) < depth)
    return [each[1] for each in above][-1:] == ["class"]
