"""Only `backport_evidence` makes a finding with a verdict of its own choice, or changes one's verdict."""

import ast
from pathlib import Path

import backport
import backport_validators


def test_no_check_and_no_part_of_the_engine_decides_a_verdict():
    files = [file for package in (backport, backport_validators) for file in Path(package.__path__[0]).rglob("*.py")]
    calls = [(file, node) for file in files for node in ast.walk(ast.parse(file.read_text())) if type(node) is ast.Call]

    deciding = [
        f"{file}:{call.lineno}"
        for file, call in calls
        if ast.unparse(call.func) == "Finding" or any(keyword.arg == "verdict" for keyword in call.keywords)
    ]

    assert calls
    assert deciding == []
