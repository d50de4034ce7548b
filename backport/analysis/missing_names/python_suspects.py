"""Tells from the words alone whether a pick's Python may lack something. Most picks then need no type checker."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Sequence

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
    texts = context.read(path for file in files for path in context.imported_by(file))
    for file in files:
        code, modules = _code(file.added), context.imported_by(file)
        words = set(WORD.findall(code))
        taken = {"".join(groups) for groups in _MEMBER.findall(code)}
        taken |= words.intersection(name for _, names in file.imports for name in names)
        is_absent = (context.status[path] == "A" and modules[path].rpartition(".")[2] in words for path in modules)
        pairs = [(file.on_source, file.in_result), *(texts[path] for path in modules)]
        if any(is_absent) or any(_differs(*pair, taken, words, file) for pair in pairs) or _has_unbound_name(file):
            return True
    return False


def _differs(on_source: str, in_result: str, taken: set[str], words: set[str], file: PickedFile) -> bool:
    """Whether only the source's copy of a module defines one of `taken`, or has its `def` of one of `words`."""
    only_on_source = "\n".join(set(on_source.split("\n")).difference(in_result.split("\n")))
    before = file.without_added if in_result is file.in_result else in_result
    gained = {name for name in taken if name in only_on_source and not mentions(before, name)}
    return bool(words.intersection(_FUNCTION.findall(only_on_source)) or (gained and gained & _bound(only_on_source)))


def _has_unbound_name(file: PickedFile) -> bool:
    """Whether the pick uses a name that the source's lines bind, and neither its function nor the module does."""
    only_on_source = _bound("\n".join(Counter(file.on_source.split("\n")) - Counter(file.lines)))
    known = _ALWAYS_THERE.union(_GLOBAL.findall(f"\n{file.in_result}"), *(names for _, names in file.imports))
    own = set(file.added)
    for function in _FUNCTION_START.split(file.in_result) if only_on_source else ():
        used = set(_BARE_NAME.findall(_code(line for line in function.split("\n") if line in own))) - known
        if used & only_on_source and (used & only_on_source) - _bound(function):
            return True
    return False


def _code(lines: Iterable[str]) -> str:
    return _NOT_CODE.sub(lambda text: f'"{"".join(_FIELD.findall(text[0]))} ', "\n".join(lines))


def _bound(code: str) -> set[str]:
    return set(WORD.findall(" ".join(_BINDING.findall(code))))
