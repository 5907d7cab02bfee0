"""Reads how containers' runs ended, from a pod's status and from the runtime."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeagent.model.cluster import ApiPod, Manifest
from nodeagent.model.runtime import ContainerState, RuntimeView
from nodeagent.model.times import parse_time_s


class PodName(NamedTuple):
    uid: str  # as in Pod.uid
    namespace: str
    name: str


class Ending(NamedTuple):
    container_id: str
    name: str
    started_s: float | None
    ended_s: float | None
    reason: str | None
    exit_code: int | None  # only the API gives it
    restart_count: int | None  # the restart that follows it, or None if none is known to


def time_of(holder: Manifest, key: str) -> float | None:
    """Returns a time of a manifest, or None if it is missing or malformed, or is Go's zero for "never"."""
    try:
        time_s = parse_time_s(str(holder.get(key)))
    except ValueError:
        return None
    return time_s if time_s > 0 else None


def endings_in_status(pod: ApiPod) -> Iterator[Ending]:
    is_ending = pod.is_terminal or pod.status.get("reason") or "deletionTimestamp" in pod.metadata
    for status in pod.container_statuses:
        for state in ("lastState", "state"):
            ended = (status.get(state) or {}).get("terminated") or {}
            if not (full_id := ended.get("containerID")):
                continue  # the kubelet makes up an ending for a container that it can't find
            # While a container waits to restart, its status still has the id and count of the run that ended.
            is_latest = state == "state" or full_id == status.get("containerID")
            is_restarted = state == "lastState" and not (is_latest and is_ending)
            yield Ending(
                full_id.rpartition("/")[2],
                status.get("name", ""),
                time_of(ended, "startedAt"),
                time_of(ended, "finishedAt"),
                ended.get("reason"),
                ended.get("exitCode"),
                status.get("restartCount", 0) + is_latest if is_restarted else None,
            )


def endings_in_runtime(runtime: RuntimeView) -> Iterator[tuple[PodName, Ending]]:
    exited = [each for each in runtime.containers.values() if each.state == ContainerState.EXITED]
    latest_attempts: dict[tuple[str, str], int] = {}
    for container in runtime.containers.values() if exited else ():
        if sandbox := runtime.sandboxes.get(container.sandbox_id):
            key = sandbox.pod_uid, container.name
            latest_attempts[key] = max(container.attempt, latest_attempts.get(key, 0))
    for container in exited:
        if sandbox := runtime.sandboxes.get(container.sandbox_id):
            is_restarted = container.attempt < latest_attempts[sandbox.pod_uid, container.name]
            ending = Ending(
                container.id,
                container.name,
                container.started_ns / 1e9 if container.started_ns else None,
                container.finished_ns / 1e9 if container.finished_ns else None,
                container.reason,
                None,
                container.attempt + 1 if is_restarted else None,
            )
            yield PodName(sandbox.pod_uid, sandbox.namespace, sandbox.pod_name), ending
