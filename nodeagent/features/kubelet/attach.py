"""Attaches the kubelet's routes to the agent."""

from nodeagent.agent.frame import Frame
from nodeagent.config.stats import StatsSettings
from nodeagent.features.kubelet.history import History
from nodeagent.features.kubelet.pod_list.attach import serve_pod_list
from nodeagent.features.kubelet.provider import NodeStatsProvider
from nodeagent.features.kubelet.recorded import RecordedStatsProvider
from nodeagent.features.kubelet.routes import container_info, metrics, summary
from nodeagent.features.kubelet.settings import KubeletSettings
from nodeagent.features.kubelet.volume_stats import render_volume_stats
from nodeagent.model.snapshot import Snapshot
from nodeagent.sources.host import HostRoot
from nodeagent.stats.details import DetailsCollector


def serve_snapshots(frame: Frame) -> None:
    """Adds the routes that need only the latest Snapshot."""
    latest, all_cadvisor = frame.sampler.latest, frame.settings.of(KubeletSettings).all_cadvisor
    frame.routes.extend([*summary.routes(latest), *metrics.routes(latest, all_cadvisor=all_cadvisor)])


def attach(frame: Frame) -> None:
    """Keeps the recent samples, and serves them on the StatsRequest routes. Adds /pods."""
    history_s = frame.settings.of(StatsSettings).history_s
    history, source = History(history_s), frame.health.source("history")

    def keep(snapshot: Snapshot) -> None:
        history.add(snapshot)
        source.ok()

    frame.sampler.subscribe(keep, source)
    provider = NodeStatsProvider(frame.sampler.latest, history, frame.collector.hierarchy, frame.clock)
    frame.routes.extend(container_info.routes(RecordedStatsProvider(provider, frame, history_s)))
    serve_pod_list(frame)
    _attach_metrics(frame)


def _attach_metrics(frame: Frame) -> None:
    """Reads the figures that only /metrics/cadvisor needs, and serves the volumes' if they are asked for."""
    settings, host = frame.settings.of(KubeletSettings), HostRoot(frame.settings.node.host_root)
    hierarchy, source = frame.collector.hierarchy, frame.health.source("cadvisor_metrics")
    details = DetailsCollector(host, hierarchy, source, frame.clock, in_full=settings.all_cadvisor)
    frame.collector.parts["details"] = details
    if settings.volume_stats:
        frame.metrics.append(render_volume_stats)
