"""The basic demo: a conflict, two proven fixes, an old failure and the report."""

from backport.demo.sample_repo import RELEASE, SampleRepo
from backport_evidence.errors import ExitCode

_LIMITS = """\
def accept(prompt, images):
    words = prompt.split()
    return {"words": words[:8], "images": images}
"""
_LIMITS_WITH_SEED = _LIMITS.replace("images):", "images, seed=0):").replace("images}", 'images, "seed": seed}')
_SIZES = """\
def parse_size(text):
    width, height = text.split("x")
    return int(width), int(height)
"""
_TEST_LIMITS = """\
import pytest

from service.limits import accept


def test_short_prompt_is_kept():
    assert accept("a rabbit", [])["words"] == ["a", "rabbit"]


def test_blank_prompt_is_rejected():
    with pytest.raises(ValueError):
        accept("", [])
"""
_TEST_LONG_PROMPT = """

def test_long_prompt_is_rejected():
    with pytest.raises(ValueError):
        accept("word " * 9, [])
"""
_TEST_SIZES = """\
from service.sizes import parse_size


def test_capital_x():
    assert parse_size("512X256") == (512, 256)
"""


def _with_prompt_limit(limits: str) -> str:
    guard = '    if len(words) > 8:\n        raise ValueError("the prompt has more than 8 words")\n'
    return limits.replace("    return", f"{guard}    return").replace("words[:8]", "words")


def play(sample: SampleRepo) -> None:
    _build_history(sample)
    sample.narrate(f"1. PRs 12 and 13 fixed main, and {RELEASE} needs them. 12 builds on a PR that the release lacks.")
    sample.backport("cherry-pick", "12", "13", "--onto", RELEASE, expect=ExitCode.CONFLICT)
    sample.narrate("2. Resolve the conflict as a person would: keep the release's signature, and add only the limit.")
    sample.show_command("$EDITOR service/limits.py && git add service/limits.py")
    sample.add({"service/limits.py": _with_prompt_limit(_LIMITS)})
    sample.backport("cherry-pick", "--continue", "--note", "The release has no seed argument.")
    sample.narrate("3. Validate. The new tests fail on base, which proves the fixes. One test was red before we began.")
    sample.backport("validate")
    sample.require_verdicts(
        {
            "tests/test_limits.py::test_long_prompt_is_rejected": "fixed",
            "tests/test_sizes.py::test_capital_x": "fixed",
            "tests/test_limits.py::test_blank_prompt_is_rejected": "preexisting",
            "tests/test_limits.py::test_short_prompt_is_kept": "passed",
        }
    )
    sample.narrate("4. This is the report that `backport publish` would keep on the pull request.")
    sample.backport("report")


def _build_history(sample: SampleRepo) -> None:
    service = {"service/__init__.py": "", "service/limits.py": _LIMITS, "service/sizes.py": _SIZES}
    sample.start_history(service | {"tests/test_limits.py": _TEST_LIMITS})
    sample.commit("Add a seed to requests (#11)", {"service/limits.py": _LIMITS_WITH_SEED})
    sample.commit(
        "Reject long prompts instead of cutting them (#12)",
        {
            "service/limits.py": _with_prompt_limit(_LIMITS_WITH_SEED),
            "tests/test_limits.py": _TEST_LIMITS + _TEST_LONG_PROMPT,
        },
    )
    sample.commit(
        "Accept a capital X in sizes (#13)",
        {"service/sizes.py": _SIZES.replace("text.split", "text.lower().split"), "tests/test_sizes.py": _TEST_SIZES},
    )
