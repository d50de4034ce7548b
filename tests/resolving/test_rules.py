"""One pick holds many conflicts, since a repository costs more than a rule."""

from textwrap import dedent

from support.repo import RELEASE

HELPERS = dedent("""\
    def shift_of(request, configuration):
        shift = request.extra.get("flow_shift")
        if shift is None:
            shift = configuration.default_flow_shift
        return float(shift)
    """)
FIXED = HELPERS.replace("shift is None", "not shift")
LOG = "Changes\n\n{}1.0\n---\n\n- Older entry.\n\n- Oldest entry.\n"
NEXT = "1.1\n---\n\n- A feature.\n\n"
MANY = "".join(f"KEY_{number} = {number}\n" for number in range(21))
KEPT = "# Log\n\n## [{}]\n\n### Added\n\n-\n\n### Fixed\n\n{}\n## [1.0.0]\n\n### Fixed\n\n- Old.\n"
C_CALLS = "void f(void) {{\n    {0}(a, 1);\n{1}    {0}(a, 2);\n}}\n"

# main before the pick, the release, main after the pick; then the result, its rule and its confidence
RESOLVED = {
    # Main's line above would do as well, and people often take it.
    "beside.py": ("A = 1\nB = 1\n", "A = 2\nB = 1\n", "A = 1\nB = 3\n", ("A = 2\nB = 3\n", "own-lines", "low")),
    "large.py": ("A = 1\nX = 1\n", "A = 1\n", f"A = 1\nX = 1\n{MANY}", (f"A = 1\n{MANY}", "own-lines", "low")),
    "tests/forced.py": (
        "A = 1\ndef helper(): ...\n",
        "A = 1\n",
        "A = 1\ndef helper(): ...\ndef test(): ...\n",
        ("A = 1\ndef test(): ...\n", "own-lines", "high"),
    ),
    "long.py": (
        f"A = 1\n{MANY}{MANY.lower()}",
        "A = 1\n",
        f"A = 1\n{MANY}{MANY.lower()}B = 1\n",
        ("A = 1\nB = 1\n", "own-lines", "low"),
    ),
    "prose.py": (
        '"""\nFirst.\nMain explains more\n"""\n',
        '"""\nFirst.\n"""\n',
        '"""\nBetter.\nMain explains more\n"""\n',
        ('"""\nBetter.\n"""\n', "own-lines", "low"),
    ),
    "CHANGELOG.md": (
        KEPT.format("Unreleased", "- A feature's fix.\n"),
        KEPT.format("1.0.1", "- Earlier.\n"),
        KEPT.format("Unreleased", "- The fix,\n  in two lines.\n\n- A feature's fix.\n"),
        (KEPT.format("1.0.1", "- Earlier.\n\n- The fix,\n  in two lines.\n"), "changelog", "low"),
    ),
    "empty/CHANGELOG.md": (
        KEPT.format("Unreleased", "- A feature's fix.\n\n-\n"),
        KEPT.format("Unreleased", "-\n").replace("Fixed\n\n-\n", "Fixed\n-\n").replace("\n", "\r\n"),
        KEPT.format("Unreleased", "- A feature's fix.\n\n- The fix.\n"),
        (
            KEPT.format("Unreleased", "-\n").replace("Fixed\n\n-\n", "Fixed\n- The fix.\n").replace("\n", "\r\n"),
            "changelog",
            "low",
        ),
    ),
    "amid.py": (
        "A = 1\nX = 1\nY = 1\n",
        "A = 1\n",
        "A = 1\nX = 1\nLIMIT = 512\nY = 1\n",
        ("A = 1\nLIMIT = 512\n", "own-lines", "low"),
    ),
    "amid_and_large.py": (
        "A = 1\nX = 1\nY = 1\n",
        "A = 1\n",
        f"A = 1\nX = 1\n{MANY}Y = 1\n",
        (f"A = 1\n{MANY}", "own-lines", "low"),
    ),
    "tokens.py": (
        "print(1, 2, 3, 4, 5, 6)\n",
        "print(0, 2, 3, 4, 5, 6)\n",
        "print(1, 2, 3, 4, 5, 6, 7)\n",
        ("print(0, 2, 3, 4, 5, 6, 7)\n", "own-tokens", "low"),
    ),
    "reformatted.py": (
        "print(1, 2, 3)\n",
        "print(\n    1, 2, 3\n)\n",
        "print(1, 5, 3)\n",
        ("print(\n    1, 5, 3\n)\n", "own-tokens", "high"),
    ),
    "names.py": (
        "from typing import Any, Final, cast\n",
        "from typing import Any, cast\n",
        "import sys\nfrom typing import Any, Final, Type, cast\n",
        ("import sys\nfrom typing import Any, Type, cast\n", "imports", "low"),
    ),
    "wrapped.py": (
        "from a import (\n    B,\n    D,\n    E,\n)\n",
        "from a import (  # noqa\n    B as B,\n    D as D,\n    E as E,\n)\n",
        "from a import (\n    B,\n    C,\n    D,\n)\n",
        ("from a import (  # noqa\n    B as B,\n    C as C,\n    D as D,\n)\n", "imports", "low"),
    ),
    "sections.py": (
        "import os\n\nimport attr\n\nX = 1\n",
        "import os\nimport sys\n\nimport attr\nimport six\n\nX = 1\n",
        "import os\nimport re\n\nimport attr\nimport yarl\n\nX = 1\n",
        ("import os\nimport re\nimport sys\n\nimport attr\nimport six\nimport yarl\n\nX = 1\n", "imports", "low"),
    ),
    "AUTHORS": ("Al\nZoe\n", "Al\nMia\nZoe\n", "Al\nBo\nZoe\n", ("Al\nBo\nMia\nZoe\n", "name-list", "low")),
    "by-date/AUTHORS": ("Zoe\n", "Zoe\nMia\n", "Zoe\nBo\n", ("Zoe\nMia\nBo\n", "both-added", "low")),
    "unsorted.py": (
        "from a import x, old\n",
        "from a import x\n",
        "from a import x, old, b\n",
        ("from a import x, b\n", "imports", "low"),
    ),
    "decorated.py": (
        "def a(): ...\ndef c(): ...\n",
        "def a(): ...\n@staticmethod\ndef c(): ...\n",
        "def a(): ...\ndef b(): ...\ndef c(): ...\n",
        ("def a(): ...\ndef b(): ...\n@staticmethod\ndef c(): ...\n", "both-added", "low"),
    ),
    "added.txt": (None, "one\n", "one\ntwo\n", ("one\ntwo\n", "both-added", "low")),
    "pins.txt": ("tool==1.10\n", "tool==1.9\n", "tool==1.11\n", ("tool==1.11\n", "version", "low")),
    "range.txt": (
        "tool>=1.9,<2.1\n",
        "tool>=1.8,<2.1\n",
        "tool>=1.9,<2.2\n",
        ("tool>=1.8,<2.2\n", "own-tokens", "low"),
    ),
    "last.json": (
        '[\n"a",\n"b"\n]\n',
        '[\n"a"\n]\n',
        '[\n"a",\n"c",\n"b"\n]\n',
        ('[\n"a",\n"c"\n]\n', "own-lines", "low"),
    ),
    "indented.py": (
        "print(1, 2, 3, 4)\n",
        "print(1, 2, 3, 0)\n",
        "if __debug__:\n    print(1, 2, 3, 4)\n",
        ("if __debug__:\n    print(1, 2, 3, 0)\n", "own-tokens", "low"),
    ),
    "old.py": (
        "print 'a'\nprint 0777\n",
        "print 'b'\nprint 0777\n",
        "print 'a'\nprint 0700\n",
        ("print 'b'\nprint 0700\n", "own-lines", "low"),
    ),
}


