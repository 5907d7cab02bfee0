"""What a search has found so far, and the steps that searches of pods and of the host share."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.disk.model import PathUse
from nodeagent.features.disk.readings import Needs, Reading
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import Container
from nodeagent.model.storage import PodStorage
from nodeagent.sources.disk.findings import Entry, OpenedFile, OpenedFiles, TreeFindings
from nodeagent.sources.disk.protocol import Probe, ProbeKind

# A device, or a container for its layer, and the path in it. It is the same by whichever mount.
Place = tuple[str, str]


class Subject(NamedTuple):
    """A pod that is running or has finished."""

    uid: str
    namespace: str
    name: str
    containers: tuple[Container, ...]  # those that run
    api: ApiPod | None
    storage: PodStorage


@dataclass
class Found:
    paths: dict[Place, PathUse] = field(default_factory=dict)
    deleted: list[PathUse] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    probes: set[Probe] = field(default_factory=set)
    is_walked: bool = True
    age_s: float = 0.0  # since the end of the oldest walk
    inodes: int = 0
    used_bytes: int = 0
    # For unexplained space, by mount point:
    trees: dict[str, TreeFindings] = field(default_factory=dict)
    deleted_bytes: dict[str, int] = field(default_factory=dict)

    def all_paths(self) -> list[PathUse]:
        return [*self.paths.values(), *self.deleted]

    def tree(self, reading: Reading, what: str) -> TreeFindings | None:
        """Returns what a search of a tree has found, and notes how far it is."""
        if not isinstance(tree := self._result(reading, f"can't search {what}"), TreeFindings):
            return None
        self.is_walked &= tree.is_walked
        if tree.walked_s is not None:
            self.age_s = max(self.age_s, time.monotonic() - tree.walked_s)
        self.inodes += tree.inodes
        self.used_bytes += tree.used_bytes
        if tree.partial:
            self.problems.append(f"a part of {what} is too deep or can't be read, and is not counted")
        return tree

    def opened(self, need: Needs, kind: ProbeKind, target: str, whose: str) -> OpenedFiles | None:
        result = self._result(need(kind, target), f"can't see the open files of {whose}")
        if not isinstance(result, OpenedFiles):
            return None
        if result.denied:
            self.problems.append(
                f"the open files of {result.denied} of {whose}'s processes can't be seen; "
                "that takes root with SYS_PTRACE, which AppArmor or SELinux must allow too"
            )
        return result

    def add_opened(self, place: Place, use: PathUse) -> None:
        """Adds a file that a process writes, which a long walk may not have come to yet."""
        if use.deleted:
            self.deleted.append(use)
        elif not (walked := self.paths.get(place)):
            self.paths[place] = use
        elif walked.pid is None:
            rate = use.growth_bytes_per_s if walked.growth_bytes_per_s is None else walked.growth_bytes_per_s
            self.paths[place] = replace(use, used_bytes=walked.used_bytes, growth_bytes_per_s=rate)

    def _result(self, reading: Reading, failing: str) -> object:
        self.probes.add(reading.probe)
        self.is_walked &= not reading.is_new
        if reading.failure and not reading.is_absent:
            self.problems.append(f"{failing}: {reading.failure.detail}")
            return None
        return reading.result


def use_of_entry(entry: Entry, path: str, tree: TreeFindings) -> PathUse:
    is_directory = entry.inodes is not None
    partial = entry.partial or (tree.partial and not entry.path)
    return PathUse(
        path or "/",
        "directory" if is_directory else "file",
        entry.used_bytes,
        entry.growth_bytes_per_s,
        entry.inodes,
        partial=partial or None,
    )


def use_of_opened(file: OpenedFile) -> PathUse:
    return PathUse(
        file.path,
        "file",
        file.used_bytes,
        file.growth_bytes_per_s,
        deleted=file.is_deleted or None,
        pid=file.pid,
        command=file.command,
    )


def joined(directory: str, below: str) -> str:
    """Returns the path for `below`, which is empty or begins with a slash."""
    return directory.rstrip("/") + below or "/"
