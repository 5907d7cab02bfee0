"""What the keys of a live `nodeagent top` do."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from nodeagent.features.pods.rows import SORT_KEYS, Choice, Row

HELP = (
    ("↑, ↓", "Select a row; so do k and j"),
    ("Enter", "Show `nodeagent why` for the selected pod"),
    ("s, S", "Sort by the next or the previous of:"),
    ("", ", ".join(SORT_KEYS)),
    ("/", "Filter by a part of the name, node or workload; Enter keeps it"),
    ("Esc", "Clear the filter"),
    ("c", "Switch between pods and containers"),
    ("←, →", "Go 5 seconds back or forth in the recording; so do , and ."),
    ("[, ]", "Go a minute"),
    ("{, }", "Go 15 minutes"),
    ("n", "Return to the present, or to the end of a copied recording"),
    ("p, Space", "Pause, or go on"),
    ("?, h", "Show this help; any key closes it"),
    ("q", "Quit"),
)
_ESCAPE, _ENTER, _BACKSPACE = "\x1b", "\r\n", "\x7f\b"
# The terminal gives the arrows as Ctrl-B and Ctrl-F.
_STEPS_S = {"\x02": -5, "\x06": 5, ",": -5, ".": 5, "[": -60, "]": 60, "{": -900, "}": 900}
_MOVES = {"\x10": -1, "\x0e": 1, "k": -1, "j": 1}  # up and down come as Ctrl-P and Ctrl-N
_LONGEST_FILTER = 253


@dataclass
class Controls:
    choice: Choice
    is_paused: bool = False
    is_typing: bool = False
    shows_help: bool = False
    has_quit: bool = False
    at_s: float | None = None  # None is the present
    end_s: float | None = None  # the time of a copied recording's last sample, which is its present
    rows: Sequence[Row] = ()  # in the order in which they were last drawn, which the view sets
    selected: tuple[str, str] | None = None  # a row's node and name, so that it follows the row as it moves
    opened: Row | None = None  # the row that Enter was pressed on, until that is handled

    def selected_index(self) -> int | None:
        return next((i for i, row in enumerate(self.rows) if (row.node, row.name) == self.selected), None)

    def press(self, key: str) -> None:
        if self.is_typing:
            self._type(key)
        elif key in "qQ":
            self.has_quit = True
        elif self.shows_help or key in "?h":
            self.shows_help = not self.shows_help
        elif key in _MOVES or key in _ENTER:
            self._select(key)
        elif key in "sS":
            keys = list(SORT_KEYS)
            index = keys.index(self.choice.sort) + (1 if key == "s" else -1)
            self.choice = self.choice._replace(sort=keys[index % len(keys)])
        elif key in _STEPS_S:
            now_s = self.end_s or time.time()
            at_s = (self.at_s or int(now_s)) + _STEPS_S[key]
            self.at_s = None if at_s >= int(now_s) else at_s
        elif key == "n":
            self.at_s = None
        elif key == "c":
            self.choice = self.choice._replace(containers=not self.choice.containers)
        elif key in "p ":
            self.is_paused = not self.is_paused
        elif key == "/":
            self.is_typing = True
        elif key == _ESCAPE:
            self.choice = self.choice._replace(text="")
            self.selected = None

    def _select(self, key: str) -> None:
        """Moves the selection, or opens it. With none, the top row is taken."""
        if not self.rows:
            return
        index = self.selected_index()
        if key in _ENTER and self.selected and index is None:  # its pod has gone, and no other was meant
            self.selected = None
            return
        last = len(self.rows) - 1
        row = self.rows[0 if index is None else min(max(0, index + _MOVES.get(key, 0)), last)]
        self.selected = row.node, row.name
        if key in _ENTER:
            self.opened = row

    def _type(self, key: str) -> None:
        text = self.choice.text
        if key == _ESCAPE:
            text = ""
        elif key in _BACKSPACE:
            text = text[:-1]
        elif key.isprintable():
            text = (text + key)[:_LONGEST_FILTER]
        self.choice = self.choice._replace(text=text)
        self.is_typing = key not in _ESCAPE + _ENTER
