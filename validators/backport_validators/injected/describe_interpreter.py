"""Prints this interpreter's path, version, packages and markers as one line of JSON."""

from __future__ import annotations

import json
import os
import platform
import re
import sys


def installed_packages() -> dict[str, str]:
    """Returns each package's version from its folder's name. Reading its metadata is ten times slower."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for entry in os.listdir(folder):
            match = re.fullmatch(r"([^-]+)-([^-]+)(?:-.*)?\.(?:dist|egg)-info", entry)
            if match:
                packages.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return dict(sorted(packages.items()))


def markers() -> dict[str, str]:
    """Returns what the markers of requirements may ask about the interpreter, as opposed to the machine."""
    return {
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "python_full_version": platform.python_version().rstrip("+"),
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
        "platform_python_implementation": platform.python_implementation(),
        "platform_machine": platform.machine(),
    }


if __name__ == "__main__":
    facts = {"executable": sys.executable, "version": sys.version_info[:3], "packages": installed_packages()}
    facts.update(path=sys.path[1:], markers=markers())
    sys.stdout.write("\n" + json.dumps(facts) + "\n")
