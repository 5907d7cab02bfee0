"""What the recording gives: a pod's or the node's series, gaps, and each container's use by the hour."""

import math
from collections.abc import Iterable, Mapping, Sequence

from nodeagent.features.events.model import Event
from nodeagent.model.value import Value

# A histogram's buckets grow by this factor, so a percentile from any merge of them is within 1.5%.
_BUCKET_RATIO = 1.03
_SMALLEST_CORES = 1e-5


class Gap(Value, frozen=True):
    """A stretch with no samples, between two that were recorded."""

    start_s: float
    end_s: float


class Point(Value, frozen=True):
    """The samples of one step, which ends at `time_s`. A figure is their mean unless it is named a peak."""

    time_s: float
    cpu_cores: float | None = None
    cpu_peak_cores: float | None = None
    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    throttled_ratio: float | None = None
    working_set_bytes: int | None = None
    working_set_peak_bytes: int | None = None
    anon_bytes: int | None = None
    cache_bytes: int | None = None  # without tmpfs
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    # The rest are as of the step's last sample, or rates over the step.
    disk_bytes: int | None = None
    ephemeral_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None
    disk_capacity_bytes: int | None = None
    read_bytes_per_s: float | None = None
    write_bytes_per_s: float | None = None
    receive_bytes_per_s: float | None = None
    transmit_bytes_per_s: float | None = None
    cpu_pressure_ratio: float | None = None
    memory_pressure_ratio: float | None = None
    io_pressure_ratio: float | None = None
    restarts: int | None = None
    oom_kills: int | None = None
    # Only for a pod that is starting or has ended, which has no sample: its cgroup's own records.
    cpu_total_s: float | None = None
    memory_peak_bytes: int | None = None  # with page cache


class History(Value, frozen=True):
    node: str
    since_s: float
    until_s: float
    step_s: float
    gaps: Sequence[Gap]
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    events: Sequence[Event] = ()  # the newest, oldest first
    omitted_events: int | None = None
    points: Iterable[Point] = ()  # oldest first


class RecordedPod(Value, frozen=True):
    namespace: str
    name: str
    uid: str
    first_seen_s: float  # to the minute, and within the range that was asked for


class RecordedPods(Value, frozen=True):
    node: str
    pods: Sequence[RecordedPod]


class Declared(Value, frozen=True):
    """Requests and limits. None is unset."""

    cpu_request_millicores: int | None = None
    cpu_limit_millicores: int | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None


class ContainerFacts(Value, frozen=True):
    uid: str
    namespace: str
    pod: str
    container: str
    pod_started_s: float
    # The rest need the API server.
    workload_kind: str | None = None
    workload_name: str | None = None
    role: str = "app"  # or sidecar, init or ephemeral
    declared: Declared = Declared()
    pod_level: Declared = Declared()  # the pod's `spec.resources`


class ContainerUse(Value, frozen=True):
    """One container's use within one hour. This and its parts are stored, so add fields only at the end."""

    facts: ContainerFacts  # the latest
    first_s: float
    last_s: float
    interval_s: float  # that each sample stands for
    cpu_samples: Mapping[int, int]  # by `cpu_bucket`
    start_cpu_samples: Mapping[int, int]  # those of its first two minutes, which are not in the others
    working_set_peak_bytes: int | None
    periods: int
    throttled_periods: int
    oom_kills: int  # since the pod started


def cpu_bucket(cores: float) -> int:
    return 0 if cores < _SMALLEST_CORES else 1 + int(math.log(cores / _SMALLEST_CORES, _BUCKET_RATIO))


def bucket_cores(bucket: int) -> float:
    """Returns the middle of a bucket."""
    return _SMALLEST_CORES * math.pow(_BUCKET_RATIO, bucket - 0.5) if bucket else 0.0
