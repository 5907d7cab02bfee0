"""Remembers what pure functions gave, for the names and lines that come again in every pass."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
H = TypeVar("H", bound=Hashable)

_MOST_RESULTS = 8192  # of each function
_clear_calls: list[Callable[[], None]] = []


def memo(function: F) -> F:
    cached = functools.lru_cache(_MOST_RESULTS)(function)
    _clear_calls.append(cached.cache_clear)
    return cast(F, cached)


def forget_memos() -> None:
    """Called now and then, or the pods that have gone would fill each cache to its limit."""
    for clear in _clear_calls:
        clear()


@memo
def shared(value: H) -> H:
    """Returns one object for equal values.

    Each pass walks every sample several times, and an object that many share stays in the processor's cache.
    """
    return value
