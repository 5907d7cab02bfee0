"""OOM kills from the kernel's log, which on cgroup v1 is the only record that outlives the container.

https://www.kernel.org/doc/Documentation/ABI/testing/dev-kmsg
"""

import os
import re
import select
import threading
import time
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from nodeagent.errors import describe
from nodeagent.file_names import decode_name
from nodeagent.sources.cgroup import names
from nodeagent.sources.host import HostRoot
from nodeagent.sources.read_errors import is_gone, shortage_remedy
from nodeagent.telemetry.health import Source

# Priorities below 8 are the kernel's own; what a process writes to the log gets a higher one.
# The second form is that of kernels before 5.0.
_KILL = re.compile(
    rb"^[0-7],\d+,(?P<microseconds>\d{1,19})[^;\n]*;"
    rb"(?:oom-kill:(?P<cause>[^\n]*?),task_memcg=(?P<cgroup>[^,\n]+),task=(?P<task>[^\n]*)"
    rb"|Task in (?P<cgroup_in_old_form>/\S*))",
    re.MULTILINE,
)
# A process chooses its own name, so only the end of the line is the kernel's word.
_TASK = re.compile(rb"(.*),pid=(\d{1,10}),uid=\d+")
_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-f]{2})")
_RECORD_BYTES = 8192
_MOST_UNREAD = 10_000
_STOP_CHECK_MS = 5000
_WITHOUT_IT = (
    "an OOM kill that the runtime misses is not counted",
    "on cgroup v1, run as root on the host, or in a privileged pod",
)


class LoggedKill(NamedTuple):
    pod_uid: str
    container_id: str


class Victim(NamedTuple):
    """What else the kernel logged of a kill. Before Linux 5.0 its line names no process."""

    monotonic_s: float
    is_backlog: bool  # it was in the log before the agent started
    is_node_wide: bool = False  # the node ran out of memory, and not a cgroup
    name: str | None = None
    pid: int | None = None


class DetailedKill(LoggedKill):
    """A kill with its victim. As a tuple it stays a pair, which is how the first release gave it."""

    victim: Victim


def parse_kills(records: bytes, read_at_s: float | None = None) -> list[LoggedKill]:
    """Returns the kills in pods' containers, from records such as this one:

    6,912,5140900,-;oom-kill:constraint=CONSTRAINT_MEMCG,…,task_memcg=/kubepods/pod<uid>/<id>,task=dd,pid=7

    For records that have just been logged, give the monotonic time, from which the log's own clock drifts.
    """
    kills: list[LoggedKill] = []
    for record in _KILL.finditer(records):
        parts = decode_name(record["cgroup"] or record["cgroup_in_old_form"]).split("/")
        for parent, child in pairwise(parts):
            uid = names.pod_uid(parent) or names.stray_pod_uid(child)
            if uid and (container_id := names.container_id(child)):
                kill = DetailedKill(uid, container_id)
                kill.victim = _victim(record, read_at_s)
                kills.append(kill)
                break
    return kills


def _victim(record: re.Match[bytes], read_at_s: float | None) -> Victim:
    victim = Victim(
        int(record["microseconds"]) / 1e6 if read_at_s is None else read_at_s,
        is_backlog=read_at_s is None,
        is_node_wide=b",global_oom" in (record["cause"] or b""),
    )
    if task := _TASK.fullmatch(record["task"] or b""):
        name = _ESCAPED_BYTE.sub(lambda escape: bytes([int(escape[1], 16)]), task[1])
        return victim._replace(name=decode_name(name), pid=int(task[2]))
    return victim


class OomLog:
    """Follows the kernel's log from its oldest record, so kills from before the agent started count too."""

    def __init__(self, host: HostRoot, source: Source, without_it: tuple[str, str] = _WITHOUT_IT) -> None:
        """Takes as `without_it` what is lost if the log can't be read, and the remedy."""
        self._without_it = without_it
        self._path = host.path("/dev/kmsg")
        self._source = source
        self._unread: deque[LoggedKill] = deque(maxlen=_MOST_UNREAD)
        self._is_stopping = False

    def take(self) -> list[LoggedKill]:
        return [self._unread.popleft() for _ in range(len(self._unread))]

    def start(self) -> None:
        try:
            fd = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            # Only a privileged pod may open the device, so a refusal is no fault.
            is_expected = is_gone(error) or isinstance(error, PermissionError)
            loss, remedy = self._without_it
            (self._source.absent if is_expected else self._source.failing)(
                f"{loss}: {describe(error)}", shortage_remedy(error) or remedy
            )
            return
        self._source.ok("OOM kills from /dev/kmsg")
        threading.Thread(target=self._follow, args=(fd,), name="oom-log", daemon=True).start()

    def stop(self) -> None:
        self._is_stopping = True

    def _follow(self, fd: int) -> None:
        readable = select.poll()
        readable.register(fd, select.POLLIN)
        is_caught_up = False
        with self._source.guarded(), open(fd, "rb", buffering=0) as log:
            while not self._is_stopping:
                try:
                    record = log.read(_RECORD_BYTES)
                except BrokenPipeError:
                    continue  # records were overwritten before we read them
                if record is None:
                    is_caught_up = True
                    self._source.ok()
                    readable.poll(_STOP_CHECK_MS)
                elif record:
                    self._unread.extend(parse_kills(record, time.monotonic() if is_caught_up else None))
                else:
                    return  # not the real device: kind links it to the console, others to /dev/null
