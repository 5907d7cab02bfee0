"""What to measure for one pod, and its figures from those measurements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nodeagent.features.disk.owners import PodOwners
from nodeagent.features.disk.readings import Needs, Reading, fs_stats, whole_fs_stats
from nodeagent.features.disk.runtime_files import RuntimeFiles
from nodeagent.features.disk.volumes import PodVolumes
from nodeagent.model.cluster import ApiPod
from nodeagent.model.resources import parse_quantity
from nodeagent.model.snapshot import Container, Pod
from nodeagent.model.storage import (
    Claim,
    ClaimRef,
    DiskOwner,
    FsStats,
    HeldFile,
    PodStorage,
    Volume,
)
from nodeagent.sources.disk.context import DISK_TYPES
from nodeagent.sources.disk.protocol import ContainerMounts, DeletedFiles, Usage, VolumeDir, VolumeDirs
from nodeagent.sources.mountinfo import is_kubelets_mount

_PUBLISHED_PLUGINS = frozenset(["configmap", "secret", "projected", "downward-api"])


class Places(NamedTuple):
    kubelet_root: str
    pod_logs_dir: str


@dataclass(slots=True)
class _Tree:
    """A directory's last complete measurement. The Summary has no way to flag a partial one."""

    reading: Reading
    filesystem: Reading | None

    def stats(self) -> FsStats:
        reading, filesystem = self.reading, self.filesystem
        usage = reading.whole
        assert usage  # a reading that loses its figure outdates the plan
        space = filesystem.space if filesystem else usage.tmpfs
        return fs_stats(reading.whole_time_s, space, usage.used_bytes, usage.inodes)


