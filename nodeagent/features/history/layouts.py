"""What is stored of a pod, the node or a service: a layout that seldom changes, and rows of integers.

These classes and the order of the columns are the stored format. A field may only be added at the end of a
class, with a default. Any other change needs a new format version; see docs/recording.md.
"""

import struct
from typing import Any, Literal

import msgspec

from nodeagent.model.value import Value

Row = list[int | None]
NODE_KEY = "/"  # a pod's key is its UID, and any other cgroup's is its path

NANOCORES_PER_UNIT = 10_000
NS_PER_MS, US_PER_MS = 10**6, 1000

PRESSURE_COLUMNS = ("some_ms", "full_ms")  # for CPU, memory and I/O
CGROUP_COLUMNS = (
    "cpu_rate", "cpu_ms", "periods", "throttled_periods", "throttled_ms", "run_queue_wait_ms",
    "usage_bytes", "working_set_bytes", "rss_bytes", "cache_bytes", "tmpfs_bytes", "mapped_file_bytes",
    "kernel_bytes", "swap_bytes", "page_faults", "major_page_faults", "refaults", "peak_bytes",
    "oom_kills", "oom_group_kills",
)  # fmt: skip
DEVICE_COLUMNS = ("read_bytes", "write_bytes", "reads", "writes")
INTERFACE_COLUMNS = (
    "rx_bytes", "rx_packets", "rx_errors", "rx_dropped", "tx_bytes", "tx_packets", "tx_errors", "tx_dropped",
)  # fmt: skip
STORAGE_COLUMNS = ("ephemeral_bytes", "has_unmeasured")
OWNER_COLUMNS = ("used_bytes", "inodes", "age_s", "is_partial", "growth_bytes_per_s")
CONTAINER_STORAGE_COLUMNS = ("rootfs_bytes", "logs_bytes")
TOTALS_COLUMNS = ("cpu_ms", "peak_bytes")
DISK_COLUMNS = (
    "reads",
    "writes",
    "read_bytes",
    "write_bytes",
    "busy_ms",
    "read_ms",
    "write_ms",
    "weighted_ms",
)
FILESYSTEM_COLUMNS = (
    "available_bytes", "capacity_bytes", "used_bytes", "inodes_free", "inodes", "inodes_used", "age_s",
    "images_bytes", "growth_bytes_per_s_as_bits",
)  # fmt: skip
# A row of the minutes is the last sample's with the mean CPU rate, then these, then each cgroup's summary.
MINUTE_COLUMNS = ("samples", "earlier_ms")  # how long before the row's time the last of those samples was
SUMMARY_COLUMNS = ("peak_cpu_rate", "mean_working_set_bytes", "peak_working_set_bytes")


class CgroupLayout(Value, frozen=True):
    path: str
    inode: int
    created_s: float
    limits: tuple[Any, ...]  # the fields of model.cgroup.Limits
    has_pressure: bool
    devices: tuple[tuple[int, int], ...]

    @property
    def width(self) -> int:
        pressure = 3 * len(PRESSURE_COLUMNS) * self.has_pressure
        return len(CGROUP_COLUMNS) + pressure + len(DEVICE_COLUMNS) * len(self.devices)


class ContainerLayout(Value, frozen=True):
    id: str
    name: str
    image: str | None
    created_s: float
    cgroup: CgroupLayout | None


class HeldFileLayout(Value, frozen=True):
    path: str
    pid: int
    command: str
    device: str | None
    identity: tuple[int, int]


class OwnerLayout(Value, frozen=True):
    kind: str
    name: str
    device: str | None
    path: str | None
    path_in_filesystem: str | None
    limit_bytes: int | None
    claim: str | None
    in_memory: bool
    culprit_path: str | None
    files: tuple[HeldFileLayout, ...] = ()  # each adds a column of its bytes
    devices: tuple[str, ...] = ()  # likewise

    @property
    def width(self) -> int:
        return len(OWNER_COLUMNS) + len(self.files) + len(self.devices)


class FilesystemLayout(Value, frozen=True):
    device: str
    source: str
    type: str
    mount_point: str
    roles: tuple[str, ...]


class PodFacts(Value, frozen=True):
    # "passing" has a cgroup but no sample, as a pod that starts or ends between two. "finished" has none.
    state: Literal["running", "passing", "finished"]
    qos: str | None
    started_s: float | None
    host_network: bool
    manifest: msgspec.Raw  # a map or nil, left packed because it is most of a decoded layout's memory
    oom_kills: int
    oom_kills_by_container: dict[str, int]


class NodeFacts(Value, frozen=True):
    boot_s: float | None
    cpu_cores: int | None
    memory_bytes: int | None
    labels: dict[str, str]
    disks: tuple[tuple[str, int, int], ...]
    filesystems: tuple[FilesystemLayout, ...]


class Layout(Value, frozen=True):
    """A row has the columns of the cgroup, the containers and the interface, and then a pod's or the node's.

    A pod's are its storage, its owners, and then each container's storage or, unless it is running, its
    totals. The node's are its disks and its filesystems.
    """

    cgroup: CgroupLayout | None
    containers: tuple[ContainerLayout, ...] = ()
    interface: str | None = None
    pod: PodFacts | None = None
    owners: tuple[OwnerLayout, ...] = ()
    node: NodeFacts | None = None

    def cgroups(self) -> list[tuple[ContainerLayout | None, CgroupLayout, int]]:
        """Returns each cgroup with its container and its first column."""
        found, column = [], 0
        for container, cgroup in [(None, self.cgroup), *((each, each.cgroup) for each in self.containers)]:
            if cgroup:
                found.append((container, cgroup, column))
                column += cgroup.width
        return found

    @property
    def interface_column(self) -> int:
        return sum(cgroup.width for _, cgroup, _ in self.cgroups())

    @property
    def storage_column(self) -> int:
        """Returns the first column of a pod's storage, or of the node's disks."""
        return self.interface_column + len(INTERFACE_COLUMNS) * (self.interface is not None)

    @property
    def column_after_owners(self) -> int:
        return self.storage_column + len(STORAGE_COLUMNS) + sum(owner.width for owner in self.owners)


def minute_column(layout: Layout) -> int:
    """Returns the first of a row's MINUTE_COLUMNS, counted back from its end."""
    return -len(MINUTE_COLUMNS) - len(SUMMARY_COLUMNS) * len(layout.cgroups())


def to_bits(number: float | None) -> int | None:
    """Returns a double's 64 bits as a signed integer, for a figure that must not be rounded."""
    return None if number is None else int.from_bytes(struct.pack("<d", number), "little", signed=True)


def from_bits(bits: int | None) -> float | None:
    return None if bits is None else float(struct.unpack("<d", bits.to_bytes(8, "little", signed=True))[0])
