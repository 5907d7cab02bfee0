"""What a feature is given when it attaches to the agent, and what it may add."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from prometheus_client import CollectorRegistry

from nodeagent.agent.settings import Settings
from nodeagent.clock import Clock
from nodeagent.server.metrics import RenderMetrics
from nodeagent.server.operation import Route
from nodeagent.sources.kube.client import KubeClient
from nodeagent.sources.kube.cluster import ClusterSource
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.snapshot_collector import Collector
from nodeagent.telemetry.health import HealthBoard

T = TypeVar("T")


class Service(Protocol):
    """A part with threads or a process of its own. Neither call may take more than a moment."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


@dataclass(frozen=True)
class Frame:
    settings: Settings
    clock: Clock
    registry: CollectorRegistry
    health: HealthBoard
    kube: KubeClient | None
    cluster: ClusterSource
    collector: Collector
    sampler: Sampler
    services: list[Service] = field(default_factory=list)  # started in order, and stopped in reverse
    routes: list[Route] = field(default_factory=list)
    metrics: list[RenderMetrics] = field(default_factory=list)  # text for /metrics, made once a Snapshot
    _offers: list[Any] = field(default_factory=list)

    def offer(self, reader: object) -> None:
        """Lets other features find an object of a class in this feature's `reader` module."""
        self._offers.append(reader)

    def offered(self, kind: type[T]) -> T | None:
        """Returns what a feature has offered. Until every feature has attached, it may be missing."""
        return next((each for each in self._offers if isinstance(each, kind)), None)

    def state_place(self, name: str) -> Path:
        """Returns the path of a feature's own file or folder in the state directory. It is not created."""
        return self.settings.state_directory() / name
