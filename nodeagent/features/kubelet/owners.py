"""Says whose each cgroup is, for the cAdvisor routes, which list cgroups and not pods."""

from collections.abc import Iterable
from itertools import filterfalse
from operator import attrgetter

from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.network import Network
from nodeagent.model.snapshot import Container, Pod, Snapshot
from nodeagent.model.storage import FsStats
from nodeagent.model.value import Value
from nodeagent.sources.cgroup.names import is_of_a_pod


class OwnedCgroup(Value, frozen=True):
    cgroup: CgroupSample
    pod: Pod | None = None
    member: Container | None = None  # a container, or the sandbox
    network: Network | None = None  # the root's, and each pod's on its sandbox
    filesystems: tuple[FsStats, ...] = ()  # the node's, and a container's writable layer


_path_of = attrgetter("cgroup.path")


def owned_cgroups(snapshot: Snapshot) -> list[OwnedCgroup]:
    """Returns the node's cgroups, then each pod's. Those of containers that have stopped are left out."""
    of_pods = cgroups_of_pods(snapshot.pods, snapshot)
    others = filterfalse(set(map(_path_of, of_pods)).__contains__, snapshot.cgroups)
    of_node = [cgroup_of_node(path, snapshot) for path in others if path == "/" or not is_of_a_pod(path)]
    return of_node + of_pods


def cgroups_of_pods(pods: Iterable[Pod], snapshot: Snapshot) -> list[OwnedCgroup]:
    """Returns each pod's own cgroup, then its sandbox's, then its containers'."""
    owned = []
    storages = snapshot.storage.pods
    for pod in pods:
        # The node's traffic under a pod's name would be counted again by every sum.
        network, sandbox = None if pod.host_network else pod.network, pod.sandbox
        if sandbox and sandbox.cgroup:
            owned.append(OwnedCgroup(pod.cgroup, pod))
            owned.append(OwnedCgroup(sandbox.cgroup, pod, sandbox, network))
        else:
            owned.append(OwnedCgroup(pod.cgroup, pod, None, network))
        storage = storages.get(pod.uid)
        for container in pod.containers:
            if container.cgroup:
                layer = storage.rootfs.get(container.id) if storage else None
                owned.append(OwnedCgroup(container.cgroup, pod, container, None, (layer,) if layer else ()))
    return owned


def cgroup_of_node(path: str, snapshot: Snapshot) -> OwnedCgroup:
    """Returns a cgroup that belongs to no pod."""
    if path != "/":
        return OwnedCgroup(snapshot.cgroups[path])
    node_fs = snapshot.storage.node_fs
    return OwnedCgroup(
        snapshot.cgroups[path], None, None, snapshot.node.network, (node_fs,) if node_fs else ()
    )
