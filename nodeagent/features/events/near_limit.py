"""Chooses the containers whose processes are worth a look, because an OOM kill may be near."""

import math
from collections.abc import Container

from nodeagent.features.events.processes import ProcessReader
from nodeagent.features.events.runs import Run
from nodeagent.model.cgroup import CgroupSample

# A container is considered whenever its memory has moved by this share of its limit. Many rest near theirs.
STEP_RATIO = 0.02
_NEAR_RATIO = 0.8
_SAMPLES_AHEAD = 3
_TELLS_FOR_S = 30  # what was seen of a container that is not near its limit says nothing of a later spike
_MOST_LOOKS = 4  # in one pass


class NearLimit:
    def __init__(self, processes: ProcessReader) -> None:
        self._processes = processes
        self._wanted: list[tuple[float, Run, str, int]] = []

    def consider(self, run: Run, cgroup: CgroupSample, rss_bytes: int, limit_bytes: int) -> None:
        """Asks for a look if the container is near its limit, or will be within a few samples."""
        held_bytes = rss_bytes + ((cgroup.memory and cgroup.memory.tmpfs_bytes) or 0)
        rise_bytes = max(rss_bytes - run.considered_bytes, 0)
        soon_s = cgroup.time_s + _TELLS_FOR_S
        if held_bytes + _SAMPLES_AHEAD * rise_bytes >= _NEAR_RATIO * limit_bytes:
            self._wanted.append((held_bytes / limit_bytes, run, cgroup.path, rss_bytes))
            run.suspected_until_s = math.inf if held_bytes >= _NEAR_RATIO * limit_bytes else soon_s
        else:
            run.considered_bytes, run.suspected_until_s = rss_bytes, min(run.suspected_until_s, soon_s)

    def look(self, but_not_at: Container[Run]) -> None:
        """Looks at the nearest; the rest ask again. A run that has just had a kill keeps what was seen."""
        wanted, self._wanted = [each for each in self._wanted if each[1] not in but_not_at], []
        for _, run, path, rss_bytes in sorted(wanted, key=lambda each: -each[0])[:_MOST_LOOKS]:
            run.largest = self._processes.largest(path) or run.largest
            run.considered_bytes = rss_bytes
