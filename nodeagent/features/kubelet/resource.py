"""/metrics/resource, under the kubelet's names. metrics-server reads it."""

from collections.abc import Iterator

from nodeagent.formats.prometheus import Family, Rows, render, rows_labelled
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import Snapshot

_SWAP_LIMIT = Family("container_swap_limit_bytes", "gauge", "Swap that the container may use.")
_START_TIME = Family("container_start_time_seconds", "gauge", "When the container was created, in Unix time.")
_ERROR = Family("resource_scrape_error", "gauge", "1 if the node's CPU or memory could not be read.")
_NS_PER_S = 1e9
_container_rows, _pod_rows = rows_labelled("container", "namespace", "pod"), rows_labelled("namespace", "pod")


def render_resource(snapshot: Snapshot) -> Iterator[str]:
    """Yields a family at a time."""
    root, pods = snapshot.node.cgroup, snapshot.pods
    names: list[tuple[str, ...]] = []
    cgroups, starts_s = [], []
    for pod in pods:
        for container in pod.containers:
            # metrics-server drops a whole pod if one of its containers has a start time but no usage.
            if (cgroup := container.cgroup) and cgroup.cpu_usage_ns is not None and cgroup.memory:
                names.append((container.name, pod.namespace, pod.name))
                cgroups.append(cgroup)
                starts_s.append(container.created_s)
    untimed = _container_rows(names)
    sampled = untimed.at([cgroup.time_s for cgroup in cgroups])
    yield from _usage("container", sampled, cgroups)
    yield untimed.render(_START_TIME, starts_s)
    has_swap = not root or root.limits.swap_bytes != 0
    yield sampled.render(_SWAP_LIMIT, [one.limits.swap_alone_bytes if has_swap else 0 for one in cgroups])
    if root:
        yield from _usage("node", Rows([""]).at([root.time_s]), [root])
    pod_rows = _pod_rows([(pod.namespace, pod.name) for pod in pods])
    yield from _usage("pod", pod_rows.at([pod.cgroup.time_s for pod in pods]), [pod.cgroup for pod in pods])
    yield render(_ERROR, [("", not root or root.cpu_usage_ns is None or root.memory is None, "")])


def _usage(level: str, shared: Rows, cgroups: list[CgroupSample]) -> Iterator[str]:
    yield shared.render(
        Family(f"{level}_cpu_usage_seconds_total", "counter", f"CPU time used by the {level}."),
        [None if cgroup.cpu_usage_ns is None else cgroup.cpu_usage_ns / _NS_PER_S for cgroup in cgroups],
    )
    yield shared.render(
        Family(
            f"{level}_memory_working_set_bytes", "gauge", f"The {level}'s memory, less inactive file pages."
        ),
        [cgroup.memory.working_set_bytes if cgroup.memory else None for cgroup in cgroups],
    )
    yield shared.render(
        Family(f"{level}_swap_usage_bytes", "gauge", f"Swap used by the {level}."),
        [cgroup.memory.swap_bytes if cgroup.memory else None for cgroup in cgroups],
    )
