import re

import pytest

from backport.analysis.missing_names.finder import MissingNames
from backport.git import merge_tree
from backport.git.repository import Repository
from backport_validators.python.definitions import definitions
from support.repo import RELEASE

PADDING = "\n" + "".join(f"# {number}\n" for number in range(5))


def start(repo, files):
    repo.commit("Add the package", files)
    repo.git("branch", "--force", RELEASE)


def warnings(repo, *sources, thorough=False):
    """For the last of `sources`, which all pick cleanly."""
    repository = Repository(repo.path)
    base = tree = repo.git("rev-parse", RELEASE)
    for source in sources:
        tree = merge_tree.merged_tree(repository, merge_tree.span_of(repository, source), tree)
    notices = MissingNames(repository, thorough=thorough).warnings(base, tree, sources[-1])
    assert all(notice.kind == "dangling-import" for notice in notices)
    return sorted(re.sub(r", which the release lacks. (\S+) brought it", r": \1", each.message) for each in notices)


def test_modules_their_names_and_attributes_until_the_series_brings_them(repo):
    start(repo, {"src/shop/__init__.py": "", "src/shop/prices.py": "NET = 1\n", "src/shop/cart.py": "SIZE = 1\n"})
    earlier = [
        repo.commit("Add a module (#1)", {"src/shop/taxes.py": "RATE = 1\n"}),
        repo.commit("Add a name (#2)", {"src/shop/prices.py": "NET = 1\nGROSS = 2\n"}),
        repo.commit("Add a function (#3)", {"src/shop/cart.py": "SIZE = 1\ndef empty(): ...\n"}),
        repo.commit("Use the name (#4)", {"src/shop/prices.py": "NET = 1\nGROSS = 2\nDOUBLE = GROSS * 2\n"}),
    ]
    pick = repo.commit(
        "Fix (#5)",
        {
            "tests/test_a.py": "import shop.taxes\nfrom shop.prices import (\n    GROSS,\n    NET,\n)\n",
            "src/shop/till.py": "from . import cart as basket, taxes\nbasket.empty()\nbasket.SIZE\n",
        },
    )

    assert warnings(repo, pick) == [
        "src/shop/till.py imports taxes: #1.",
        "src/shop/till.py uses basket.empty: #3.",
        "tests/test_a.py imports GROSS from shop.prices: #2.",
        "tests/test_a.py imports shop.taxes: #1.",
    ]
    assert warnings(repo, *earlier[:3], pick) == []


def test_undefined_names_and_attributes_of_objects(repo):
    def cart(imports="", state="", local="", use="pass"):
        return (
            f"from shop.options import Options\nimport sys\nsys.modules\n{imports}{PADDING}class Cart:\n"
            f"    def __init__(self):\n        self.items = []\n{state}{PADDING}"
            f"    def other(self, limit):\n        return limit\n"
            f"    def total(self, options):\n{local}{PADDING}        {use}\n"
        )

    options = "class Options:\n    size: int = 1\n"
    unrelated = "class Unrelated:\n    cache = {}\n"
    start(repo, {"shop/__init__.py": "", "shop/cart.py": cart(), "shop/options.py": options, "shop/b.py": unrelated})
    parts = ["import math\n", "        self.cache = {}\n", "        limit = 3\n"]
    for number in (1, 2, 3):
        repo.commit(f"Prepare (#{number})", {"shop/cart.py": cart(*parts[:number])})
    repo.commit("Add an option (#4)", {"shop/options.py": options + "    rounding: int = 2\n"})
    use = "return math.floor(limit), self.cache, self.items, options.rounding, options.size"
    pick = repo.commit("Fix (#5)", {"shop/cart.py": cart(*parts, use)})

    assert warnings(repo, pick) == [
        "shop/cart.py needs an import or definition of limit: #3.",
        "shop/cart.py needs an import or definition of math: #1.",
        "shop/cart.py uses options.rounding: #4.",
        "shop/cart.py uses self.cache: #2.",
    ]


