"""Who takes the node's disks: the bodies of /api/v1/disk and /api/v1/disk/paths."""

from collections.abc import Mapping, Sequence
from typing import Literal

from nodeagent.model.storage import OwnerKind
from nodeagent.model.value import Value

# Clients refuse a report with any other kind, so a further kind of owner is a subkind of one of these.
BroadKind = Literal["rootfs", "logs", "emptydir", "pvc", "hostpath", "deleted_open"]
KIND_OF_SUBKIND: Mapping[OwnerKind, OwnerKind] = {
    "exited_rootfs": "rootfs",
    "pod_file": "rootfs",
    "image_volume": "emptydir",
    "shm": "emptydir",
}
# An emptyDir's sizeLimit, what a claim requested, or a container's or the pod's ephemeral-storage limit.
LimitKind = Literal["sizeLimit", "request", "container", "pod"]
# From this rate on, or when its limit is this near, an owner is worth a look whatever its size.
FAST_BYTES_PER_S = 64 << 10
SOON_S = 6 * 3600


class OpenFile(Value, frozen=True):
    path: str  # as the container saw it before it was deleted
    used_bytes: int
    pid: int
    command: str


class NextLimit(Value, frozen=True):
    """The first limit that a growing owner will reach, alone or with the others that count towards it."""

    kind: str  # a LimitKind
    limit_bytes: int
    used_bytes: int
    reached_in_s: float


class OwnerUse(Value, frozen=True):
    namespace: str
    pod: str
    kind: OwnerKind  # always a BroadKind
    name: str
    used_bytes: int
    used_inodes: int
    age_s: float
    path: str | None = None
    claim: str | None = None
    limit_bytes: int | None = None
    requested_bytes: int | None = None
    share_ratio: float | None = None  # if others have the same files: the part that totals count here
    partial: bool | None = None
    in_memory: bool | None = None
    files: Sequence[OpenFile] | None = None  # the largest
    subkind: str | None = None
    growth_bytes_per_s: int | None = None
    next_limit: NextLimit | None = None
    culprit_path: str | None = None

    @property
    def grows_fast(self) -> bool:
        is_due_soon = self.next_limit is not None and self.next_limit.reached_in_s < SOON_S
        return is_due_soon or (self.growth_bytes_per_s or 0) >= FAST_BYTES_PER_S

    @property
    def exact_kind(self) -> str:
        """The subkind if there is one, or else the kind."""
        return self.subkind or self.kind


class FilesystemUse(Value, frozen=True):
    """Who uses a filesystem. Pods, images and unexplained add up to used."""

    mount_point: str
    device: str
    type: str
    roles: Sequence[str]
    age_s: float
    capacity_bytes: int
    available_bytes: int
    used_bytes: int
    pods_bytes: int
    unexplained_bytes: int
    images_bytes: int | None = None
    inodes: int | None = None
    free_inodes: int | None = None
    growth_bytes_per_s: float | None = None
    full_in_s: float | None = None
    partial: bool | None = None  # some of the unexplained is a pod's


class DiskReport(Value, frozen=True):
    node: str
    time_s: float
    filesystems: Sequence[FilesystemUse]
    owners: Sequence[OwnerUse]  # largest first
    lists_paths: bool | None = None  # the agent is new enough to serve /api/v1/disk/paths


class PathUse(Value, frozen=True):
    """A file, or a directory with all that is in it."""

    path: str  # as the container sees it, unless it is `on_host`
    type: str  # file or directory
    used_bytes: int | None  # None for a deleted file that is only mapped
    growth_bytes_per_s: int | None = None
    used_inodes: int | None = None  # of a directory
    kind: str | None = None  # of the pod's owner that holds it, with the owner's name
    name: str | None = None
    container: str | None = None
    mount_point: str | None = None  # of the filesystem, for what no pod owns
    on_host: bool | None = None
    deleted: bool | None = None
    partial: bool | None = None
    pid: int | None = None  # on the host, of a process that has it open or mapped
    command: str | None = None

    @property
    def is_directory(self) -> bool:
        return self.type == "directory"

    def holds(self, other: "PathUse") -> bool:
        """Tells whether this is a directory that counts `other`."""
        return (
            self.is_directory
            and other.path.startswith(self.path.rstrip("/") + "/")
            and other.path != self.path
            and (self.kind, self.name, self.mount_point) == (other.kind, other.name, other.mount_point)
            and not other.deleted
        )


class UnexplainedUse(Value, frozen=True):
    """What a filesystem's unexplained space is. The files, the deleted and the other add up to it."""

    mount_point: str
    device: str
    unexplained_bytes: int
    reserved_bytes: int  # for root: neither used nor available
    files_bytes: int | None = None
    journal_bytes: int | None = None  # a part of the files
    deleted_bytes: int | None = None
    other_bytes: int | None = None  # known once the walk has ended


class PathsReport(Value, frozen=True):
    node: str
    time_s: float
    complete: bool  # else the search goes on, and these are its results so far
    age_s: float  # of the directories' figures
    searched_inodes: int
    searched_bytes: int
    paths: Sequence[PathUse]  # what grows, fastest first, and then the rest, largest first
    problems: Sequence[str] = ()
    filesystems: Sequence[UnexplainedUse] | None = None
