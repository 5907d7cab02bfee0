"""The pods' and containers' series on /metrics."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from nodeagent.features.pods.model import PodReport, PodUse, Use
from nodeagent.formats.columns import gauges, render_table
from nodeagent.formats.prometheus import Family, Rows, rows_labelled

_INFO = Family("nodeagent_pod_info", "gauge", "Always 1; the labels are there to join on.")
_OOM_KILLS = Family(
    "nodeagent_pod_oom_kills_total", "counter", "OOM kills in all the pod's containers, past and present."
)

# By the attribute of Use: the rest of the metric's name, and its help.
_CPU_COUNTERS = {
    "cpu_usage_s": ("cpu_usage_seconds_total", "CPU time used."),
    "cpu_periods": ("cpu_periods_total", "Periods of the CPU limit in which it ran."),
    "cpu_throttled_periods": ("cpu_throttled_periods_total", "Periods in which it reached the CPU limit."),
    "cpu_throttled_s": ("cpu_throttled_seconds_total", "Time for which the CPU limit held it back."),
}
_MEMORY_TYPES = ("anon", "cache", "tmpfs", "kernel")
_bytes_by_type = attrgetter(*(f"{name}_bytes" for name in _MEMORY_TYPES))
_pod_rows, _container_rows = rows_labelled("namespace", "pod"), rows_labelled("namespace", "pod", "container")
_info_rows = rows_labelled("namespace", "pod", "uid", "workload_kind", "workload_name", "qos_class")


class _Level:
    """The families that pods and containers both have."""

    def __init__(self, prefix: str) -> None:
        self._memory = Family(
            f"{prefix}memory_bytes", "gauge", "Memory by type: anon, cache, tmpfs or kernel."
        )
        self._columns = gauges(
            prefix,
            cpu_cores=("cpu_usage_cores", "CPU used between the last two samples."),
            cpu_request_cores=("cpu_request_cores", "CPU requested."),
            cpu_limit_cores=("cpu_limit_cores", "The CPU limit."),
            working_set_bytes=("memory_working_set_bytes", "Memory in use, less inactive file pages."),
            memory_peak_bytes=("memory_peak_bytes", "The most memory ever in use, page cache included."),
            memory_request_bytes=("memory_request_bytes", "Memory requested."),
            memory_limit_bytes=("memory_limit_bytes", "The memory limit."),
            ephemeral_bytes=("ephemeral_storage_used_bytes", "What the kubelet holds against the limit."),
            ephemeral_limit_bytes=("ephemeral_storage_limit_bytes", "The ephemeral-storage limit."),
        )
        self._columns |= {
            key: Family(prefix + name, "counter", text) for key, (name, text) in _CPU_COUNTERS.items()
        }

    def render(self, rows: Rows, uses: Sequence[Use]) -> str:
        typed_rows = rows.each_with(*(f'type="{name}"' for name in _MEMORY_TYPES))
        by_type = typed_rows.render(self._memory, chain.from_iterable(map(_bytes_by_type, uses)))
        return render_table(self._columns, rows, uses) + by_type


_PODS, _CONTAINERS = _Level("nodeagent_pod_"), _Level("nodeagent_container_")


def render_pods(report: PodReport) -> str:
    pods = report.pods
    pod_rows, uses = _pod_rows([(pod.namespace, pod.name) for pod in pods]), [pod.use for pod in pods]
    container_rows = _container_rows(
        [(pod.namespace, pod.name, one.name) for pod in pods for one in pod.containers]
    )
    return "".join(
        [
            _info_rows(list(map(_described, pods))).render(_INFO, [1] * len(pods)),
            pod_rows.render(_OOM_KILLS, [use.oom_kills for use in uses]),
            _PODS.render(pod_rows, uses),
            _CONTAINERS.render(container_rows, [one.use for pod in pods for one in pod.containers]),
        ]
    )


def _described(pod: PodUse) -> tuple[str, ...]:
    workload_kind, workload_name = pod.workload_kind or "", pod.workload_name or ""
    return pod.namespace, pod.name, pod.uid, workload_kind, workload_name, pod.qos_class or ""
