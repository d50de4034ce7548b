"""Reads the curl commands in a page or a script as a shell would split them. Nothing is run.

Only the text's own variables are known. Any other value becomes a gap, which `GAP` finds.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

GAP = re.compile(r"\0([^\0]*)\0")  # It holds what was written there, such as `$MODEL`.
_LONGEST_WORD = 2**20
# A page is mostly prose, so only what matters is looked for, where a command can begin.
_START = re.compile(
    r"(?:^[ \t]*(?:[$%] )?|[|;&(`])[ \t]*(?:(?:if|then|do|while|until|time|sudo|export|local|readonly|!) +)*"
    r"(?=(?:curl(?:\.exe)?|cat|echo)[ \t\\]|[A-Za-z_]\w*=)",
    re.MULTILINE,
)
_CONTINUATION = r"\\[ \t]*\n"
_SPACE = re.compile(rf"(?:[ \t\xa0]|{_CONTINUATION}|`#[^`\n]*`|#.*)*")
_PLAIN = re.compile(r"(?:[^\s'\"\\$`|;&()<>]|<[A-Za-z][\w .:/-]*>|&(?=\w+=))+")  # with `<host>`, and a query's `&`
_REDIRECTION = re.compile(r"[0-9&]?(<<<|<<-?|>>?&?|<(?![A-Za-z][\w .:/-]*>))[ \t]*")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]((?:[^{}]|\{[^{}]*\})*)|([^{}]*))\})")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass
class Command:
    line: int = 1
    words: list[str] = field(default_factory=list)
    stdin: str | None = None
    output_file: str | None = None
    is_whole: bool = True  # It is not if a quote or a here-document is never closed.


class ShellText:
    """`read_file` returns the text of a file that the commands name, or None."""

    def __init__(self, text: str, read_file: Callable[[str], str | None]) -> None:
        self._text = text.replace("\0", "")
        self._at = 0
        self._variables: dict[str, str] = {}
        self._written: dict[str, str] = {}
        self._read_file = read_file
        self._is_whole = True

    def curl_commands(self) -> Iterator[Command]:
        pipe: tuple[int, str] | None = None  # where the last command's `|` ends, and what goes through it
        for start in _START.finditer(self._text):
            self._at, self._is_whole = start.end(), True
            with suppress(RecursionError):
                command = self._command(in_array=self._text[: start.end()].rstrip().endswith("=("))
                if pipe and command.stdin is None and not self._text[pipe[0] : start.end()].strip(" \t\n\\"):
                    command.stdin = pipe[1]
                pipe = (self._at + 1, self._output(command)) if self._text.startswith("|", self._at) else None
                if command.words and command.words[0] in ("curl", "curl.exe"):
                    command.line, command.is_whole = self._text.count("\n", 0, start.end()) + 1, self._is_whole
                    yield command
                elif command.output_file:
                    self._written[command.output_file] = self._output(command)
                else:
                    self._assign(command.words)

    def file(self, path: str) -> str | None:
        """Returns a file's text, as the commands so far wrote it or else as `read_file` has it."""
        return self._written[path] if path in self._written else self._read_file(path)

    def _assign(self, words: list[str]) -> None:
        if all(re.match(r"\w+=", word) for word in words):
            for name, _, value in (word.partition("=") for word in words):
                self._variables[name] = _gap(f"${name}") if GAP.fullmatch(value) else value

    def _output(self, command: Command) -> str:
        """Returns what a command prints, if that can be told without running it."""
        match command.words:
            case ["cat"] if command.stdin is not None:
                return command.stdin
            case ["cat", path] if (text := self.file(path)) is not None:
                return text
            case ["echo", *words]:
                return " ".join(word for word in words if word != "-n")
        return _gap(f"$({GAP.sub('', command.words[0]) if command.words else ''} ...)")

    def _command(self, *, in_array: bool = False) -> Command:
        command, delimiter = Command(), None
        while True:
            self._take(_SPACE)
            if in_array and self._take("\n"):
                continue
            if self._take(r"[<>]\([^()\n]*\)"):  # A process stands in for a file.
                command.words.append(_gap("a process"))
                continue
            redirection = self._take(_REDIRECTION)
            began, word = self._at, self._word()
            if self._at == began:
                break
            if not redirection:
                command.words.append(word)
            elif redirection[1] in ("<<", "<<-"):
                delimiter = word, self._text[began : self._at] == word
            elif redirection[1].startswith("<"):
                command.stdin = word if redirection[1] == "<<<" else self.file(word)
            elif redirection[0].strip() == ">":
                command.output_file = word
        if delimiter:
            command.stdin = self._here_document(*delimiter)
        return command

    def _here_document(self, delimiter: str, expands: bool) -> str:
        pattern = rf"(?:{_CONTINUATION}|.)*+\n((?s:.*?))^[ \t]*{re.escape(delimiter)}(?=[ \t]*(?:$|\)))"
        found = re.compile(pattern, re.MULTILINE).match(self._text, self._at)
        if found is None:
            self._is_whole = False
            return ""
        if not self._text.startswith("|", self._at):
            self._at = found.end()
        return self._expanded(found[1]) if expands else found[1]

    def _word(self) -> str:
        parts = []
        while True:
            if found := self._take(_PLAIN) or self._take(r"'([^']*)'|\\([^\s])|\\( )(?![ \t]*\n)"):
                parts.append(found[found.lastindex or 0])
            elif found := self._take(r"(?s)\$'((?:[^'\\]|\\.)*)'"):
                parts.append(re.sub(r"(?s)\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), found[1]))
            elif self._take('"'):
                parts.append(self._quoted('"'))
                self._is_whole &= bool(self._take('"'))
            elif self._text.startswith("$", self._at):
                parts.append(self._expansion())
            elif self._take("'"):
                self._is_whole = False
            elif not self._take(rf"{_CONTINUATION}(?![\s-])"):
                return "".join(parts) if sum(map(len, parts)) <= _LONGEST_WORD else _gap("a very long value")

    def _quoted(self, quote: str) -> str:
        """Reads up to a double quote, or with no `quote` to the end."""
        parts = []
        while self._at < len(self._text) and self._text[self._at] != quote:
            if found := self._take(rf"\\\n()|\\([$`\\{quote}])|(\\|[^$\\{quote}]+)"):
                parts.append(found[found.lastindex or 0])
            else:
                parts.append(self._expansion())
        return "".join(parts)

    def _expansion(self) -> str:
        if self._take(r"\$\(\s*"):
            value = self._output(self._command()).rstrip("\n")
            while self._at < len(self._text) and not self._take(r"\s*\)"):
                self._at += 1
                value = self._output(self._command()) if self._text[self._at - 1] == "|" else _gap("$(...)")
                self._command()
            return value
        found = self._take(_VARIABLE)
        if found is None:
            self._at += 1
            return "$"
        name, default = found[1] or found[2], found[3]
        if default is not None and not self._variables.get(name):
            return self._expanded(default.strip('"'))
        return _gap(f"${name}") if found[4] else self._variables.get(name, _gap(f"${name}"))

    def _expanded(self, text: str) -> str:
        inner = ShellText(text, self.file)
        inner._variables = self._variables
        return inner._quoted("")

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        found = re.compile(pattern).match(self._text, self._at)
        if found:
            self._at = found.end()
        return found


def _gap(written: str) -> str:
    return f"\0{written}\0"