def test_each_rule_makes_the_picks_change_and_no_other(repo, diverge, suggested):
    source = diverge(RESOLVED)
    repo.stage({"beside.py": "Someone's work"})
    before = repo.snapshot()
    outcome = suggested(source)
    found = {path: (outcome.text(path), *outcome.rule(path)) for path in RESOLVED}
    assert found == {path: case[3] for path, case in RESOLVED.items()}
    assert not any(map(outcome.left_out, RESOLVED))
    assert outcome.suggestion.complete
    assert repo.snapshot() == before


def test_confidence_is_high_only_if_it_is_so_for_every_file(diverge, suggested):
    outcome = suggested(diverge({path: RESOLVED[path] for path in ("beside.py", "reformatted.py")}))
    assert (outcome.rule("reformatted.py")[1], outcome.suggestion.resolved["reformatted.py"][1]) == ("high", "low")


def test_what_is_mostly_wrong_is_only_given_to_a_caller_who_asks(diverge, suggested):
    cases = {
        "large.py": ("A = 1\n", "A = 1\nB = 1\n", f"A = 1\n{MANY}", f"A = 1\nB = 1\n{MANY}", "more than 20 lines"),
        "renamed.c": (
            C_CALLS.format("serverLog", ""),
            C_CALLS.format("oldLog", ""),
            C_CALLS.format("serverLog", '    serverLog("serverLog");\n'),
            C_CALLS.format("oldLog", '    oldLog("serverLog");\n'),
            "spell in another way",
        ),
        "guesses.txt": (
            f"f(1, 2, 3, 4)\n{MANY}",
            f"f(0, 2, 3, 4)\n{MANY}one\n",
            f"f(1, 2, 3, 5)\n{MANY}two\n",
            f"f(0, 2, 3, 5)\n{MANY}one\ntwo\n",
            "too many ways",
        ),
        "CHANGES.rst": (
            LOG.format(NEXT),
            LOG.format(""),
            LOG.format(NEXT + "- The fix.\n\n"),
            LOG.format("") + "\n- The fix.\n",
            "no unreleased version",
        ),
        "CHANGELOG.md": (
            KEPT.format("Unreleased", "- A feature's fix.\n"),
            KEPT.format("1.0.1", "").replace("### Fixed\n\n\n", ""),
            KEPT.format("Unreleased", "- A feature's fix.\n- The fix.\n"),
            KEPT.format("1.0.1", "- The fix.\n"),
            "no heading `### Fixed`",
        ),
    }
    source = diverge(cases)
    offered, asked = suggested(source), suggested(source, unlikely=True)
    for path, (*_, result, why) in cases.items():
        assert why in offered.why(path)
        assert (asked.text(path), asked.rule(path)[1]) == (result, "low")


