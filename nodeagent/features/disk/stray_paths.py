"""Searches the node's filesystems for what no pod or image owns."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nodeagent.features.disk.found import Found, Subject, joined, use_of_entry, use_of_opened
from nodeagent.features.disk.model import FilesystemUse, UnexplainedUse
from nodeagent.features.disk.plan import Places
from nodeagent.features.disk.readings import Needs
from nodeagent.model.storage import Filesystem
from nodeagent.sources.disk.findings import JOURNAL_DIR


def explained_paths(places: Places, owned_dirs: Iterable[str], pods: Iterable[Subject]) -> tuple[str, ...]:
    """Returns the host's paths that have an owner. What a deleted pod has left behind has none."""
    pods_dir = f"{places.kubelet_root}/pods"
    paths = set(owned_dirs) - {pods_dir, places.pod_logs_dir}
    for pod in pods:
        paths |= {f"{pods_dir}/{pod.uid}", f"{places.pod_logs_dir}/{pod.namespace}_{pod.name}_{pod.uid}"}
        paths |= {
            owner.path for owner in pod.storage.owners if owner.path and owner.kind in ("hostpath", "pvc")
        }
    return tuple(sorted(paths))


def search_strays(need: Needs, filesystems: Sequence[Filesystem]) -> Found:
    found, points = Found(), {}
    for filesystem in filesystems:
        point = points[filesystem.device] = filesystem.mount_point
        reading = need("stray-paths", point)
        if reading.is_absent and reading.failure:
            found.problems.append(f"{point} was not searched: {reading.failure.detail}")
        if tree := found.tree(reading, point):
            found.trees[point], points[tree.device] = tree, point
            for entry in tree.entries:
                use = use_of_entry(entry, joined(point, entry.path), tree)
                place = (tree.device, joined(tree.path_in_filesystem, entry.path))
                found.paths[place] = replace(use, mount_point=point, on_host=True)
    if opened := found.opened(need, "hosts-open", "", "the host"):
        by_device = dict(opened.deleted_bytes_by_device)
        for device, point in points.items():
            # Where processes can't be seen, finding nothing says nothing.
            if device and (device in by_device or not opened.denied):
                found.deleted_bytes[point] = by_device.get(device, 0)
        for file in opened.files:
            if file.device and file.device in points:
                use = replace(use_of_opened(file), mount_point=points[file.device], on_host=True)
                found.add_opened((file.device, file.path_in_filesystem), use)
    return found


def break_down(filesystem: FilesystemUse, found: Found) -> UnexplainedUse:
    point = filesystem.mount_point
    tree, deleted_bytes = found.trees.get(point), found.deleted_bytes.get(point)
    journals = (
        each for each in found.paths.values() if (each.path, each.mount_point) == (JOURNAL_DIR, point)
    )
    other_bytes = None
    if tree and tree.is_walked:
        other_bytes = max(0, filesystem.unexplained_bytes - tree.used_bytes - (deleted_bytes or 0))
    return UnexplainedUse(
        point,
        filesystem.device,
        filesystem.unexplained_bytes,
        max(0, filesystem.capacity_bytes - filesystem.used_bytes - filesystem.available_bytes),
        tree.used_bytes if tree else None,
        next((journal.used_bytes for journal in journals), None),
        deleted_bytes,
        other_bytes,
    )