def test_what_may_well_work_is_no_warning(repo):
    lazy = "def __getattr__(name): ...\n"
    start(repo, {"shop/__init__.py": "", "shop/lazy.py": lazy, "shop/helpers.py": "HELP = 1\n"})
    repo.commit(
        "Prepare (#1)",
        {
            "shop/types.py": "",
            "shop/fast.py": "",
            "shop/lazy.py": lazy + "LATE = 1\n",
            "shop/helpers.py": None,
            "shop/helpers/__init__.py": "HELP = 1\n",
        },
    )
    uses = """
        import types
        import numpy
        from shop import lazy
        from shop.helpers import HELP
        from shop.lazy import LATE
        from shop.nowhere import broken_on_main_too
        try:
            import shop.fast
        except ImportError:
            pass
        lazy.LATE
        """
    pick = repo.commit("Fix (#2)", {"shop/uses.py": uses, "shop/newer.py": "import shop.fast\nthis is not our Python"})

    assert warnings(repo, pick) == []


def test_c_names_that_only_main_declares(repo):
    start(repo, {"a.h": "void old_call(void);\n", "a.c": "int x;\n"})
    repo.commit("Declare (#1)", {"a.h": "void old_call(void);\nvoid new_call(int n);\n#define NEW_FLAG 1\n"})
    repo.commit("Use the library (#2)", {"b.c": "int in_comment(void) {\n    posix_fadvise(0);\n}\n"})
    body = "new_call(NEW_FLAG); old_call(); posix_fadvise(1); own_call(); /* in_comment() */"
    pick = repo.commit("Fix (#3)", {"a.c": f"int x;\nvoid own_call(void) {{\n    {body}\n}}\n"})

    assert warnings(repo, pick) == ["a.c uses NEW_FLAG, uses new_call: #1."]


def test_a_name_that_is_undefined_is_not_named_again_for_its_attribute(repo):
    start(repo, {"cart.py": f"SIZE = 1\n{PADDING}"})
    text = f"class Taxes:\n    rate = 1\nSIZE = 1\n{PADDING}"
    repo.commit("Add taxes (#1)", {"cart.py": text})

    pick = repo.commit("Fix (#2)", {"cart.py": f"{text}TOTAL = Taxes.rate\n"})

    assert warnings(repo, pick) == ["cart.py needs an import or definition of Taxes: #1."]


def test_a_pick_that_lands_under_the_release_s_name_for_its_file(repo):
    text = "".join(f"VALUE_{number} = {number}\n" for number in range(9))
    start(repo, {"old code/a b.py": text})
    repo.commit("Rename (#1)", {"old code/a b.py": None, "new.py": text, "helper.py": "def help(): ...\n"})

    pick = repo.commit("Fix (#2)", {"new.py": f"from helper import help\n{text}"})

    assert warnings(repo, pick) == ["old code/a b.py imports helper: #1."]


@pytest.mark.parametrize(
    ("old", "new", "is_accepted"),
    [
        ("def f(a, b=1): ...", "def f(a, c=0, b=1): ...", True),
        ("def f(a, b=1, **more): ...", "def f(a, c=0, b=1, **more): ...", False),  # f(1, 2, c=3)
        ("def f(a, b=1, *, c=0): ...", "def f(a, c=0, b=1): ...", False),
        ("def f(a, b=1, c=0): ...", "def f(a, c=0, b=1): ...", False),
        ("class f:\n b: int = 1", "class f:\n c: int = field(default=0)\n b: int = 1", True),
        ("class f:\n b: int = 1", "class f:\n c: int = field(repr=False)\n b: int = 1", False),
        ("class f:\n b: int", "class f:\n c: int = 0\n b: int", False),
    ],
)
def test_callers_are_checked_only_if_a_new_parameter_can_make_a_call_fail(old, new, is_accepted):
    before, after = (definitions(source.encode())["f"] for source in (old, new))

    assert after.takes_calls_of(before) == is_accepted
