"""Tells from the words alone whether a pick's Python may lack something. Most picks then need no type checker."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from backport.analysis.missing_names.context import WORD, NameContext, PickedFile, mentions
from backport_validators.python.project_layout import PROJECT_FILES
from backport_validators.python.versions import oldest_python

_NOT_CODE = re.compile(r'''"""(?s:.*?)"""|"[^"\n]*"|'[^'\n]*'|#.*''')
_FIELD = re.compile(r"\{[^}!:]*")  # of an f-string
_BARE_NAME = re.compile(r"""(?<![\w.])[A-Za-z_]\w*\b(?!=[^=]|")""")
_MEMBER = re.compile(r"\.(\w+)|(\w+)=(?!=)")  # an attribute, or a keyword
_BINDING = re.compile(
    r"^ *(?:(?:async )?def|class|import|from) .*| as \w+|\bfor .*? in |^[\w ,.*]*(?:=(?!=)|[:,])", re.M
)
_FUNCTION_START = re.compile(r"\n(?=def |async def |class |    (?:async )?def \w+\(\s*(?:self|cls)\b)")
_GLOBAL = re.compile(r"\n(?:def |async def |class |(?=\w+(?: =|:)))(\w+)")
_FUNCTION = re.compile(r"def (\w+)")
_ALWAYS_THERE = frozenset({*keyword.kwlist, *dir(builtins), "self", "cls"})


def may_lack_something(context: NameContext, files: Sequence[PickedFile]) -> bool:
    oldest = oldest_python(context.result) if context.status.keys() & PROJECT_FILES else None
    if oldest and oldest < (oldest_python(context.source) or 0):
        return True
    imported = [context.imported_by(file) for file in files]
    texts = context.read(path for modules in imported for path in modules)
    only_on_source = cache(lambda path: _lines_only_in(*texts[path]))  # Many files import the same modules.
    for file, modules in zip(files, imported, strict=True):
        code = _code(file.added)
        words = set(WORD.findall(code))
        taken = {"".join(groups) for groups in _MEMBER.findall(code)}
        taken |= words.intersection(name for _, names in file.imports for name in names)
        is_absent = (context.status[path] == "A" and modules[path].rpartition(".")[2] in words for path in modules)
        pairs = [(_lines_only_in(file.on_source, file.in_result), file.without_added)]
        pairs += [(only_on_source(path), texts[path][1]) for path in modules]
        if any(is_absent) or any(_differs(*pair, taken, words) for pair in pairs) or _has_unbound_name(file):
            return True
    return False


def _lines_only_in(text: str, other: str) -> str:
    return "" if text == other else "\n".join(set(text.split("\n")).difference(other.split("\n")))


def _differs(only_on_source: str, before: str, taken: set[str], words: set[str]) -> bool:
    """Whether a module's lines that only the source has define one of `taken`, or have a `def` of one of `words`."""
    gained = {name for name in taken if name in only_on_source and not mentions(before, name)}
    return bool(words.intersection(_FUNCTION.findall(only_on_source)) or (gained and gained & _bound(only_on_source)))


def _has_unbound_name(file: PickedFile) -> bool:
    """Whether the pick uses a name that the source's lines bind, and neither its function nor the module does."""
    if file.on_source == file.in_result:
        return False
    known = _ALWAYS_THERE.union(_GLOBAL.findall(f"\n{file.in_result}"), *(names for _, names in file.imports))
    only_on_source = _bound("\n".join(Counter(file.on_source.split("\n")) - Counter(file.lines))) - known
    own = set(file.added)
    for function in _FUNCTION_START.split(file.in_result) if only_on_source else ():
        lines = list(filter(own.__contains__, function.split("\n")))
        used = only_on_source.intersection(_BARE_NAME.findall(_code(lines))) if lines else None
        if used and used - _bound(function):
            return True
    return False


def _code(lines: Iterable[str]) -> str:
    return _NOT_CODE.sub(lambda text: f'"{"".join(_FIELD.findall(text[0]))} ', "\n".join(lines))


def _bound(code: str) -> set[str]:
    return set(WORD.findall(" ".join(_BINDING.findall(code))))
