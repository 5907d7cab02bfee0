"""The node's totals, disks and processes, from psutil and the few /proc files that it doesn't cover."""

import os
import re
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import psutil

from nodeagent.file_names import decode_name
from nodeagent.model.snapshot import DiskCounters
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.numbers import number
from nodeagent.sources.read_errors import UnreadableFiles, shortage_remedy

T = TypeVar("T")

_THREADS = re.compile(rb" \d+/(\d{1,10}) ")  # loadavg: 0.20 0.18 0.12 1/80 11206
# What psutil leaves out of diskstats: a device's numbers, its operations in progress, and its weighted time.
_DISK = re.compile(rb"^ *(\d{1,10}) +(\d{1,10}) (\S+) (?:(?:\d+ ){8}(\d{1,19}) \d+ (\d{1,19})\s)?", re.M)
# psutil meets a garbled file with whatever its parsing happens to raise.
_UNREADABLE = (OSError, ValueError, LookupError, RuntimeError, TypeError, OverflowError, psutil.Error)


class Totals(NamedTuple):
    boot_s: float | None
    cpu_cores: int | None
    memory_bytes: int | None
    max_pids: int | None


class Swap(NamedTuple):
    total_bytes: int
    used_bytes: int


class ProcessInfo(NamedTuple):
    pid: int
    name: str
    started_s: float
    arguments: list[str]


class MachineSource:
    """Reads the node's /proc. psutil's root is process-wide, so a process has one of these.

    A figure is None if its file is gone, garbled or unreadable; `unreadable` remembers the last kind.
    Every method raises OSError if the agent is out of descriptors or memory.
    """

    def __init__(self, host: HostRoot) -> None:
        self._proc = psutil.PROCFS_PATH = host.path("/proc")
        self.unreadable = UnreadableFiles()
        # It warns of figures that we don't use, such as pages swapped in.
        warnings.filterwarnings("ignore", ".*couldn't be determined", RuntimeWarning)

    def totals(self) -> Totals:
        limits = [number(self._read(f"sys/kernel/{name}")) for name in ("pid_max", "threads-max")]
        return Totals(
            boot_s=self._from("stat", lambda: _possible_time(psutil.boot_time())),
            cpu_cores=self._from("stat", lambda: len(psutil.cpu_times(percpu=True))) or None,
            memory_bytes=self._from("meminfo", lambda: _possible_counts(psutil.virtual_memory().total)[0]),
            max_pids=min(filter(None, limits), default=None),
        )

    def swap(self) -> Swap | None:
        return self._from("meminfo", lambda: Swap(*_possible_counts(*psutil.swap_memory()[:2])))

    def threads(self) -> int | None:
        match = _THREADS.search(self._read("loadavg"))
        return int(match[1]) if match else None

    def disks(self) -> tuple[DiskCounters, ...]:
        """Returns the counters of the block devices that have done any I/O."""
        counters = self._from("diskstats", lambda: psutil.disk_io_counters(perdisk=True, nowrap=False)) or {}
        return tuple(
            DiskCounters(
                decode_name(name),
                int(major),
                int(minor),
                io.read_count,
                io.write_count,
                io.read_bytes,
                io.write_bytes,
                io.busy_time,
                io.read_merged_count,
                io.write_merged_count,
                io.read_time,
                io.write_time,
                int(in_progress) if in_progress else None,
                int(weighted_ms) if weighted_ms else None,
            )
            for name, (major, minor, in_progress, weighted_ms) in self._disk_columns().items()
            if (io := counters.get(name)) and (io.read_count or io.write_count) and _are_counts(io)
        )

    def _disk_columns(self) -> dict[str, tuple[bytes, bytes, bytes, bytes]]:
        listed = _DISK.findall(self._read("diskstats"))
        return {os.fsdecode(name): (major, minor, busy, ms) for major, minor, name, busy, ms in listed}

    def process_named(self, pid: int, names: tuple[str, ...]) -> ProcessInfo | None:
        """Describes the process if it has one of these names, and if the agent may see it."""

        def describe() -> ProcessInfo | None:
            process = psutil.Process(pid)
            if (name := process.name()) not in names:
                return None
            arguments = [decode_name(argument) for argument in process.cmdline()]
            return ProcessInfo(pid, name, _possible_time(process.create_time()), arguments)

        return _or_none(describe)

    def process_started_s(self, pid: int) -> float | None:
        return _or_none(lambda: _possible_time(psutil.Process(pid).create_time()))

    def _from(self, name: str, ask_psutil: Callable[[], T]) -> T | None:
        """Returns what psutil makes of the file `name`. If it fails, `unreadable` learns of any fault."""
        if (value := _or_none(ask_psutil)) is None:
            self._read(name)
        return value

    def _read(self, name: str) -> bytes:
        return self.unreadable.read(read_bytes, f"{self._proc}/{name}") or b""


def _are_counts(values: Iterable[int]) -> bool:
    return all(0 <= value < 2**64 for value in values)


def _possible_counts(*values: int) -> tuple[int, ...]:
    """Returns the values, or raises ValueError: psutil passes on whatever number a garbled file holds."""
    if not _are_counts(values):
        raise ValueError("not a kernel counter")
    return values


def _possible_time(unix_s: float) -> float:
    if not 0 <= unix_s < 2**33:
        raise ValueError("not a time")
    return unix_s


def _or_none(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except _UNREADABLE as error:
        if shortage_remedy(error):
            raise
        return None
