"""The reference pages that are written from the code."""

import runpy
from pathlib import Path


def test_the_pages_are_up_to_date():
    pages = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "reference.py"))["pages"]()

    assert len(pages) == 2
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "Run `python3 tools/dev.py docs`."
