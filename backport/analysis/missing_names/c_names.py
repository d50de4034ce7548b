"""Finds functions, members and constants that a pick's C, C++ or CUDA uses, and only the source branch declares."""

import re
from collections.abc import Iterator, Sequence

from backport.analysis.missing_names.context import WORD, MissingName, NameContext, PickedFile

_NOT_CODE = re.compile(r"""/\*(?:.*?\*/|.*)|//[^\n]*|^\s*(?:\* |#\s*if)[^\n]*|"(?:\\.|[^"\\\n])*\"""", re.S | re.M)
_USE = re.compile(r"\b(\w+)\(|(?:\.|->|::)(\w+)|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b")
# Only names of several words count, since a single word may mean anything.
_COMPOUND = re.compile(r"[A-Za-z]\w*(?:_\w|[a-z][A-Z])\w*", re.ASCII)
_MOST_SUSPECTS = 300  # A pick that copies a library in has thousands, and git's search slows with each.


def undeclared_names(context: NameContext, files: list[PickedFile], suffixes: Sequence[str]) -> Iterator[MissingName]:
    """Yields the names that the result has nowhere but in the pick's own uses of them."""
    own = {line for file in files for line in file.added}
    users: dict[str, PickedFile] = {}
    for file in files:
        used = {"".join(groups) for groups in _USE.findall(_NOT_CODE.sub("", "\n".join(file.added)))}
        users |= dict.fromkeys(filter(_COMPOUND.fullmatch, used.difference(WORD.findall(file.without_added))), file)
    declared = {name for line in own for name in users.keys() & WORD.findall(line) if _declares(line, name)}
    suspects = sorted(users.keys() - declared)[:_MOST_SUSPECTS]
    in_result = context.grep(suspects, context.result, suffixes)
    unknown = [name for name in suspects if all(line in own for _, line in in_result[name])]
    for name, lines in context.grep(unknown, context.source, suffixes).items():
        if home := next((path for path, line in lines if _declares(line, name)), None):
            yield MissingName(context.path_in_result(users[name].path), f"uses {name}", home, name)


def _declares(line: str, name: str) -> bool:
    typed = rf"^\s*(?!return\b|else\b|case\b|goto\b)\w[\w\s:<>,*&]*[\s*&]{name}\s*[(;=\[,:{{]"
    return re.search(rf"#\s*define\s+{name}\b|\(\*{name}\)|^\s*{name}\s*(?:=|,|$)|^{name}\(|{typed}", line) is not None
