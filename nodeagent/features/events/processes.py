"""Looks at a container's processes while it nears its memory limit, since after a kill they are gone."""

import mmap
from typing import NamedTuple

from nodeagent.file_names import decode_name
from nodeagent.sources.cgroup import parse
from nodeagent.sources.cgroup.hierarchy import Hierarchy
from nodeagent.sources.cgroup.processes import container_pids
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.read_errors import shortage_remedy

_MOST_PROCESSES = 200


class SeenProcess(NamedTuple):
    name: str
    pid: int


class ProcessReader:
    """Reads /proc itself, because psutil completes a long name from the process's arguments."""

    def __init__(self, host: HostRoot, hierarchy: Hierarchy | None) -> None:
        self._proc = host.path("/proc")
        self._hierarchy = hierarchy

    def largest(self, cgroup_path: str) -> SeenProcess | None:
        """Returns the process with the most resident memory, which is the one that the kernel would kill."""
        pids = container_pids(self._hierarchy, cgroup_path) if self._hierarchy else ()
        if not pids or len(pids) > _MOST_PROCESSES:
            return None
        resident_bytes, pid = max((self._resident_bytes(pid), pid) for pid in pids)
        name = self._read(pid, "comm").removesuffix(b"\n") if resident_bytes else b""
        return SeenProcess(decode_name(name), pid) if name else None

    def is_alive(self, process: SeenProcess) -> bool:
        """Tells whether it still has memory, which a zombie has not."""
        return self._resident_bytes(process.pid) > 0

    def _resident_bytes(self, pid: int) -> int:
        pages = self._read(pid, "statm").split()[1:2]
        return (parse.number(pages[0] + b"\n") or 0) * mmap.PAGESIZE if pages else 0

    def _read(self, pid: int, name: str) -> bytes:
        try:
            return read_bytes(f"{self._proc}/{pid}/{name}")
        except OSError as error:
            if shortage_remedy(error):
                raise
            return b""  # it has ended, or hidepid hides it; the event then names no process
