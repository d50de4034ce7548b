"""Finds the HTTP routes that modules declare with FastAPI or Flask."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from backport_validators.checks.compatibility.interface.declarations import Declaration, Pair
from backport_validators.checks.compatibility.interface.modules import Definition, Function, Module, argument, called
from backport_validators.checks.compatibility.interface.values import texts

MOUNTS = ("include_router", "register_blueprint")
_METHODS = ("get", "post", "put", "patch", "delete", "head", "options", "websocket")
_ADDERS = ("route", "api_route", "add_api_route", "add_route", "add_url_rule")
_PARAMETER = re.compile(r"\{[^}]*\}|<[^>]*>")

Mounts = dict[ast.AST, list[tuple[Definition, list[str]]]]  # For each router: what includes it, and with what prefix.


def included_routers(module: Module) -> Iterator[tuple[Definition, ast.Call]]:
    return ((module.follow(call.args[0]), call) for call in module.calls if called(call) in MOUNTS and call.args)


def routes(modules: Iterable[Module], mounting: Iterable[Module]) -> Iterator[Declaration]:
    """Yields the routes of `modules`, with the prefixes that they get in the modules that are `mounting` them."""
    mounts: Mounts = {}
    for module in mounting:
        for router, call in included_routers(module):
            holder = module.follow(getattr(call.func, "value", call))
            mounts.setdefault(router.node, []).append((holder, _prefix(module, call)))
    for module in modules:
        for call in module.calls:
            is_decorator = called(call) in _METHODS and isinstance(module.parents[call], Function)
            if (is_decorator or called(call) in _ADDERS) and isinstance(call.func, ast.Attribute):
                yield _route(module, call, _prefixes(module.follow(call.func.value), mounts))


def route_pairs(base: Sequence[Declaration], head: Sequence[Declaration]) -> Iterator[Pair]:
    """A client does not see what a path's parameters are called."""
    after = {_PARAMETER.sub("{}", name): route for route in head for name in route.names}
    return ((name, route, after.get(_PARAMETER.sub("{}", name))) for route in base for name in route.names)


def _route(module: Module, call: ast.Call, prefixes: list[str]) -> Declaration:
    methods = [called(call)] if called(call) in _METHODS else texts(module, argument(call, "methods")) or ["get"]
    tails = texts(module, argument(call, "path", 0) or argument(call, "rule"))
    paths = [prefix + tail for prefix in prefixes for tail in tails if (prefix + tail).startswith("/")]
    return Declaration(tuple(f"{method.upper()} {path}" for method in methods for path in paths), module.path)


def _prefix(module: Module, node: ast.AST) -> list[str]:
    if not isinstance(node, ast.Call):
        return []
    return [text.rstrip("/") for text in texts(module, argument(node, "prefix"), argument(node, "url_prefix"))]


def _prefixes(router: Definition, mounts: Mounts, steps: int = 6) -> list[str]:
    own = "".join(_prefix(*router))
    # Flask replaces a blueprint's own prefix with the one that it is registered with. FastAPI joins the two.
    replaces = called(router.node) == "Blueprint"
    found = [
        outer + "".join(given) + ("" if given and replaces else own)
        for holder, given in (mounts.get(router.node, ()) if steps else ())
        for outer in _prefixes(holder, mounts, steps - 1)
    ]
    return found or [own]
