"""Puts the chain of uses that leads from a test file to a change into words."""

from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.propagation import AS_FILE, Link, Propagation

_LONGEST = 4


def reason(propagation: Propagation, link: Link) -> str:
    """Returns the words that complete "The test file ..."."""
    steps: list[tuple[str, str]] = []
    last = ""
    while link.cause:
        node, following = link.cause, propagation.links[link.cause]
        shown = _display_name(propagation, node)
        # A re-export and its origin are one thing to the reader, and so are a class and its method.
        if steps and (shown == steps[-1][1] or link.verb == "has" or (node.name == last and last.isidentifier())):
            steps[-1] = steps[-1][0], shown
        else:
            steps.append((link.verb, shown))
        last, link = node.name, following
    phrases = [f"{verb} {shown}" for verb, shown in steps]
    if len(phrases) > _LONGEST:
        phrases[2:] = [f"leads in {len(phrases) - 2} steps to {steps[-1][1]}"]
    return ", which ".join([*phrases, f"the series {link.verb}"])


def _display_name(propagation: Propagation, node: Node) -> str:
    if node.name == AS_FILE:
        return node.path
    module = propagation.modules.display_name(node.path)
    if node.name == ON_IMPORT:
        return module
    if node.name.startswith("<"):
        return f"a statement of {module}"
    return f"{module}::{node.name}" if module == node.path else f"{module}.{node.name}"
