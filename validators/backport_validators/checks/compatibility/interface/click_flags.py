"""Finds the subcommands and flags that a module declares with click or typer."""

import ast
from collections.abc import Iterator

from backport_validators.checks.compatibility.interface.declarations import Command, Declaration
from backport_validators.checks.compatibility.interface.modules import Function, Module, argument, called, last_name
from backport_validators.checks.compatibility.interface.values import choices_of, constant, literal, texts, value_of

_COMMANDS = ("command", "group", "callback")


def click_flags(module: Module) -> Iterator[Declaration]:
    if b"click" not in module.source and b"typer" not in module.source and b".command(" not in module.source:
        return
    commands = {node: _command(module, node) for node in module.parents if isinstance(node, Function)}
    run = {
        module.follow(call.args[0]).node for call in module.calls if ast.unparse(call.func) == "typer.run" and call.args
    }
    for function, command in commands.items():
        if function in run:
            command = command._replace(is_shared=False)
        if command.is_shared:
            continue
        yield Declaration(("",), module.path, command)
        if command.words:
            yield Declaration((command.words,), module.path, Command(module.path, "", is_shared=True))
        if function in run or _is_typer(module, function):
            yield from _typer_flags(module, function, command)
    for call in module.calls:
        if called(call) in ("option", "argument") and call.args:
            holder = module.parents[call]
            shared = Command(module.path, module.place(call), is_shared=True)
            yield _click_flag(module, call, commands[holder] if isinstance(holder, Function) else shared)


def _decorator(function: Function) -> ast.expr | None:
    return next((node for node in function.decorator_list if (called(node) or last_name(node)) in _COMMANDS), None)


def _group(module: Module, function: Function) -> ast.AST | None:
    """Returns the definition of `app` in `@app.command()`."""
    decorator = _decorator(function)
    method = decorator.func if isinstance(decorator, ast.Call) else decorator
    is_method = isinstance(method, ast.Attribute) and not last_name(method.value).endswith("click")
    return module.follow(method.value).node if is_method and isinstance(method, ast.Attribute) else None


def _is_typer(module: Module, function: Function) -> bool:
    group = _group(module, function)
    return group is not None and (
        called(group) == "Typer" or (b"typer" in module.source and not isinstance(group, Function))
    )


def _command(module: Module, function: Function) -> Command:
    decorator, group = _decorator(function), _group(module, function)
    command = Command(module.path, f"{module.place(function)}.{function.name}".lstrip("."), is_shared=not decorator)
    if group is None or called(decorator or group) == "callback":
        return command
    if called(group) == "Typer" and group in module.parents:
        siblings = [node for node in module.parents if isinstance(node, Function) and _group(module, node) is group]
        if len(siblings) == 1:  # typer runs an only command without its name.
            return command
    given = texts(module, argument(decorator, "name", 0)) if isinstance(decorator, ast.Call) else []
    return command._replace(words=given[0] if given else function.name.lower().replace("_", "-"))


def _spellings(declared: list[str]) -> tuple[str, ...]:
    """Splits "--color/--no-color", and leaves out the name of the function's parameter."""
    return tuple(name for text in declared for name in map(str.strip, text.split("/")) if name.startswith("-"))


def _click_flag(module: Module, call: ast.Call, command: Command) -> Declaration:
    declared, default, kind = texts(module, *call.args), argument(call, "default"), argument(call, "type")
    names, required = _spellings(declared), literal(module, argument(call, "required"))
    if called(call) == "argument":
        names = tuple(f"<{name}>" for name in declared[:1])
        required = literal(module, argument(call, "nargs")) != -1 if required is None else required
    is_switch = literal(module, argument(call, "is_flag")) or any("/" in name for name in declared)
    value = value_of(module, default) if default else constant(False if is_switch else None)
    choices = choices_of(module, kind) if kind and called(module.follow(kind).node) == "Choice" else frozenset()
    return Declaration(names, module.path, command, value, choices, required is True and not default)


def _typer_flags(module: Module, function: Function, command: Command) -> Iterator[Declaration]:
    given = function.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    for parameter, default in zip([*given.args, *given.kwonlyargs], defaults, strict=True):
        annotation = module.follow(parameter.annotation).node if parameter.annotation else None
        if annotation is None or last_name(annotation) != "Context":
            yield _typer_flag(module, parameter, default, command)


def _typer_flag(module: Module, parameter: ast.arg, default: ast.expr | None, command: Command) -> Declaration:
    home, kind = module.follow(parameter.annotation or parameter)
    call: ast.Call | None = None
    declared = []
    match kind:
        case ast.Subscript(slice=ast.Tuple(elts=[inner, *_, ast.Call() as call])):
            kind, declared = inner, texts(home, *call.args)
    if (
        default
        and isinstance(given := module.follow(default).node, ast.Call)
        and called(given) in ("Option", "Argument")
    ):
        call, declared, default = given, texts(module, *given.args[1:]), argument(given, "default", 0)
    if default and literal(module, default) is ...:
        default = None
    has_default = bool(default or (call and argument(call, "default_factory")))
    name = parameter.arg.replace("_", "-")
    if called(call) == "Argument" if call else not has_default:
        names: tuple[str, ...] = (f"<{parameter.arg}>",)
    else:
        is_switch = isinstance(kind, ast.expr) and "bool" in map(last_name, ast.walk(kind))
        names = _spellings(declared or [f"--{name}/--no-{name}" if is_switch else f"--{name}"])
    value = value_of(module, default) if default else None
    choices = frozenset() if last_name(kind) in ("str", "int") else choices_of(home, kind)
    return Declaration(names, module.path, command, value, choices, not has_default)