def test_whatever_is_left_out_is_said(resolve):
    other = "def other():\n    return 1\n"
    user = "import os\n\nprint(os)\n"
    outcome = resolve(
        {
            "code.py": (f"{other}\n\n{HELPERS}", other, f"{other}\n\n{HELPERS}    print(shift)\n"),
            "unused.py": (user + HELPERS, user, "import math\n" + user + HELPERS.replace("float", "math.floor")),
            "used.py": ("import os\nimport re\n", "import os\nimport re\nprint(re)\n", "import os\n"),
            "absent.py": ("X = 1\n", None, "X = 2\n"),
            "docs/absent.md": ("One\n", None, "Two\n"),
            ".ci/absent.yml": ("one: 1\n", None, "one: 2\n"),
            "removed.py": ("print(1, 2, 3)\n", "print(1, 8, 3)\n", ""),
            "spaced.py": (HELPERS + "\n\nA = 1\n", None, FIXED + "A = 1\n"),
            "home.py": (user, user + HELPERS.replace("    return float(shift)\n", ""), user),
            "deleted.txt": ("one\n", "one\nThe release's own\n", None),
            "deleted.cfg": ("[a]\n[b]\n", "[a]\n", None),
            "pins.txt": ("tool==1.0\n", "tool==2.0\n", "tool==1.1\n"),
            "wins.py": ("print(1, 2, 3)\n", "print(1, 8, 3)\n", "print(1, 9, 3)\n"),
        }
    )
    expected = {
        "code.py": (other, "absent-code", "addition of the line `print(shift)` is left out of code.py"),
        "unused.py": (user, "absent-code", "The import of `math` is left out"),
        "used.py": ("import os\nimport re\nprint(re)\n", "imports", "keeps its import of `re`"),
        "absent.py": (None, "absent-file", "The release has no absent.py"),
        "deleted.txt": (None, "deleted-file", "`The release's own`"),
        "pins.txt": ("tool==2.0\n", "version", "newer version than the line `tool==1.1`"),
        "spaced.py": (None, "moved-code", "change to blank lines is left out"),
    }
    for path, (text, rule, sentence) in expected.items():
        assert (outcome.read(path), outcome.rule(path)) == (text and text.encode(), (rule, "low"))
        assert sentence in outcome.left_out(path)
    assert outcome.rule("deleted.cfg") == ("deleted-file", "low")
    assert outcome.rule("docs/absent.md") == outcome.rule(".ci/absent.yml") == ("absent-file", "high")
    assert outcome.rule("removed.py") == ("pick-wins", "low")
    assert (outcome.text("wins.py"), outcome.rule("wins.py")) == ("print(1, 9, 3)\n", ("pick-wins", "high"))
    assert "overrides the release's form of the line `print(1, 8, 3)`" in outcome.left_out("wins.py")


