"""Probes that keep a directory's size up to date, with as little work as proves it."""

import time
from collections.abc import Container, Generator
from itertools import cycle

from nodeagent.sources.disk.context import (
    DISK_TYPES,
    KERNEL_DIRS,
    LONG_REST_S,
    QUIET_AFTER_S,
    QUIET_REST_S,
    Context,
    NotMeasuredError,
    Pause,
    Rest,
    SoFar,
    Steps,
    read_space,
    rest_until,
    resting_if_quiet,
)
from nodeagent.sources.disk.protocol import ProbeKind, Usage
from nodeagent.sources.disk.walk import Remembered, Walk
from nodeagent.sources.mountinfo import Mount, MountTable, is_kubelets_mount, is_within

# A larger tree that did not change rests in proportion to its size.
_SMALL_TREE_ENTRIES = 1000
_REST_S_PER_ENTRY = 0.005
_LONGEST_REST_S = 60
# Unlike volumes and logs, most of these are never written, so they rest once they have stood still.
_MAY_BE_QUIET = ("layer", "published", "quiet-files")
# In which rounds only the known files of a directory of logs are checked. Rotation replaces a known file, and
# the agent has the directory listed afresh when a container starts, so a new file seldom comes unannounced.
_LOG_SHORTCUTS = (False, True, True, True)


class _Either:
    """The union of two sets of paths, without a copy of the mount table for each walk."""

    def __init__(self, first: Container[str], second: Container[str]) -> None:
        self._first, self._second = first, second

    def __contains__(self, path: object) -> bool:
        return path in self._first or path in self._second


def measure_tree(context: Context, path: str, kind: ProbeKind) -> Steps:
    last: Usage | None = None
    unchanged_since_s = 0.0
    while True:
        context.require_mounts()
        if kind == "host-tree":
            require_local(context.mounts, path)  # to resolve a path on a dead server would block
        real_path = context.real_path(path)
        owned_dirs = context.owned_dirs if kind == "host-tree" else None
        left_out = left_out_of(context, real_path, kind)
        top, mount = context.path(real_path), context.mounts.containing(real_path)
        walk = Walk(top, real_path, left_out, flat=kind in ("files", "quiet-files"))
        usage = yield from _walk(context, walk, real_path, mount, last)
        remembered, entries = None if walk.partial else walk.remembered, walk.entries
        del walk, left_out  # with their sets of hard links and of mounts
        if usage != last:
            unchanged_since_s = time.monotonic()
        yield usage
        if kind == "blobs":
            yield from rest_until(time.monotonic() + LONG_REST_S)
        elif not remembered and usage == last:
            yield from rest_until(_next_walk_s(kind, entries, unchanged_since_s))
        if remembered and kind == "published":
            remembered = Remembered(remembered.directories[:1], [])
        seen_changes = -1
        # The first look is a whole one, because it fails if the directory had only just changed.
        shortcuts = cycle(_LOG_SHORTCUTS if kind == "files" and remembered and remembered.files else [False])
        while remembered:
            if (growth_bytes := remembered.growth_bytes(top, of_files_only=next(shortcuts))) is None:
                break
            if seen_changes != context.mount_changes and context.mounts.containing(real_path) != mount:
                break
            if owned_dirs is not None and owned_dirs != context.owned_dirs:
                break
            seen_changes = context.mount_changes
            if growth_bytes:
                if usage.tmpfs:
                    break  # its free space has changed too
                usage = usage._replace(used_bytes=usage.used_bytes + growth_bytes)
                unchanged_since_s = time.monotonic()
            if kind in _MAY_BE_QUIET:
                yield resting_if_quiet(usage, unchanged_since_s)
            else:
                yield Rest(time.monotonic() + LONG_REST_S, result=usage) if kind == "blobs" else usage
        last = usage


def _next_walk_s(kind: ProbeKind, entries: int, unchanged_since_s: float) -> float:
    """Returns when to walk a tree again that is too large to remember, and that did not change."""
    now_s = time.monotonic()
    if entries > _SMALL_TREE_ENTRIES:
        return now_s + min(entries * _REST_S_PER_ENTRY, _LONGEST_REST_S)
    is_quiet = kind not in ("files", "tree") and now_s - unchanged_since_s >= QUIET_AFTER_S
    return now_s + QUIET_REST_S if is_quiet else now_s


def _walk(
    context: Context, walk: Walk, real_path: str, mount: Mount | None, last: Usage | None
) -> Generator[Pause | SoFar, None, Usage]:
    steps = walk.steps()
    if mount and (mount.type, mount.point, mount.root) == ("tmpfs", real_path, "/"):
        # A pause in here would keep the kubelet from unmounting it, so statfs stands in for a long walk.
        is_large = any(True for _ in steps)
        steps.close()
        space = read_space(context, real_path, None)
        if is_large:
            walk.used_bytes, walk.inodes = space.used_bytes, space.inodes - space.inodes_free
            walk.remembered = None  # it has only the first entries
        return usage_of(walk, real_path, mount)._replace(tmpfs=space)
    for _ in steps:
        if last and walk.used_bytes <= last.used_bytes:
            yield Pause.WORKING
        else:
            yield SoFar(usage_of(walk, real_path, mount)._replace(partial=True))
    return usage_of(walk, real_path, mount)


def left_out_of(context: Context, real_path: str, kind: ProbeKind) -> Container[str]:
    """Returns the paths that a walk must not touch, or raises if it must leave the whole tree alone.

    Every mount point is among them, since even an lstat of a dead one blocks.
    """
    mounts = context.mounts
    mount, root = mounts.containing(real_path), mounts.containing("/")
    is_root_again = (
        mount and root and (mount.device, mount.path_in_filesystem(real_path)) == (root.device, root.root)
    )
    if real_path == "/" or is_root_again:
        raise NotMeasuredError("the root directory is never walked")
    if kind != "host-tree":
        return mounts.by_point
    require_local(mounts, real_path)
    if mount and is_kubelets_mount(mount.point, context.kubelet_root):
        raise NotMeasuredError(f"a walk of {real_path} would keep the kubelet from unmounting it")
    owned = {
        alias
        for path in context.owned_dirs
        for alias in mounts.aliases(context.host.real_host_path(path), context.kubelet_root)
    }
    if any(is_within(real_path, path) for path in owned):
        raise NotMeasuredError(f"{real_path} is counted under its own owners")
    return _Either(owned, mounts.by_point)


def require_local(mounts: MountTable, path: str) -> None:
    """Raises NotMeasuredError unless the path is on a local disk or a tmpfs."""
    mount = mounts.containing(path)
    is_local = mount and (mount.type in DISK_TYPES or mount.type == "tmpfs")
    if not is_local or any(is_within(path, directory) for directory in KERNEL_DIRS):
        raise NotMeasuredError(f"{path} is not on a local disk")


def usage_of(walk: Walk, real_path: str, mount: Mount | None) -> Usage:
    return Usage(
        walk.used_bytes,
        walk.inodes,
        mount.device if mount else "",
        mount.point if mount else real_path,
        mount.path_in_filesystem(real_path) if mount else real_path,
        walk.partial,
        tuple(sorted(walk.subdirectories)),
        mount is not None and mount.type == "tmpfs",
        link_targets=tuple(sorted(walk.link_targets)),
    )
