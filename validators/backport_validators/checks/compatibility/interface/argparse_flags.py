"""Finds the subcommands and flags that a module declares with argparse, optparse or pytest's `addoption`."""

import ast
from collections.abc import Iterator

from backport_validators.checks.compatibility.interface.declarations import Command, Declaration
from backport_validators.checks.compatibility.interface.modules import Module, argument, called, last_name
from backport_validators.checks.compatibility.interface.values import choices_of, constant, literal, texts, value_of

_ADDERS = ("add_argument", "add_option", "addoption", "_addoption")
_GROUPS = ("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_option_group", "getgroup")
_IMPLIED_DEFAULTS = {"store_true": False, "store_false": True}


def argparse_flags(module: Module) -> Iterator[Declaration]:
    set_defaults = {
        (_command(module, call.func), keyword.arg): keyword.value
        for call in module.calls
        if called(call) == "set_defaults"
        for keyword in call.keywords
    }
    for call in module.calls:
        if called(call) == "add_parser":
            names = texts(module, argument(call, "name", 0), argument(call, "aliases"))
            yield Declaration(tuple(names), module.path, _command(module, call.func))
        if called(call) == "add_parser" or called(call).endswith("Parser"):
            yield Declaration(("",), module.path, _command(module, call))
        elif called(call) in _ADDERS:
            flag = _flag(module, call)
            longest = max(flag.names, key=len, default="").removeprefix("--no-").strip("-<>").replace("-", "_")
            default = set_defaults.get((flag.command, literal(module, argument(call, "dest")) or longest))  # type: ignore[arg-type]
            yield flag._replace(default=value_of(module, default)) if default else flag


def _flag(module: Module, call: ast.Call) -> Declaration:
    names, action = texts(module, *call.args), argument(call, "action")
    required = literal(module, argument(call, "required")) is True
    if names and not names[0].startswith("-"):
        count = argument(call, "nargs")
        names, required = [f"<{names[0]}>"], count is None or literal(module, count) not in ("?", "*", "...", None)
    if action and last_name(action) == "BooleanOptionalAction":
        names += [f"--no-{name[2:]}" for name in names if name.startswith("--")]
    flag = Declaration(tuple(names), module.path, _command(module, call.func), required=required)
    if not any(keyword.arg is None for keyword in call.keywords):  # `**options` may hold both.
        implied = constant(_IMPLIED_DEFAULTS.get(str(literal(module, action))))
        flag = flag._replace(default=implied, choices=frozenset())
    if default := argument(call, "default"):
        flag = flag._replace(default=value_of(module, default))
    if choices := argument(call, "choices"):
        flag = flag._replace(choices=choices_of(module, choices))
    return flag


def _command(module: Module, node: ast.AST, steps: int = 12) -> Command:
    """Returns the command of a parser or a group, or of one of their methods."""
    module, node = module.follow(node.value if isinstance(node, ast.Attribute) else node)
    if not isinstance(node, ast.Call) or not steps:
        return Command(module.path, module.place(node), is_shared=True)
    if called(node) in _GROUPS:
        return _command(module, node.func, steps - 1)
    if called(node) == "add_parser":
        parent, names = _command(module, node.func, steps - 1), texts(module, argument(node, "name", 0))
        words = " ".join([*parent.words.split(), *names])
        return Command(module.path, parent.place if names else module.place(node), words)
    is_parent = literal(module, argument(node, "add_help")) is False
    return Command(module.path, module.place(node), is_shared=is_parent or not called(node).endswith("Parser"))
