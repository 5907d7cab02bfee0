"""What the recording costs on the lab's crowd: two agents side by side, of which one records nothing."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from nodeagent.features.history.codec import SegmentDecoder
from nodeagent.features.history.hourly_use import HourlyUse
from nodeagent.features.history.minutes import encode_minutes
from nodeagent.features.history.storage.records import RecordType, scan_records
from tests.bench.recording import count_values
from tests.e2e import lab
from tests.support.recorded import MIB

MOST_MILLICORES, MOST_MIB, MOST_MIB_A_DAY = 2, 8, 30
SETTLE_S, MEASURE_S = 130, 180  # whole minutes are measured, because each ends with a write


def processes(state_dir):
    """Returns the agent that has this state directory, and its child."""
    agent = next(
        each
        for each in psutil.process_iter(["cmdline", "name"])
        if each.info["name"].startswith("python") and str(state_dir) in each.info["cmdline"]
    )
    return [agent, *agent.children()]


def cpu_s(members):
    return sum(sum(each.cpu_times()[:2]) for each in members)


def measure(root):
    """Returns each agent's millicores and median MiB of PSS. Both are scraped every 15 s."""
    sizes = {"with": "256MiB", "without": "0"}
    agents = [
        lab.Agent("node-v1", ["--state-dir", root / name, "--record-max-size", size], root / f"{name}.log")
        for name, size in sizes.items()
    ]
    try:
        for agent in agents:
            agent.wait_until_ready()
        time.sleep(SETTLE_S)
        members = [processes(root / name) for name in sizes]
        before_s, began_s, readings = list(map(cpu_s, members)), time.monotonic(), []
        for second in range(MEASURE_S):
            for agent in agents if second % 15 == 0 else ():
                agent.get("/stats/summary")
            readings.append([sum(one.memory_full_info().pss for one in each) / MIB for each in members])
            time.sleep(max(0, began_s + second + 1 - time.monotonic()))
        used_s = [cpu_s(each) - before for each, before in zip(members, before_s, strict=True)]
    finally:
        for agent in agents:
            agent.stop()
    return [each / MEASURE_S * 1000 for each in used_s], [
        *map(statistics.median, zip(*readings, strict=True))
    ]


def sum_up(content, as_an_hour=False):
    """Returns the minutes and the histograms of these samples, or of their last whole minute 60 times."""
    decoder, use = SegmentDecoder(content, is_of_minutes=False), HourlyUse()
    spans = decoder.spans()[-2:-1] * 60 if as_an_hour else decoder.spans()
    minutes = encode_minutes(use.counting(decoder.blocks(spans, lambda subject: True)))
    return minutes, use.encode()


def main():
    with tempfile.TemporaryDirectory() as directory:
        (millicores, plain_millicores), (mib, plain_mib) = measure(Path(directory))
        file = max(Path(directory, "with/recording").glob("*.samples"), key=lambda each: each.stat().st_size)
        content, (known, changing) = file.read_bytes(), count_values(file)
    (minutes, usage), began_s = sum_up(content), time.process_time()
    sum_up(content, as_an_hour=True)
    summing_millicores = (time.process_time() - began_s) / 3600 * 1000
    blocks = [each for each in scan_records(content) if each.type == RecordType.BLOCK]
    recorded_s = sum(each.end_s - each.start_s + each.interval_s for each in blocks)
    # Blocks grow with the time. Layouts and histograms are written once, however short the hour was.
    block_bytes, hourly_bytes = 0, len(usage)
    for record in scan_records(content + minutes):
        if record.type == RecordType.BLOCK:
            block_bytes += len(record.body)
        elif record.type == RecordType.LAYOUTS:
            hourly_bytes += 2 * len(record.body)
    day_bytes = block_bytes * 86400 / recorded_s + hourly_bytes * 24
    more_millicores = millicores - plain_millicores + summing_millicores
    value_bytes = day_bytes / 86400 * recorded_s
    print(
        f"CPU     {millicores:.1f} against {plain_millicores:.1f} millicores, plus {summing_millicores:.1f}"
    )
    print(f"memory  {mib:.1f} against {plain_mib:.1f} MiB")
    print(f"disk    {day_bytes / MIB:.1f} MiB a day, from {recorded_s:.0f} s")
    print(f"        {value_bytes / known:.2f} bytes a value, or {value_bytes / changing:.2f} if it changes")
    return more_millicores > MOST_MILLICORES or mib - plain_mib > MOST_MIB or day_bytes > MOST_MIB_A_DAY * MIB


if __name__ == "__main__":
    sys.exit(main())
