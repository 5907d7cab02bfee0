"""Attaches the events to the agent."""

from nodeagent.agent.frame import Frame
from nodeagent.features.events.monitor import EventMonitor
from nodeagent.features.events.routes import routes
from nodeagent.features.history.reader import recording_of
from nodeagent.sources.host import HostRoot
from nodeagent.sources.oom_log import OomLog

_WITHOUT_KERNEL_LOG = (
    "an OOM kill's event names the largest process that was seen, not the kernel's victim",
    "to have that, run as root on the host, or in a privileged pod",
)


def attach(frame: Frame) -> None:
    """Follows the Snapshots and the pods' statuses, and serves the recorded events."""
    hierarchy, own_log = frame.collector.hierarchy, None
    if hierarchy and hierarchy.version == 2:  # on v1 the pods feature reads the log, to count kills
        host = HostRoot(frame.settings.node.host_root)
        own_log = OomLog(host, frame.health.source("kernel_log"), _WITHOUT_KERNEL_LOG)
        frame.services.append(own_log)
    monitor = EventMonitor(frame, own_log)
    frame.cluster.subscribe(monitor)
    frame.sampler.subscribe(monitor.snapshot_taken, monitor.source)
    frame.services.append(monitor)
    frame.routes.extend(routes(lambda: recording_of(frame), frame.clock, frame.health))
