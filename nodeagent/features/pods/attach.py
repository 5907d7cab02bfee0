"""Attaches the pods' metrics and OOM counts to the agent."""

from nodeagent.agent.frame import Frame
from nodeagent.features.pods.metrics import render_pods
from nodeagent.features.pods.reader import OomCounts
from nodeagent.features.pods.report import PodReporter
from nodeagent.features.pods.routes import routes
from nodeagent.features.pods.workloads import WorkloadTotals
from nodeagent.model.snapshot import Snapshot
from nodeagent.sources.host import HostRoot
from nodeagent.sources.oom_log import OomLog


def attach(frame: Frame) -> None:
    """Serves the pods' report and its metrics."""
    reporter = follow_pods(frame)
    frame.routes.extend(routes(frame.sampler.latest, reporter, frame))
    frame.metrics.append(lambda snapshot: render_pods(reporter.report(with_trends=False, served=snapshot)))
    workloads = WorkloadTotals()
    frame.sampler.subscribe(workloads.follow, frame.health.source("pod_metrics"))
    frame.metrics.append(workloads.render)


def follow_pods(frame: Frame) -> PodReporter:
    """Returns a reporter that follows every Snapshot, and on cgroup v1 the kernel log too."""
    hierarchy = frame.collector.hierarchy
    version = hierarchy.version if hierarchy else None
    reporter = PodReporter(frame.sampler.latest(), version)
    source = frame.health.source("pod_metrics")
    log = None
    if version == 1:
        log = OomLog(HostRoot(frame.settings.node.host_root), frame.health.source("kernel_log"))
        frame.services.append(log)

    counts = OomCounts()
    frame.offer(counts)

    def follow(snapshot: Snapshot) -> None:
        counts.victims = log.take() if log else ()
        reporter.follow(snapshot, counts.victims)
        counts.latest = reporter.ooms
        source.ok()

    frame.sampler.subscribe(follow, source)
    return reporter
