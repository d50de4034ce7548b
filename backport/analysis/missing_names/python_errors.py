"""Words the errors that a pick's Python gets on the release, and finds the file in which the source branch differs."""

import re
from collections import Counter
from collections.abc import Iterator

from backport.analysis.missing_names.context import MissingName, NameContext, mentions
from backport_validators.python.definitions import Signature, definitions
from backport_validators.python.imports import absolute_name
from backport_validators.python.new_errors import Evidence, NewError, new_errors
from backport_validators.python.project_layout import PROJECT_FILES, Layout
from backport_validators.python.type_checker import CodeError, Fault, TypeChecker
from backport_validators.python.versions import features_added, oldest_python
from backport_validators.system.git import to_bytes
from backport_validators.system.git_trees import Change


def missing_in_python(context: NameContext, change: Change, checker: TypeChecker) -> Iterator[MissingName]:
    """`change` leads from the release to the result."""
    oldest, too_new = oldest_python(change.head), set()
    is_older = oldest and oldest != oldest_python(context.source)  # Otherwise the source branch has the same fault.
    for path, (line, minor, feature) in (
        features_added(change, Layout(change.head), oldest) if oldest and is_older else ()
    ):
        too_new.add((path, line))
        yield MissingName(path, f"uses {feature} of Python 3.{minor}", *_python_requirement(context, minor))

    def may_matter(error: CodeError) -> bool:
        """Every new import of a third-party package is an error, since ty sees no installed package."""
        return error.fault is not Fault.MODULE or any(_missing_import(context, error))

    for found in new_errors(checker, change, [context.source.commit], may_matter=may_matter):
        if found.evidence is not Evidence.NONE and found.error[:2] not in too_new:
            yield from _missing(context, found)


def _missing(context: NameContext, found: NewError) -> Iterator[MissingName]:
    user, _, fault, name, owner, message = error = found.error
    on_source = context.path_on_source(user)
    if found.evidence is Evidence.REMOVED:
        used = f"the old parameters of {owner}" if fault is Fault.CALL else name
        used = f"the old result of {name}" if fault is Fault.RESULT else used
        is_on_source = found.text in context.read([on_source])[on_source][0]
        yield MissingName(user, f"still uses {used}", "" if is_on_source else on_source, found.text, name, by_pick=True)
    elif fault is Fault.SYNTAX:
        minor = re.findall(r"Python 3\.(\d+)", message)[-1]
        yield MissingName(user, f"uses syntax of Python 3.{minor}", *_python_requirement(context, int(minor)))
    elif fault is Fault.NAME:
        yield MissingName(
            user, f"needs an import or definition of {name}", on_source, _binding(context, on_source, name), name
        )
    elif fault is Fault.CALL:
        need = f"the parameter {name}" if message.startswith("Argument") else "other parameters"
        yield MissingName(user, f"calls {owner.removesuffix('.__init__')} with {need}", *_callee(context, error), name)
    elif fault is Fault.RESULT:
        yield MissingName(user, f"expects another result from {name}", *_callee(context, error), name)
    elif fault in (Fault.MODULE, Fault.IMPORTED_NAME):
        yield from _missing_import(context, error)
    else:
        written = re.search(rf"(?:\w+\.)?{re.escape(name)}\b", found.text)
        homes = context.files_of(f"{owner}.{name}") or context.files_that_gained(name)
        yield MissingName(user, f"uses {written[0] if written else name}", homes[0] if homes else "", name, name)


def _missing_import(context: NameContext, error: CodeError) -> Iterator[MissingName]:
    package = context.path_on_source(error.path).rpartition("/")[0].replace("/", ".")
    written = error.owner or error.name
    module, name = absolute_name(written, package), error.name if error.owner else ""
    whole_files = context.files_of(f"{module}.{name}" if name else module)
    if homes := whole_files or context.files_of(module):
        what = f"{name} from {written}" if name and not whole_files else name or written
        yield MissingName(error.path, f"imports {what}", min(homes, key=len), "" if whole_files else name, error.name)


def _binding(context: NameContext, path: str, name: str) -> str:
    """Returns what to search the file's history for. That of a name which other functions use too says nothing."""
    on_source, in_result = (text.split("\n") for text in context.read([path])[path])
    lines = [line.strip() for line in Counter(on_source) - Counter(in_result) if mentions(line, name)]
    return lines[0] if lines and sum(mentions(line, name) for line in in_result) > 1 else name


def _callee(context: NameContext, error: CodeError) -> tuple[str, str]:
    """Returns the file that defines what is called, and a part of its signature that only one branch has."""
    callee = (error.owner or error.name).removesuffix(".__init__").rpartition(".")[2]
    paths = (path for path in context.source.grep([callee], "*.py") if path in context.status)
    for path, texts in context.read(paths).items():
        on_source, in_result = (definitions(to_bytes(text)) or {} for text in texts)
        for name, signature in on_source.items():
            if callee in name.removesuffix(".__init__").split(".")[-1:]:
                other = in_result.get(name, Signature())
                differing = signature.names ^ other.names or signature.required ^ other.required
                if error.fault is Fault.RESULT:
                    differing = frozenset({*signature.result} - {*other.result} or other.result)
                if differing := differing - {"*", "**"}:
                    return path, error.name if error.name in differing else min(differing)
    return "", ""


def _python_requirement(context: NameContext, minor: int) -> tuple[str, str]:
    """Returns the file and the text with which the source branch asks for that Python, if it does."""
    on_source = oldest_python(context.source) or 0
    files = [path for path in PROJECT_FILES if path in context.status]
    return (files[0], f">=3.{on_source}") if files and on_source >= minor else ("", "")
