"""Flaky, order-dependent and quarantined tests."""

import json
from xml.etree import ElementTree

import pytest

from support.suites import ALL, APP, CHANGED, module, sides_run

pytestmark = pytest.mark.slow


def counted(file, passes):
    """A test's body, which passes if `passes` holds for `n`, the number of its runs so far on either side."""
    return f"open('{file}', 'a').write('x')\n    n = os.path.getsize('{file}')\n    assert {passes}"


def test_a_test_that_flips_is_flaky_and_a_steady_one_regressed(repo, tmp_path):
    tests = module(
        once=counted(tmp_path / "once", "n != 1"),
        on_base=counted(tmp_path / "on_base", "n == 2"),
        steady="assert core.VALUE == 1",
    )

    result = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, ALL, expect=1)

    found = {name.rpartition("::")[2]: each for name, each in result.findings("tests").items()}
    assert {name: (each["verdict"], each["flaky"]) for name, each in found.items()} == {
        "test_once": ("inconclusive", True),
        "test_on_base": ("inconclusive", True),
        "test_steady": ("regressed", False),
    }
    assert found["test_on_base"]["detail"].startswith("Flaky: it both passed and failed on base.")
    assert "inconclusive (flaky)" in repo.backport("report").out


def test_a_test_that_alternates_is_not_taken_for_polluted(repo, tmp_path):
    tests = module(first="pass", alternates=counted(tmp_path / "count", "n % 2 == 0"))

    finding = repo.compare(APP | {"tests/test_a.py": tests}, CHANGED, ALL, expect=0).findings("tests")

    assert finding["tests/test_a.py::test_alternates"]["flaky"]


def test_a_plain_regression_is_run_once_more_on_each_side(repo):
    repo.compare(APP | {"tests/test_a.py": module(a="assert core.VALUE == 1")}, CHANGED, expect=1)

    assert sides_run(repo) == ["head", "base", "base", "head"]


@pytest.mark.parametrize("args", [[], ["-p", "xdist", "-n", "1"]])
def test_the_polluter_is_found_among_ids_with_brackets_and_slashes(repo, args):
    polluters = module() + "\n@pytest.mark.parametrize('name', ['a', 'b/[c]', 'd::e'])\ndef test_p(name):\n"
    polluters += "    core.dirty = getattr(core, 'dirty', False) or (name == 'b/[c]' and core.VALUE == 2)\n"
    victims = module(one="assert not getattr(core, 'dirty', 0)", two="assert not getattr(core, 'dirty', 0)")
    base = APP | {"tests/test_a.py": polluters, "tests/test_b.py": victims}

    findings = repo.compare(base, CHANGED, ALL + f"args = {json.dumps(args)}", expect=1).findings("tests")

    for name in ("one", "two"):
        victim = findings[f"tests/test_b.py::test_{name}"]
        assert (victim["verdict"], victim["polluter"]) == ("regressed", "tests/test_a.py::test_p[b/[c]]")


def test_an_import_that_pollutes_on_both_sides_is_named_and_does_not_block(repo):
    base = APP | {
        "tests/test_a.py": module(victim="assert not hasattr(core, 'dirty')"),
        "tests/test_z.py": module(z="pass") + "core.dirty = True\n",
    }

    victim = repo.compare(base, CHANGED, ALL, expect=0).findings("tests")["tests/test_a.py::test_victim"]

    assert victim["verdict"] == "preexisting"
    assert "passes alone, and fails after tests/test_z.py is imported." in victim["detail"]


def test_leaked_torch_state_is_named(repo):
    tests = module(
        tidy="torch.set_grad_enabled(False)\n    torch.set_grad_enabled(True)",
        leaks="core.VALUE == 1 or torch.set_default_dtype(torch.bfloat16)",
        between="pass",
        victim="assert torch.ones(1).dtype == torch.float32",
    )

    result = repo.compare(APP | {"tests/test_a.py": "import torch\n" + tests}, CHANGED, ALL, expect=1)

    assert result.findings("tests")["tests/test_a.py::test_victim"]["detail"].startswith(
        "Order-dependent: it passes alone, and fails after tests/test_a.py::test_leaks, "
        "which leaves torch's default dtype at torch.bfloat16."
    )


def test_quarantined_tests_show_without_blocking_and_idle_entries_are_reported(repo):
    tests = module(mended="assert core.VALUE")
    tests += "\n@pytest.mark.parametrize('p', ['a/b', 'c[d]'])\ndef test_p(p):\n    assert core.VALUE == 1\n"
    entries = ["test_a.py::test_p[a/b]", "test_a.py::test_mended", "test_a.py::test_typo", "gone.py", "test_b.py"]
    config = '[check.tests]\nkind = "pytest"\nquarantine = {}\n'
    base = APP | {"tests/test_a.py": tests, "tests/test_b.py": "def test_unreached():\n    pass\n"}

    result = repo.compare(base, CHANGED, config.format(json.dumps([f"tests/{each}" for each in entries])), expect=1)

    findings = result.findings("tests")
    assert [findings[f"tests/test_a.py::test_p[{p}]"]["quarantined"] for p in ("a/b", "c[d]")] == [True, False]
    assert {name: each["detail"][:14] for name, each in findings.items() if each["warning"]} == {
        "(quarantine) tests/test_a.py::test_mended": "It passes now.",
        "(quarantine) tests/test_a.py::test_typo": "This entry mat",
        "(quarantine) tests/gone.py": "This entry mat",
    }

    repo.write({"backport.toml": config.format('["./tests/test_a.py::test_p", "test_mended"]')})
    result = repo.validate("--base", "HEAD^", expect=0)

    assert result.findings("tests")["(quarantine) test_mended"]["detail"].endswith(
        "as in tests/test_a.py::test_mended."
    )
    assert (result.json["verdict"], result.verdicts("tests")["test_p[a/b]"]) == ("passed", "regressed")
    assert "2 failing in quarantine" in repo.backport("report").out.splitlines()[0]
    assert not ElementTree.fromstring(repo.backport("report", "--format", "junit").out).findall(".//failure")
