"""What the agent and its disk process say to each other. Every path is a host path."""

from typing import Literal, NamedTuple

from nodeagent.sources.disk.findings import OpenedFiles, TreeFindings
from nodeagent.sources.mountinfo import Mount

ProbeKind = Literal[
    "filesystem",  # a path: Space
    "tree",  # a directory: Usage
    "layer",  # a directory of a container's own, which is checked less often while it stands still: Usage
    "published",  # a directory that only the kubelet writes, by swapping a link at its top: Usage
    "host-tree",  # a directory that a pod chose, less what has another owner: Usage
    "blobs",  # a directory that is not worth a look in every round: Usage
    "layers",  # a runtime's directory of image and container layers: Usage
    "image-layers",  # CRI-O's directory of layers, less the containers': Usage
    "files",  # a directory: Usage of the files directly in it
    "quiet-files",  # the same, checked less often while they stand still
    "log",  # a file: Usage of it and of its rotated copies
    "file",  # a file that is not worth a look in every round: Usage
    "volumes",  # a pod's volumes directory: VolumeDirs
    "mounts",  # a container id: ContainerMounts
    "deleted",  # a container id: DeletedFiles
    "paths",  # a directory: TreeFindings
    "host-paths",  # a directory that a pod chose, less what has another owner: TreeFindings
    "stray-paths",  # a mount point, less all that has an owner: TreeFindings
    "open",  # a container id: OpenedFiles
    "hosts-open",  # nothing: OpenedFiles of the processes that are in no container
]
SEARCH_KINDS = frozenset(["paths", "host-paths", "stray-paths", "open", "hosts-open"])
Probe = tuple[ProbeKind, str]


class Space(NamedTuple):
    mount: Mount | None  # the filesystem's widest
    capacity_bytes: int
    available_bytes: int
    used_bytes: int
    inodes: int
    inodes_free: int
    read_only: bool = False  # by every one of its mounts


class Usage(NamedTuple):
    used_bytes: int
    inodes: int
    device: str
    mount_point: str
    path_in_filesystem: str  # with the device, the same for every way to reach the directory
    partial: bool = False
    subdirectories: tuple[str, ...] = ()  # for "files" only
    in_memory: bool = False
    tmpfs: Space | None = None  # if the directory is the top of one
    link_targets: tuple[str, ...] = ()  # for "files" only: where its symlinks lead


class VolumeDir(NamedTuple):
    plugin: str  # empty-dir, csi
    name: str  # for a claim, the PersistentVolume's
    path: str
    mount: Mount | None
    source: str | None  # the directory of a local disk that is bound here


class VolumeDirs(NamedTuple):
    volumes: tuple[VolumeDir, ...]


class ContainerMounts(NamedTuple):
    upper_dir: str | None
    mounts: tuple[tuple[Mount, str | None], ...]  # each with its source on the host


class DeletedFile(NamedTuple):
    used_bytes: int
    identity: tuple[int, int]  # st_dev and st_ino
    device: str | None  # None in the writable layer, whose files show the overlay's device
    path: str  # as the container saw it
    pid: int
    command: str


class DeletedFiles(NamedTuple):
    files: tuple[DeletedFile, ...]  # largest first
    partial: bool


class Failure(NamedTuple):
    # "absent" is no fault: the thing is gone, not there yet, or not one that we measure.
    cause: Literal["absent", "denied", "error"]
    detail: str


Result = Space | Usage | VolumeDirs | ContainerMounts | DeletedFiles | TreeFindings | OpenedFiles | Failure


class Setup(NamedTuple):
    """The settings of the disk process, which are its first message."""

    host_prefix: str
    kubelet_root: str
    budget_cores: float
    interval_s: float


class Request(NamedTuple):
    """Changes to what is measured. Each request gets one Report."""

    added: dict[int, Probe]
    removed: list[int]
    pids: dict[str, tuple[int, ...] | None]  # by container id; None when the container has gone
    owned_dirs: tuple[str, ...]  # what a "host-tree" leaves out
    measure_all: bool  # else only what was never tried
    kubelet_pid: int | None = None
    hurried: frozenset[Probe] = frozenset()  # somebody waits for these, so they are due between rounds too
    explained_paths: tuple[str, ...] = ()  # what "stray-paths" leaves out


class Report(NamedTuple):
    verified: list[int]  # measured since the last report, whether or not the result changed
    changed: dict[int, Result]
    began_ago_s: dict[int, float]  # for those of `verified` that were begun before this request
    stuck: list[int]
    is_busy: bool  # it is still at work on what it was asked
    cpu_s: float  # of the process since it began
    has_seen_kubelet: bool = True  # if not, mounts in a namespace of the kubelet's own are unknown
