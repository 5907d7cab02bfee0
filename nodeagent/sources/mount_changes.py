"""Learns from the kernel whether a table of mounts has changed, without reading it."""

import os
import select
from collections.abc import Sequence


class MountChanges:
    """Watches some mountinfo files. Call `close`."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._descriptors: list[int] = []

    def may_have_changed(self) -> bool:
        """Returns False only if the kernel says that no table has changed since the last call."""
        if not self._descriptors:
            self._open()
            return True
        changes = select.poll()
        for descriptor in self._descriptors:
            changes.register(descriptor, select.POLLPRI)
        return bool(changes.poll(0))

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _open(self) -> None:
        try:
            for path in self._paths:
                self._descriptors.append(os.open(path, os.O_RDONLY))
            # The kernel's files have no size. A copy of one has, and tells of no change.
            is_watched = not any(os.fstat(descriptor).st_size for descriptor in self._descriptors)
        except OSError:  # whoever reads the table meets it again
            is_watched = False
        if not is_watched:
            self.close()
