"""Gathers the owners of one pod's disk use, each from one or more readings."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nodeagent.features.disk.owner_growth import OwnerGrowth
from nodeagent.features.disk.readings import Needs, Reading
from nodeagent.model.storage import DiskOwner, OwnerKind
from nodeagent.sources.disk.protocol import Space, Usage

_DOCKER_LOG = re.compile(r"(.+/containers)/[0-9a-f]{64}/[^/]+")


class PodOwners:
    def __init__(self, need: Needs) -> None:
        self.filesystems: set[Reading] = set()
        self.has_unmeasured = False  # some part of the pod can't be read
        self.log_dirs: set[str] = (
            set()
        )  # the runtime's directories of logs, which no hostPath may count again
        self.growth: OwnerGrowth | None = None
        self._need = need
        self._owners: list[DiskOwner] = []
        self._readings: list[Sequence[Reading]] = []  # of each owner

    def follow_with(self, growth: OwnerGrowth) -> None:
        """Has `current` give rates. An owner keeps its rate between rounds, so a quiet one costs little."""
        self.growth = growth
        growth.match(self._owners)

    def current(self) -> tuple[DiskOwner, ...]:
        """Returns each owner with its readings' latest size, and the time of the oldest."""
        self._owners = list(map(_updated, self._owners, self._readings))
        if self.growth:
            self.growth.set_rates(self._owners)
        return tuple(self._owners)

    def add(self, owner: DiskOwner, *readings: Reading) -> None:
        self._owners.append(owner)
        self._readings.append(readings)

    def note_failure(self, reading: Reading) -> bool:
        """Returns whether the reading has failed without ever giving a figure, and remembers that."""
        is_unmeasured = reading.result is None and reading.failure is not None and not reading.is_absent
        self.has_unmeasured |= is_unmeasured
        return is_unmeasured

    def add_sum(
        self,
        kind: OwnerKind,
        name: str,
        readings: Sequence[Reading],
        limit_bytes: int | None = None,
        claim: str | None = None,
    ) -> None:
        """Adds one owner for all the readings, unless none has a figure. Its path is the largest one's."""
        unmeasured = [reading for reading in readings if self.note_failure(reading)]
        parts = [(reading.usage, reading) for reading in readings if reading.usage]
        if not parts:
            return
        for usage, _ in parts:
            if not usage.in_memory:
                self.filesystems.add(self._need("filesystem", usage.mount_point))
        partial = bool(unmeasured) or any(usage.partial for usage, _ in parts)
        owner = DiskOwner(kind, name, 0, 0, limit_bytes=limit_bytes, claim=claim, partial=partial)
        measured = tuple(reading for _, reading in parts)
        self.add(_with_sum(owner, measured), *measured)

    def add_logs(self, top: Reading, running: Iterable[str] = ()) -> dict[str, Reading]:
        """Adds each container's logs, and returns the reading of its directory in the pod's `top`."""
        self.note_failure(top)
        directories = {}
        for name in sorted({*running, *(top.usage.subdirectories if top.usage else ())}):
            reading = directories[name] = self._need("files", f"{top.probe[1]}/{name}")
            self.note_failure(reading)
            if reading.usage and reading.usage.inodes:
                linked = _linked_logs(reading.usage)
                self.add_sum("logs", name, [reading, *(self._need("log", path) for path in linked)])
                self.log_dirs.update(match[1] for match in map(_DOCKER_LOG.fullmatch, linked) if match)
        return directories


def _updated(owner: DiskOwner, readings: Sequence[Reading]) -> DiskOwner:
    if len(readings) > 1:
        return _with_sum(owner, readings)
    reading = readings[0]
    found = reading.result
    if isinstance(found, Usage):
        if (
            owner.time_s == reading.time_s
            and owner.used_bytes == found.used_bytes
            and owner.inodes == found.inodes
        ):
            return owner
        return replace(owner, used_bytes=found.used_bytes, inodes=found.inodes, time_s=reading.time_s)
    if isinstance(found, Space):
        inodes = found.inodes - found.inodes_free
        return replace(owner, used_bytes=found.used_bytes, inodes=inodes, time_s=reading.time_s)
    return replace(owner, time_s=reading.time_s)


def _with_sum(owner: DiskOwner, readings: Sequence[Reading]) -> DiskOwner:
    parts = [(reading.result, reading) for reading in readings if isinstance(reading.result, Usage)]
    largest, of_largest = max(parts, key=lambda part: part[0].used_bytes)
    by_device: dict[str, int] = {}
    for usage, _ in parts:
        by_device[usage.device] = by_device.get(usage.device, 0) + usage.used_bytes
    return replace(
        owner,
        used_bytes=sum(by_device.values()),
        inodes=sum([usage.inodes for usage, _ in parts]),
        time_s=min([reading.time_s for reading in readings]),
        device=largest.device,
        path=of_largest.probe[1],
        path_in_filesystem=largest.path_in_filesystem,
        in_memory=largest.in_memory,
        bytes_by_device=tuple(by_device.items()) if len(by_device) > 1 else (),
    )


def _linked_logs(directory: Usage) -> list[str]:
    """Returns the logs that a directory only links to, as it does for each run under cri-dockerd."""
    return sorted({target for target in directory.link_targets if target.startswith("/")})
