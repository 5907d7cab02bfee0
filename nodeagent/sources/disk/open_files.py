"""Probes that find who writes which file, and the deleted files that are still open or mapped."""

import errno
import os
import stat
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple

from nodeagent.file_names import decode_name
from nodeagent.sources.disk.context import DISK_TYPES, Context, Pause, Steps, rest_until
from nodeagent.sources.disk.explained import Explained
from nodeagent.sources.disk.findings import LONGEST_PATH_CHARS, OpenedFile, OpenedFiles
from nodeagent.sources.disk.leaders import Leaders
from nodeagent.sources.disk.mount_watch import PROCESS_GONE
from nodeagent.sources.disk.trend import Trend, followed
from nodeagent.sources.disk.walk import BLOCK_BYTES, ENTRIES_PER_STEP
from nodeagent.sources.host import read_bytes
from nodeagent.sources.mountinfo import Mount, MountTable

_DELETED = " (deleted)"
_DELETED_MAPPING = f"{_DELETED}\n".encode()
_LOCAL_TYPES = DISK_TYPES | {"tmpfs"}
_LISTED = 25
_MOST_DELETED = 10_000
_MAPPINGS_EVERY_S = 30
_REST_S_PER_DESCRIPTOR = 0.001
_LONGEST_REST_S = 30

_Identity = tuple[int, int]  # st_dev and st_ino
_Working = Generator[Pause, None, None]


class _Seen(NamedTuple):
    file: OpenedFile
    ctime_s: float
    measured_s: float


def find_open_files(context: Context, container_id: str) -> Steps:
    return _follow(context, lambda: context.pids.get(container_id, ()))


def find_hosts_open_files(context: Context, _: str) -> Steps:
    """Looks at every process that is no container's. What it writes for a pod, such as logs, is left out."""

    def pids() -> list[int]:
        of_pods = {pid for pids in list(context.pids.values()) for pid in pids}
        listed = (int(name) for name in os.listdir(context.host.path("/proc")) if name.isdigit())
        return sorted(pid for pid in listed if pid not in of_pods)

    return _follow(context, pids, Explained(context))


def _follow(context: Context, pids: Callable[[], Iterable[int]], explained: Explained | None = None) -> Steps:
    trends: dict[_Identity, Trend] = {}
    mapped: list[OpenedFile] = []
    mappings_due_s = 0.0
    while True:
        if explained:
            explained.refresh()
        scan, reads_mappings = _Scan(context, explained), time.monotonic() >= mappings_due_s
        for pid in pids():
            yield from scan.of_process(pid, reads_mappings)
        if reads_mappings:
            mapped, mappings_due_s = scan.only_mapped(), time.monotonic() + _MAPPINGS_EVERY_S
        seen = scan.listed()
        trends = {
            key: followed(trends.get(key), file.used_bytes or 0, ctime_s, measured_s)
            for key, (file, ctime_s, measured_s) in seen.items()
        }
        files = [each.file._replace(growth_bytes_per_s=trends[key].bytes_per_s) for key, each in seen.items()]
        found = OpenedFiles((*files, *mapped), tuple(scan.deleted_bytes.items()), scan.denied)
        due_s = time.monotonic() + min(scan.descriptors * _REST_S_PER_DESCRIPTOR, _LONGEST_REST_S)
        del scan  # with its table of mounts
        yield found
        yield from rest_until(due_s)


