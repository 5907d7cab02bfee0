"""disk_growth."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeagent.features.why.case import WINDOW_S, Case
from nodeagent.features.why.model import Finding, Unchecked
from nodeagent.features.why.trend import Increase, Point, shows_trend, steady_rise, urgency
from nodeagent.features.why.wording import byte_rate, duration
from nodeagent.model.resources import container_limits, pod_limits
from nodeagent.model.storage import DiskOwner, PodStorage
from nodeagent.model.units import format_bytes

_LEAST_GROWTH_BYTES = 1 << 20
_FAST_BYTES_PER_S = 256 << 10  # on the node's own disk, this is reported however much room is left
_ROTATED_LOGS_BYTES = 50 << 20  # by default the kubelet keeps five files of 10 MiB for a container
_TIME_PRECISION_S = 1  # of a measurement in the recording
_CONTAINER_KINDS = ("rootfs", "logs")
_EPHEMERAL_KINDS = (*_CONTAINER_KINDS, "emptydir")
_PLACES = {
    "rootfs": "the writable layer of container {}",
    "logs": "the logs of container {}",
    "emptydir": "the emptyDir {}",
    "pvc": "the persistent volume {}",
    "hostpath": "the hostPath volume {}",
    "deleted_open": "the deleted files that container {} holds open",
}
_EVICTED_FOR_STORAGE = re.compile("ephemeral|emptydir|inodes", re.IGNORECASE)


class _Bound(NamedTuple):
    room_bytes: float
    outcome: str  # completes "in about 5 min, ..."


def check_growth(case: Case) -> Iterator[Finding | Unchecked]:
    storage = next((each.storage for each in reversed(case.recent) if each.storage), None)
    findings = []
    if storage is None:
        yield Unchecked(["disk_growth"], "its disk use has not been measured")
    elif storage.has_unmeasured:
        yield Unchecked(["disk_growth"], "a volume or layer can't be read; `nodeagent check` says why")
    for owner in storage.owners if storage else ():
        if owner.kind not in _PLACES:
            continue
        points = _sizes(case, owner)
        if shows_trend(points):
            rise = steady_rise(points)
        elif owner.growth_bytes_per_s is not None:
            # That rate outlasts the writing, as after the files that a pod makes when it starts.
            has_stopped = len(points) > 1 and points[-1].value <= points[-2].value
            rise = None if has_stopped else Increase(owner.growth_bytes_per_s * WINDOW_S, WINDOW_S)
        else:
            yield Unchecked(
                ["disk_growth"], "its disk use has not been measured for long enough to have a rate"
            )
            continue
        if storage and rise and rise.amount >= _LEAST_GROWTH_BYTES and not owner.partial:
            findings += _judge(case, storage, owner, rise)
    yield from findings or _eviction(case, storage)


def _sizes(case: Case, owner: DiskOwner) -> list[Point]:
    """Returns each measurement once. On a busy node several samples repeat one, which is no standstill."""
    points: list[Point] = []
    for sample in case.samples:
        for each in sample.storage.owners if sample.storage else ():
            if (each.kind, each.name) != (owner.kind, owner.name) or each.partial:
                continue
            is_repeat = bool(points) and abs(each.time_s - points[-1].time_s) <= _TIME_PRECISION_S
            if not (is_repeat and each.used_bytes == points[-1].value):
                points.append(Point(each.time_s, each.used_bytes))
    return points


def _judge(case: Case, storage: PodStorage, owner: DiskOwner, rise: Increase) -> list[Finding]:
    bound = min(_bounds(case, storage, owner), default=None)
    is_rotated = owner.kind == "logs" and owner.used_bytes <= _ROTATED_LOGS_BYTES
    if is_rotated and (not bound or owner.used_bytes + bound.room_bytes > _ROTATED_LOGS_BYTES):
        return []
    # A claim is meant to fill, and what grows in a hostPath may be another's doing.
    is_fast = (
        rise.per_s >= _FAST_BYTES_PER_S and owner.kind not in ("pvc", "hostpath") and not owner.in_memory
    )
    if not is_fast and not (bound and rise.foretells(bound.room_bytes)):
        return []
    place = _PLACES[owner.kind].format(owner.name)
    summary = f"Files grow by {byte_rate(rise.per_s)} in {place}."
    evidence = [f"That now takes {format_bytes(owner.used_bytes)}."]
    if owner.culprit_path:
        evidence.append(f"The file to look at is {owner.culprit_path}.")
    left_s = rise.seconds_to(bound.room_bytes) if bound else None
    if bound and left_s is not None:
        summary += f" In about {duration(left_s)}, {bound.outcome}."
        evidence.append(f"{format_bytes(max(0, bound.room_bytes))} are left until then.")
    evidence += _eviction_message(case)
    container = owner.name if owner.kind in (*_CONTAINER_KINDS, "deleted_open") else None
    return [Finding("disk_growth", summary, evidence, _remedy(case, owner), urgency(left_s), container)]


def _bounds(case: Case, storage: PodStorage, owner: DiskOwner) -> Iterator[_Bound]:
    """Yields each limit that the owner's growth runs into."""
    if owner.kind == "emptydir" and owner.limit_bytes:
        limit = f"its sizeLimit of {format_bytes(owner.limit_bytes)}"
        outcome = f"it is full, at {limit}" if owner.in_memory else f"the pod is evicted for {limit}"
        yield _Bound(owner.limit_bytes - owner.used_bytes, outcome)
    if owner.in_memory:
        return
    if case.api and owner.kind in _EPHEMERAL_KINDS:
        counted = [each for each in storage.owners if each.kind in _EPHEMERAL_KINDS and not each.in_memory]
        yield from _ephemeral_bound(pod_limits(case.api).ephemeral_storage_bytes, counted)
        if owner.kind in _CONTAINER_KINDS:
            own = [each for each in counted if each.kind in _CONTAINER_KINDS and each.name == owner.name]
            yield from _ephemeral_bound(container_limits(case.api, owner.name).ephemeral_storage_bytes, own)
    for filesystem in case.last.storage.filesystems:
        if filesystem.device == owner.device and filesystem.stats.available_bytes is not None:
            sooner = ", and the kubelet evicts pods before that" if filesystem.roles else ""
            yield _Bound(filesystem.stats.available_bytes, f"{filesystem.mount_point} is full{sooner}")
    for volume in storage.volumes if owner.kind == "pvc" else ():
        if volume.name == owner.name and volume.stats.available_bytes is not None:
            yield _Bound(volume.stats.available_bytes, "the volume is full")


