"""Programs that only the tests need. `tools/dev.py test` installs them."""

import os
import shutil

import pytest


def program(name):
    """Its path. Without it the test is skipped, but in CI it fails."""
    path = shutil.which(name)
    if path is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_TEST_PROGRAMS") else pytest.skip
        give_up(f"{name} is not on PATH. `python3 tools/dev.py test` installs it, or says how to.")
    return path
