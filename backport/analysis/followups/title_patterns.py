"""Tells from a PR's title whether it is a fix, a feature or a chore."""

import re
from functools import cache

from backport.analysis.already_applied.backport_markers import REVERTING

_FIX = re.compile(
    r"(?<![a-z])((bug|hot)?fix(e[sd]|ing|up)?|bugs?|regress\w*|crash\w*|broken?|breaks?|correct(s|ly)?|repair|leaks?"
    r"|race|deadlock|cve|vulnerab\w*|follow[- ]?up|revert\w*|roll ?back|re-?land\w*|re-?appl\w*|restore)(?![a-z])"
)
_SEVERE = re.compile(
    r"(?<![a-z])(crash\w*|segfault|regress\w*|leaks?|race|deadlock|hangs?|cve|vulnerab\w*|security|corrupt\w*|nans?|oom)"
    r"(?![a-z]| test)"
)
# What follows such a word is the fault's circumstance, as in "Fix the dtype when the type hint is a class".
_CIRCUMSTANCE = re.compile(r" (when|if|while|after|during|caused by|due to) .*")
# A chore is often called a fix, so these words win, unless the title names a severe fault.
_CHORE = re.compile(
    r"(?<![a-z])((re)?format(ting|ted)|reformat\w*|style|lint\w*|ruff|flake8|pyflakes|pep8|black|isort|pre-commit"
    r"|whitespace|cosmetics?|typos?|spelling|grammar|renam\w+|refactor\w*|clean(s|ed)? ?-?ups?|tidy|reorgani[sz]e"
    r"|restructure|simplify|mypy|typing|type[- ](hints?|annotations?|ignores?)|bump|autoupdate)(?![a-z])"
    r"|^(\[[^]]*\] ?)*(move|release|prepare release|start version|docs?|document(s|ed)?)\b"
    r"|\b(doc(s|string|umentation)?|changelog) fix|\bfix(e[sd])? (the )?(doc(s|strings?|umentation)|dev version)\b"
)
_FEATURE = re.compile(r"^(\[[^]]*\] ?)*(add|support|implement|introduce|enable)\b|\[feat|^feat\b|\[(perf|model)")
_BLAME = re.compile(r"\b(introduced|caused|missed|forgot\w*|left ?over|oversight|amends?)\b")


def says_fix(title: str) -> bool:
    """Returns whether it calls itself a fix, even one of a typo."""
    return bool(_FIX.search(title.lower()))


@cache
def is_fix(title: str) -> bool:
    return says_fix(title) and not is_chore(title)


def is_severe(title: str) -> bool:
    return bool(_SEVERE.search(title.lower()))


@cache
def is_chore(title: str) -> bool:
    if is_release_merge(title):
        return True
    urgent = REVERTING.search(title) or (is_severe(title) and says_fix(title))
    return not urgent and bool(_CHORE.search(_CIRCUMSTANCE.sub("", title.lower())))


def is_release_merge(title: str) -> bool:
    return bool(re.match(r"Merge ((remote-tracking branch|branch|tag) '[^']*|v?\d*)\d\.[\dx]", title))


def is_bump(title: str) -> bool:
    """Returns whether it is a bot's update of a dependency."""
    return bool(re.match(r"(\[[^]]*\] ?)*(\S+: )?(bump \S+ from \S+ to |pre-commit autoupdate)", title, re.I))


def is_feature(title: str) -> bool:
    return bool(_FEATURE.search(title.lower()))


def blames(line: str, title: str) -> bool:
    """Returns whether a line that names a PR faults it. Chores and features often only say where code came from."""
    innocent = is_chore(title) or is_feature(title)
    return bool(_FIX.search(line.lower()) or (not innocent and _BLAME.search(line.lower())))
