"""Reads pip's requirements and constraints files."""

import re
from posixpath import basename, dirname, join, normpath

from packaging.utils import parse_wheel_filename

from backport_validators.dependencies.declarations import DependencyFile, Include, Role, role_of_file

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_LOCATION = re.compile(r"[\w+]+://|file:|[./~$]|[\w.-]+/|[^\s@]+\.(?:whl|zip|tar\.gz)\b")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--no-index")
_OTHER_OPTIONS = re.compile(
    r"--(?:pre|(?:prefer|no|only)-binary|require-hashes|trusted-host|use-feature|\w+-(?:releases|final))"
)


def read_requirements(file: DependencyFile, text: str) -> None:
    role, folder = role_of_file(file.path), dirname(file.path)
    options: list[str] = []
    uncommented = "\n".join(_COMMENT.sub("", line).rstrip() for line in text.splitlines())
    for line in filter(None, map(str.strip, f"{uncommented}\n".replace("\\\n", "").splitlines())):
        option = _OPTION.fullmatch(line)
        name, value = (option[1], option[2].strip("\"'")) if option else ("", line)
        if name in ("-e", "--editable") and "://" not in value:
            continue
        if name in ("", "-e", "--editable"):
            _add_requirement(file, re.split(r"\s+--", value)[0], role, options)
        elif name in ("-r", "--requirement", "-c", "--constraint"):
            if "://" not in value:
                is_constraint = name in ("-c", "--constraint") and role is not Role.TOOLING
                file.includes.append(Include(normpath(join(folder, value)), Role.PIN if is_constraint else role))
        elif name in ("-f", "--find-links"):
            options.append(f"--find-links {value if '://' in value else join(folder, value)}")
        elif name in _INDEX_OPTIONS:
            options.append(line)
        elif not _OTHER_OPTIONS.fullmatch(name):
            file.faults.append(f"'{name}' is not an option of requirements files")
    file.declarations = [declared._replace(options=tuple(options)) for declared in file.declarations]


def _add_requirement(file: DependencyFile, text: str, role: Role, options: list[str]) -> None:
    """Adds a requirement, which may be only a URL or a path. A folder is the project's own code, and is left out."""
    if not _LOCATION.match(text):
        file.add(text, role)
        return
    location, _, marker = (part.strip() for part in text.partition("; "))
    condition, last = f" ; {marker}" if marker else "", basename(location.partition("#")[0])
    is_url = "://" in location and not location.startswith("file:")
    if last.endswith(".whl"):
        name, version, *_ = parse_wheel_filename(last.replace("%2B", "+"))
        file.add(f"{name} @ {location}{condition}" if is_url else f"{name}=={version}{condition}", role)
        options += [] if is_url else [f"--find-links {dirname(location) or '.'}"]
    elif is_url:
        egg = re.search(r"[#&]egg=([\w.-]+)", location)
        guess = re.split(r"@|\.git|\.zip|\.tar|-\d", last)[0] or "unnamed"
        file.add(f"{egg[1] if egg else guess} @ {location}{condition}", role)
