"""What each pod uses against what it asked for: the body of /api/v1/pods."""

from collections.abc import Mapping, Sequence

from nodeagent.model.cluster import ApiPod
from nodeagent.model.value import Value


class OomCount(Value, frozen=True):
    namespace: str
    name: str
    kills: int
    api: ApiPod | None = None
    by_container: Mapping[str, int] = {}  # by name, for the kills whose victim is known


class Use(Value, frozen=True):
    """What a pod, a container or any other cgroup uses."""

    cpu_cores: float | None = None
    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    working_set_bytes: int | None = None
    memory_peak_bytes: int | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    anon_bytes: int | None = None
    cache_bytes: int | None = None  # without tmpfs
    tmpfs_bytes: int | None = None
    kernel_bytes: int | None = None
    ephemeral_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None
    disk_bytes: int | None = None  # every kind, the hidden ones too
    oom_kills: int | None = None
    throttled_ratio: float | None = None  # of the CPU periods since the last sample
    receive_bytes_per_s: float | None = None
    transmit_bytes_per_s: float | None = None
    cpu_history_cores: Sequence[float] | None = None  # oldest first
    # Totals since the cgroup was created. The last three exist only under a CPU limit.
    cpu_usage_s: float | None = None
    cpu_periods: int | None = None
    cpu_throttled_periods: int | None = None
    cpu_throttled_s: float | None = None
    read_bytes_per_s: float | None = None
    write_bytes_per_s: float | None = None
    # The share of the time since the last sample in which some task was stalled.
    cpu_pressure_ratio: float | None = None
    memory_pressure_ratio: float | None = None
    io_pressure_ratio: float | None = None


class NamedUse(Value, frozen=True):
    name: str
    use: Use


class PodUse(Value, frozen=True):
    namespace: str
    name: str
    uid: str
    use: Use
    containers: Sequence[NamedUse] = ()
    qos_class: str | None = None
    workload_kind: str | None = None
    workload_name: str | None = None
    finished: bool | None = None  # listed only for its OOM kills


class PodReport(Value, frozen=True):
    node: str
    time_s: float
    use: Use  # the node's, with its size as the limits
    pods: Sequence[PodUse]
    cgroups: Sequence[NamedUse]  # top-level cgroups and services, on a machine with no pods
