"""What a pod used while it started, from the agent's own samples."""

from nodeagent.features.startup.model import Usage
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import Pod

_MAX_CONTAINERS = 100


class UsageMeter:
    """Measures what a pod uses while it starts.

    Its cgroup is as old as the pod, so the counters need no baseline.
    """

    def __init__(self) -> None:
        self._latest: CgroupSample | None = None
        self._throttled_ns: dict[str, int] = {}  # by container id, kept after the container has gone
        self._peak_bytes = 0

    def add(self, pod: Pod) -> None:
        for container in pod.containers:
            if not (throttling := container.cgroup and container.cgroup.throttling):
                continue
            if container.id in self._throttled_ns or len(self._throttled_ns) < _MAX_CONTAINERS:
                self._throttled_ns[container.id] = throttling.throttled_ns
        cgroup = self._latest = pod.cgroup
        sampled_bytes = cgroup.memory.usage_bytes if cgroup.memory else 0
        self._peak_bytes = max(self._peak_bytes, sampled_bytes, cgroup.activity.memory_peak_bytes or 0)

    @property
    def usage(self) -> Usage | None:
        if (cgroup := self._latest) is None:
            return None
        # Either quota can be the one that runs out, and when both do it is the same wait.
        throttled_ns = [cgroup.throttling.throttled_ns] if cgroup.throttling else []
        if self._throttled_ns:
            throttled_ns.append(sum(self._throttled_ns.values()))
        return Usage(
            sampled_s=cgroup.time_s,
            cpu_s=None if cgroup.cpu_usage_ns is None else cgroup.cpu_usage_ns / 1e9,
            throttled_s=max(throttled_ns) / 1e9 if throttled_ns else None,
            peak_memory_bytes=self._peak_bytes or None,
        )