def _ephemeral_bound(limit_bytes: int | None, counted: Sequence[DiskOwner]) -> Iterator[_Bound]:
    if limit_bytes:
        outcome = f"the pod is evicted for its ephemeral-storage limit of {format_bytes(limit_bytes)}"
        yield _Bound(limit_bytes - sum(each.used_bytes for each in counted), outcome)


def _remedy(case: Case, owner: DiskOwner) -> str:
    if owner.kind == "logs":
        return "Log less, or raise the ephemeral-storage limit above what the kubelet's log rotation keeps."
    if owner.kind == "deleted_open":
        return "Have the process reopen its files after they are rotated, or restart it."
    listing = f"`nodeagent disk {case.namespace}/{case.name}` lists the files."
    return f"Rotate or delete what grows, or give it more room. {listing}"


def _eviction_message(case: Case) -> list[str]:
    status = case.api.status if case.api else {}
    message = str(status.get("message") or "").strip()
    is_for_storage = status.get("reason") == "Evicted" and _EVICTED_FOR_STORAGE.search(message)
    return [f"The kubelet evicted it: {message}"] if is_for_storage else []


def _eviction(case: Case, storage: PodStorage | None) -> Iterator[Finding]:
    """Yields the finding for a pod that was evicted before its growth could be seen."""
    if evidence := _eviction_message(case):
        counted = [each for each in (storage.owners if storage else ()) if each.kind in _EPHEMERAL_KINDS]
        if largest := max(counted, key=lambda each: each.used_bytes, default=None):
            place = _PLACES[largest.kind].format(largest.name)
            file = f", with the file {largest.culprit_path}" if largest.culprit_path else ""
            evidence.append(
                f"The largest at its last sample was {place}: {format_bytes(largest.used_bytes)}{file}."
            )
        remedy = "Have it write less, or raise its sizeLimit or its ephemeral-storage request and limit."
        yield Finding("disk_growth", "The pod was evicted for its disk use.", evidence, remedy, urgency(0))
