"""Disk figures: those of the kubelet's Summary, and who owns what."""

from collections.abc import Mapping
from typing import Literal

from nodeagent.model.value import Value

OwnerKind = Literal[
    "rootfs",
    "logs",
    "emptydir",
    "pvc",
    "hostpath",
    "deleted_open",
    "image_volume",
    "exited_rootfs",
    "shm",
    "pod_file",
]
# The kinds whose owner is named after a container, and not after a volume.
CONTAINER_KINDS = ("rootfs", "logs", "deleted_open", "image_volume", "exited_rootfs")


class FsStats(Value, frozen=True):
    """Used bytes and inodes are the owner's; the rest describe the filesystem that it is on."""

    time_s: float | None = None
    available_bytes: int | None = None
    capacity_bytes: int | None = None
    used_bytes: int | None = None
    inodes_free: int | None = None
    inodes: int | None = None
    inodes_used: int | None = None
    device: str | None = None  # major:minor; the Summary has no such key


class ClaimRef(Value, frozen=True):
    name: str | None = None
    namespace: str | None = None


class Claim(Value, frozen=True):
    """What the API server says of a PersistentVolumeClaim."""

    volume_name: str
    requested_bytes: int | None = None
    host_path: str | None = None  # if its PersistentVolume is a hostPath
    storage_class: str = ""
    capacity_bytes: int | None = None  # what was provisioned, which can be more than was requested


class Volume(Value, frozen=True):
    name: str
    stats: FsStats
    claim: ClaimRef | None = None


class HeldFile(Value, frozen=True):
    """A file that was deleted, and that a process still has open."""

    path: str  # as the container saw it
    used_bytes: int
    pid: int
    command: str
    device: str | None
    identity: tuple[int, int]  # st_dev and st_ino


class DiskOwner(Value, frozen=True):
    """Space that one container or volume of a pod takes."""

    kind: OwnerKind
    name: str  # the container or the volume
    used_bytes: int
    inodes: int
    time_s: float = 0
    device: str | None = None  # major:minor; held files each have their own
    path: str | None = None  # on the host
    path_in_filesystem: str | None = None  # with the device, the same by whichever mount it is reached
    limit_bytes: int | None = None  # an emptyDir's sizeLimit, or the size that a claim requested
    claim: str | None = None
    partial: bool = False  # at least this much
    in_memory: bool = False
    files: tuple[HeldFile, ...] = ()  # largest first
    bytes_by_device: tuple[tuple[str, int], ...] = ()  # only if it is on several
    growth_bytes_per_s: int | None = None
    # As the container sees it: the file that grows fastest, or else the largest. It is looked for only
    # while the owner grows fast or is near a limit.
    culprit_path: str | None = None


class PodStorage(Value, frozen=True):
    rootfs: Mapping[str, FsStats] = {}  # by container id
    logs: Mapping[str, FsStats] = {}  # by container id
    volumes: tuple[Volume, ...] = ()
    ephemeral: FsStats | None = None
    owners: tuple[DiskOwner, ...] = ()
    has_unmeasured: bool = False  # an owner is missing, because it can't be read


class Filesystem(Value, frozen=True):
    device: str  # major:minor; empty for one that no pod uses
    source: str  # /dev/sda1
    type: str
    mount_point: str
    stats: FsStats
    roles: tuple[str, ...] = ()  # kubelet, logs, images, containers
    images_bytes: int | None = None
    growth_bytes_per_s: float | None = None


class Storage(Value, frozen=True):
    node_fs: FsStats | None = None
    image_fs: FsStats | None = None
    container_fs: FsStats | None = None
    pods: Mapping[str, PodStorage] = {}  # by Pod.uid; a finished pod has only owners
    filesystems: tuple[Filesystem, ...] = ()
    cpu_s: float | None = None  # spent on measuring since the agent started
