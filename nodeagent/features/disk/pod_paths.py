"""Searches a pod's owners, and names what is found by the paths that its containers see."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.disk.found import Found, Place, Subject, joined, use_of_entry, use_of_opened
from nodeagent.features.disk.model import PathUse
from nodeagent.features.disk.readings import Needs
from nodeagent.features.disk.runtime_files import is_runtimes
from nodeagent.model.cluster import ApiPod
from nodeagent.model.storage import DiskOwner
from nodeagent.sources.disk.protocol import ContainerMounts, ProbeKind
from nodeagent.sources.mountinfo import Mount, is_kubelets_mount, is_within

_LAYERS = ("rootfs", "exited_rootfs")
_VOLUMES = ("emptydir", "pvc", "hostpath")


class _Bound(NamedTuple):
    container: str
    mount: Mount
    source: str | None


class PodSearch:
    """Asks for the searches that some of a pod's owners need, and gathers their latest results."""

    def __init__(self, need: Needs, subject: Subject, kubelet_root: str) -> None:
        self.found = Found()
        self._need = need
        self._subject = subject
        self._kubelet_root = kubelet_root
        self._tops: list[tuple[Place, DiskOwner]] = []
        bound = [
            _Bound(container.name, mount, source)
            for container in subject.containers
            if isinstance(result := need("mounts", container.id).result, ContainerMounts)
            for mount, source in result.mounts
        ]
        self._bound = sorted(bound, key=lambda each: (-len(each.mount.root), not each.mount.writable))

    def is_unmounted_later(self, owner: DiskOwner) -> bool:
        """Tells whether the owner is a mount that can't be unmounted while a walk is paused in it."""
        return owner.kind == "shm" or (owner.in_memory and owner.kind == "emptydir") or self._is_whole(owner)

    def add_owner(self, owner: DiskOwner, *, walks: bool = True) -> None:
        if owner.kind == "pod_file":
            use = PathUse(owner.name, "file", owner.used_bytes, owner.growth_bytes_per_s)
            self.found.paths["", owner.name] = replace(use, kind=owner.kind, name=owner.name)
        elif not walks:
            self._tops.append((self._top(owner, owner.device or "", owner.path_in_filesystem or "/"), owner))
        elif self._subject.containers or not self.is_unmounted_later(owner):
            for path in self._directories(owner):
                self._add_tree(owner, path)
        else:
            self.found.problems.append(
                f"the {owner.kind} {owner.name} is searched only while a container runs"
            )

    def add_open_files(self) -> None:
        """Adds the files that the containers write in the owners that were added, and the deleted ones."""
        seen = set()
        for container in self._subject.containers:
            if container.cgroup is None:
                continue  # under gVisor or Kata, the host doesn't have its processes
            opened = self.found.opened(self._need, "open", container.id, f"the container {container.name}")
            for file in opened.files if opened else ():
                place = (file.device or f"rootfs/{container.name}", file.path_in_filesystem)
                use = replace(use_of_opened(file), container=container.name)
                if not file.is_deleted:
                    if owner := self._owner_of(place):
                        self.found.add_opened(place, replace(use, kind=owner.kind, name=owner.name))
                elif (place, file.inode) not in seen:
                    seen.add((place, file.inode))
                    self.found.add_opened(place, replace(use, kind="deleted_open", name=container.name))

    def _is_whole(self, owner: DiskOwner) -> bool:
        return owner.kind == "pvc" and is_kubelets_mount(owner.path or "", self._kubelet_root)

    def _directories(self, owner: DiskOwner) -> set[str]:
        """Returns an owner's places on the host. It names only its largest, and an image may have several."""
        found = {owner.path} if owner.path else set()
        if owner.kind == "image_volume":
            for container, mount, source in self._bound:
                if container == owner.name and source and mount.type != "tmpfs":
                    found |= {source} if is_runtimes(mount.point, source) else set()
        return found

    def _add_tree(self, owner: DiskOwner, host_path: str) -> None:
        is_pods_choice = owner.kind in ("hostpath", "pvc") and not self._is_whole(owner)
        kind: ProbeKind = "host-paths" if is_pods_choice else "paths"
        tree = self.found.tree(self._need(kind, host_path), f"the {owner.kind} {owner.name}")
        if tree is None:
            return
        top = self._top(owner, tree.device, tree.path_in_filesystem)
        self._tops.append((top, owner))
        for entry in tree.entries:
            place = (top[0], joined(top[1], entry.path))
            container, path = next(self._views(owner, place, entry.path), (None, host_path + entry.path))
            self.found.paths[place] = replace(
                use_of_entry(entry, path, tree),
                kind=owner.kind,
                name=owner.name,
                container=container,
                on_host=container is None or None,
            )

    @staticmethod
    def _top(owner: DiskOwner, device: str, path_in_filesystem: str) -> Place:
        return (f"{owner.kind}/{owner.name}", "/") if owner.kind in _LAYERS else (device, path_in_filesystem)

    def _owner_of(self, place: Place) -> DiskOwner | None:
        holding = [
            (top, owner) for top, owner in self._tops if top[0] == place[0] and is_within(place[1], top[1])
        ]
        return max(holding, key=lambda each: len(each[0][1]))[1] if holding else None

    def _views(self, owner: DiskOwner, place: Place, below_top: str) -> Iterator[tuple[str, str]]:
        """Yields each container that sees a place, with its path there. The surest comes first."""
        if owner.kind in _LAYERS:
            yield owner.name, below_top
        elif owner.kind != "logs":
            yield from _through_mounts(self._bound, place)
        if owner.kind in _VOLUMES and self._subject.api:
            # The container that mounts it may have finished, or be between two runs.
            yield from _through_spec(self._subject.api, owner.name, below_top)


def _through_mounts(bound: Sequence[_Bound], place: Place) -> Iterator[tuple[str, str]]:
    device, path = place
    for container, mount, _ in bound:
        if mount.device == device and is_within(path, mount.root):
            yield container, joined(mount.point, path.removeprefix(mount.root.rstrip("/")).rstrip("/"))


def _through_spec(api: ApiPod, volume: str, below_top: str) -> Iterator[tuple[str, str]]:
    for container in [*(api.spec.get("containers") or ()), *(api.spec.get("initContainers") or ())]:
        for use in container.get("volumeMounts") or ():
            part = f"/{use.get('subPath') or ''}".rstrip("/")
            if use["name"] == volume and not use.get("subPathExpr") and is_within(below_top, part):
                yield container["name"], joined(use["mountPath"], below_top.removeprefix(part))
