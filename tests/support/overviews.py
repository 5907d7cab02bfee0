"""Made-up agents for the cluster's page, and `nodeagent ui` as a process."""

import random
import subprocess
import sys
import time
from contextlib import contextmanager

from nodeagent.features.disk.model import FilesystemUse
from nodeagent.features.events.model import Event
from nodeagent.features.pods.model import Use
from nodeagent.features.web.model import Match, Matches, Overview
from nodeagent.features.web.schema import MatchesSchema, OverviewSchema

GIB = 2**30


def made_up_agent(node, events=1, free_gib=50, pod="web", event_type="OOMKilled", oldest_s=86000):
    """Returns an agent of a FakeCluster, with 110 pods and so many events in the last day."""
    chance = random.Random(node)
    times_s = sorted(time.time() - chance.uniform(oldest_s / 2, oldest_s) for _ in range(events))
    message = "512Mi limit; grew 1.0 MiB/s for 8m; killed python"
    kills = [Event(time_s, event_type, message, node, "shop", pod, "app") for time_s in times_s]
    used_bytes = (100 - free_gib) * GIB
    disk = FilesystemUse(
        "/", "/dev/vda", "ext4", ["kubelet"], 1, 100 * GIB, free_gib * GIB, used_bytes, GIB, GIB
    )
    use = Use(chance.uniform(0, 8), None, 8, chance.randrange(32 * GIB), memory_limit_bytes=32 * GIB)
    bodies = {
        "/api/v1/overview": OverviewSchema().to_json(Overview(node, [], use, 110, [disk], [], kills, 0)),
        "/api/v1/search": MatchesSchema().to_json(Matches(node, [Match("shop", pod, True)], 0, [])),
    }
    return lambda request: (200, bodies[request.path]) if request.path in bodies else (503, b"it is made up")


@contextmanager
def running_ui(*flags):
    """Gives the process of `nodeagent ui`, and the link that it prints."""
    command = [sys.executable, "-m", "nodeagent", "ui", "--port", "0", "--no-browser", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().strip()
            assert link, "nodeagent ui ended"
            yield process, link
        finally:
            process.terminate()
