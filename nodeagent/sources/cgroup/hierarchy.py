"""Reads what cgroup v1 and v2 have in common."""

import errno
import os
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from nodeagent.file_names import decode_name, os_path
from nodeagent.model.cgroup import Activity, DeviceIo, Limits, Memory, Psi, Throttling
from nodeagent.sources.cgroup import parse
from nodeagent.sources.host import read_bytes
from nodeagent.sources.read_errors import UnreadableFiles, is_gone

# Larger than any file of one record, which the kernel hands over in a single read.
RECORD_BYTES = 16384
# Most files are shorter. Python makes a buffer this small far quicker than malloc makes a larger one.
SHORT_BYTES = 448
# A user may ask for a path that leads through a file, or that no filesystem could hold.
_NOT_A_CGROUP = (errno.ENOTDIR, errno.ENAMETOOLONG)


class CgroupDir(NamedTuple):
    path: str  # "/" or "/a/b"
    inode: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Hierarchy(ABC):
    """Reads cgroups by their paths.

    A figure is None if its file is gone, unsupported or unreadable; `unreadable` remembers the last kind.
    Every method raises OSError if the agent is out of descriptors or memory.
    """

    version: ClassVar[int]
    creation_file: ClassVar[str]  # made with the cgroup, and older than a directory whose children changed

    def __init__(self, mount: str) -> None:
        self.mount = mount  # where cgroups are listed; on v1, one controller's
        self._pids_mount = mount
        self.unreadable = UnreadableFiles()
        self.sums_up_io = True  # a cgroup's I/O counters include those of its children
        # Unlike a copy of one, a cgroup filesystem has no blocks.
        self.is_the_kernels = os.path.isdir(mount) and os.statvfs(mount).f_blocks == 0

    @abstractmethod
    def cpu_usage_ns(self, path: str) -> int | None: ...

    @abstractmethod
    def throttling(self, path: str) -> Throttling | None: ...

    @abstractmethod
    def memory_files(self, path: str) -> tuple[bytes, ...]:
        """Returns the raw text behind `memory`, so that unchanged text need not be parsed again."""

    @abstractmethod
    def memory(self, path: str, files: tuple[bytes, ...]) -> Memory | None: ...

    @abstractmethod
    def activity(self, path: str, pids: tuple[int, ...] | None) -> Activity: ...

    def memory_peak_bytes(self, path: str) -> int | None:
        return self.activity(path, None).memory_peak_bytes

    def oom_kills(self, path: str) -> tuple[int | None, int | None]:
        """Returns the processes that were killed, and the OOMs that killed a whole cgroup."""
        activity = self.activity(path, None)
        return activity.oom_kills, activity.oom_group_kills

    @abstractmethod
    def limits(self, path: str) -> Limits: ...

    @abstractmethod
    def io(self, path: str) -> tuple[DeviceIo, ...]: ...

    def memory_reservation_bytes(self, path: str) -> int | None:
        """Returns the memory that is spared from reclaim, or 0 if there is none."""
        return None

    def memory_limit_hits(self, path: str) -> int | None:
        """Returns v1's failcnt."""
        return None

    def threads(self, path: str) -> int | None:
        """Returns the number of threads in the cgroup and its descendants."""
        return parse.number(self.record(f"{self._pids_mount}{path}/pids.current"))

    def max_threads(self, path: str) -> int | None:
        """Returns the limit on threads, or 0 if there is none."""
        return parse.limit_or_zero(self.record(f"{self._pids_mount}{path}/pids.max"))

    def process_list(self, path: str) -> bytes | None:
        """Returns the text of cgroup.procs. Unlike `table`, it tells an empty file from a missing one."""
        return self.unreadable.read(_read_table, os_path(f"{self.mount}{path}/cgroup.procs"))

    def pressure(self, path: str) -> tuple[Psi | None, Psi | None, Psi | None]:
        """Returns the pressure on CPU, memory and I/O."""
        return None, None, None

    def find(self, path: str) -> CgroupDir | None:
        """Returns the cgroup at `path`, or None if there is none."""
        inode = self.unreadable.read(_directory_inode, os_path(self.mount + path))
        return None if inode is None else CgroupDir(path, inode)

    def children(self, path: str) -> list[CgroupDir]:
        """Lists the cgroups directly below `path`. Raises OSError if it exists and can't be listed."""
        return _below(path, _subdirectories(os_path(self.mount + path)))

    def readable_children(self, path: str) -> list[CgroupDir]:
        """Lists like `children`, for a cgroup whose fault must not cost the whole node its sample."""
        return _below(path, self.unreadable.read(_subdirectories, os_path(self.mount + path)) or [])

    def created_s(self, path: str) -> float | None:
        """Returns the oldest mtime of the cgroup's directory and creation file, as the kubelet does."""
        paths = (os_path(f"{self.mount}{path}/{name}") for name in ("", self.creation_file))
        times_s = (self.unreadable.read(os.path.getmtime, each) for each in paths)
        return min((time_s for time_s in times_s if time_s is not None), default=None)

    def record(self, file_path: str) -> bytes:
        """Returns the text of a small file, which takes one read. It is empty if it can't be had."""
        return self.unreadable.read(read_record, os_path(file_path)) or b""

    def record_at(self, real_path: str) -> bytes:
        """Reads like `record`, from a path that `os_path` has made."""
        return self.unreadable.read(read_record, real_path) or b""

    def table(self, file_path: str) -> bytes:
        """Returns the text of a file with a line for each device or process, however long it is."""
        return self.unreadable.read(_read_table, os_path(file_path)) or b""


def read_record(path: str) -> bytes:
    """Returns a small file's text, or b"" if the cgroup is gone or the kernel lacks it. Raises OSError."""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            text = os.read(fd, SHORT_BYTES)
            return text if len(text) < SHORT_BYTES else os.pread(fd, RECORD_BYTES, 0)
        finally:
            os.close(fd)
    except OSError as error:
        if _has_no_text(error):
            return b""
        raise


def _read_table(path: str) -> bytes | None:
    try:
        return read_bytes(path)
    except OSError as error:
        if _has_no_text(error):
            return None
        raise


def _has_no_text(error: OSError) -> bool:
    # EOPNOTSUPP comes from the pressure files under psi=0, and from a threaded cgroup's cgroup.procs.
    return is_gone(error) or error.errno == errno.EOPNOTSUPP


def _directory_inode(path: str) -> int | None:
    try:
        return os.stat(f"{path}/").st_ino
    except ValueError:  # a null byte
        return None
    except OSError as error:
        if error.errno in _NOT_A_CGROUP:
            return None
        raise


def _subdirectories(path: str) -> list[tuple[str, int]]:
    """Returns each subdirectory's name and inode, or nothing if the directory is gone."""
    try:
        with os.scandir(path) as entries:
            return [(entry.name, entry.inode()) for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError as error:
        if is_gone(error):
            return []
        raise


def _below(path: str, subdirectories: list[tuple[str, int]]) -> list[CgroupDir]:
    prefix = path.rstrip("/")
    return [CgroupDir(f"{prefix}/{decode_name(name)}", inode) for name, inode in subdirectories]


def working_set_bytes(usage_bytes: int, inactive_file_bytes: int | None) -> int | None:
    # The two are read a moment apart and batched per CPU, so the difference can be negative.
    if inactive_file_bytes is None:
        return None
    return usage_bytes - inactive_file_bytes if usage_bytes > inactive_file_bytes else 0


def scaled(value: int | None, factor: int) -> int | None:
    return None if value is None else value * factor
