"""Tells which of a Snapshot's cgroups belong to no pod."""

from nodeagent.model.snapshot import Snapshot
from nodeagent.sources.cgroup.names import is_of_a_pod


class OutsidePods:
    """Takes one Snapshot after another, and looks at the paths again only when they have changed."""

    def __init__(self) -> None:
        self._all_paths: list[str] = []
        self._paths: list[str] = []

    def paths(self, snapshot: Snapshot) -> list[str]:
        """Returns the root, the QoS classes, the daemons' cgroups and the services, in order of path."""
        if (all_paths := list(snapshot.cgroups)) != self._all_paths:
            self._all_paths = all_paths
            # A pod's UID may have any form, so its path alone doesn't always show what it is.
            pods = {pod.cgroup.path for pod in snapshot.pods}
            others = (path for path in all_paths if pods.isdisjoint([path, path.rpartition("/")[0]]))
            self._paths = sorted(path for path in others if path == "/" or not is_of_a_pod(path))
        return self._paths
