"""The pods' cgroups and their members. A pod's directory is listed again only when it has changed."""

from collections.abc import Mapping

from nodeagent.sources.cgroup.hierarchy import CgroupDir, Hierarchy
from nodeagent.sources.cgroup.layout import PodDir, PodTree, container_dirs, scan_pods
from nodeagent.sources.cgroup.watch import CgroupWatch

Members = Mapping[str, CgroupDir]  # a pod's containers and sandboxes, by id


class Inventory:
    """Follows the pods' cgroups. One thread at a time may call `refresh`, and any may call `members_of`."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.tree: PodTree | None = None
        self.pods: dict[CgroupDir, PodDir] = {}
        self.watch = CgroupWatch(hierarchy.mount)
        self.changes = 0  # how often a pod's members have changed
        self._hierarchy = hierarchy
        self._members: dict[CgroupDir, Members] = {}
        self._changed: set[CgroupDir] = set()  # kept until listed, in case a listing fails

    def refresh(self, *, lists_pods: bool) -> set[CgroupDir]:
        """Returns the pods that are new or whose members have changed. Raises OSError.

        Without `lists_pods`, it looks for new pods only if inotify has told of one.
        """
        self._changed |= self.watch.changed()
        if lists_pods or not self._changed.issubset(self.pods):
            self._list_pods()
        relisted = {
            cgroup: container_dirs(self._hierarchy, cgroup.path)
            for cgroup in self._changed & self.pods.keys()
        }
        moved = {
            cgroup: members for cgroup, members in relisted.items() if members != self._members.get(cgroup)
        }
        self._members |= moved
        self.changes += len(moved)
        # A directory that can't be listed looks empty, and inotify won't say when it can be.
        self._changed = {cgroup for cgroup, members in relisted.items() if not members}
        return set(moved)

    def doubt_all(self) -> None:
        """Has the next `refresh` list every pod's directory, in case a listing was incomplete."""
        self._changed.update(self.pods)

    def members_of(self, pod: CgroupDir) -> Members:
        """Returns the same object for as long as the pod's members stay the same."""
        return self._members.get(pod, {})

    def _list_pods(self) -> None:
        tree = scan_pods(self._hierarchy)
        if tree == self.tree and not self._changed:
            return
        pods = {pod.cgroup: pod for pod in tree.pods} if tree else {}
        self.watch.follow({tree.kubepods, *tree.qos_classes, *pods} if tree else set())
        self._changed |= pods.keys() - self.pods.keys()
        for gone in self.pods.keys() - pods.keys():
            self._members.pop(gone, None)
        self.tree, self.pods = tree, pods
