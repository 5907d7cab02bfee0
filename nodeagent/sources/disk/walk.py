"""One pass over a directory tree, counted as the kubelet's du counts.

The tree belongs to a pod, which may rename, nest and link while we are in it. So each directory is opened
from its parent's descriptor without following links, and depth and memory are bounded.
"""

import errno
import functools
import os
import stat
from collections.abc import Container, Generator
from typing import NamedTuple

from nodeagent.file_names import decode_name, os_path
from nodeagent.sources.disk.context import settled_ctime_ns

BLOCK_BYTES = 512
ENTRIES_PER_STEP = 250
MAX_DEPTH = 128
_MAX_HARD_LINKED = 100_000
OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
VANISHED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
# These are faults of the agent's, which say nothing of the tree.
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
# Every container has the same mount points in its layer, and the same names for its logs.
_shared_os_path = functools.lru_cache(256)(os_path)


class Remembered(NamedTuple):
    """Enough of a small tree to measure it again without listing it. Paths are from its top."""

    directories: list[tuple[str, int, int | None]]  # path, inode, ctime; the top first, then parents first
    files: list[tuple[str, int, int]]  # path, inode, blocks

    def is_unchanged(self, top: str) -> bool:
        """Returns whether the tree surely has the entries and the size that it had."""
        return self.growth_bytes(top) == 0

    def growth_bytes(self, top: str, *, of_files_only: bool = False) -> int | None:
        """Returns how much the files have grown since the last call, or None if the entries may differ.

        A write moves no directory's times, so the files are checked too. With `of_files_only`, a new entry
        goes unnoticed.
        """
        lstat, grown_blocks = os.lstat, 0
        try:
            for path, inode, ctime_ns in () if of_files_only else self.directories:
                status = lstat(top + path)
                if status.st_ctime_ns != ctime_ns or status.st_ino != inode:
                    return None
            for index, (path, inode, blocks) in enumerate(self.files):
                status = lstat(top + path)
                if status.st_ino != inode:
                    return None
                if status.st_blocks != blocks:
                    grown_blocks += status.st_blocks - blocks
                    self.files[index] = (path, inode, status.st_blocks)
        except OSError:
            return None
        return grown_blocks * BLOCK_BYTES


class Walk:
    def __init__(self, top: str, host_path: str, left_out: Container[str], *, flat: bool = False) -> None:
        """Prepares a walk that never touches the host paths in `left_out`. If `flat`, it stays at the top."""
        self._top = top
        self._host_path = host_path
        self._left_out = left_out
        self._flat = flat
        self._open: list[tuple[int, os._ScandirIterator[str], str]] = []
        self._hard_linked: set[int] = set()
        self._device = 0
        self.used_bytes = self.inodes = self.entries = 0
        self.partial = False
        self.subdirectories: list[str] = []
        self.link_targets: list[str] = []  # if `flat`
        self.remembered: Remembered | None = Remembered([], [])

    def steps(self) -> Generator[None, None, None]:
        """Walks, pausing after each ENTRIES_PER_STEP entries. Raises OSError if the top can't be read."""
        try:
            self._begin()
            while self._open:
                self._visit_next()
                if self.entries % ENTRIES_PER_STEP == 0:
                    yield
        finally:
            while self._open:
                self._leave()

    def _begin(self) -> None:
        try:
            self._enter(os.open(self._top, OPEN_DIRECTORY), "")
        except NotADirectoryError:
            # A hostPath may be a single file.
            if not stat.S_ISREG((status := os.lstat(self._top)).st_mode):
                raise
            self._count_file(status, "")

    def _visit_next(self) -> None:
        fd, listing, parent = self._open[-1]
        self.entries += 1
        try:
            name = next(listing).name
        except (StopIteration, OSError) as end:
            if isinstance(end, OSError):
                self._note_error(end, parent)
            self._leave()
            return
        path = f"{parent}/{decode_name(name)}"
        if self._host_path + path in self._left_out:
            return
        try:
            status = os.lstat(name, dir_fd=fd)
            if not stat.S_ISDIR(status.st_mode):
                self._count_file(status, path)
                if self._flat and stat.S_ISLNK(status.st_mode):
                    self.link_targets.append(decode_name(os.readlink(name, dir_fd=fd)))
            elif self._flat:
                self.subdirectories.append(decode_name(name))
            elif len(self._open) > MAX_DEPTH:
                self.partial = True
            elif status.st_dev == self._device:
                self._enter(os.open(name, OPEN_DIRECTORY, dir_fd=fd), path)
        except OSError as error:
            self._note_error(error, path)

    def _note_error(self, error: OSError, path: str) -> None:
        """Marks the figure as a lower bound, or raises if what was counted would mean nothing."""
        self.remembered = None
        if error.errno not in VANISHED:
            if self._flat or error.errno in _EXHAUSTED:
                raise OSError(error.errno, error.strerror, self._top + os_path(path)) from error
            self.partial = True

    def _enter(self, fd: int, path: str) -> None:
        try:
            status = os.fstat(fd)
            self._open.append((fd, os.scandir(fd), path))
        except OSError:
            os.close(fd)
            raise
        if not path:
            self._device = status.st_dev
        if not self._flat:
            self.used_bytes += status.st_blocks * BLOCK_BYTES
            self.inodes += 1
        if remembered := self._memory():
            remembered.directories.append((_shared_os_path(path), status.st_ino, settled_ctime_ns(status)))

    def _leave(self) -> None:
        fd, listing, _ = self._open.pop()
        listing.close()
        os.close(fd)

    def _count_file(self, status: os.stat_result, path: str) -> None:
        used_bytes = status.st_blocks * BLOCK_BYTES
        if status.st_nlink > 1:
            if status.st_ino in self._hard_linked:
                return
            if len(self._hard_linked) < _MAX_HARD_LINKED:
                self._hard_linked.add(status.st_ino)
            else:
                used_bytes //= status.st_nlink
                self.partial = True
        self.used_bytes += used_bytes
        self.inodes += 1
        if stat.S_ISREG(status.st_mode) and (remembered := self._memory()):
            remembered.files.append((_shared_os_path(path), status.st_ino, status.st_blocks))

    def _memory(self) -> Remembered | None:
        if self.entries > ENTRIES_PER_STEP:
            self.remembered = None
        return self.remembered
