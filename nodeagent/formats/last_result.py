"""Keeps what was laid out for one scrape, because the next one usually lists the same things."""

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class LastResult(Generic[P, T]):
    """Calls a pure function only if its arguments differ from the last call's. Any thread may call it.

    The arguments are kept, so the caller must not change them afterwards.
    """

    def __init__(self, function: Callable[P, T]) -> None:
        self._function = function
        self._last: tuple[object, T] | None = None

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> T:
        last = self._last
        if last is None or last[0] != (arguments, options):
            last = self._last = None  # freed first, so that two are never held at once
            last = self._last = (arguments, options), self._function(*arguments, **options)
        return last[1]
