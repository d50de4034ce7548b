"""Tells from the words alone whether a pick's Python may lack something. Most picks then need no type checker."""

import keyword
import re
from collections import Counter
from collections.abc import Sequence

from backport.analysis.missing_names.context import WORD, NameContext, PickedFile
from backport_validators.python.project_layout import PROJECT_FILES
from backport_validators.python.versions import oldest_python

_NOT_CODE = re.compile(r'''"""(?s:.*?)"""|(?<!f)"[^"\n]*"|(?<!f)'[^'\n]*'|#.*''')
_BINDING = re.compile(r"^\s*(?:(?:async )?(?:def|class|for)|import|from) .*| as \w+|^[\w\s,*]*(?:=(?!=)|[:,])")
_SIGNATURE = re.compile(r"\bdef (\w+)\(([^)]*)")


def may_lack_something(context: NameContext, files: Sequence[PickedFile]) -> bool:
    oldest = oldest_python(context.result) if context.status.keys() & PROJECT_FILES else None
    if oldest and oldest < (oldest_python(context.source) or 0):
        return True
    texts = context.read(path for file in files for path in context.imported_by(file))
    for file in files:
        used = set(WORD.findall(_NOT_CODE.sub("", "\n".join(file.added)))).difference(keyword.kwlist, ("self", "cls"))
        only_on_source = Counter(file.on_source.split("\n")) - Counter(file.lines)
        if used.intersection(
            WORD.findall(" ".join(text for line in only_on_source for text in _BINDING.findall(line)))
        ):
            return True
        for path, module in context.imported_by(file).items():
            on_source, in_result = texts[path]
            signatures = set(_SIGNATURE.findall(on_source)) - set(_SIGNATURE.findall(in_result))
            gained = used.intersection(WORD.findall(on_source)).difference(WORD.findall(in_result))
            is_missing = context.status[path] == "A" and module.rpartition(".")[2] in used
            if gained or is_missing or used.intersection(name for name, _ in signatures):
                return True
    return False
