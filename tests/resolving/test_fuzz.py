"""Seeded: a failure names the texts that caused it."""

import ast
import random
from collections import Counter
from itertools import count

from backport.resolving.base.proposal import NoRuleError
from backport.resolving.base.three_way import ConflictHunk, FileVersions, split_lines, split_merge, unify_endings
from backport.resolving.rules import python_imports
from backport.resolving.rules.line_merge import LineMerge
from backport_validators.system.git import Git

AWKWARD = ["<<<<<<< side\n", "=======\n", ">" * 14 + "\n", "|||||||\r\n", "\n", "\r\n", "\x0c\rx\n", "\udce9\n", "end"]
CODE = ["\n", "}\n", "    a(b, c),\n", "    a(b, c)\n", "@d\n", "e = f(1, 2, 3)\n", "  g(h, i, j, 1.0)\n", "k\n"]


def edited(dice, lines, fresh):
    lines = list(lines)
    for _ in range(dice.randint(1, 3)):
        place = dice.randint(0, len(lines))
        lines[place : place + dice.randint(0, 2)] = [fresh(lines[place:]) for _ in range(dice.randint(0, 2))]
    return lines


def test_hunks_are_read_whatever_the_text_looks_like(tmp_path):
    dice, git, conflicts = random.Random(1), Git(tmp_path), 0
    for _ in range(80):
        base = dice.choices(AWKWARD, k=dice.randint(0, 8))
        sides = (edited(dice, base, lambda _: dice.choice(AWKWARD)) for _ in range(2))
        texts, _ = unify_endings(FileVersions(*map("".join, (base, *sides))))
        parts = split_merge(git, texts)
        conflicts += len(parts) > 1
        for side, text in texts._asdict().items():
            (tmp_path / side).write_bytes(text.encode(errors="surrogateescape"))
            assert all("".join(getattr(hunk, side)) in text for hunk in parts[1::2]), texts
        # Lines outside the hunks are git's, so taking one side of each must give a merge without the other's edits.
        ours = "".join(line for part in parts for line in (part.release if isinstance(part, ConflictHunk) else part))
        by_git = git.run("merge-file", "-p", "--diff3", "--ours", "release", "base", "source").stdout
        assert ours.encode(errors="surrogateescape") == by_git, texts
    assert conflicts > 30


def test_no_word_of_either_side_is_lost_or_doubled_in_silence():
    dice, numbers, resolved = random.Random(2), count(), 0

    def fresher(side):
        def fresh(following):
            line, word = (
                following[0] if following and dice.random() < 0.7 else dice.choice(CODE),
                f"{side}{next(numbers)}",
            )
            pieces = line[:-1].split(" ")
            place = dice.randrange(len(pieces))
            pieces[place : place + dice.randint(0, 1)] = [f"{word} "]
            return " ".join(pieces) + "\n" if dice.random() < 0.8 else dice.choice(CODE)

        return fresh

    for _ in range(4000):
        base = dice.choices(CODE, k=dice.randint(0, 6))
        hunk = ConflictHunk(base, edited(dice, base, fresher("ours")), edited(dice, base, fresher("theirs")))
        replay = LineMerge()
        try:
            lines = replay.resolve(hunk)
        except NoRuleError:
            continue
        resolved += 1
        assert split_lines("".join(lines)) == lines, hunk
        made = Counter("".join(lines).split())
        said = "".join([*replay.overruled, *replay.outdated, *(line for each in replay.displaced for line in each.new)])
        for word, times in Counter("".join(hunk.release + hunk.source).split()).items():
            if word.startswith(("ours", "theirs")):
                assert 0 < made[word] <= times or word in said.split(), hunk
    assert resolved > 1500


def test_an_import_is_added_or_removed_and_nothing_else():
    dice = random.Random(3)
    layouts = (
        ("from {} import {}\n", ", "),
        ("from {} import {}  # noqa\r\n", ","),
        ("from {} import (\n    {},\n)\n\n", ",  # why (not)\n    "),
        ("from {} import ({})\n", ",\n               "),
        ("from {} import (\n    {}\n)\n", ", "),
    )

    def module():
        text = '"""\nimport quoted\n"""\n' + "".join(
            f"import {name}\n" for name in dice.sample(["os", "a.b", "c as d"], 2)
        )
        for origin in dice.sample([".", ".x", "y.z"], dice.randint(0, 3)):
            form, separator = dice.choice(layouts)
            text += form.format(origin, separator.join(dice.sample(["A", "b", "C as c", "e" * 70], dice.randint(1, 3))))
        return text

    def imported(text):
        nodes = [node for node in ast.parse(text).body if not isinstance(node, ast.Expr)]
        origins = ["." * getattr(node, "level", 0) + (getattr(node, "module", "") or "") for node in nodes]
        return {(origin, ast.unparse(name)) for origin, node in zip(origins, nodes, strict=True) for name in node.names}

    for _ in range(500):
        text, model = module(), module()
        assert set(python_imports.imports_of(text)) == imported(text), text
        new, old = dice.choice(python_imports.imports_of(model)), dice.choice(python_imports.imports_of(text))
        assert imported(python_imports.with_import(text, new, model)) == imported(text) | {new}, (text, new)
        assert imported(python_imports.without_import(text, old)) == imported(text) - {old}, (text, old)
