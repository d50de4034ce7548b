"""Records what became of another tool's settings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from backport_evidence.text import printable

NO_COUNTERPART = "no counterpart"
FROM_THE_REMOTE = "the remote's URL says this"
DRAFT = "here a PR is a draft only until its evidence passes"


@dataclass
class Migration:
    """The converted settings. Of a dropped one only the key is kept, since its value may be a token."""

    file: str
    github: dict[str, object] = field(default_factory=dict)
    changed: dict[str, str] = field(default_factory=dict)  # how it differs here, by the other tool's key
    dropped: dict[str, str] = field(default_factory=dict)  # what to do instead

    def toml_lines(self) -> Iterator[str]:
        yield f"# From {self.file}."
        for heading, notes in (("Carried over, with a difference", self.changed), ("Not carried over", self.dropped)):
            if notes:
                yield f"# {heading}:"
            yield from (f"#   {' '.join(printable(f'{key}: {note}').split())}" for key, note in notes.items())
        yield "[github]"
        for key, value in self.github.items():
            # JSON is valid TOML, apart from DEL and lone surrogates.
            text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
            yield f"{key} = {text.encode(errors='replace').decode()}"
