"""Tells the files that are for a release's users from those that are for its maintainers."""

import re
from posixpath import basename, dirname

from backport_validators.python.project_layout import Layout, folders_of

_MAINTAINERS_FOLDER = re.compile(
    r"\..*|_?(?:bench(?:marks?|marking)?|build|ci|demos?|dev|docker|docs?|e2e|examples?|extra|hack|misc|notebooks?"
    r"|release|samples?|scripts?|t|testing|tests?|tools?|tutorials?|utils)(?:[-_](?:tools|scripts|tests))?"
)
_MAINTAINERS_FILES = ("setup.py", "noxfile.py", "fabfile.py", "hatch_build.py", "versioneer.py", "release.py")


def is_for_users(layout: Layout, path: str) -> bool:
    """Inside a package, a folder such as `benchmarks` is installed with the rest, and so is for users too."""
    if layout.supports_tests(path) or layout.is_prose(path):
        return False
    package = layout.top_package(path)
    if not package and basename(path) in _MAINTAINERS_FILES:
        return False
    if package and basename(package) == "utils":  # Only without an `__init__.py` is it a folder of scripts.
        return True
    outer_folders = folders_of(f"{package or dirname(path)}/")
    return not any(_MAINTAINERS_FOLDER.fullmatch(basename(folder)) for folder in outer_folders)
