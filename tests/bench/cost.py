"""What the cost feature takes at 110 pods: `python -m tests.bench.cost`. It runs for about three minutes.

With `--billing` it takes seconds, and gives only the least work of a cycle, for comparing two versions.
"""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from nodeagent.features.cost.coster import Lookups
from nodeagent.model.storage import Claim
from tests.support.clock import FakeClock
from tests.support.cost import Rig, World

PODS = 110
CYCLES = 24  # with two writes to the ledger
RETAINED_HOURS = 62 * 24


def cpu_ms(function, *arguments, **options):
    began_s = time.thread_time()
    function(*arguments, **options)
    return (time.thread_time() - began_s) * 1000


def crowded_world():
    world = World(FakeClock())
    for index in range(PODS):
        app = f"service-{index % 40}"
        labels = {
            "app.kubernetes.io/name": app,
            "team": f"team-{index % 10}",
            "pod-template-hash": "7d9f8b6c5d",
        }
        world.add(f"pod-{index}", {"cpu": "10m", "memory": "16Mi"}, index % 20, index, labels=labels)
    return world


def billing(directory):
    world, minutes_ms = crowded_world(), []
    tracemalloc.start()
    rig = Rig(world, directory)
    claims = {
        ("shop", f"data-{index}", f"uid-pod-{index}"): Claim(f"pv-{index}", 2**30) for index in range(20)
    }
    rig.coster.lookups = Lookups(lambda: claims, lambda: {"shop": {"team": "red"}})
    rig.run(115)
    held_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for _ in range(40):
        minutes_ms.append(0)
        for _ in range(12):
            world.clock.advance(rig.interval_s)
            minutes_ms[-1] += cpu_ms(rig.coster.calculate_and_emit, world.snapshot())
    rig.stop()
    print(f"a cycle, with its share of a write: {min(minutes_ms) / 12:.2f} ms")
    print(f"memory: {held_bytes / 1024:.0f} KiB held, {peak_bytes / 1024:.0f} KiB at the peak")


def main(directory):
    world = crowded_world()
    rig, total_ms = Rig(world, directory).run(5), 0
    for _ in range(CYCLES):
        time.sleep(rig.interval_s)  # so that the processor's caches are as cold as in an agent
        world.clock.advance(rig.interval_s)
        total_ms += cpu_ms(rig.coster.calculate_and_emit, world.snapshot())
    print(f"billing and writing: {total_ms / CYCLES / rig.interval_s:.2f} millicores")
    print(f"rendering the metrics: {cpu_ms(rig.stats.render):.2f} ms")
    rig.stop()

    Rig(world, directory, interval_s=3600).run(3600 * RETAINED_HOURS).stop()
    print(f"a full ledger: {(directory / 'ledger.db').stat().st_size / 2**20:.0f} MiB")
    print(f"checking and opening it: {cpu_ms(rig.books.open):.0f} ms")
    for days in (1, 62):
        print(f"a report of {days} day(s): {cpu_ms(rig.report, since_s=days * 86400):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (billing if "--billing" in sys.argv else main)(Path(scratch))