def test_a_change_follows_its_code_but_not_a_look_alike(resolve):
    def method(text):
        return "class Pipeline:\n" + "".join(f"    {line}\n" for line in text.splitlines())

    def twin(text):
        return text.replace("shift", "scale")

    def part(text):
        return text.replace("shift", "size")

    bulk = "".join(f"SETTING_{number} = {number}\n" for number in range(40))
    outcome = resolve(
        {
            "split.py": (HELPERS, None, FIXED),
            "whole.py": (bulk, bulk + method(HELPERS).replace("\n", "\r\n"), bulk),
            "variant.py": (twin(HELPERS), None, twin(FIXED)),
            "original.py": (twin(HELPERS), twin(HELPERS) + "X = 1\n", twin(HELPERS)),
            "within.py": (bulk + part(HELPERS), part(HELPERS) + bulk, bulk + part(FIXED)),
        }
    )
    assert outcome.suggestion.resolved["split.py"] == ("moved-code", "low", (), ("whole.py",))
    assert (outcome.read("split.py"), outcome.text("whole.py")) == (None, bulk + method(FIXED).replace("\n", "\r\n"))
    assert (outcome.rule("within.py"), outcome.text("within.py")) == (("moved-code", "low"), part(FIXED) + bulk)
    assert outcome.rule("variant.py") == ("absent-file", "low")
    assert outcome.text("original.py") == twin(HELPERS) + "X = 1\n"


def test_a_new_file_goes_into_the_releases_name_for_its_folder(resolve):
    outcome = resolve(
        {"new/a.py": (HELPERS, None, HELPERS), "old/a.py": (None, HELPERS, None), "new/b.py": (None, None, "B = 1\n")}
    )
    assert (outcome.rule("old/b.py"), outcome.read("old/b.py")) == (("moved-code", "low"), b"B = 1\n")


def test_bytes_and_modes_are_kept(repo, diverge, suggested):
    cases = {
        "windows.txt": (b"a\r\nb\r\n", b"A\r\nb\r\n", b"a\r\nB\r\n", b"A\r\nB\r\n"),
        "converted.txt": (b"a\nb\n", b"a\r\nb\r\n", b"a\nB\nc\n", b"a\r\nB\r\nc\r\n"),
        "open.txt": (b"a\nb", b"A\nb", b"a\nB", b"A\nB"),
        "closed.txt": (b"a\nb", b"A\nb", b"a\nB\n", b"A\nB\n"),
        "caf\udce9 [1].txt": (b"\xe9\x0c\rx\nb\n", b"\xe8\x0c\rx\nb\n", b"\xe9\x0c\rx\n\xff\n", b"\xe8\x0c\rx\n\xff\n"),
        "run.sh": (b"a\nb\n", b"A\nb\n", b"a\nB\n", b"A\nB\n"),
    }
    diverge(cases)
    (repo.path / "run.sh").chmod(0o755)
    repo.git("commit", "--all", "--amend", "--no-edit")
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "merge.conflictStyle", "zdiff3")
    outcome = suggested(repo.head)
    assert {path: outcome.read(path) for path in cases} == {path: case[3] for path, case in cases.items()}
    assert repo.git("ls-tree", outcome.suggestion.tree, "run.sh").startswith("100755")