class PodPlan:
    """Asks for the readings that a running pod needs, and turns them into its disk figures."""

    def __init__(
        self,
        pod: Pod,
        need: Needs,
        places: Places,
        volumes: PodVolumes,
        claims: Mapping[str, Claim],
        is_crio: bool,
        runtime_files: RuntimeFiles | None = None,
    ) -> None:
        self.upper_dir: str | None = None
        self.unmounted: list[str] = []  # the volumes that should be mounts, but are in no known table
        self._owners = PodOwners(need)
        self.filesystems = self._owners.filesystems
        self._pod = pod
        self._need = need
        self._kubelet_root = places.kubelet_root
        self._node_fs = need("filesystem", places.kubelet_root)
        self._rootfs: dict[str, _Tree] = {}
        self._logs: dict[str, _Tree] = {}
        self._volumes: list[tuple[str, _Tree | Reading, ClaimRef | None]] = []
        self._running_layers: set[str] = set()
        self._ephemeral: list[Reading] = []
        self.log_directories: list[Reading] = []
        pod_dir = f"{places.kubelet_root}/pods/{pod.uid}"
        self.in_kubelet_root = need("quiet-files", pod_dir)  # etc-hosts
        self.in_logs_dir = need("quiet-files", f"{places.pod_logs_dir}/{pod.namespace}_{pod.name}_{pod.uid}")
        self._ephemeral += [self.in_kubelet_root, self.in_logs_dir]
        self._add_logs(self.in_logs_dir)
        mounts = self._add_containers()
        volumes.update(pod.api, mounts)
        runtime_files = runtime_files or RuntimeFiles()
        for container, found in mounts.items():
            runtime_files.learn(container, found, volumes.mount_points(container))
        runtime_files.add_owners(self._owners, need, pod_dir, self._running_layers)
        self.owned_dirs = {*runtime_files.directories(), *self._owners.log_dirs}
        self.volumes_listing = need("volumes", f"{pod_dir}/volumes")
        self._add_volumes(self.volumes_listing, volumes, claims)
        expected = [reading for reading in self._ephemeral if not reading.is_absent]
        self._ephemeral = expected if all(reading.whole for reading in expected) else []
        self._is_crio = is_crio

    def storage(self) -> PodStorage:
        """Returns the pod's figures, from the latest sizes and times of its readings."""
        volumes = []
        for name, measured, claim in self._volumes:
            if stats := measured.stats() if isinstance(measured, _Tree) else whole_fs_stats(measured):
                volumes.append(Volume(name, stats, claim))
        logs = {container_id: tree.stats() for container_id, tree in self._logs.items()}
        return PodStorage(
            {container_id: tree.stats() for container_id, tree in self._rootfs.items()},
            logs,
            tuple(volumes),
            self._ephemeral_stats(logs) if self._ephemeral else None,
            self._owners.current(),
            self._owners.has_unmeasured,
        )

    def _ephemeral_stats(self, logs: Mapping[str, FsStats]) -> FsStats:
        used_bytes, inodes, time_s = 0, 0, math.inf
        for reading in self._ephemeral:
            if usage := reading.whole:
                used_bytes += usage.used_bytes
                inodes += usage.inodes
                if reading.whole_time_s < time_s:
                    time_s = reading.whole_time_s
        if self._is_crio:
            inodes -= sum(stats.inodes_used or 0 for stats in logs.values())
        return fs_stats(time_s, self._node_fs.space, used_bytes, inodes)

    def _add_logs(self, top: Reading) -> None:
        running = {container.name: container.id for container in self._pod.containers}
        directories = self._owners.add_logs(top, running)
        self.log_directories = list(directories.values())
        for name, container_id in running.items():
            reading = directories[name]
            self._ephemeral.append(reading)
            if reading.whole and reading.whole.inodes:
                self._logs[container_id] = _Tree(reading, self._node_fs)

    def _add_containers(self) -> dict[str, ContainerMounts]:
        mounts = {}
        counted: set[tuple[int, int]] = set()
        for container in self._pod.containers:
            lookup, layer = self._need("mounts", container.id), None
            self._owners.note_failure(lookup)
            if isinstance(lookup.result, ContainerMounts):
                mounts[container.name] = lookup.result
                if upper_dir := lookup.result.upper_dir:
                    self.upper_dir = upper_dir
                    layer = self._need("layer", upper_dir)
                    self._running_layers.add(upper_dir)
                    self._owners.add_sum("rootfs", container.name, [layer])
                    if tree := self._tree(layer):
                        self._rootfs[container.id] = tree
            self._ephemeral.append(layer or lookup)  # with no layer to measure, there is no sum
            if container.cgroup:
                self._add_deleted(container, layer.usage if layer else None, counted)
        return mounts

    def _add_deleted(self, container: Container, layer: Usage | None, counted: set[tuple[int, int]]) -> None:
        reading = self._need("deleted", container.id)
        if not isinstance(found := reading.result, DeletedFiles):
            return
        layer_device = layer.device if layer else None
        files = tuple(
            HeldFile(
                file.path, file.used_bytes, file.pid, file.command, file.device or layer_device, file.identity
            )
            for file in found.files
            if file.identity not in counted
        )
        counted.update(file.identity for file in files)
        if files or found.partial:
            used_bytes = sum(file.used_bytes for file in files)
            owner = DiskOwner(
                "deleted_open", container.name, used_bytes, len(files), partial=found.partial, files=files
            )
            self._owners.add(owner, reading)

    def _add_volumes(self, listing: Reading, volumes: PodVolumes, claims: Mapping[str, Claim]) -> None:
        directories = listing.result.volumes if isinstance(listing.result, VolumeDirs) else ()
        known = {name: claims[claim] for name, claim in volumes.claim_names.items() if claim in claims}
        requested = {name: claim.requested_bytes for name, claim in known.items()}
        mounted = [found for found in directories if not self._add_local_volume(found, volumes)]
        names = volumes.names(mounted, known)
        for found in mounted:
            name = names.get(found.name, found.name)
            self._add_mounted_volume(found, name, volumes.claim_names.get(name), requested.get(name))
        self._owners.note_failure(listing)
        if listing.failure and not listing.is_absent:
            self._ephemeral.append(listing)
        if listing.is_new:
            return
        on_host = volumes.host_directories(mounted, names.values(), known, self._kubelet_root)
        for name, path, claim in sorted(on_host):
            reading = self._need("host-tree", path)
            self._owners.add_sum("pvc" if claim else "hostpath", name, [reading], requested.get(name), claim)

    def _add_local_volume(self, found: VolumeDir, volumes: PodVolumes) -> bool:
        """Adds a volume that the kubelet itself fills or provides. Returns False for any other."""
        if found.plugin == "empty-dir":
            # A secret or a configMap is built on an emptyDir of this name, which is no volume of the pod's.
            if found.name.startswith("wrapped_"):
                return True
            spec = volumes.specs.get(found.name, {}).get("emptyDir") or {}
            if spec.get("medium") and found.mount is None:
                self._note_unmounted(found.name)  # the directory below the mount would measure as empty
                return True
            reading, limit = self._need("tree", found.path), spec.get("sizeLimit")
            self._owners.add_sum(
                "emptydir", found.name, [reading], int(parse_quantity(limit)) if limit else None
            )
        elif found.plugin == "git-repo":  # an emptyDir that the Summary leaves out
            self._owners.add_sum("emptydir", found.name, [self._need("tree", found.path)])
            return True
        elif found.plugin in _PUBLISHED_PLUGINS:
            reading = self._need("published", found.path)
        else:
            return False
        if tree := self._tree(reading):
            self._volumes.append((found.name, tree, None))
        if found.plugin == "configmap" or (found.plugin == "empty-dir" and found.mount is None):
            self._ephemeral.append(reading)
        return True

    def _add_mounted_volume(
        self, found: VolumeDir, name: str, claim: str | None, requested_bytes: int | None
    ) -> None:
        if found.mount is None:
            self._note_unmounted(name)
            return
        filesystem = self._need("filesystem", found.path)
        self._volumes.append((name, filesystem, ClaimRef(claim, self._pod.namespace) if claim else None))
        if found.source:
            self._owners.add_sum("pvc", name, [self._need("host-tree", found.source)], requested_bytes, claim)
        elif found.mount.type in DISK_TYPES and found.mount.root == "/":
            device = found.mount.device
            owner = DiskOwner("pvc", name, 0, 0, 0, device, found.path, "/", requested_bytes, claim)
            if filesystem.space:
                self._owners.add(owner, filesystem)
            # A disk of the node's own is listed with the others; one that only the kubelet mounts is not.
            widest = filesystem.space.mount if filesystem.space else None
            if widest and not is_kubelets_mount(widest.point, self._kubelet_root):
                self.filesystems.add(filesystem)

    def _note_unmounted(self, volume: str) -> None:
        self.unmounted.append(f"{self._pod.namespace}/{self._pod.name}/{volume}")

    def _tree(self, reading: Reading) -> _Tree | None:
        usage = reading.whole
        if usage is None:
            return None
        return _Tree(reading, None if usage.tmpfs else self._need("filesystem", usage.mount_point))


class FinishedPlan:
    """What a pod that has finished still holds: its logs and its containers' layers, until it is deleted."""

    def __init__(self, api: ApiPod, need: Needs, places: Places, runtime_files: RuntimeFiles) -> None:
        self._owners = PodOwners(need)
        self._owners.add_logs(
            need("quiet-files", f"{places.pod_logs_dir}/{api.namespace}_{api.name}_{api.local_uid}")
        )
        runtime_files.add_owners(self._owners, need, f"{places.kubelet_root}/pods/{api.local_uid}", ())

    def storage(self) -> PodStorage:
        return PodStorage(owners=self._owners.current(), has_unmeasured=self._owners.has_unmeasured)
