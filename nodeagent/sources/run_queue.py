"""Reads how long tasks have waited for a CPU: https://docs.kernel.org/scheduler/sched-stats.html"""

import os
import re
from collections.abc import Iterable, Iterator

from nodeagent.sources.cgroup.hierarchy import read_record
from nodeagent.sources.read_errors import UnreadableFiles

_SCHEDSTAT = re.compile(rb"\d{1,20} (\d{1,20}) \d{1,20}\n")  # time on a CPU, time waiting for one, turns


def task_waits_ns(
    proc_dir: str, pids: Iterable[int], unreadable: UnreadableFiles
) -> Iterator[tuple[str, int | None]]:
    """Yields after each read: a task's id and its wait so far, or None if the read gave no wait.

    Raises OSError if the agent is out of descriptors or memory.
    """
    for pid in pids:
        tasks_dir = f"{proc_dir}/{pid}/task"
        task_ids = unreadable.read(os.listdir, tasks_dir) or ()
        yield "", None
        for task_id in task_ids:
            text = unreadable.read(read_record, f"{tasks_dir}/{task_id}/schedstat")
            match = _SCHEDSTAT.fullmatch(text or b"")
            yield task_id, int(match[1]) if match else None
