"""What the probes share: the host's mounts, the containers' processes, and the ways to pause."""

import contextlib
import enum
import math
import os
import time
from collections.abc import Generator, Iterator
from typing import NamedTuple

from nodeagent.sources.disk.findings import TreeFindings
from nodeagent.sources.disk.mount_watch import MountWatch
from nodeagent.sources.disk.protocol import Probe, Result, Space, Usage
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.mountinfo import Mount, MountTable, parse_mountinfo

DISK_TYPES = frozenset(
    ["bcachefs", "btrfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "jfs", "overlay", "vfat", "xfs", "zfs"]
)
KERNEL_DIRS = ("/dev", "/proc", "/sys")
# File times come from a coarse clock, so a second change soon after the first may not move them.
_CTIME_SETTLES_NS = 1_100_000_000
QUIET_AFTER_S = 60
QUIET_REST_S = 18  # four rounds at the default interval, with room for a round that comes early
LONG_REST_S = 58  # twelve


class Pause(enum.Enum):
    WORKING = enum.auto()  # call again when the budget allows
    RESTING = enum.auto()  # nothing was measured, and nothing is due this round


class SoFar(NamedTuple):
    """A pause in a walk that goes on, with a figure to show until there is a whole one."""

    usage: Usage | TreeFindings


class Rest(NamedTuple):
    """A pause in which the probe isn't even advanced."""

    until_s: float  # by the monotonic clock
    until_if_filling_s: float = math.inf  # the earlier end, should a filesystem fill meanwhile
    result: Result | None = None  # what was measured just before


# A probe is a generator, advanced once a round and again while it is working. It ends if its result is final.
Steps = Generator[Result | Pause | SoFar | Rest, None, None]


class NotMeasuredError(Exception):
    """The target is not there yet, or is of a kind that we leave alone."""


class Context:
    def __init__(self, host: HostRoot, kubelet_root: str) -> None:
        self.host = host
        self.kubelet_root = kubelet_root
        self.mounts = MountTable()  # the host's
        self.mount_changes = 0
        self.is_filling = False  # a filesystem has grown by much since the last round began
        self.pids: dict[str, tuple[int, ...]] = {}
        self.owned_dirs: tuple[str, ...] = ()
        self.explained_paths: tuple[str, ...] = ()
        self.hurried: frozenset[Probe] = frozenset()
        self.kubelet_pid: int | None = None
        self._watch = MountWatch(host, kubelet_root)
        self.refresh_mounts()

    @property
    def has_seen_kubelet(self) -> bool:
        return self._watch.has_seen_kubelet

    def refresh_mounts(self) -> None:
        if self._watch.refresh(self.kubelet_pid):
            self.mounts = self._watch.table
            self.mount_changes += 1

    def require_mounts(self) -> None:
        """Raises if the host's mounts can't be read, since every volume would then seem to be missing."""
        if error := self._watch.error:
            raise OSError(error.errno, error.strerror, error.filename)

    def real_path(self, path: str) -> str:
        """Resolves a host path. Most hold no symlink, and a probe then keeps no second copy."""
        real_path = self.host.real_host_path(path)
        return path if real_path == path else real_path

    def path(self, real_path: str) -> str:
        """Returns the path to open, through the kubelet's namespace if only that has the mount."""
        path, mount = self.host.path(real_path), self.mounts.containing(real_path)
        if mount is None or mount.point not in self._watch.kubelet_only:
            return path
        # In a pod we have the runtime's mounts, and the runtime shares the kubelet's namespace.
        with contextlib.suppress(FileNotFoundError):
            device = os.stat(path).st_dev
            if mount.device == f"{os.major(device)}:{os.minor(device)}":
                return path
        return self.host.path(f"/proc/{self.kubelet_pid}/root{real_path}")

    def process_mounts(self, pid: int) -> list[Mount]:
        return parse_mountinfo(read_bytes(self.host.path(f"/proc/{pid}/mountinfo")))

    def source_of(self, bound: Mount) -> str | None:
        """Returns a bound directory's host path, avoiding mounts that the kubelet must be free to unmount."""
        return self.mounts.source_of(bound, not_below=self.kubelet_root)


def read_space(context: Context, real_path: str, mount: Mount | None) -> Space:
    space = os.statvfs(context.path(real_path))
    return Space(
        mount,
        space.f_blocks * space.f_frsize,
        space.f_bavail * space.f_frsize,
        (space.f_blocks - space.f_bfree) * space.f_frsize,
        space.f_files,
        space.f_ffree,
        mount is not None and mount.device not in context.mounts.writable_devices,
    )


def settled_ctime_ns(status: os.stat_result) -> int | None:
    """Returns a directory's ctime, if any later change to its entries is sure to move it."""
    return status.st_ctime_ns if abs(time.time_ns() - status.st_ctime_ns) > _CTIME_SETTLES_NS else None


def rest_until(monotonic_s: float) -> Iterator[Rest]:
    while time.monotonic() < monotonic_s:
        yield Rest(monotonic_s)


def resting_if_quiet(result: Result, unchanged_since_s: float) -> Result | Rest:
    """Returns the result, with a rest after it if the target has stood still for long enough."""
    now_s = time.monotonic()
    if now_s - unchanged_since_s < QUIET_AFTER_S:
        return result
    return Rest(now_s + LONG_REST_S, now_s + QUIET_REST_S, result)
