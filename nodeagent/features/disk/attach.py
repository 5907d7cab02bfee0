"""Attaches the disk feature to the agent."""

from nodeagent.agent.frame import Frame
from nodeagent.features.disk.metrics import render_disk
from nodeagent.features.disk.report import report_disks
from nodeagent.features.disk.routes import paths_route, routes
from nodeagent.features.disk.tracker import StorageTracker
from nodeagent.sources.host import HostRoot
from nodeagent.sources.kube.claims import ClaimSource


def measure_disks(frame: Frame) -> None:
    """Puts the latest disk figures into every Snapshot."""
    host, kubelet_root = HostRoot(frame.settings.node.host_root), frame.collector.kubelet_root
    tracker = StorageTracker(host, kubelet_root, frame.settings, frame.health, frame.clock)
    frame.collector.parts["storage"] = tracker
    frame.services.append(tracker)


def attach(frame: Frame) -> None:
    """Serves the disk report and its metrics, and looks up claims if there is an API server."""
    if frame.kube:
        frame.collector.storage.claims = claims = ClaimSource(frame.kube, frame.health)
        frame.services.append(claims)
    frame.routes.extend(routes(frame.sampler.latest, frame))
    frame.routes.append(paths_route(frame.sampler.latest, frame.collector.storage.searches))
    frame.metrics.append(
        lambda snapshot: render_disk(report_disks(snapshot, with_limits=False), snapshot.storage.cpu_s)
    )
