"""Finds the names in code, and those that the release spells in another way."""

import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from functools import lru_cache

from backport.resolving.base.three_way import FileVersions, split_lines

C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".cuh")
_BRACED = (*C_SUFFIXES, ".java", ".go", ".rs", ".js", ".ts", ".cs", ".kt", ".swift", ".proto")
_HASH_COMMENTED = (".py", ".pyi", ".pyx")
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_BRACED_PROSE = re.compile(rf"/\*.*?\*/|//[^\n]*|{_STRING}", re.DOTALL)
PYTHON_PROSE = re.compile(rf"""\"\"\".*?\"\"\"|'''.*?'''|#[^\n]*|{_STRING}""", re.DOTALL)
_NAME = re.compile(r"\b[^\W\d]\w*")
_MOST_RIVALS = 50


def has_known_syntax(path: str) -> bool:
    return path.endswith(_BRACED + _HASH_COMMENTED)


@lru_cache(maxsize=8)
def code_of(path: str, text: str) -> str:
    """Returns the text without its comments and strings."""
    return _prose(path).sub(" ", text) if has_known_syntax(path) else text


@lru_cache(maxsize=32)
def names_in(path: str, text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(code_of(path, text)))


def foreign_names(path: str, texts: FileVersions, result: str) -> frozenset[str]:
    """Returns the names in the result that main's file had before the pick, and the release's has not."""
    return (names_in(path, result) - names_in(path, texts.release)) & names_in(path, texts.base)


def find_renames(path: str, texts: FileVersions) -> dict[str, str]:
    """Maps names that the release lacks to its own spelling, learnt from lines that differ in nothing else."""
    if not has_known_syntax(path):
        return {}
    base, release = (code_of(path, text) for text in (texts.base, texts.release))
    known = names_in(path, texts.base)
    lacking = known - names_in(path, texts.release)
    old, new = ({line.strip() for line in split_lines(text) if "import " not in line} for text in (base, release))
    by_shape = defaultdict(list)  # The names in the release's lines, by what is left of a line without them.
    for line in new - old:
        by_shape[_NAME.sub("_", line)].append(_NAME.findall(line))
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for line in old - new:
        ours, rivals = _NAME.findall(line), by_shape[_NAME.sub("_", line)]
        if set(ours) <= lacking or len(rivals) > _MOST_RIVALS:
            continue
        pairings = ({(a, b) for a, b in zip(ours, theirs, strict=True) if a != b} for theirs in rivals)
        fitting = [pairs for pairs in pairings if all(a in lacking and b not in known for a, b in pairs)]
        for name, other in max(fitting, key=_resemblance, default=()):
            votes[name][other] += 1
    agreed = {name: others.most_common()[0] for name, others in votes.items() if len(others) == 1}
    # A single line may look alike by chance, so then the two names must be alike too.
    return {main: own for main, (own, lines) in agreed.items() if lines > 1 or _resemblance({(main, own)})[0] >= 0.5}


def _resemblance(pairs: set[tuple[str, str]]) -> tuple[float, list[tuple[str, str]]]:
    """Returns how alike the least alike pair of names is. The pairs follow, to break a tie."""
    return min((SequenceMatcher(None, *pair).ratio() for pair in pairs), default=0), sorted(pairs)


def rename(path: str, text: str, names: dict[str, str]) -> str:
    """Replaces names in the code, and leaves comments and strings as they are."""
    either = re.compile(f"{_prose(path).pattern}|{_NAME.pattern}", re.DOTALL)
    return either.sub(lambda found: names.get(found[0], found[0]), text)


def _prose(path: str) -> re.Pattern[str]:
    return _BRACED_PROSE if path.endswith(_BRACED) else PYTHON_PROSE
