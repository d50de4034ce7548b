"""Compares one function, class or constant on two commits, and words what old callers would notice."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import griffe

from backport_evidence.text import shorten
from backport_validators.checks.compatibility.python_api.modules import UNRESOLVED, Member, target_of

_Kind = griffe.BreakageKind
_DETAILS = {
    _Kind.PARAMETER_REMOVED: "The parameter is gone.",
    _Kind.PARAMETER_MOVED: "The parameter has moved, so a call that gives it by position sets another.",
    _Kind.PARAMETER_CHANGED_REQUIRED: "The parameter is now required.",
    _Kind.PARAMETER_ADDED_REQUIRED: "The parameter is new, and required.",
}
_INHERITED = {*dir(object), "__post_init__", "__del__", "__slots__"}  # Without its own, a class still works.
_RECORDS = {"BaseModel", "NamedTuple", "Struct"}  # Their fields are parameters, as those of a dataclass are.
_HAS_DEFAULT = re.compile(r"\bdefault(?:_factory)?=(?!\.\.\.)")
_MOST_BY_POSITION = 10  # Callers give any later parameter by its name.
_VERSION = re.compile(r"version", re.IGNORECASE)


class Breakage(NamedTuple):
    definition: str  # the dotted name of the thing on base, which tells when two public names mean the same
    suffix: str  # what follows the public name, such as ".total(tax)"
    detail: str


def breakages(old: Member, new: Member | None) -> Iterator[Breakage]:
    before, after = target_of(old), target_of(new) if new else None
    if new is None:
        yield Breakage(before.path if before else old.path, "", "It is gone.")
    elif before and after and not before.is_module:
        yield from _compare(before, after, "")


def _compare(old: griffe.Object, new: griffe.Object, suffix: str) -> Iterator[Breakage]:
    if isinstance(old, griffe.Function) and isinstance(new, griffe.Function):
        yield from _compare_functions(old, new, suffix.removesuffix(".__init__"))
    elif isinstance(old, griffe.Class) and isinstance(new, griffe.Class):
        yield from _compare_classes(old, new, suffix)
    elif isinstance(old, griffe.Attribute) and isinstance(new, griffe.Attribute):
        was, now = _literal(old.value, old), _literal(new.value, new)
        if was and now and was != now and not _VERSION.search(old.name):
            yield Breakage(old.path, suffix, f"Its value changed from {shorten(was)} to {shorten(now)}.")
    elif "property" in old.labels ^ new.labels and (old.is_function or new.is_function):
        yield Breakage(old.path, suffix, f"It is now a {'method' if new.is_function else 'property'}.")


def _compare_classes(old: griffe.Class, new: griffe.Class, suffix: str) -> Iterator[Breakage]:
    for each in old, new:
        griffe.DataclassesExtension().on_package(pkg=_holder(each))
    for base in sorted(_ancestors(old) - _ancestors(new)):
        if re.search(r"Error$|Exception$|Warning$", base):
            yield Breakage(f"{old.path}({base})", suffix, f"It is no longer a subclass of {base}.")
    if _RECORDS & _ancestors(old) & _ancestors(new) and "__init__" not in {*old.all_members, *new.all_members}:
        yield from _compare_fields(old, new, suffix)
    members = new.all_members
    for name, member in old.all_members.items():
        before = target_of(member)
        if (
            not before
            or member.is_private
            or _is_set_in_init(before)
            or (name.startswith("__") and before.is_attribute)
        ):
            continue
        if name not in members:
            if name not in _INHERITED and not (name.startswith("__") and not name.endswith("__")):
                yield Breakage(before.path, f"{suffix}.{name}", "It is gone.")
        elif (after := target_of(members[name])) and f".{name}" not in suffix and not _is_field(before, old):
            yield from _compare(before, after, f"{suffix}.{name}")


def _compare_fields(old: griffe.Class, new: griffe.Class, suffix: str) -> Iterator[Breakage]:
    before, after = _fields(old), _fields(new)
    details = {
        name: _DETAILS[_Kind.PARAMETER_CHANGED_REQUIRED if name in before else _Kind.PARAMETER_ADDED_REQUIRED]
        for name, is_required in after.items()
        if is_required and not before.get(name)
    }
    if "NamedTuple" in _ancestors(old) and before.keys() <= after.keys() and list(before) != list(after):
        yield Breakage(
            f"{old.path}()", suffix, f"Its fields are now {shorten(', '.join(after))}, so it unpacks otherwise."
        )
    else:
        yield from (Breakage(f"{old.path}({name})", f"{suffix}({name})", details[name]) for name in details)


def _fields(cls: griffe.Class) -> dict[str, bool]:
    """Returns whether each field is required."""
    fields = {}
    for name, member in cls.all_members.items():
        field = target_of(member)
        if isinstance(field, griffe.Attribute) and "instance-attribute" in field.labels and not name.startswith("_"):
            is_bare = field.value is None or re.match(r"(?:\w+\.)?[Ff]ield\((?:\.\.\.|\)|\w+=)", str(field.value))
            fields[name] = bool(is_bare) and not _HAS_DEFAULT.search(f"{field.annotation} {field.value}")
    return fields


def _compare_functions(old: griffe.Function, new: griffe.Function, suffix: str) -> Iterator[Breakage]:
    if "async" in old.labels ^ new.labels:
        yield Breakage(old.path, suffix, f"It is {'now' if 'async' in new.labels else 'no longer'} `async`.")
    for was, now in zip(_unnamed(old), _unnamed(new), strict=False):
        if was.kind is now.kind:
            now.name = was.name
    for function in old, new:
        for parameter in function.parameters:
            if parameter.default is not None:
                parameter.default = _literal(parameter.default, function) or str(parameter.default)
    found = list(griffe.find_breaking_changes(_holder(old), _holder(new)))
    # One parameter that comes or goes moves all that follow it.
    is_explained = any(each.kind in (_Kind.PARAMETER_REMOVED, _Kind.PARAMETER_ADDED_REQUIRED) for each in found)
    by_position = [parameter.name for parameter in old.parameters][:_MOST_BY_POSITION]
    for each in found:
        if each.kind is _Kind.PARAMETER_MOVED:
            moved = each.old_value.name
            if is_explained or moved.startswith("_") or moved not in by_position:
                continue
            is_explained = True
        if detail := _describe(each):
            name = (each.old_value or each.new_value).name
            yield Breakage(f"{old.path}({name})", f"{suffix}({name})", detail)


def _unnamed(function: griffe.Function) -> Iterator[griffe.Parameter]:
    """Yields the parameters whose names no caller writes."""
    kinds = griffe.ParameterKind
    for each in function.parameters:
        if each.name in ("self", "cls") or each.kind not in (kinds.positional_or_keyword, kinds.keyword_only):
            yield each


def _describe(found: griffe.Breakage) -> str:
    if found.kind is _Kind.PARAMETER_CHANGED_DEFAULT:
        return f"Its default changed from {shorten(found.old_value.default)} to {shorten(found.new_value.default)}."
    if found.kind is _Kind.PARAMETER_CHANGED_KIND:
        return f"It is now {found.new_value.kind.value}."
    if found.kind is _Kind.PARAMETER_REMOVED and found.old_value.name in ("self", "cls"):
        return ""
    return _DETAILS.get(found.kind, "")


def _holder(member: griffe.Object) -> griffe.Module:
    """Returns a module that holds only this, since griffe compares the public members of whole modules."""
    holder = griffe.Module("holder")
    holder.members["member"], member.public = member, True
    return holder


def _literal(value: str | griffe.Expr | None, place: griffe.Object, depth: int = 3) -> str | None:
    """Returns a value in one spelling if it is a literal, or a constant of the project that is one."""
    if isinstance(value, griffe.ExprName | griffe.ExprAttribute) and depth:
        with suppress(*UNRESOLVED):
            constant = target_of(place.modules_collection.get_member(value.canonical_path))
            if (
                isinstance(constant, griffe.Attribute)
                and constant.name.isupper()
                and constant.parent is constant.module
            ):
                return _literal(constant.value, constant, depth - 1)
    if isinstance(value, griffe.ExprCall) and str(value.function).lower().endswith("field"):
        keywords = {each.name: each.value for each in value.arguments if isinstance(each, griffe.ExprKeyword)}
        return _literal(keywords.get("default", next(iter(value.arguments), None)), place, depth)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        literal = ast.literal_eval(str(value))
        # A table that gains an entry breaks no promise.
        return None if value is None or isinstance(literal, dict | list | set | tuple) else repr(literal)
    return None


def _is_field(member: griffe.Object, cls: griffe.Class) -> bool:
    """Whether it is a dataclass's field, whose default is compared as the constructor's."""
    return member.is_attribute and "dataclass" in cls.labels and "instance-attribute" in member.labels


def _is_set_in_init(member: griffe.Object) -> bool:
    """Whether it is an undocumented attribute that only the constructor sets, which is mostly inner state."""
    init = member.parent.members.get("__init__") if member.parent else None
    if not (member.is_attribute and isinstance(init, griffe.Function)) or member.docstring:
        return False
    return (init.lineno or 0) <= (member.lineno or 0) <= (init.endlineno or 0)


def _ancestors(cls: griffe.Class) -> set[str]:
    with suppress(ValueError):
        return {str(base).rpartition(".")[2] for each in (cls, *cls.mro()) for base in each.bases} - {"Exception"}
    return set()
