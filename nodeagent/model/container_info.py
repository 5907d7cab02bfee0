"""The StatsRequest API: what is asked, and cAdvisor's ContainerInfo, which answers it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable

from nodeagent.errors import NodeAgentError
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.network import Network
from nodeagent.model.snapshot import Container, DiskCounters, Pod
from nodeagent.model.storage import FsStats
from nodeagent.model.summary import UserMetric
from nodeagent.model.value import Value

ALL_STATS = -1


class StatsRequest(Value, frozen=True):
    container_name: str = "/"
    num_stats: int = 60  # the newest so many; ignored when both times are given
    start_s: float | None = None  # both are inclusive
    end_s: float | None = None
    subcontainers: bool = False


class Sample(Value, frozen=True):
    """One cgroup at one moment."""

    cgroup: CgroupSample
    network: Network | None = None
    filesystems: Sequence[FsStats] = ()
    user_metrics: Sequence[UserMetric] = ()


class ContainerInfo(Value, frozen=True):
    latest: Sample  # gives the spec, whichever samples were asked for
    samples: Iterable[Sample]  # oldest first
    children: Sequence[str] = ()  # cgroup paths
    pod: Pod | None = None
    member: Container | None = None
    runtime_name: str | None = None
    disks: Sequence[DiskCounters] = ()  # to name the devices


class UnknownContainerError(NodeAgentError):
    """No such pod, container or cgroup."""


class BadCgroupError(NodeAgentError):
    """The path can't be a cgroup's, or has too many cgroups below it."""


class BusyError(NodeAgentError):
    """Too many requests wait for a fresh read."""


class StatsProvider(Protocol):
    """All that the StatsRequest routes need. Its methods raise the errors above."""

    def get_container_info(
        self, pod_full_name: str, uid: str | None, container_name: str, request: StatsRequest
    ) -> ContainerInfo:
        """Returns a container of the pod `<name>_<namespace>`. Without a `uid`, the name alone finds it."""

    def get_raw_container_info(
        self, container_name: str, request: StatsRequest, subcontainers: bool
    ) -> Mapping[str, ContainerInfo]:
        """Returns, by path, the cgroup `container_name`, and with `subcontainers` all below it."""

    def get_pod_by_name(self, namespace: str, name: str) -> Pod: ...


@runtime_checkable
class StreamingStatsProvider(StatsProvider, Protocol):
    """A provider whose large answers are never in memory whole."""

    def iter_raw_container_info(
        self, container_name: str, request: StatsRequest, subcontainers: bool
    ) -> Iterator[tuple[str, ContainerInfo]]:
        """Gives the items of `get_raw_container_info` one at a time, `container_name` first.

        The call itself raises the errors, before the first item.
        """
