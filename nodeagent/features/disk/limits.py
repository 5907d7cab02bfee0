"""The limits that a pod's owners count towards, and when they will be reached."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nodeagent.features.disk.model import LimitKind, NextLimit
from nodeagent.model.cluster import ApiPod
from nodeagent.model.memo import memo
from nodeagent.model.resources import container_limits, pod_limits
from nodeagent.model.storage import DiskOwner, PodStorage

_RESOURCE = "ephemeral-storage"
_OF_A_CONTAINER = ("rootfs", "logs")
# The list that a container is in, its name, its restartPolicy and its limit.
_Declared = tuple[str, str, str | None, str]


class Limit(NamedTuple):
    kind: LimitKind
    limit_bytes: int
    used_bytes: int
    owners: Sequence[DiskOwner]

    @property
    def reached_in_s(self) -> int | None:
        """The time that is left at the present rates, or None if the owners together don't grow."""
        bytes_per_s = sum(owner.growth_bytes_per_s or 0 for owner in self.owners)
        return round(max(0, self.limit_bytes - self.used_bytes) / bytes_per_s) if bytes_per_s > 0 else None


def limits_of(storage: PodStorage, api: ApiPod | None) -> list[Limit]:
    limits = [
        Limit("request" if owner.kind == "pvc" else "sizeLimit", owner.limit_bytes, owner.used_bytes, [owner])
        for owner in storage.owners
        if owner.limit_bytes
    ]
    if api and (declared := _declared(api)):
        of_pod, by_container = _parsed(declared)
        for name, limit_bytes in by_container.items():
            owners = [each for each in storage.owners if each.name == name and each.kind in _OF_A_CONTAINER]
            limits.append(Limit("container", limit_bytes, sum(each.used_bytes for each in owners), owners))
        if of_pod:
            owners = list(filter(_is_ephemeral, storage.owners))
            used_bytes = storage.ephemeral.used_bytes if storage.ephemeral else None
            used_bytes = sum(each.used_bytes for each in owners) if used_bytes is None else used_bytes
            limits.append(Limit("pod", of_pod, used_bytes, owners))
    return limits


def next_limit(owner: DiskOwner, limits: Iterable[Limit]) -> NextLimit | None:
    """Returns the first of the pod's limits that the owner is growing towards."""
    if (owner.growth_bytes_per_s or 0) <= 0:
        return None
    ahead = [
        NextLimit(limit.kind, limit.limit_bytes, limit.used_bytes, in_s)
        for limit in limits
        if owner in limit.owners and (in_s := limit.reached_in_s) is not None
        # Nothing enforces the request of a local claim, so one that is past it has nothing ahead.
        if in_s or limit.kind != "request"
    ]
    return min(ahead, key=lambda limit: limit.reached_in_s, default=None)


def _is_ephemeral(owner: DiskOwner) -> bool:
    if owner.kind == "emptydir":
        return not owner.in_memory
    return owner.kind in _OF_A_CONTAINER or (owner.kind, owner.name) == ("pod_file", "/etc/hosts")


def _declared(api: ApiPod) -> tuple[_Declared, ...]:
    spec, declared = api.spec, []
    for key in ("initContainers", "containers"):
        for container in spec.get(key) or ():
            limits = (container.get("resources") or {}).get("limits")
            if limits and limits.get(_RESOURCE):
                declared.append((key, container["name"], container.get("restartPolicy"), limits[_RESOURCE]))
    return tuple(declared)


@memo
def _parsed(declared: tuple[_Declared, ...]) -> tuple[int | None, dict[str, int]]:
    """Returns the pod's limit and its containers'. Replicas declare the same, and so share the work."""
    spec: dict[str, list[object]] = {}
    for key, name, restart_policy, quantity in declared:
        resources = {"limits": {_RESOURCE: quantity}}
        spec.setdefault(key, []).append(
            {"name": name, "restartPolicy": restart_policy, "resources": resources}
        )
    api = ApiPod.from_manifest({"spec": spec})
    limits = {name: container_limits(api, name).ephemeral_storage_bytes for _, name, _, _ in declared}
    return pod_limits(api).ephemeral_storage_bytes, {name: limit for name, limit in limits.items() if limit}
