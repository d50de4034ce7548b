"""A small package, and test files for it."""

APP = {"app/__init__.py": "", "app/core.py": "VALUE = 1\n"}
CHANGED = {"app/core.py": "VALUE = 2\n"}
ALL = '[check.tests]\nkind = "pytest"\nselect = "all"\n'
NO_COVERAGE = 'diff-coverage = "off"\n'  # for a test of something else, whose checks run no code
NO_COMPATIBILITY = "[check.compatibility]\nenabled = false\n"
NO_STATIC = f"{NO_COMPATIBILITY}[check.static]\nenabled = false\n"  # nor the other check that only reads code


def command(name, run, more=""):
    return f"[check.{name}]\nkind = 'command'\nrun = '''{run}'''\n{more}\n"


def module(**bodies):
    functions = (f"\n\ndef test_{name}():\n    {body}\n" for name, body in bodies.items())
    return "import os\n\nimport pytest\n\nfrom app import core\n" + "".join(functions)


def sides_run(repo, check="tests", run=1):
    folders = (repo.path / f".git/backport/runs/{run}/checks/{check}").glob("[0-9]*-*")
    return [each.name.partition("-")[2] for each in sorted(folders, key=lambda each: int(each.name.partition("-")[0]))]
