"""Shows a list of PRs in the terminal, to search and to choose from."""

import threading
from collections.abc import Callable, Iterator, Sequence

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput

from backport.picking.pr_search import Candidate
from backport_evidence.text import clip, printable

_ROWS = 12
_QUIET = "ansibrightblack"
_STYLES = {"applied": "ansicyan", "partly": "ansiyellow", "missing": "", "unknown": _QUIET}
_KEYS = "Tab marks · Enter picks · Esc cancels"


class PullRequestList:
    """Asks for some of `candidates`, oldest first. `locate` says which releases have one; a thread calls it."""

    def __init__(
        self, heading: str, candidates: Sequence[Candidate], locate: Callable[[Candidate], dict[str, str]], named: bool
    ) -> None:
        self._candidates, self._locate, self._named = candidates, locate, named
        self._matches = list(reversed(candidates))
        self._marked: set[Candidate] = set()
        self._located: dict[Candidate, dict[str, str]] = {}
        self._cursor = self._top = 0
        self._drawn, self._closed = threading.Event(), False
        self._search = Buffer(multiline=False, on_text_changed=self._filter)
        windows = [
            Window(FormattedTextControl([("bold", printable(heading))]), height=1),
            Window(BufferControl(self._search, [BeforeInput("Search: ", "ansicyan")]), height=1),
            Window(FormattedTextControl(self._rows), dont_extend_height=True),
            Window(FormattedTextControl(self._footer), height=1),
        ]
        self._app: Application[list[Candidate]] = Application(
            Layout(HSplit(windows)),
            key_bindings=self._bindings(),
            erase_when_done=True,
            after_render=lambda _: self._drawn.set(),
        )

    def ask(self) -> list[Candidate]:
        worker = threading.Thread(target=self._locate_in_view)
        worker.start()
        try:
            return self._app.run()
        finally:
            self._closed = True
            self._drawn.set()
            worker.join()

    @property
    def _height(self) -> int:
        return max(1, min(_ROWS, self._app.output.get_size().rows - 4))

    @property
    def _in_view(self) -> list[Candidate]:
        return self._matches[self._top : self._top + self._height]

    def _locate_in_view(self) -> None:
        """Locates only the rows in view, because it is slow."""
        while not self._closed:
            self._drawn.wait()
            self._drawn.clear()
            while not self._closed and (waiting := [pr for pr in self._in_view if pr not in self._located]):
                self._located[waiting[0]] = self._locate(waiting[0])
                self._app.invalidate()

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        for key, rows in (("up", -1), ("c-p", -1), ("down", 1), ("c-n", 1), ("pageup", -_ROWS), ("pagedown", _ROWS)):
            keys.add(key)(lambda _, rows=rows: self._move(rows))
        keys.add("tab")(lambda _: self._mark())
        keys.add(" ", filter=Condition(lambda: not self._search.text))(lambda _: self._mark())
        keys.add("enter")(lambda _: self._accept())
        keys.add("escape", eager=True)(lambda _: self._app.exit(result=[]))
        keys.add("c-c")(lambda _: self._app.exit(exception=KeyboardInterrupt))
        return keys

    def _filter(self, search: Buffer) -> None:
        words = search.text.casefold().split()
        texts = ((pr, " ".join((pr.ref, pr.title, pr.author, *pr.labels))) for pr in self._candidates)
        self._matches = [pr for pr, text in texts if all(word in text.casefold() for word in words)][::-1]
        self._cursor = self._top = 0

    def _move(self, rows: int) -> None:
        self._cursor = max(0, min(self._cursor + rows, len(self._matches) - 1))
        self._top = max(min(self._top, self._cursor), self._cursor - self._height + 1)

    def _mark(self) -> None:
        self._marked ^= set(self._matches[self._cursor : self._cursor + 1])
        self._move(1)

    def _accept(self) -> None:
        if chosen := self._marked or self._matches[self._cursor : self._cursor + 1]:
            self._app.exit(result=[pr for pr in self._candidates if pr in chosen])

    def _rows(self) -> StyleAndTextTuples:
        shown = self._in_view
        width = max((len(pr.name) for pr in shown), default=0)
        places = max((sum(len(text) for _, text in self._places(pr)) for pr in shown), default=0)
        parts: StyleAndTextTuples = []
        for place, pr in enumerate(shown, self._top):
            if parts:
                parts.append(("", "\n"))
            parts += self._row(pr, place == self._cursor, width, max(places, len("missing ")))
        return parts or [(_QUIET, "  Nothing matches.")]

    def _row(self, candidate: Candidate, current: bool, width: int, places_width: int) -> StyleAndTextTuples:
        marked, places = candidate in self._marked, list(self._places(candidate))
        start = f"{'>' if current else ' '} [{'x' if marked else ' '}] {candidate.name:{width}}  "
        room = self._app.output.get_size().columns - len(start) - places_width - 2
        end = f"  {clip(_one_line(candidate.author), 14):14}  {candidate.date}" if room >= 80 else ""
        room -= len(end)
        style = ("bold " if current else "") + ("ansigreen" if marked else "")
        return [
            (style, start),
            *places,
            ("", " " * (places_width + 1 - sum(len(text) for _, text in places))),
            (style, clip(_one_line(candidate.title), room).ljust(room)),
            (_QUIET, end),
        ]

    def _places(self, candidate: Candidate) -> Iterator[tuple[str, str]]:
        if candidate not in self._located:
            yield _QUIET, "…"
        for target, state in self._located.get(candidate, {}).items():
            yield _STYLES[state], f"{_one_line(target)}: {state}  " if self._named else f"{state} "

    def _footer(self) -> StyleAndTextTuples:
        return [(_QUIET, f"{len(self._matches)} of {len(self._candidates)}, {len(self._marked)} marked · {_KEYS}")]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
