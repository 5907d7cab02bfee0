"""Reads single keys from a terminal, on Linux, macOS and Windows."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ReadKeys = Callable[[float], str]

LEFT, RIGHT, UP, DOWN = "\x02", "\x06", "\x10", "\x0e"  # the arrows are given as Ctrl-B, -F, -P and -N
_ARROW = re.compile(r"\x1b[\[O]([A-D])")
_ARROWS = {"A": UP, "B": DOWN, "C": RIGHT, "D": LEFT}
_ARROWS_AND_FUNCTION_KEYS = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]")


@contextmanager
def keys_pressed() -> Iterator[ReadKeys]:
    """Gives a function that waits up to so many seconds for keys, and returns them as text."""
    if not sys.stdin.isatty():
        yield _wait
        return
    with _terminal_keys() as read:
        yield read


def _wait(seconds: float) -> str:
    time.sleep(seconds)
    return ""


if sys.platform == "win32":

    @contextmanager
    def _terminal_keys() -> Iterator[ReadKeys]:
        import msvcrt

        def read(seconds: float) -> str:
            deadline_s = time.monotonic() + seconds
            while not msvcrt.kbhit():
                if time.monotonic() >= deadline_s:
                    return ""
                time.sleep(0.02)
            key = msvcrt.getwch()
            if key in "\x00\xe0":  # the first half of an arrow or a function key
                return {"K": LEFT, "M": RIGHT, "H": UP, "P": DOWN}.get(msvcrt.getwch(), "")
            return key

        yield read

else:

    @contextmanager
    def _terminal_keys() -> Iterator[ReadKeys]:
        import select
        import termios
        import tty

        def read(seconds: float) -> str:
            if not select.select([fd], [], [], seconds)[0]:
                return ""
            if not (pressed := os.read(fd, 1024)):
                raise KeyboardInterrupt  # the terminal has gone
            keys = _ARROW.sub(lambda arrow: _ARROWS[arrow[1]], pressed.decode(errors="ignore"))
            return _ARROWS_AND_FUNCTION_KEYS.sub("", keys)

        fd = sys.stdin.fileno()
        saved = termios.tcgetattr(fd)
        tty.setcbreak(fd)
        try:
            yield read
        finally:
            termios.tcsetattr(fd, termios.TCSAFLUSH, saved)
