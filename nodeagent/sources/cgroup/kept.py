"""Reads small files through descriptors that stay open, which costs a third of opening them each time."""

import os
import resource
from collections.abc import Iterable

from nodeagent.clock import Clock
from nodeagent.file_names import os_path
from nodeagent.sources.cgroup.hierarchy import RECORD_BYTES, SHORT_BYTES, Hierarchy
from nodeagent.sources.read_errors import is_gone

# Connections and everything else fit in the usual limit, so only what lies beyond it is shared out.
_RESERVED_DESCRIPTORS = 1024
MOST_KEPT = 16384  # each takes 4.7 KiB of the kernel's memory
_MEDIUM_BYTES = 2048  # memory.stat fits in so many

Reading = tuple[bytes, float, float]  # a file's text, and the monotonic and the Unix time of the read


def descriptor_budget() -> int:
    """Returns how many descriptors may be kept: seven eighths of what the limit allows beyond 1,024."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return MOST_KEPT
    return min(max(limit - _RESERVED_DESCRIPTORS, 0) * 7 // 8, MOST_KEPT)


class KeptFiles:
    """The budget that one thread's kept files share."""

    def __init__(self, hierarchy: Hierarchy, budget: int) -> None:
        self.hierarchy = hierarchy
        self._room = budget
        self._seldom_read: dict[KeptFile, None] = {}  # the open ones, which give way to the others

    def directory(self, mount: str, path: str) -> str:
        """Returns the prefix that a KeptFile of that cgroup takes."""
        return os_path(f"{mount}{path}/")

    def admit(self, file: "KeptFile", *, is_seldom_read: bool) -> bool:
        """Returns whether the file may stay open. If so, it calls `release` when it closes."""
        if not self._room and not is_seldom_read and self._seldom_read:
            next(reversed(self._seldom_read)).close()
        if not self._room:
            return False
        self._room -= 1
        if is_seldom_read:
            self._seldom_read[file] = None
        return True

    def release(self, file: "KeptFile") -> None:
        self._room += 1
        self._seldom_read.pop(file, None)


class KeptFile:
    """One file of one cgroup. It is opened at the first read, and for each read once the budget is spent."""

    __slots__ = (
        "_ahead", "_ahead_times_s", "_directory", "_fd", "_files", "_is_seldom_read", "_most_bytes", "_name",
    )  # fmt: skip

    def __init__(
        self,
        files: KeptFiles,
        directory: str,
        name: str,
        *,
        is_seldom_read: bool = False,
        is_timed: bool = False,
    ) -> None:
        """A file that is seldom read stays open only while no other needs its room.

        Only one that is timed may be read by `read_timed`.
        """
        self._is_seldom_read = is_seldom_read
        self._files = files
        self._directory = directory
        self._name = name
        self._most_bytes = SHORT_BYTES  # until the text fills so many
        self._fd = -1
        self._ahead: bytes | None = None  # what the next read returns
        self._ahead_times_s: tuple[float, ...] = (0, 0) if is_timed else ()

    def read(self) -> bytes:
        """Returns the file's text, which is empty if it can't be had. Raises OSError in a shortage."""
        if ahead := self._ahead:
            self._ahead = None
            return ahead
        if self._fd >= 0:
            try:
                return self._whole_text(self._fd)
            except OSError:  # opening it again tells why
                self.close()
        files = self._files
        try:
            fd = os.open(self._directory + self._name, os.O_RDONLY)
            try:
                text = self._whole_text(fd)
            except OSError:
                os.close(fd)
                raise
        except OSError as error:
            return b"" if is_gone(error) else files.hierarchy.record_at(self._directory + self._name)
        if files.admit(self, is_seldom_read=self._is_seldom_read):
            self._fd = fd
        else:
            os.close(fd)
        return text

    def read_timed(self, clock: Clock) -> Reading:
        """Reads like `read`, and also says when the kernel gave the text."""
        if ahead := self._ahead:
            self._ahead = None
            monotonic_s, wall_s = self._ahead_times_s
            return ahead, monotonic_s, wall_s
        return self.read(), clock.monotonic_s(), clock.wall_s()

    @staticmethod
    def read_ahead(files: Iterable["KeptFile"], clock: Clock) -> None:
        """Reads the files that are open, for each one's next `read`, which must follow in the same pass.

        A system call leaves the processor's caches cold for the Python code after it, so it is cheaper to
        make the calls in one go than between the steps that use their results.
        """
        pread, monotonic_s, wall_s = os.pread, clock.monotonic_s, clock.wall_s
        for file in files:
            if file._fd >= 0:
                try:
                    text = pread(file._fd, file._most_bytes, 0)
                    file._ahead = text if len(text) < file._most_bytes else None
                except OSError:  # `read` meets it again
                    file._ahead = None
                if file._ahead_times_s:
                    file._ahead_times_s = monotonic_s(), wall_s()

    def forget_ahead(self) -> None:
        self._ahead = None

    def is_removed(self) -> bool:
        """Returns whether an open file of a copied tree has been deleted. It would read as it last did."""
        return self._fd >= 0 and not os.fstat(self._fd).st_nlink

    def close(self) -> None:
        self._ahead = None
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
            self._files.release(self)

    def _whole_text(self, fd: int) -> bytes:
        text = os.pread(fd, self._most_bytes, 0)
        while len(text) == self._most_bytes < RECORD_BYTES:
            self._most_bytes = _MEDIUM_BYTES if self._most_bytes < _MEDIUM_BYTES else RECORD_BYTES
            text = os.pread(fd, self._most_bytes, 0)
        return text
