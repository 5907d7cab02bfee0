"""`nodeagent rightsize` over 14 days of 110 pods, and over made-up clusters. It needs no lab."""

import json
import math
import random
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import msgspec

from nodeagent.features.history.reader import open_recording
from nodeagent.features.history.storage.records import RecordType, encode_record
from nodeagent.features.history.storage.segments import Segment
from nodeagent.features.rightsize.routes import usage_body
from tests.bench.cluster_views import MEASURED
from tests.support.fake_cluster import FakeCluster
from tests.support.recorded import HOUR_S, MIB
from tests.support.usage import hour, usage_json

PODS, REPLICAS = 110, 5
MOST_AGENT_MIB, MOST_CLIENT_MIB = 10, 300


def node_hour(number=0):
    """Returns an hour of two noisy containers in each pod."""
    chance = random.Random(1)
    return [
        hour(number, [usual * chance.lognormvariate(0, 0.5) for _ in range(720)], [usual * 3] * 24,
             uid=f"uid-{pod}", workload_name=f"service-{pod}-GROUP", container=container)
        for pod in range(PODS)
        for container in ("app", "sidecar")
        for usual in [chance.lognormvariate(-3, 1.2)]
    ]  # fmt: skip


def measure_agent(folder, uses):
    """Returns the CPU seconds and the peak MiB of one answer over 14 days."""
    folder.mkdir()
    for number in range(14 * 24):
        moved = [
            msgspec.structs.replace(
                use, first_s=use.first_s + number * HOUR_S, last_s=use.last_s + number * HOUR_S
            )
            for use in uses
        ]
        record = encode_record(
            RecordType.NOTE, msgspec.msgpack.encode(moved), moved[0].first_s, moved[0].last_s
        )
        (folder / Segment(number * HOUR_S, int(moved[0].first_s), "usage").file_name).write_bytes(record)
    recording, began_s = open_recording(folder), time.process_time()
    body = b"".join(usage_body(recording, 0, math.inf, {}, None))
    cpu_s = time.process_time() - began_s
    assert len(json.loads(body)["containers"]) == 2 * PODS
    tracemalloc.start()
    sum(map(len, usage_body(recording, 0, math.inf, {}, None)))
    peak_mib = tracemalloc.get_traced_memory()[1] / MIB
    tracemalloc.stop()
    return cpu_s, peak_mib, len(body)


def measure_client(cluster, nodes, body, output):
    """Returns the seconds and the peak MiB of the command. Each workload has a pod on five nodes."""
    for number in range(len(cluster.nodes), nodes):
        cluster.add_node(
            f"node-{number}", lambda _, group=number // REPLICAS: (200, body.replace(b"GROUP", b"%d" % group))
        )
    command = [
        sys.executable,
        "-c",
        MEASURED,
        "rightsize",
        "-A",
        "--kubeconfig",
        cluster.kubeconfig,
        "--min-history",
        "30m",
    ]
    began_s = time.monotonic()
    with output.open("w") as file:
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE)
    wall_s = time.monotonic() - began_s
    rows = sum(line.startswith("shop/") for line in output.read_text().splitlines())
    assert (done.returncode, rows) == (0, 2 * PODS * nodes // REPLICAS), (rows, done.stderr)
    return wall_s, float(done.stderr.split()[-1]) / 1024, rows


def main(directory):
    uses = node_hour()
    cpu_s, agent_mib, size_bytes = measure_agent(directory / "recording", uses)
    print(f"14 days of {PODS} pods: {cpu_s:.1f} s, {agent_mib:.1f} MiB, {size_bytes / 1024:.0f} KiB sent")
    cluster, body = FakeCluster(directory), usage_json("node", uses)
    for nodes in (50, 500):
        wall_s, client_mib, rows = measure_client(cluster, nodes, body, directory / "output")
        print(
            f"{nodes} nodes, {rows} containers of different workloads: {wall_s:.1f} s, {client_mib:.0f} MiB"
        )
    cluster.close()
    return agent_mib > MOST_AGENT_MIB or client_mib > MOST_CLIENT_MIB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