def test_what_no_rule_may_touch_is_left_as_git_left_it(repo, diverge, suggested):
    def numbered(word):
        return "".join(f"{word} {number}\n" for number in range(1000))

    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"
    refused = {
        "rewritten.txt": ("one two\n", "three four\n", "five six\n", "Both sides rewrite"),
        "rivals.yml": ("a: 1\n", "a: 1\nb: 2\n", "a: 1\nb: 3\n", "their own version of the same lines"),
        "added.txt": (None, "one\n", "two\n", "their own version of the file"),
        "image.bin": (b"\0a\nb\n", b"\0A\nb\n", b"\0a\nB\n", "not a text file"),
        "weights.pt": (pointer.format("a", 1), pointer.format("b", 1), pointer.format("a", 2), "not a text file"),
        "pinned.lock": ("a\nb\n", "A\nb\n", "a\nB\n", "attributes"),
        "huge.txt": (numbered("old"), numbered("ours"), numbered("theirs"), "too large"),
        "undefined.py": ("A = 1\nB = 1\n", "B = 1\n", "A = 1\nB = A\n", "leave `A` undefined"),
        "undefined2.py": ("A = 1\nprint 1\n", "print 1\n", "A = 1\nprint A\n", "leave `A` undefined"),
        "attribute.py": (
            "def f(self):\n    self.limit = 1\n    return 1\n",
            "def f(self):\n    return 1\n",
            "def f(self):\n    self.limit = 1\n    return self.limit\n",
            "leave `limit` undefined",
        ),
        "undefined.c": (
            "#define LIMIT 1\nint a;\n",
            "int a;\n",
            "#define LIMIT 1\nint a = LIMIT;\n",
            "leave `LIMIT` undefined",
        ),
        "syntax.py": (
            "async def f():\n    return 1\n",
            "def f():\n    return 1\n",
            "async def f():\n    await f()\n",
            "syntax error",
        ),
        "optional.py": (
            "import os\nimport pytz\n",
            "import os\ntry:\n    import pytz\nexcept ImportError:\n    pytz = None\n",
            "import os\nimport pytz\nfrom pytz import utc\n",
            "may be optional",
        ),
        "respelt.py": ("from a.b import c\n", "from a_b import c\n", "from a.b import c, d\n", "from another module"),
        "both.py": (
            "A = 1\nB = 1\n",
            "import six\nA = 2\nB = 1\n",
            "A = 1\nB = f'{A}'\n",
            "syntax error in Python 2",
        ),
        "twice.py": (
            "A = 1\nB = 1\nC = 1\nD = 1\n",
            "def f(): ...\nA = 1\nB = 1\nC = 2\nD = 1\n",
            "A = 1\nB = 1\nC = 1\nD = 2\ndef f(): ...\n",
            "define `f` twice",
        ),
        "twice.toml": ("[a]\nx = 1\n[b]\ny = 1\n", "[a]\nx = 1\ny = 1\n", "[a]\nx = 1\n[b]\nx = 2\n", "syntax error"),
    }
    diverge({**refused, ".gitattributes": ("*.lock -merge\n",) * 3})
    for branch in (RELEASE, "main"):
        repo.git("switch", branch)
        (repo.path / "link").symlink_to(f"target\n{branch}\n" if branch == "main" else "target\n")
        repo.git("add", "link")
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.head},module")
        repo.git("commit", "--amend", "--no-edit")
    outcome = suggested(repo.head)
    assert not outcome.suggestion.resolved
    for path, case in {**refused, "link": ["not a text file"], "module": ["not a text file"]}.items():
        assert case[-1] in outcome.why(path), path
    assert b"<<<<<<<" in outcome.read("undefined.py")
