"""Lists the files that may hold the configuration. A pick reads them too, so little is imported here."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from backport_evidence.errors import RefusedError
from backport_validators.system.git import Git

FILE_NAMES = ("backport.toml", "pyproject.toml")
_LARGEST = 2**20


class ConfigFile(NamedTuple):
    name: str
    origin: str  # how messages name it
    content: bytes
    commit: str | None = None  # None for a file on disk

    def table(self) -> dict[str, Any] | None:
        """Returns backport's table, or None for a pyproject.toml that has none."""
        if self.name == "pyproject.toml" and b"backport" not in self.content:
            return None
        if len(self.content) > _LARGEST:
            raise RefusedError(
                f"{self.origin} is over {_LARGEST // 2**20} MiB, the limit for a configuration.",
                hint="Check that it is the right file. Long lists of requests belong in a `requests` file.",
            )
        import tomllib

        from backport_validators.config.convert import as_table, decode_text

        try:
            document = tomllib.loads(decode_text(self.content))
        except (ValueError, RecursionError) as error:
            hint = "Correct it, and save it as UTF-8."
            raise RefusedError(f"{self.origin} is not valid TOML: {error}", hint=hint) from error
        tool = document.get("tool")
        if isinstance(tool, dict) and "backport" in tool:
            return as_table(tool["backport"], f"{self.origin}, [tool.backport]")
        return None if self.name == "pyproject.toml" else document


def config_files(explicit: Path | None, git: Git, commits: Mapping[str, str]) -> Iterator[ConfigFile]:
    """Yields only `explicit`, or else the checkout's files and then those of `commits`, which is keyed by label."""
    if explicit:
        try:
            yield ConfigFile(explicit.name, explicit.name, _read(explicit))
        except OSError as error:
            raise RefusedError(f"{explicit} cannot be read: {error.strerror}.", hint="Correct --config.") from error
        return
    for name in FILE_NAMES:
        if (git.folder / name).is_file():
            yield ConfigFile(name, name, _read(git.folder / name))
    contents = git.blobs(f"{commit}:{name}" for commit in commits.values() for name in FILE_NAMES)
    for where, commit in commits.items():
        for name in FILE_NAMES:
            if (content := contents.get(f"{commit}:{name}")) is not None:
                yield ConfigFile(name, f"{name} of {where} ({commit[:8]})", content, commit)


def _read(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_LARGEST + 1)
