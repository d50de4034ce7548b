"""The words in a statement's strings, by which it may know a file or a fixture."""

import re
from collections import Counter
from collections.abc import Iterable

from backport_validators.selection.scanning.lexer import tokens

_IN_FOLDER = re.compile(r"(?<![^\s/])(\w++)/(\w++\.[\w.]++)")
_SENTENCE = 4  # spaces


def words_of(literals: Iterable[str], *, may_be_commands: bool) -> set[str]:
    """With `folder/name.txt` for each file name that never comes without a folder."""
    text = " ".join(literals if may_be_commands else map(_without_references, literals))
    words = tokens(text)
    if "/" in text and (found := _IN_FOLDER.findall(text)):
        bare = Counter(words) - Counter(name for _, name in found)
        words += [f"{folder}/{name}" for folder, name in found if name not in bare]
    return set(words)


def _without_references(literal: str) -> str:
    """A message or an address that points the reader to a document does not open it."""
    if ".md" in literal and (literal.startswith(("https://", "http://")) or literal.count(" ") >= _SENTENCE):
        return literal.replace(".md", " ")
    return literal
