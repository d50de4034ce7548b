"""Splits Python source into statements and strings, by pattern.

Parsing a large project takes ten times as long, and fails on syntax that is newer than our Python.
"""

import re
from collections.abc import Iterator
from functools import cache

_STRING_OR_COMMENT = re.compile(
    r'''("""(?:[^"\\]++|\\.|"(?!""))*+"""|"(?:[^"\\\n]++|\\.)*+"'''
    r"""|'''(?:[^'\\]++|\\.|'(?!''))*+'''|'(?:[^'\\\n]++|\\.)*+'|#[^\n]*+)""",
    re.DOTALL,
)
_DOCSTRING = re.compile(r':\n[ \t]+[rRuU]?"(\d+)"(?=\n(?![ \t]*[)\]}"]))')
_FIRST_STRING = re.compile(r'[rRuU]?"0"\n')
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum() and chr(byte) not in "_.")
_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
DEFINITION = re.compile(r"^[ \t]*(?:async[ \t]+)?(def|class)[ \t]+(\w+)", re.MULTILINE)
_CONTINUING = re.compile(r"[ \t]*(?:else|elif|except|finally)\b")


class LexedSource:
    """A module's `code` without comments or empty lines. Each string in it is its index in `strings`, in quotes."""

    def __init__(self, text: str) -> None:
        parts = _STRING_OR_COMMENT.split(plain(text))
        self.strings: list[str] = []
        for index in range(1, len(parts), 2):
            literal = parts[index]
            if literal[0] == "#":
                parts[index] = ""
            else:
                parts[index] = f'"{len(self.strings)}"'
                quotes = 3 if literal.startswith(('"""', "'''")) else 1
                self.strings.append(literal[quotes:-quotes])
        lines = "".join(parts).replace("\\\n", " ").replace("\f", "").split("\n")
        self.code = "\n".join(filter(None, map(str.rstrip, lines))) + "\n"
        self.docstrings = {*map(int, _DOCSTRING.findall(self.code)), *([0] if _FIRST_STRING.match(self.code) else [])}

    @property
    def is_understood(self) -> bool:
        has_stray_quotes = "'" in self.code or self.code.count('"') != 2 * len(self.strings)
        return not has_stray_quotes and self.code[0] not in " \t" and _is_balanced(self.code)

    def literals(self, code: str) -> list[str]:
        """Returns the strings in a piece of the code, without docstrings."""
        return [self.strings[index] for index in map(int, code.split('"')[1::2]) if index not in self.docstrings]

    def text(self, code: str) -> str:
        """Returns a piece of the code with its strings put back."""
        pieces = code.split('"')
        pieces[1::2] = [self.strings[int(index)] for index in pieces[1::2]]
        return "\0".join(pieces)


def plain(text: str) -> str:
    """Returns the text as Python reads it: with no byte order mark, and with plain line ends."""
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def tokens(text: str) -> list[str]:
    """Returns the runs of letters, digits, underscores and dots. A regular expression takes five times as long."""
    return text.encode(errors="backslashreplace").translate(_TO_SPACES).decode().split()


def statements(block: str) -> Iterator[str]:
    """Yields each statement with its decorators and all its clauses, without the indentation of its first line."""
    waiting = ""
    for clause in clauses(block):
        if waiting and not _CONTINUING.match(clause):
            yield waiting.lstrip()
            waiting = ""
        waiting += clause
    if waiting:
        yield waiting.lstrip()


def clauses(block: str) -> Iterator[str]:
    indentation = block[: len(block) - len(block.lstrip(" \t"))]
    waiting, start = "", 0
    for end in (*(match.end() for match in _line_starts(indentation).finditer(block)), len(block)):
        piece, start = block[start:end], end
        waiting += piece
        if waiting and _is_balanced(waiting) and not (waiting.lstrip()[0] == "@" and not DEFINITION.search(waiting)):
            yield waiting
            waiting = ""
    if waiting:
        yield waiting


def header_and_body(clause: str) -> tuple[str, str]:
    """Splits a clause into its header and its body, which is empty unless it has lines of its own."""
    end = clause.index("\n")
    while not _is_balanced(clause[:end]) and end + 1 < len(clause):
        end = clause.index("\n", end + 1)
    return clause[:end], clause[end + 1 :]


@cache
def _line_starts(indentation: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?={indentation}[^\s)\]}}])")


def _is_balanced(code: str) -> bool:
    count = code.count
    return count("(") == count(")") and count("[") == count("]") and count("{") == count("}")
