"""A chain of uses in words."""

from backport_validators.selection.import_side_effects import ON_IMPORT, Node
from backport_validators.selection.propagation import AS_FILE, Link, Propagation

_LONGEST = 4


def reason(spread: Propagation, link: Link) -> str:
    """Completes "The test file ..."."""
    steps: list[tuple[str, str]] = []
    last = ""
    while link.cause:
        node, following = link.cause, spread.links[link.cause]
        shown = _shown(spread, node)
        # A re-export and its origin are one thing to the reader.
        if steps and (shown == steps[-1][1] or (node.name == last and node.name.isidentifier())):
            steps[-1] = steps[-1][0], shown
        else:
            steps.append((link.verb, shown))
        last, link = node.name, following
    phrases = [f"{verb} {shown}" for verb, shown in steps]
    if len(phrases) > _LONGEST:
        phrases[2:] = [f"leads in {len(phrases) - 2} steps to {steps[-1][1]}"]
    return ", which ".join([*phrases, f"the series {link.verb}"])


def _shown(spread: Propagation, node: Node) -> str:
    if node.name == AS_FILE:
        return node.path
    module = spread.modules.shown(node.path)
    if node.name == ON_IMPORT:
        return module
    if node.name.startswith("<"):
        return f"a statement of {module}"
    return f"{module}::{node.name}" if module == node.path else f"{module}.{node.name}"
