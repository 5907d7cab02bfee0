"""A walk that also keeps the largest and the latest written of the files and directories that it passes."""

import os
import stat
import time
from collections.abc import Container
from typing import NamedTuple

from nodeagent.sources.disk.findings import JOURNAL_DIR, LONGEST_PATH_CHARS
from nodeagent.sources.disk.leaders import Leaders
from nodeagent.sources.disk.walk import BLOCK_BYTES, Walk

_LARGEST, _BUSIEST = 25, 15
_RECENT_S = 120
_MANY_INODES = 50
# A directory that is nearly all one of its entries says nothing that the entry doesn't.
_NEARLY_ALL = 0.95


class Directory(NamedTuple):
    used_bytes: int
    inodes: int
    changed_s: float  # the latest ctime in it
    measured_s: float  # by the monotonic clock


class _Level:
    """What is known so far of a directory that the walk is in."""

    __slots__ = (
        "bytes_before",
        "changed_s",
        "inodes_before",
        "largest_bytes",
        "most_inodes",
        "own_bytes",
        "path",
        "recent_bytes",
        "recent_entries",
    )

    def __init__(self, path: str, bytes_before: int, inodes_before: int) -> None:
        self.path = path
        self.bytes_before = bytes_before
        self.inodes_before = inodes_before
        self.changed_s = 0.0
        self.own_bytes = 0  # its own first block, which every directory has
        self.largest_bytes = self.most_inodes = 0  # of any one entry
        self.recent_bytes = self.recent_entries = 0


class RankingWalk(Walk):
    """Only a file that was changed lately can be growing, so those are kept beside the largest.

    That goes by ctime, which no pod can set.
    """

    def __init__(self, top: str, host_path: str, left_out: Container[str]) -> None:
        super().__init__(top, host_path, left_out)
        self.remembered = None
        self._levels = [_Level("", 0, 0)]  # the first is above the top
        self._recent_since_s = time.time() - _RECENT_S
        self._largest_files = Leaders[str, None](_LARGEST)
        self._largest_recent_files = Leaders[str, None](_BUSIEST)
        self._latest_files = Leaders[str, None](_BUSIEST)
        self._largest_dirs = Leaders[str, Directory](_LARGEST)
        self._fullest_dirs = Leaders[str, Directory](_BUSIEST)
        self._busiest_dirs = Leaders[str, Directory](_BUSIEST)
        self._always_listed: dict[str, Directory] = {}

    def files(self) -> set[str]:
        rankings = (self._largest_files, self._largest_recent_files, self._latest_files)
        return {path for ranking in rankings for path in ranking.highest()}

    def directories(self) -> dict[str, Directory]:
        """Returns those that stand out, of the directories that the walk has left."""
        found = self._largest_dirs.highest() | self._fullest_dirs.highest() | self._busiest_dirs.highest()
        return found | self._always_listed

    def unfinished_directories(self) -> dict[str, Directory]:
        """Returns the directories that the walk is in, with what it has counted of them."""
        levels = self._levels[1:]
        found = {level.path: self._directory(level) for level in levels[:1]}
        for level, inner in zip(levels, [*levels[1:], None], strict=False):
            directory = self._directory(level)
            inner_bytes = self.used_bytes - inner.bytes_before if inner else 0
            stands_out = max(level.largest_bytes, inner_bytes) < _NEARLY_ALL * (
                directory.used_bytes - level.own_bytes
            )
            if stands_out and len(level.path) <= LONGEST_PATH_CHARS:
                found[level.path] = directory
        return found

    def _directory(self, level: _Level) -> Directory:
        used_bytes, inodes = self.used_bytes - level.bytes_before, self.inodes - level.inodes_before
        return Directory(used_bytes, inodes, level.changed_s, time.monotonic())

    def _enter(self, fd: int, path: str) -> None:
        level = _Level(path, self.used_bytes, self.inodes)
        super()._enter(fd, path)
        self._levels.append(level)
        status = os.fstat(fd)
        level.changed_s, level.own_bytes = (
            status.st_ctime,
            min(status.st_blocks * BLOCK_BYTES, status.st_blksize),
        )

    def _leave(self) -> None:
        super()._leave()
        level = self._levels.pop()
        found, path, parent = self._directory(level), level.path, self._levels[-1]
        parent.largest_bytes = max(parent.largest_bytes, found.used_bytes)
        parent.most_inodes = max(parent.most_inodes, found.inodes)
        parent.changed_s = max(parent.changed_s, found.changed_s)
        parent.recent_bytes += level.recent_bytes
        parent.recent_entries += level.recent_entries > 0
        if not path or self._host_path + path == JOURNAL_DIR:
            self._always_listed[path] = found
        elif len(path) <= LONGEST_PATH_CHARS and found.inodes > 1:
            if level.largest_bytes < _NEARLY_ALL * (found.used_bytes - level.own_bytes):
                self._largest_dirs.offer(found.used_bytes, path, found)
            if found.inodes >= _MANY_INODES and level.most_inodes < _NEARLY_ALL * found.inodes:
                self._fullest_dirs.offer(found.inodes, path, found)
            if level.recent_entries > 1:
                self._busiest_dirs.offer(level.recent_bytes, path, found)

    def _count_file(self, status: os.stat_result, path: str) -> None:
        before_bytes = self.used_bytes
        Walk._count_file(self, status, path)  # super() would add a tenth to the cost of a file
        used_bytes = self.used_bytes - before_bytes
        if not used_bytes:
            return
        level, changed_s = self._levels[-1], status.st_ctime
        if used_bytes > level.largest_bytes:
            level.largest_bytes = used_bytes
        if changed_s > level.changed_s:
            level.changed_s = changed_s
        is_recent = changed_s > self._recent_since_s
        if is_recent:
            level.recent_bytes += used_bytes
            level.recent_entries += 1
        elif used_bytes <= self._largest_files.least:
            return
        if stat.S_ISREG(status.st_mode) and len(path) <= LONGEST_PATH_CHARS:
            self._largest_files.offer(used_bytes, path, None)
            if is_recent:
                self._largest_recent_files.offer(used_bytes, path, None)
                self._latest_files.offer(changed_s, path, None)
