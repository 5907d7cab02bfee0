"""Attaches the startup feature to the agent."""

from nodeagent.agent.frame import Frame
from nodeagent.features.history.reader import Recording
from nodeagent.features.startup.monitor import StartupMonitor
from nodeagent.features.startup.routes import routes
from nodeagent.features.startup.schema import starting_series
from nodeagent.features.startup.settings import StartupSettings
from nodeagent.features.startup.stored import StoredStarts
from nodeagent.sources.kube.events import PodEvents
from nodeagent.sources.kube.pace import NodeCount


def attach(frame: Frame) -> None:
    """Times pods' starts, if there is an API server, and serves them."""
    settings, health = frame.settings.of(StartupSettings), frame.health
    events = None
    if frame.kube and settings.list_events:
        nodes = NodeCount(frame.kube, frame.clock)
        events = PodEvents(frame.kube, frame.clock, health.source("api_events"), nodes.current)
    elif frame.kube:
        health.source("api_events").absent(
            "switched off by --startup-events, so a pod that may have pulled an image has no SLI"
        )
    monitor = StartupMonitor(
        settings.sli_rule, events, frame.cluster.view, frame.collector.runtime.view, frame.clock, health
    )
    frame.routes.extend(routes(frame.sampler.latest, monitor.report))
    if frame.kube is None:
        health.source("startup").absent(
            "no API server is configured, so pod starts are not timed",
            "on a Kubernetes node, give --kubeconfig",
        )
        return
    if recording := frame.offered(Recording):
        monitor.stored = StoredStarts(recording)
    frame.cluster.subscribe(monitor)
    frame.sampler.subscribe(monitor.snapshot_taken, health.source("startup"))
    frame.services.append(monitor)
    frame.metrics.append(lambda snapshot: monitor.metrics.text() + starting_series(monitor.starting()))