class _Scan:
    def __init__(self, context: Context, explained: Explained | None) -> None:
        self._explained = explained
        self.deleted_bytes = Counter[str | None]()
        self.descriptors = self.denied = 0
        self._context = context
        self._work = 0.0
        self._mounts: dict[int, Mount] = {}  # of the process in hand
        self._deleted: set[_Identity] = set()
        self._deleted_inodes: set[int] = set()
        self._largest_deleted = Leaders[_Identity, _Seen](_LISTED)
        self._largest_written = Leaders[_Identity, _Seen](_LISTED)
        self._latest_written = Leaders[_Identity, _Seen](_LISTED)
        self._mapped = Leaders[int, OpenedFile](2 * _LISTED)  # by inode
        self._hosts_mounts = {mount.id: mount for mount in context.mounts.by_point.values()}

    def listed(self) -> dict[_Identity, _Seen]:
        return (
            self._largest_deleted.highest() | self._largest_written.highest() | self._latest_written.highest()
        )

    def only_mapped(self) -> list[OpenedFile]:
        files = [file for inode, file in self._mapped.highest().items() if inode not in self._deleted_inodes]
        return files[:_LISTED]

    def of_process(self, pid: int, reads_mappings: bool) -> _Working:
        self._mounts = {}
        try:
            yield from self._read_descriptors(pid)
            if reads_mappings:
                yield from self._read_mappings(pid)
        except PermissionError:
            self.denied += 1
        except OSError as error:
            if error.errno not in PROCESS_GONE:
                raise
        if self._is_step_over(10):
            yield Pause.WORKING

    def _is_step_over(self, entries: float) -> bool:
        """Counts work that costs about as much as so many entries of a walk."""
        self._work += entries
        if self._work < ENTRIES_PER_STEP:
            return False
        self._work = 0.0
        return True

    def _proc(self, pid: int, name: str) -> str:
        return self._context.host.path(f"/proc/{pid}/{name}")

    def _command(self, pid: int) -> str:
        return decode_name(read_bytes(self._proc(pid, "comm")).removesuffix(b"\n"))

    def _own_mounts(self, pid: int) -> dict[int, Mount]:
        if not self._mounts:
            self._mounts = {mount.id: mount for mount in self._context.process_mounts(pid)}
            self._work += len(self._mounts)
        return self._mounts

    def _read_descriptors(self, pid: int) -> _Working:
        with os.scandir(self._proc(pid, "fd")) as descriptors:
            for descriptor in descriptors:
                self.descriptors += 1
                try:
                    target = os.readlink(descriptor.path)
                    if target.startswith("/") and target != os.devnull:
                        self._work += 3
                        self._add(pid, descriptor.name, decode_name(target))
                except OSError as error:
                    # The file was closed meanwhile, or the kernel gives no path over 4 KiB.
                    if error.errno not in (*PROCESS_GONE, errno.ENAMETOOLONG):
                        raise
                if self._is_step_over(1):
                    yield Pause.WORKING

    def _add(self, pid: int, fd: str, target: str) -> None:
        facts = dict(
            line.partition(b":")[::2] for line in read_bytes(self._proc(pid, f"fdinfo/{fd}")).split(b"\n")
        )
        is_written = int(facts.get(b"flags", b"0"), 8) & os.O_ACCMODE != os.O_RDONLY
        if not (is_written or target.endswith(_DELETED)):
            return
        # The mount comes first: a stat on a dead network filesystem would block, and a memfd is no disk.
        mount_id = int(facts.get(b"mnt_id", b"-1"))
        mount = self._hosts_mounts.get(mount_id) or self._own_mounts(pid).get(mount_id)
        if mount is None or mount.type not in _LOCAL_TYPES:
            return
        status = os.stat(self._proc(pid, f"fd/{fd}"))
        # A deleted file of the image keeps its link in the lower layer, and frees nothing when closed.
        is_deleted, used_bytes = not status.st_nlink, status.st_blocks * BLOCK_BYTES
        if target.endswith(_DELETED) and len(self._deleted_inodes) < _MOST_DELETED:
            self._deleted_inodes.add(status.st_ino)
        if not (stat.S_ISREG(status.st_mode) and used_bytes and (is_deleted or is_written)):
            return
        if not is_deleted and self._explained and self._explained.covers(target):
            return
        path = target.removesuffix(_DELETED) if is_deleted else target
        identity, file = (status.st_dev, status.st_ino), self._file(pid, path, mount, status.st_ino)
        seen = _Seen(
            file._replace(used_bytes=used_bytes, is_deleted=is_deleted), status.st_ctime, time.monotonic()
        )
        if is_written:
            self._largest_written.offer(used_bytes, identity, seen)
            self._latest_written.offer(status.st_ctime, identity, seen)
        if is_deleted:
            self._largest_deleted.offer(used_bytes, identity, seen)
            if identity not in self._deleted and len(self._deleted) < _MOST_DELETED:
                self._deleted.add(identity)
                self.deleted_bytes[file.device] += used_bytes

    def _file(self, pid: int, path: str, mount: Mount, inode: int) -> OpenedFile:
        """Returns a deleted file of unknown size."""
        device = None if mount.point == "/" and mount.type == "overlay" else mount.device
        place = mount.path_in_filesystem(path)[:LONGEST_PATH_CHARS]
        shown = path if len(path) <= LONGEST_PATH_CHARS else f"…{path[-LONGEST_PATH_CHARS:]}"
        return OpenedFile(shown, device, place, inode, None, None, True, pid, self._command(pid))

    def _read_mappings(self, pid: int) -> _Working:
        """Notes the deleted files that are mapped. Their sizes would take CAP_SYS_ADMIN to read."""
        table: MountTable | None = None
        with open(self._proc(pid, "maps"), "rb") as mappings:
            for line in mappings:
                if line.endswith(_DELETED_MAPPING):
                    # 7f3c8a000000-7f3c8a400000 rw-s 00000000 fe:00 1837    /data/cache (deleted)
                    span, _, _, numbers, inode, name = line.removesuffix(_DELETED_MAPPING).split(None, 5)
                    start, end = (int(address, 16) for address in span.split(b"-"))
                    device = ":".join(str(int(number, 16)) for number in numbers.split(b":"))
                    if end - start > self._mapped.least and self._is_on_a_mount(pid, device):
                        table = table or MountTable(self._own_mounts(pid).values())
                        path = decode_name(name.replace(rb"\012", b"\n"))
                        if (mount := table.containing(path)) and mount.type in _LOCAL_TYPES:
                            self._mapped.offer(
                                end - start, int(inode), self._file(pid, path, mount, int(inode))
                            )
                    self._work += 2
                if self._is_step_over(0.25):
                    yield Pause.WORKING

    def _is_on_a_mount(self, pid: int, device: str) -> bool:
        """Tells a file from shared memory, which is listed as deleted too, but whose device nobody mounts.

        For a file in an overlay, older kernels give the device of the host's disk below it.
        """
        return device in self._context.mounts.writable_devices or any(
            mount.device == device for mount in self._own_mounts(pid).values()
        )
