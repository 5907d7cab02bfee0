"""The places that a search for unexplained space leaves out."""

from nodeagent.sources.disk.context import DISK_TYPES, Context
from nodeagent.sources.mountinfo import MountTable


class Explained:
    """The paths that pods and images own, by every name that links and bind mounts give them."""

    def __init__(self, context: Context) -> None:
        self.paths: set[str] = set()
        self._context = context
        self._made_from: tuple[tuple[str, ...], MountTable] | None = None

    def refresh(self) -> None:
        context = self._context
        told, mounts = context.explained_paths, context.mounts
        if (told, mounts) != self._made_from:
            self._made_from = told, mounts
            self.paths = {
                alias
                for path in told
                # To resolve a path on a dead server would block.
                if (mount := mounts.containing(path)) and mount.type in DISK_TYPES
                for alias in mounts.aliases(context.real_path(path), context.kubelet_root)
            }

    def __contains__(self, path: object) -> bool:
        """Tells whether a walk must stay out of the path, as it must out of every other mount."""
        return path in self.paths or path in self._context.mounts.by_point

    def covers(self, path: str) -> bool:
        while path and path not in self.paths:
            path = path.rpartition("/")[0]
        return bool(path)
