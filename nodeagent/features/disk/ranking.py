"""The order of a search's paths."""

import heapq
from collections.abc import Sequence

from nodeagent.features.disk.model import PathUse

_MOST_GROWING, _MOST_LARGEST, _MOST_FULLEST, _MOST_DELETED = 30, 60, 20, 30
_MOST_COMPARED = 200
# Rates that were taken at different moments differ by some percent.
_NEARLY_ALL = 0.8


def growing(paths: Sequence[PathUse]) -> list[PathUse]:
    """Returns what grows, fastest first, without a directory that grows only by one of the others."""
    fastest = heapq.nlargest(_MOST_COMPARED, paths, key=lambda use: use.growth_bytes_per_s or 0)
    rates = [(rate, use) for use in fastest if (rate := use.growth_bytes_per_s or 0) > 0]
    return [
        use
        for rate, use in rates
        if not any(inner >= _NEARLY_ALL * rate and use.holds(other) for inner, other in rates)
    ]


def largest(paths: Sequence[PathUse]) -> list[PathUse]:
    return sorted(paths, key=lambda use: (-(use.used_bytes or 0), use.path))


def fullest(paths: Sequence[PathUse]) -> list[PathUse]:
    """Returns the directories, those with the most inodes first."""
    return sorted(
        (use for use in paths if use.is_directory), key=lambda use: (-(use.used_inodes or 0), use.path)
    )


def ranked(paths: Sequence[PathUse]) -> list[PathUse]:
    """Returns a bounded number of the paths: those that grow, and then the others by their size."""
    by_size, first = largest(paths), growing(paths)[:_MOST_GROWING]
    kept = {
        *by_size[:_MOST_LARGEST],
        *fullest(paths)[:_MOST_FULLEST],
        *[use for use in by_size if use.deleted and use.used_bytes is not None][:_MOST_DELETED],
        *[use for use in by_size if use.used_bytes is None][:_MOST_DELETED],
    }.difference(first)
    return [*first, *(use for use in by_size if use in kept)]
