"""Rewrites a shell script so that a filter at the end of a pipe, as in `pytest | tee log`, hides no failure.

bash's `pipefail` would apply to every pipe, and fail `yes | head` and `failing-command | grep message` too. So each
pipe that ends in filters is followed by a test of PIPESTATUS, for the last command that is not a filter.
"""

import re
from collections.abc import Iterator

_FILTERS = {"cat", "cut", "head", "sed", "sort", "tail", "tee", "tr", "ts", "uniq", "go-junit-report", "xcpretty"}
_INVERTED = re.compile(r"-[A-Za-z]*v[A-Za-z]*|--invert-match")
_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\$\{[^}]*\}|`[^`]*`"
_TOKEN = re.compile(
    rf"""(?P<skip>\#.*|\\\n)
    |<<-?[ \t]*['"\\]?(?P<delimiter>\w+)['"]?
    |(?P<end>\|\||&&|[;&()\n])
    |(?P<pipe>\|\s*)
    |(?:{_SUBSTITUTION}|'[^']*'|"(?:{_SUBSTITUTION}|\\[\s\S]|[^"\\])*+"|\\.|[<>]&|>\||[^\s|&;()<]|<(?!<))+""",
    re.VERBOSE,
)
# 141 is SIGPIPE. Python fails in other ways at a closed pipe, so `head` reads on, though not without end.
_FUNCTIONS = (
    '_backport_status() { [ "${1:-0}" = 141 ] || return "${1:-0}"; }; '
    '_backport_head() { head "$@" && head -c 67108864 >/dev/null; }; '
)
_Command = list[re.Match[str]]  # its words


def with_pipe_status(script: str) -> str | None:
    """Returns the script for bash to run, or None if no pipe in it ends in a filter."""
    edits: list[tuple[int, int, str]] = []
    for commands in _pipes(script):
        filters = next(
            (place for place, words in enumerate(commands[:0:-1]) if not _is_filter(words)), len(commands) - 1
        )
        if filters and not any(word[0] == "!" for word in commands[0][:2]):
            edits += [(*words[0].span(), "_backport_head") for words in commands[-filters:] if words[0][0] == "head"]
            end = commands[-1][-1].end()
            edits.append((end, end, f' && _backport_status "${{PIPESTATUS[@]: -{filters + 1}:1}}"'))
    for start, end, text in reversed(edits):
        script = script[:start] + text + script[end:]
    return _FUNCTIONS + script if edits else None


def _is_filter(words: _Command) -> bool:
    name = words[0][0].rpartition("/")[2] if words else ""
    return name in _FILTERS or (name == "grep" and any(_INVERTED.fullmatch(word[0]) for word in words))


def _pipes(script: str) -> Iterator[list[_Command]]:
    """Yields the commands of each pipe. What is quoted or substituted is one word, and here-documents are left out."""
    commands: list[_Command] = [[]]
    position, depth, delimiter = 0, 0, ""
    while token := _TOKEN.search(script, position):
        position = token.end()
        if token["pipe"]:
            commands.append([])
        elif token["end"]:
            if token[0] != ")" or depth:  # Otherwise these were the patterns of a `case`.
                yield commands
            commands, depth = [[]], max(depth + (token[0] == "(") - (token[0] == ")"), 0)
        elif not token["skip"]:
            commands[-1].append(token)
            delimiter = token["delimiter"] or delimiter
        if delimiter and token[0] == "\n":
            last_line = re.compile(rf"^\t*{delimiter}$|\Z", re.MULTILINE).search(script, position)
            position, delimiter = last_line.end() if last_line else position, ""
    yield commands
