"""Probes that find the largest and the fastest-growing paths of a tree."""

import errno
import heapq
import math
import os
import stat
import time
from collections.abc import Iterator

from nodeagent.file_names import os_path
from nodeagent.sources.disk.context import Context, NotMeasuredError, Pause, SoFar, Steps
from nodeagent.sources.disk.explained import Explained
from nodeagent.sources.disk.findings import SMALL_TREE_ENTRIES, Entry, TreeFindings
from nodeagent.sources.disk.protocol import ProbeKind
from nodeagent.sources.disk.ranking_walk import Directory, RankingWalk
from nodeagent.sources.disk.trees import left_out_of, require_local
from nodeagent.sources.disk.trend import Trend, followed
from nodeagent.sources.disk.walk import BLOCK_BYTES, OPEN_DIRECTORY, VANISHED

_PROGRESS_EVERY_S = 1
_MOST_KEPT_GROWING = 15
# Between walks, only the files that stood out are looked at. Somebody who waits for an answer ends the rest.
_REST_S_PER_ENTRY = 0.005
_LONGEST_REST_S = 300


def search_tree(context: Context, path: str, kind: ProbeKind) -> Steps:
    watched, explained = _Watched(), Explained(context) if kind == "stray-paths" else None
    while True:
        context.require_mounts()
        require_local(context.mounts, path)  # to resolve a path on a dead server would block
        real_path = context.real_path(path)
        walk = _new_walk(context, real_path, kind, explained)
        watched.aim_at(context, real_path)
        shown_s = -math.inf
        for _ in walk.steps():
            if time.monotonic() - shown_s < _PROGRESS_EVERY_S:
                yield Pause.WORKING
                continue
            shown_s = time.monotonic()
            if explained:
                explained.refresh()  # pods come while a whole disk is walked
            watched.note_progress(walk)
            yield SoFar(watched.findings())
        watched.note_end(walk)
        rest_s = min(walk.entries * _REST_S_PER_ENTRY, _LONGEST_REST_S)
        due_s = time.monotonic() + rest_s if walk.entries > SMALL_TREE_ENTRIES else 0
        del walk  # with its set of hard links
        yield watched.findings()
        while time.monotonic() < due_s and (kind, path) not in context.hurried:
            yield watched.findings()


def _new_walk(context: Context, real_path: str, kind: ProbeKind, explained: Explained | None) -> RankingWalk:
    if explained is None:
        left_out = left_out_of(context, real_path, "host-tree" if kind == "host-paths" else "tree")
        return RankingWalk(context.path(real_path), real_path, left_out)
    explained.refresh()
    if real_path in explained.paths:
        raise NotMeasuredError(f"all of {real_path} has an owner")
    return RankingWalk(context.path(real_path), real_path.rstrip("/"), explained)


class _Watched:
    """The paths that stood out in the last walk and in the present one, each with its trend."""

    def __init__(self) -> None:
        self._top = ""
        self._totals = TreeFindings("", "", (), 0, 0, is_walked=False, partial=False)
        self._walked_files: set[str] = set()
        self._files: set[str] = set()
        self._file_trends: dict[tuple[str, int], Trend] = {}  # by path and inode
        self._directories: dict[str, Directory] = {}
        self._unfinished: dict[str, Directory] = {}
        self._directory_trends: dict[str, Trend] = {}

    def aim_at(self, context: Context, real_path: str) -> None:
        self._top = context.path(real_path)
        if mount := context.mounts.containing(real_path):
            place = mount.path_in_filesystem(real_path)
            self._totals = self._totals._replace(device=mount.device, path_in_filesystem=place)

    def note_progress(self, walk: RankingWalk) -> None:
        self._files = self._walked_files | walk.files()
        if not self._totals.is_walked:
            self._directories, self._unfinished = walk.directories(), walk.unfinished_directories()
            self._totals = self._totals._replace(used_bytes=walk.used_bytes, inodes=walk.inodes)

    def note_end(self, walk: RankingWalk) -> None:
        self._files = self._walked_files = walk.files()
        self._directories, self._unfinished = walk.directories(), {}
        self._totals = self._totals._replace(
            used_bytes=walk.used_bytes,
            inodes=walk.inodes,
            is_walked=True,
            partial=walk.partial,
            walked_s=time.monotonic() if walk.entries > SMALL_TREE_ENTRIES else None,
        )
        trends = self._directory_trends
        self._directory_trends = {
            path: followed(trends.get(path), found.used_bytes, found.changed_s, found.measured_s)
            for path, found in self._directories.items()
        }

    def findings(self) -> TreeFindings:
        """Looks at the files again, and returns them with the directories."""
        entries = list(self._file_entries())
        for path, found in self._directories.items():
            trend = self._directory_trends.get(path)
            entries.append(Entry(path, found.used_bytes, trend.bytes_per_s if trend else None, found.inodes))
        for path, found in self._unfinished.items():
            entries.append(Entry(path, found.used_bytes, None, found.inodes, partial=True))
        return self._totals._replace(entries=tuple(entries))

    def _file_entries(self) -> Iterator[Entry]:
        earlier, self._file_trends = self._file_trends, {}
        # A file that is known to grow stays, even if newer and larger ones have crowded it out of the walk.
        rates = [(trend.bytes_per_s or 0, path) for (path, _), trend in earlier.items()]
        growing = {path for rate, path in heapq.nlargest(_MOST_KEPT_GROWING, rates) if rate > 0}
        for path in sorted(self._files | growing):
            status = _status_below(self._top, path)
            if status and stat.S_ISREG(status.st_mode):
                key, used_bytes = (path, status.st_ino), status.st_blocks * BLOCK_BYTES
                trend = followed(earlier.get(key), used_bytes, status.st_ctime, time.monotonic())
                self._file_trends[key] = trend
                yield Entry(path, used_bytes, trend.bytes_per_s)


def _status_below(top: str, path: str) -> os.stat_result | None:
    """Returns a file's status, or None if it has gone. A directory that became a link is not followed."""
    *directories, name = [top, *os_path(path).split("/")[1:]]
    fd = None
    try:
        for directory in directories:
            above, fd = fd, os.open(directory, OPEN_DIRECTORY, dir_fd=fd)
            if above is not None:
                os.close(above)
        return os.lstat(name, dir_fd=fd)
    except OSError as error:
        if error.errno in (*VANISHED, errno.EACCES):
            return None
        raise
    finally:
        if fd is not None:
            os.close(fd)
