"""What `--verbose` says about why a conflict was resolved as it was, or not at all."""

import logging

NEIGHBOURS = ("A = 1\nB = 1\n", "A = 2\nB = 1\n", "A = 1\nB = 3\n")


def test_each_resolver_says_what_it_decided_and_why(resolve, caplog):
    caplog.set_level(logging.DEBUG, "backport.resolving")

    resolve(
        {
            "tests/beside.py": NEIGHBOURS,
            "rivals.py": ("A = 'one'\n", "A = [2]\n", "A = {3: 4}\n"),
            "undefined.py": ("A = 1\nB = 1\n", "B = 1\n", "A = 1\nB = A\n"),
        },
        resolver="false %A",
    )

    log = [record.getMessage() for record in caplog.records if record.name.startswith("backport.resolving")]
    assert [line for line in log if line.startswith("tests/")] == [
        "tests/beside.py is not resolved by the --resolver command: It exited with 1.",
        "tests/beside.py needs the rules ['own-lines'], of which these are guesses: []",
        "tests/beside.py gets low confidence because main's neighbouring lines might do as well",
        "tests/beside.py is resolved by the built-in rules: own-lines, with low confidence",
    ]
    assert "rivals.py is not resolved by the built-in rules: Both sides rewrite the same lines." in log
    assert "undefined.py is not resolved by the built-in rules: The result would leave `A` undefined." in log
