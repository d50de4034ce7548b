"""What only looks like a fault to the `static` check."""

import pytest

CONFIG = 'diff-coverage = "off"\n[check.static]\nenabled = true\n'


@pytest.mark.parametrize(
    ("path", "text", "verdict"),
    [
        ("start.py", "import gettext\ngettext.install('app')\n", "passed"),
        ("start.py", "import gettext\ngettext.translation('app').install()\n", "passed"),
        ("start.py", "import builtins\nbuiltins._ = str\n", "passed"),
        ("start.py", "import builtins\nsetattr(builtins, '_', str)\n", "passed"),
        ("setup.cfg", "[flake8]\nbuiltins =\n  N_,\n  _\n", "passed"),
        ("pyproject.toml", "[tool.ruff]\nbuiltins = ['_']\n", "passed"),
        ("start.py", "import gettext\n# gettext.install('app')\n", "regressed"),
        ("start.py", "import builtins\nbuiltins.other = str\n", "regressed"),
        ("tests/conftest.py", "import builtins\nbuiltins._ = str\n", "regressed"),
        ("other/ruff.toml", "builtins = ['_']\n", "regressed"),
        ("ruff.toml", "builtins = [\n", "regressed"),
    ],
)
def test_names_that_the_project_adds_to_the_builtins(repo, path, text, verdict):
    result = repo.compare({path: text, "a.py": "A = 1\n"}, {"a.py": "A = _('a')\n"}, CONFIG, expect=None)

    assert result.verdicts("static") == {"a.py": verdict}


def test_two_spaces_end_a_line_only_in_markdown(repo):
    files = {"break.md": "One  \ntwo\n", "stray.md": "One \n", "a.txt": "One  \n"}

    result = repo.compare({}, files, CONFIG, expect=1)

    assert result.verdicts("static") == {"break.md": "passed", "stray.md": "failed", "a.txt": "failed"}
