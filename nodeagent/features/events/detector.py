"""Gives each pass's news to every watch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nodeagent.features.events.containers import ContainerWatch
from nodeagent.features.events.evictions import EvictionWatch
from nodeagent.features.events.filesystems import FilesystemWatch
from nodeagent.features.events.gaps import GapWatch
from nodeagent.features.events.incident import Incident, Past
from nodeagent.features.events.processes import ProcessReader
from nodeagent.features.events.storage import StorageWatch
from nodeagent.features.pods.model import OomCount
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import Snapshot
from nodeagent.sources.oom_log import LoggedKill


class News(NamedTuple):
    snapshot: Snapshot
    changed_pods: Sequence[ApiPod] = ()  # every version since the last Snapshot, with those of deleted pods
    oom_counts: Mapping[str, OomCount] = {}
    logged_kills: Sequence[LoggedKill] = ()


class Detector:
    def __init__(self, past: Past, processes: ProcessReader, gaps: GapWatch | None = None) -> None:
        self._containers = ContainerWatch(past, processes)
        self._storage = StorageWatch(past)
        self._evictions = EvictionWatch(past, self._storage.last_fill)
        self._filesystems = FilesystemWatch(past)
        self._gaps = gaps

    def update(self, news: News) -> Iterator[Incident]:
        snapshot = news.snapshot
        yield from self._containers.update(snapshot, news.changed_pods, news.oom_counts, news.logged_kills)
        yield from self._storage.update(snapshot)
        yield from self._evictions.update(snapshot, news.changed_pods)
        yield from self._filesystems.update(snapshot)
        yield from self._gaps.update(snapshot) if self._gaps else ()

    def finish(self) -> list[Incident]:
        return self._containers.finish()
