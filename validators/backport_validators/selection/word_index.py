"""Finds the files that have a word, so that only those which can mention a name need to be parsed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from backport_validators.system.git import to_bytes

_TO_SPACES = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))


class WordIndex:
    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = contents
        self._files: dict[bytes, list[str]] = defaultdict(list)
        self._answers: dict[str, frozenset[str]] = {}
        for path, content in contents.items():
            for word in set(content.translate(_TO_SPACES).split()):
                self._files[word].append(path)
        self.with_star_import = frozenset(self.matching(rb"import\s*\*", self.having("import")))

    def having(self, text: str) -> frozenset[str]:
        """Returns the files that have the text, and not as a part of a longer word."""
        if text not in self._answers:
            wanted = to_bytes(text)
            words = wanted.translate(_TO_SPACES).split()
            found = min((self._files.get(word, []) for word in words), key=len, default=list(self.contents))
            if words != [wanted]:
                exact = re.escape(wanted)
                found = self.matching(exact + rb"(?<![a-zA-Z_]" + exact + rb")" if text[:1] == "." else exact, found)
            self._answers[text] = frozenset(found)
        return self._answers[text]

    def matching(self, pattern: bytes, among: Iterable[str]) -> list[str]:
        search = re.compile(pattern).search
        return [path for path in among if search(self.contents[path])]
