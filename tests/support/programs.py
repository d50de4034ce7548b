"""Programs that only the tests need. `tools/dev.py test` installs them."""

import os
import shutil
import sys
from pathlib import Path

import pytest

SCHEMAS = Path(sys.prefix) / "github-schemas"


def program(name):
    """Its path. Without it the test is skipped, but in CI it fails."""
    path = shutil.which(name)
    if path is None:
        _give_up(f"{name} is not on PATH.")
    return path


def github_schemas():
    """The function that checks an exchange with GitHub. Without the schemas it is as in `program`."""
    if not SCHEMAS.exists():
        _give_up("GitHub's schemas are missing.")
    from support.github_schemas import problems_in

    return problems_in


def _give_up(reason):
    give_up = pytest.fail if os.environ.get("REQUIRE_TEST_PROGRAMS") else pytest.skip
    give_up(f"{reason} `python3 tools/dev.py test` installs what the tests need, or says how to.")
