"""Fetches models, tokenizers and data files through huggingface_hub."""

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
    """A model or a file that a check needs cannot be fetched on this machine."""


class Model(Struct, frozen=True, rename="kebab"):
    """A `[model.NAME]` table names files on the Hugging Face Hub. `{model.NAME}` then stands for their local path."""

    repo: str  #: The repository's id on the Hub.
    revision: str | None = None  #: This commit or tag pins it. A `[model.NAME]` table must have one.
    type: Literal["model", "dataset"] = "model"  #: The kind of repository.
    subfolder: str = ""  #: Only this folder is fetched, and the local path leads to it.
    file: str = ""  #: Only this file is fetched, and the local path leads to it.
    include: tuple[str, ...] = ()  #: Only the files that match these patterns are fetched.
    #: The digest of `file`, or a table of file names and digests. With a mismatch, checks are `not-run`.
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
    """Downloads a model unless it is cached. `variables` are the checks' own, so that their HF_ settings hold."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    home = variables.get("HF_HOME")
    cache = Path(variables.get("HF_HUB_CACHE") or (f"{home}/hub" if home else constants.HF_HUB_CACHE)).expanduser()
    offline = variables.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    inner = f"{model.subfolder}/" if model.subfolder else ""
    patterns = [model.file] if model.file else model.include or ["*"]
    name = f"{model.label}@{model.revision}" if model.revision else model.label
    try:
        snapshot = snapshot_download(
            model.repo,
            repo_type=model.type,
            revision=_full_revision(model, cache),
            cache_dir=cache,
            allow_patterns=[inner + pattern for pattern in patterns],
            local_files_only=offline,
            token=variables.get("HF_TOKEN"),
        )
    except Exception as error:  # Its errors, and those of its HTTP library, share no base class.
        first_line = str(error).strip().partition("\n")[0]
        reason = "it is not in the cache, and HF_HUB_OFFLINE is set" if offline else first_line
        raise MissingError(f"{name} is missing: {reason.rstrip('.')}.") from error
    folder, source = Path(str(snapshot)) / model.subfolder, "the cache" if offline else "that revision"
    if not (folder / model.file).exists():
        raise MissingError(f"{name} is missing: {source} has no such path.")
    held = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    unmatched = [pattern for pattern in model.include if not fnmatch.filter(held, pattern)]
    if unmatched and model.include != TOKENIZER_FILES:
        raise MissingError(f"{name} is missing: {source} has no {unmatched[0]}.")
    digests = {model.file: model.sha256} if isinstance(model.sha256, str) else model.sha256
    for file, expected in digests.items():
        found = _digest(folder / file)
        if found != expected.lower():
            raise MissingError(f"{name} is not as pinned: {file} has SHA-256 {found}, not {expected}.")
    return Fetched(folder / model.file, Path(str(snapshot)).name)


def _full_revision(model: Model, cache: Path) -> str | None:
    """Expands a short commit id, because the cache knows a commit only by its whole id."""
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
