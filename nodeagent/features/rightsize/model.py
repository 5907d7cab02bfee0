"""Each workload's use, which merges across nodes, and the advice that follows from it."""

from collections.abc import Sequence

from nodeagent.features.history.model import Declared
from nodeagent.model.value import Value

DEFAULT_SINCE = "14d"
BATCH_KINDS = ("Job", "CronJob")


class Histogram(Value, frozen=True):
    """The seconds that were spent at each CPU rate, in the buckets of the recording's `cpu_bucket`."""

    idle_s: float = 0  # bucket 0, which is kept apart because it lies far below the others
    first_bucket: int = 0
    seconds: Sequence[float] = ()


class Usage(Value, frozen=True):
    """One container of a workload, over all its pods."""

    namespace: str
    kind: str
    name: str
    container: str
    first_s: float
    last_s: float
    cpu: Histogram
    start_cpu: Histogram  # each container's first two minutes
    # These four are those of the pod that started last.
    newest_pod_s: float
    is_sidecar: bool = False
    declared: Declared | None = None  # None without the API server
    pod_level: Declared | None = None
    working_set_peak_bytes: int | None = None
    periods: int = 0
    throttled_periods: int = 0
    oom_kills: int = 0
    oom_limit_bytes: int | None = None  # the highest limit under which it was killed


class Prices(Value, frozen=True):
    core_hour_dollars: float
    gib_hour_dollars: float
    estimated: bool


class UsageReport(Value, frozen=True):
    node: str
    first_s: float  # of the samples that it covers
    last_s: float
    prices: Prices | None = None
    containers: Sequence[Usage] = ()


class CpuAdvice(Value, frozen=True):
    recommended_cores: float
    request_cores: float | None = None
    limit_cores: float | None = None
    recommended_limit_cores: float | None = None  # only if the limit must rise to admit the request
    percentile_cores: float | None = None
    peak_cores: float | None = None
    start_peak_cores: float | None = None
    throttled_ratio: float | None = None


class MemoryAdvice(Value, frozen=True):
    recommended_bytes: int
    request_bytes: int | None = None
    limit_bytes: int | None = None
    recommended_limit_bytes: int | None = None
    peak_bytes: int | None = None
    oom_kills: int | None = None


class Recommendation(Value, frozen=True):
    namespace: str
    kind: str
    name: str
    container: str  # empty for the pod-level resources
    covered_s: float
    replicas: float  # the mean number of its pods
    cpu: CpuAdvice
    memory: MemoryAdvice
    monthly_saving_dollars: float | None = None  # negative for an extra cost
    is_sidecar: bool | None = None
    notes: Sequence[str] = ()


class TooShort(Value, frozen=True):
    """A container with too little history for advice."""

    namespace: str
    kind: str
    name: str
    container: str
    covered_s: float


class Advice(Value, frozen=True):
    first_s: float
    last_s: float
    nodes: Sequence[str]
    recommendations: Sequence[Recommendation]  # the largest saving or extra cost first
    too_short: Sequence[TooShort]
    warnings: Sequence[str]
