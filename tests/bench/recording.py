"""The recording of 110 made-up noisy pods: its size, and queries on 14 days of it. It needs no lab.

usage: python -m tests.bench.recording [PODS]
"""

import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import psutil

from nodeagent.features.history.codec import SegmentDecoder
from nodeagent.features.history.settings import RecordSettings
from nodeagent.features.history.storage.records import RecordType, encode_record, scan_records
from nodeagent.model.times import format_time
from tests.bench.scaling import build_node
from tests.support.clock import FakeClock
from tests.support.recorded import DAY_S, HOUR_S, MIB, NoisyNode, Recorded
from tests.support.waiting import wait_for

MOST_TIMES_A_SCRAPE = 20
NETDATA_BYTES_A_VALUE = 0.6
HOURS, ROUNDS = 14 * 24 - 1, 9


def count_values(file):
    """Returns how many known values a segment of samples holds, and how many are in columns that change."""
    decoder, known, changing = SegmentDecoder(file.read_bytes(), is_of_minutes=False), 0, 0
    for block in decoder.blocks(decoder.spans(), lambda subject: True):
        for run in block.runs:
            for column in map(run.column, range(len(run.row(0)))):
                known += len(column) - column.count(None)
                changing += len(column) * (len(set(column)) > 1)
    return known, changing


def record_an_hour(state_dir, pods, start_s):
    """Returns the hour's file of each kind."""
    run = Recorded(state_dir, FakeClock(start_s - 5), NoisyNode(pods), cap_bytes=2**40)
    run.run(HOUR_S + 60)
    run.stop()
    return [file for file in run.files() if int(file.stem.split("-")[1]) < start_s + HOUR_S]


def moved(content, by_s):
    """Returns a segment's records as they would be so much later."""
    records = []
    for record in scan_records(content):
        payload = record.payload()
        if record.type == RecordType.BLOCK:
            sequence, *clocks, count, runs = msgspec.msgpack.decode(payload, type=list[msgspec.Raw])
            for index, (factor, first, *steps) in enumerate(map(msgspec.msgpack.decode, clocks)):
                clocks[index] = [1, first * factor + by_s * 10**6, *(step * factor for step in steps)]
            payload = msgspec.msgpack.encode(
                [msgspec.msgpack.decode(sequence) + by_s // 5, *clocks, count, runs]
            )
        records.append(
            encode_record(record.type, payload, record.start_s + by_s, record.end_s + by_s, record.interval_s)
        )
    return b"".join(records)


def repeat_for_14_days(files, folder):
    """Writes the hour again for each hour before it. Only the last 25 keep their samples."""
    folder.mkdir(parents=True)
    for hours_ago in range(HOURS):
        for file in files:
            if file.suffix != ".samples" or hours_ago < 25:
                steady_s, wall_s = (int(part) - hours_ago * HOUR_S for part in file.stem.split("-"))
                name = f"{steady_s + HOURS * HOUR_S:010d}-{wall_s:010d}{file.suffix}"
                (folder / name).write_bytes(moved(file.read_bytes(), -hours_ago * HOUR_S))


def timed_ms(url):
    began_s = time.perf_counter()
    with urllib.request.urlopen(url) as reply:
        reply.read()
    return (time.perf_counter() - began_s) * 1000


def is_ready(url):
    try:
        return timed_ms(url + "/readyz")
    except OSError:
        return False


@contextmanager
def serving(root, pods):
    """Gives an agent of so many made-up pods, whose state is in `root`/state, and its URL."""
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as free:
        api, runtime = build_node(root, pods)
        stack.callback(api.close)
        stack.callback(runtime.stop)
        address = f"127.0.0.1:{free.getsockname()[1]}"
        free.close()
        flags = {"host-root": root / "host", "state-dir": root / "state", "kubeconfig": api.kubeconfig}
        flags |= {"listen": address, "node-name": "node", "log-level": "error", "record-max-size": "1TiB"}
        command = [sys.executable, "-m", "nodeagent", "serve", *(f"--{k}={v}" for k, v in flags.items())]
        agent = stack.enter_context(subprocess.Popen(command))
        stack.callback(agent.terminate)
        wait_for(lambda: is_ready(f"http://{address}"), 120)
        yield agent, f"http://{address}"


def time_queries(root, pods, end_s):
    """Returns each request's median milliseconds, and the agent's MiB before and after them."""
    day = f"since={format_time(end_s - DAY_S)}&until={format_time(end_s)}"
    paths = {
        "a cold Summary": "/stats/summary",
        "top --at, 3 hours ago": f"/api/v1/pods?at={format_time(end_s - 3 * HOUR_S - 1234)}",
        "top --at, 10 days ago": f"/api/v1/pods?at={format_time(end_s - 10 * DAY_S - 1234)}",
        "a day of one pod": f"/api/v1/history?namespace=shop&pod=web-0007&{day}",
    }
    largest = {
        "(a day of one pod at 5 s)": paths["a day of one pod"] + "&step=5s",
        "(14 days of one pod)": "/api/v1/history?namespace=shop&pod=web-0007&since=14d",
    }
    times_ms = {name: [] for name in paths}
    with serving(root, pods) as (agent, url):
        before_mib = psutil.Process(agent.pid).memory_info().rss / MIB
        for _ in range(ROUNDS):
            time.sleep(5)  # so that the Summary is of a new sample
            for name, path in paths.items():
                times_ms[name].append(timed_ms(url + path))
        times_ms |= {name: [timed_ms(url + path)] for name, path in largest.items()}
        peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{agent.pid}/status").read_text())[1]
    return (
        {name: statistics.median(each) for name, each in times_ms.items()},
        before_mib,
        int(peak_kib) / 1024,
    )


def main(pods=110):
    pods, end_s = int(pods), int(time.time()) // HOUR_S * HOUR_S
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        files = record_an_hour(root / "hour", pods, end_s - HOUR_S)
        samples = [file for file in files if file.suffix == ".samples"]
        samples_bytes, all_bytes = (sum(map(os.path.getsize, each)) for each in (samples, files))
        known, changing = map(sum, zip(*map(count_values, samples), strict=True))
        print(f"{pods} noisy pods: {samples_bytes * 24 / MIB:.0f} MiB of samples a day, and "
              f"{(all_bytes - samples_bytes) * 24 / MIB:.0f} MiB of minutes and histograms")  # fmt: skip
        print(f"{samples_bytes / known:.2f} bytes a value, or {samples_bytes / changing:.2f} if it changes; "
              f"Netdata documents {NETDATA_BYTES_A_VALUE}")  # fmt: skip
        repeat_for_14_days(files, root / "state/recording")
        times_ms, before_mib, peak_mib = time_queries(root, pods, end_s)
    ratios = {name: each / times_ms["a cold Summary"] for name, each in times_ms.items()}
    for name, ratio in ratios.items():
        print(f"{name:28}{times_ms[name]:8.1f} ms{ratio:8.1f} times")
    print(f"the agent had {before_mib:.0f} MiB before the queries, and at most {peak_mib:.0f}")
    fits = all_bytes * 25 <= RecordSettings().max_size_bytes
    return not fits or any(ratio > MOST_TIMES_A_SCRAPE for name, ratio in ratios.items() if name[0] != "(")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
