"""Makes the body of /api/v1/disk/paths from a search."""

from nodeagent.errors import NodeAgentError
from nodeagent.features.disk.model import PathsReport
from nodeagent.features.disk.ranking import ranked
from nodeagent.features.disk.report import listed_pods, report_disks
from nodeagent.features.disk.searches import UNEXPLAINED, Searches
from nodeagent.features.disk.stray_paths import break_down
from nodeagent.model.snapshot import Snapshot


class UnknownPodError(NodeAgentError):
    """The node has no such pod."""


def report_paths(searches: Searches, snapshot: Snapshot, pod: tuple[str, str] | None) -> PathsReport:
    """Starts or continues the search of a pod, by its namespace and name, or else of the unexplained."""
    found, is_complete = searches.ask(_uid_of(snapshot, *pod) if pod else UNEXPLAINED)
    every, filesystems = found.all_paths(), None
    if pod:
        paths = ranked(every)
    else:
        filesystems = [
            break_down(use, found) for use in report_disks(snapshot, with_limits=False).filesystems
        ]
        paths = [
            use
            for filesystem in filesystems
            for use in ranked([use for use in every if use.mount_point == filesystem.mount_point])
        ]
    return PathsReport(
        snapshot.node.name,
        snapshot.time_s,
        is_complete,
        round(found.age_s, 1),
        found.inodes,
        found.used_bytes,
        paths,
        found.problems,
        filesystems,
    )


def _uid_of(snapshot: Snapshot, namespace: str, name: str) -> str:
    for uid, pod in listed_pods(snapshot):
        if (pod.namespace, pod.name) == (namespace, name):
            return uid
    raise UnknownPodError(f"the node {snapshot.node.name} has no pod {namespace}/{name}")
