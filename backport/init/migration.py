"""What became of another tool's settings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from backport_evidence.text import printable

NO_COUNTERPART = "no counterpart"
FROM_THE_REMOTE = "the remote's URL says this"
DRAFT = "here a PR is a draft only until its evidence passes"


@dataclass
class Migration:
    """Of what is left behind only the key is kept, since its value may be a token."""

    file: str
    github: dict[str, object] = field(default_factory=dict)
    changed: dict[str, str] = field(default_factory=dict)  # how it differs here, by the other tool's key
    left: dict[str, str] = field(default_factory=dict)  # what to do instead

    def lines(self) -> Iterator[str]:
        """Of TOML."""
        yield f"# From {self.file}."
        for heading, notes in (("Carried over, with a difference:", self.changed), ("Not carried over:", self.left)):
            yield from [f"# {heading}"] * bool(notes)
            yield from (f"#   {' '.join(printable(f'{key}: {note}').split())}" for key, note in notes.items())
        yield "[github]"
        for key, value in self.github.items():
            # JSON is TOML too, but for these.
            text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
            yield f"{key} = {text.encode(errors='replace').decode()}"
