"""Which changed statements are watched, and for which pull request."""

from itertools import pairwise

import pytest

from backport.validating.changed_code import changed_code
from backport_validators.python.project_layout import Layout
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

LIBRARY = '''\
import os

LIMIT = 1


@decorated
def first(size=1):
    """Its docstring,
    on two lines.
    """
    check(size)
    return call(
        size,
        LIMIT,
    )


def second():
    return 2
'''


def watched(repo, *versions):
    """For each commit after the first: by path, each statement's line and probes, or "opaque"."""
    commits = [repo.commit("Change", files) for files in versions]
    change = Change(Git(repo.path), commits[0], commits[-1])
    return [
        {file.path: "opaque" if file.opaque else {it.line: it.probes for it in file.statements} for file in step.files}
        for step in changed_code(change, Layout(change.head), list(pairwise(commits)))
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("return 2", "return 3", {19: (19,)}),
        ("        LIMIT,", "        LIMIT + 1,", {14: (12, 13, 14, 15)}),
        ("size=1", "size=2", {7: (-6,)}),  # A `def` runs on import, so the function must be called.
        ("def second():\n    return 2", "def second(): return 3", {18: (-18,)}),
        ("LIMIT = 1", "LIMIT = 2", {3: (3,)}),
        ("LIMIT = 1", "LIMIT = lambda: 2", {3: (-3,)}),
        ("    check(size)\n", "", {11: (11, 12, 13, 14)}),
        ("@decorated\n", "", {6: (-6,)}),
        ("    return 2", "    global LIMIT\n    return 2", {19: (-18,)}),
        ("second():\n    return 2", "second(a=1):\n    yield 2", {18: (19,), 19: (19,)}),
        ("LIMIT = 1", "LIMIT = {\n    1: lambda: 2,\n}", {4: (-4,)}),
        ("        LIMIT,", "        (LIMIT\n         if size else 0),", {14: (14,), 15: (15,)}),
        ("import os\n", "import re\nif __name__ == '__main__':\n    main()\n", {3: (3,)}),
        ("        LIMIT,\n", "", {14: (12, 13, 14)}),
        ("\n\ndef second():\n    return 2\n", "", {16: (0,)}),
        ("    check(size)", "    # check(size)", {11: (12, 13, 14, 15)}),
        ("    on two lines.\n", "", None),
        ("Its docstring", "A docstring", None),
        ("check(size)", "check( size )  # why", None),
        ("import os\n", "import os\nif TYPE_CHECKING:\n    import torch\n", None),
        ("def second():\n    return 2", "@triton.jit\ndef second():\n    return 3", "opaque"),
        ("return 2", "return (", "opaque"),
    ],
)
def test_the_probes_of_an_edit(repo, old, new, expected):
    found = watched(repo, {"lib.py": LIBRARY}, {"lib.py": LIBRARY.replace(old, new)})

    assert found == [{"lib.py": expected} if expected else {}]


def test_a_line_of_a_string_is_no_comment(repo):
    script = "def script():\n    return '''\n#!/bin/sh\n'''\n"

    assert watched(repo, {"a.py": script}, {"a.py": script.replace("sh", "bash")})[0]["a.py"][3] == (2, 3, 4)


def test_a_deletion_needs_its_own_block_to_run(repo):
    source = "def f(x):\n    if x:\n        log(x)\n        x = 1\n    return x\n"

    assert watched(repo, {"a.py": source}, {"a.py": source.replace("        x = 1\n", "")}) == [{"a.py": {4: (3,)}}]


def test_an_import_or_a_constant_does_not_vouch_for_a_function(repo):
    changed = LIBRARY.replace("import os", "import re").replace("return 2", "return 3")

    found = watched(repo, {"lib.py": LIBRARY, "b.py": "B = 1\n"}, {"lib.py": changed, "b.py": "B = 2\n"})

    assert found == [{"b.py": {}, "lib.py": {19: (19,)}}]


def test_lines_follow_later_edits_and_renames_and_go_to_their_last_writer(repo):
    one = LIBRARY.replace("return 2", "return 3").replace("check(size)", "check(1)")
    two = "import re\n" + one.replace("check(1)", "check(2)")

    found = watched(repo, {"lib.py": LIBRARY}, {"lib.py": one}, {"lib.py": None, "new.py": two})

    assert [step["new.py"] for step in found] == [{20: (20,)}, {12: (12,)}]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("    check(size)", "    check(size)  # type: ignore", {19}),
        ("call(\n        size,\n        LIMIT,\n    )", "call(size, LIMIT)", {16}),
        ("    check(size)", "    check(-size)", {11, 19}),
        ("    check(size)", "    check((size,))", {11, 19}),
    ],
)
def test_reformatted_code_neither_needs_to_run_nor_vouches_for_a_change_beside_it(repo, old, new, expected):
    (found,) = watched(repo, {"lib.py": LIBRARY}, {"lib.py": LIBRARY.replace(old, new).replace("return 2", "return 3")})

    assert found["lib.py"].keys() == expected


def test_a_line_stays_with_its_writer_when_a_later_commit_reformats_it(repo):
    source = "def f():\n    one( 1 )\n    two( 2 )\n"
    formatted = "def f():\n    one(1)\n    two(\n        3,\n    )\n"

    found = watched(repo, {"a.py": source}, {"a.py": source.replace("2", "3")}, {"a.py": formatted})

    assert found == [{"a.py": {3: (3, 4, 5)}}, {}]


def test_a_lone_bracket_takes_no_other_statement_along_when_it_is_reformatted(repo):
    source = "def f(x):\n    one( 1 )\n    if x :\n        pass\n"
    edited = source.replace("pass", "max(\n            1 / 0,\n        )")
    formatted = "def f(x):\n    one(1)\n    if x:\n        max(1 / 0)\n"

    assert watched(repo, {"a.py": source}, {"a.py": edited}, {"a.py": formatted}) == [{"a.py": {4: (4,)}}, {}]


def test_prose_and_tests_need_nothing_but_a_prompt_in_a_package_does(repo):
    paths = ["README.md", "docs/conf.py", ".github/ci.yml", "tests/data.json", "app/prompt.md", "kernel.cu"]

    found = watched(repo, {"app/__init__.py": ""}, dict.fromkeys(paths, "x = 1\n"))

    assert found == [{"app/prompt.md": "opaque", "kernel.cu": "opaque"}]
