"""Which rows `nodeagent top` shows, and in what order."""

from array import array
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.client.pod_choice import PodChoice
from nodeagent.features.pods.model import NamedUse, PodReport, PodUse, Use


def io_bytes_per_s(use: Use) -> float | None:
    return None if use.read_bytes_per_s is None else use.read_bytes_per_s + (use.write_bytes_per_s or 0)


def worst_pressure(use: Use) -> tuple[float, str] | None:
    """Returns the highest of the pressures, and what it is on."""
    ratios = {"cpu": use.cpu_pressure_ratio, "mem": use.memory_pressure_ratio, "io": use.io_pressure_ratio}
    return max(((ratio, name) for name, ratio in ratios.items() if ratio is not None), default=None)


# The largest comes first, and equals go by name.
SORT_KEYS: dict[str, Callable[[Use], float | None]] = {
    "cpu": lambda use: use.cpu_cores,
    "throttling": lambda use: use.throttled_ratio,
    "memory": lambda use: use.working_set_bytes,
    "disk": lambda use: use.disk_bytes,
    "network": lambda use: (use.receive_bytes_per_s or 0) + (use.transmit_bytes_per_s or 0),
    "io": io_bytes_per_s,
    "pressure": lambda use: (worst_pressure(use) or (0,))[0],
    "oom": lambda use: use.oom_kills,
    "name": lambda use: None,
}


class Row(NamedTuple):
    name: str
    use: Use
    workload: str = ""
    finished: bool = False
    node: str = ""

    @property
    def pod(self) -> str | None:
        """Returns NAMESPACE/NAME, or None for a cgroup that is no pod's."""
        return None if self.name.startswith("/") else "/".join(self.name.split("/")[:2])


class Choice(NamedTuple):
    sort: str = "cpu"
    namespace: str | None = None
    containers: bool = False
    pods: PodChoice | None = None
    text: str = ""  # what a row's name, node or workload must contain

    def applied_to(self, report: PodReport) -> PodReport:
        pods = [pod for pod in report.pods if self._includes(pod)]
        cgroups = [] if self.namespace or (self.pods and self.pods.is_narrowed) else report.cgroups
        return replace(
            report,
            pods=sorted(pods, key=lambda pod: self._rank(f"{pod.namespace}/{pod.name}", pod.use)),
            cgroups=sorted(cgroups, key=lambda cgroup: self._rank(cgroup.name, cgroup.use)),
        )

    def rows(self, report: PodReport) -> list[Row]:
        return self.rows_of([report])

    def rows_of(self, reports: Iterable[PodReport]) -> list[Row]:
        rows = [row for report in reports for row in self._unsorted_rows(report)]
        if text := self.text.lower():
            rows = [row for row in rows if text in f"{row.name} {row.node} {row.workload}".lower()]
        return sorted(rows, key=lambda row: self._rank(row.name, row.use))

    def pods_of(self, reports: Iterable[PodReport]) -> list[tuple[str, PodUse]]:
        """Returns the chosen pods of all the nodes in order, each after its node's name."""
        pods = [(report.node, pod) for report in reports for pod in report.pods if self._includes(pod)]
        return sorted(pods, key=lambda each: self._rank(f"{each[1].namespace}/{each[1].name}", each[1].use))

    def _includes(self, pod: PodUse) -> bool:
        is_chosen = self.pods is None or self.pods.includes(pod.namespace, pod.name)
        return is_chosen and self.namespace in (None, pod.namespace)

    def _unsorted_rows(self, report: PodReport) -> list[Row]:
        report, node = self.applied_to(report), report.node
        rows = [Row(cgroup.name, cgroup.use, node=node) for cgroup in report.cgroups]
        for pod in report.pods:
            name = f"{pod.namespace}/{pod.name}"
            workload = (
                f"{pod.workload_kind}/{pod.workload_name}" if pod.workload_kind not in (None, "Pod") else ""
            )
            if self.containers and pod.containers:
                rows += [
                    Row(f"{name}/{one.name}", _with_pod_network(one.use, pod.use), workload, node=node)
                    for one in pod.containers
                ]
                # The victim may be waiting to restart, or unknown, and its kills must not vanish.
                others = (pod.use.oom_kills or 0) - sum(one.use.oom_kills or 0 for one in pod.containers)
                if others > 0:
                    rows.append(Row(name, Use(oom_kills=others), workload, node=node))
            else:
                rows.append(Row(name, pod.use, workload, bool(pod.finished), node))
        return rows

    def _rank(self, name: str, use: Use) -> tuple[float, str]:
        return -(SORT_KEYS[self.sort](use) or 0), name


def packed(report: PodReport) -> PodReport:
    """Returns the report in less memory, for a view that holds a whole cluster's."""

    def packed_use(use: Use) -> Use:
        history = use.cpu_history_cores
        return replace(use, cpu_history_cores=array("d", history)) if history else use

    def packed_pod(pod: PodUse) -> PodUse:
        kept = tuple(NamedUse(each.name, packed_use(each.use)) for each in pod.containers)
        return replace(pod, use=packed_use(pod.use), containers=kept)

    return replace(report, pods=[packed_pod(pod) for pod in report.pods])


def _with_pod_network(container: Use, pod: Use) -> Use:
    """Returns the container's use with the traffic of the network that the pod's containers share."""
    return replace(
        container,
        receive_bytes_per_s=pod.receive_bytes_per_s,
        transmit_bytes_per_s=pod.transmit_bytes_per_s,
    )
