"""Keeps a long-running agent's memory close to what it uses."""

import ctypes
import gc

from nodeagent.model.memo import forget_memos
from nodeagent.model.snapshot import Snapshot
from nodeagent.telemetry.health import Source

_FORGET_EVERY_S = 60
_FORGET_AFTER_PODS = 50  # the names of so many pods that have gone are worth dropping at once
_COLLECT_AFTER_OBJECTS = 20_000  # more than a pass makes, most of which the next pass frees
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Makes all threads allocate from one heap. Call it before any thread starts.

    glibc would otherwise give each thread a heap of its own, which the others can't reuse.
    """
    if hasattr(_libc, "malloc_trim"):  # musl has neither call, and needs neither
        _libc.mallopt(_M_ARENA_MAX, 1)


def collect_garbage_seldom() -> None:
    """Tunes Python's collector. Call it when the agent has loaded its modules."""
    gc.freeze()  # modules never become garbage, so a full collection need not scan them
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)


class Tidier:
    """Returns free memory to the system after each sample, and clears the memos from time to time."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._forget_at_s = 0.0
        self._ended_pods = 0

    def __call__(self, snapshot: Snapshot) -> None:
        self._ended_pods += sum(pod.has_ended for pod in snapshot.passing_pods)
        if snapshot.monotonic_s >= self._forget_at_s or self._ended_pods >= _FORGET_AFTER_PODS:
            self._forget_at_s, self._ended_pods = snapshot.monotonic_s + _FORGET_EVERY_S, 0
            forget_memos()
            # Only a full collection empties Python's free lists, whose scattered tuples keep arenas in use.
            gc.collect()
        # Rendering a large body leaves megabytes free, which glibc would keep.
        if hasattr(_libc, "malloc_trim"):
            _libc.malloc_trim(0)
        self.source.ok()
