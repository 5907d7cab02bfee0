"""The node's local filesystems, from psutil, for those that neither the kubelet nor a pod leads us to."""

import threading

import psutil

from nodeagent.clock import Clock
from nodeagent.errors import describe
from nodeagent.file_names import decode_name
from nodeagent.model.storage import Filesystem, FsStats
from nodeagent.sources.disk.context import DISK_TYPES
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.mount_changes import MountChanges
from nodeagent.sources.mountinfo import is_kubelets_mount, is_within, parse_mountinfo

_EVERY_S = 60
_RETRY_S = 5


class LocalDisks:
    """Measures the filesystems on block devices, whose statfs answers from memory, once a minute."""

    def __init__(self, host: HostRoot, kubelet_root: str, clock: Clock) -> None:
        self.filesystems: tuple[Filesystem, ...] = ()
        self.problem: str | None = None  # why the last refresh missed some
        self._host = host
        self._kubelet_root = kubelet_root
        self._clock = clock
        self._listed: dict[str, tuple[str, str]] | None = None
        self._mounts = MountChanges(["/proc/self/mountinfo", host.path("/proc/1/mountinfo")])
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="local-disks", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        self.refresh()
        while not self._stopping.wait(_RETRY_S if self.problem else _EVERY_S):
            self.refresh()
        self._mounts.close()

    def refresh(self) -> None:
        """Measures each filesystem again. One that can't be read keeps its last figures."""
        try:
            partitions = self._current_partitions()
        except FileNotFoundError:
            partitions = {}  # the host's /proc is not there
        except OSError as error:
            self.problem = describe(error)
            return
        last = {filesystem.source: filesystem for filesystem in self.filesystems}
        filesystems, problem = [], None
        for source, (point, fs_type) in partitions.items():
            try:
                usage = psutil.disk_usage(self._host.path(point))
            except FileNotFoundError:
                continue
            except OSError as error:
                problem = describe(error)
                filesystems += [last[source]] if source in last else []
            else:
                stats = FsStats(self._clock.wall_s(), usage.free, usage.total, usage.used)
                filesystems.append(Filesystem("", source, fs_type, point, stats))
        self.filesystems, self.problem = tuple(filesystems), problem

    def _current_partitions(self) -> dict[str, tuple[str, str]]:
        """Lists the partitions again only after a mount has changed, because a node has thousands."""
        if self._mounts.may_have_changed() or self._listed is None:
            self._listed = None  # so that a failure is tried again
            self._listed = self._partitions()
        return self._listed

    def _partitions(self) -> dict[str, tuple[str, str]]:
        """Returns the shortest mount point and the type of each disk that can fill up, by its device."""
        read_only = self._read_only_sources()
        partitions = [
            partition
            for partition in psutil.disk_partitions(all=True)
            if partition.fstype in DISK_TYPES and partition.device.startswith("/dev/")
        ]
        found: dict[str, tuple[str, str]] = {}
        # These are our own mounts, so in a pod the host's are below the prefix.
        for partition in sorted(partitions, key=lambda partition: len(partition.mountpoint)):
            point = decode_name(partition.mountpoint.removeprefix(self._host.prefix)) or "/"
            if (
                is_within(partition.mountpoint, self._host.prefix or "/")
                and decode_name(partition.device) not in read_only
                and point != self._kubelet_root
                and not is_kubelets_mount(point, self._kubelet_root)
            ):
                found.setdefault(decode_name(partition.device), (point, partition.fstype))
        return found

    def _read_only_sources(self) -> set[str]:
        """Returns the devices that the host mounts only for reading. In a pod, our own mounts can't tell."""
        try:
            lines = read_bytes(self._host.path("/proc/1/mountinfo")).split(b"\n")
        except (FileNotFoundError, PermissionError):
            return set()  # hidepid hides PID 1, and then every disk is listed
        # Most lines are of the pods' overlays and tmpfs mounts, and aren't worth parsing.
        mounts = parse_mountinfo(b"\n".join(line for line in lines if b" /dev/" in line))
        return {mount.source for mount in mounts} - {mount.source for mount in mounts if mount.writable}
