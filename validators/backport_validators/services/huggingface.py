"""Models, tokenizers and data files, through huggingface_hub."""

import fnmatch
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

# A tokenizer has some of these, and needs no weights.
TOKENIZER_FILES = ("*token*", "*vocab*", "merges.txt", "*.model", "config.json", "*.jinja")
_COMMIT = re.compile(r"[0-9a-f]{7,40}")


class MissingError(Exception):
    """Something that a check needs is not to be had on this machine."""


class Model(Struct, frozen=True, rename="kebab"):
    repo: str
    revision: str | None = None
    type: Literal["model", "dataset"] = "model"
    subfolder: str = ""
    file: str = ""
    include: tuple[str, ...] = ()
    sha256: str | dict[str, str] = {}

    def __post_init__(self) -> None:
        if isinstance(self.sha256, str) and not self.file:
            raise ValueError("a single sha256 needs `file`; for a folder, give a table of file names and digests")

    @property
    def label(self) -> str:
        return "/".join(filter(None, (self.repo, self.subfolder, self.file)))


class Fetched(NamedTuple):
    path: Path
    commit: str


def require_pinned(revision: str | None) -> None:
    if revision in (None, "", "main", "master"):
        raise ValueError("it needs a pinned `revision`, a commit or a tag, so that a run can be repeated")


def fetch(model: Model, variables: Mapping[str, str]) -> Fetched:
    """`variables` are the checks' own, so that the configuration's HF_ settings hold here too."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    home = variables.get("HF_HOME")
    cache = Path(variables.get("HF_HUB_CACHE") or (f"{home}/hub" if home else constants.HF_HUB_CACHE)).expanduser()
    offline = variables.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    inner = f"{model.subfolder}/" if model.subfolder else ""
    patterns = [inner + each for each in ([model.file] if model.file else model.include or ["*"])]
    name = f"{model.label}@{model.revision}" if model.revision else model.label
    try:
        snapshot = snapshot_download(
            model.repo,
            repo_type=model.type,
            revision=_full_revision(model, cache),
            cache_dir=cache,
            allow_patterns=patterns,
            local_files_only=offline,
            token=variables.get("HF_TOKEN"),
        )
    except Exception as error:  # Its errors, and those of its HTTP library, share no base class.
        reason = (
            "it is not in the cache, and HF_HUB_OFFLINE is set" if offline else str(error).strip().partition("\n")[0]
        )
        raise MissingError(f"{name} is missing: {reason.rstrip('.')}.") from error
    folder = Path(str(snapshot)) / model.subfolder
    if not (folder / model.file).exists():
        raise MissingError(f"{name} is missing: {'the cache' if offline else 'that revision'} has no such path.")
    held = [each.relative_to(folder).as_posix() for each in folder.rglob("*")]
    for pattern in () if model.include == TOKENIZER_FILES else model.include:
        if not fnmatch.filter(held, pattern):
            raise MissingError(f"{name} is missing: {'the cache' if offline else 'that revision'} has no {pattern}.")
    for file, expected in ({model.file: model.sha256} if isinstance(model.sha256, str) else model.sha256).items():
        found = _digest(folder / file)
        if found != expected.lower():
            raise MissingError(f"{name} is not as pinned: {file} has SHA-256 {found}, not {expected}.")
    return Fetched(folder / model.file, Path(str(snapshot)).name)


def _full_revision(model: Model, cache: Path) -> str | None:
    """The cache knows a commit only by its whole id."""
    if model.revision and _COMMIT.fullmatch(model.revision):
        snapshots = cache / f"{model.type}s--{model.repo.replace('/', '--')}" / "snapshots"
        matches = list(snapshots.glob(f"{model.revision}*"))
        if len(matches) == 1:
            return matches[0].name
    return model.revision


def _digest(file: Path) -> str:
    if not file.is_file():
        return "(no such file)"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
