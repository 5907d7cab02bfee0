"""Merges containers' use: a node's hours into its workloads, and the nodes' workloads into the cluster's."""

from msgspec.structs import replace

from nodeagent.features.history.model import ContainerUse, Declared
from nodeagent.features.rightsize.histograms import from_samples, merged
from nodeagent.features.rightsize.model import Usage

Key = tuple[str, str, str, str]  # namespace, kind, name, container


def key_of(usage: Usage) -> Key:
    return usage.namespace, usage.kind, usage.name, usage.container


def merged_usage(one: Usage | None, other: Usage) -> Usage:
    """Returns the sum. Of two pods that started together, `other` has the later word on its requests."""
    if one is None:
        return other
    newest = max(other, one, key=lambda usage: (usage.declared is not None, usage.newest_pod_s))
    return replace(
        newest,
        first_s=min(one.first_s, other.first_s),
        last_s=max(one.last_s, other.last_s),
        cpu=merged(one.cpu, other.cpu),
        start_cpu=merged(one.start_cpu, other.start_cpu),
        working_set_peak_bytes=_highest(one.working_set_peak_bytes, other.working_set_peak_bytes),
        periods=one.periods + other.periods,
        throttled_periods=one.throttled_periods + other.throttled_periods,
        oom_kills=one.oom_kills + other.oom_kills,
        oom_limit_bytes=_highest(one.oom_limit_bytes, other.oom_limit_bytes),
    )


def _highest(one: int | None, other: int | None) -> int | None:
    return other if one is None else max(one, other or 0)


class NodeUsage:
    """Adds one node's hours up. They must come oldest first."""

    def __init__(self) -> None:
        self.by_key: dict[Key, Usage] = {}
        self._kills: dict[tuple[str, str], int] = {}  # by pod UID and container

    def add(self, hour: ContainerUse) -> None:
        facts = hour.facts
        if facts.role not in ("app", "sidecar"):  # the others hold nothing while the pod runs
            return
        # Only new kills count, so that one from before a resize isn't held against the new limit.
        kills = max(0, hour.oom_kills - self._kills.get((facts.uid, facts.container), 0))
        if kills:
            self._kills[facts.uid, facts.container] = hour.oom_kills
        usage = Usage(
            facts.namespace,
            facts.workload_kind or "Pod",
            facts.workload_name or facts.pod,
            facts.container,
            hour.first_s,
            hour.last_s,
            from_samples(hour.cpu_samples, hour.interval_s),
            from_samples(hour.start_cpu_samples, hour.interval_s),
            facts.pod_started_s,
            facts.role == "sidecar",
            facts.declared if facts.workload_kind else None,
            None if facts.pod_level == Declared() else facts.pod_level,
            hour.working_set_peak_bytes,
            hour.periods,
            hour.throttled_periods,
            kills,
            facts.declared.memory_limit_bytes if kills else None,
        )
        key = key_of(usage)
        self.by_key[key] = merged_usage(self.by_key.get(key), usage)
