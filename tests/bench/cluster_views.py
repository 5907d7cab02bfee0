"""Measures `nodeagent top -A --once` against made-up agents of 110 pods behind a fake API server.

Usage: python -m tests.bench.cluster_views
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nodeagent.config.access import AccessSettings
from nodeagent.features.pods.model import NamedUse, PodReport, PodUse, Use
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.server.access.tls import server_context
from tests.support.certificates import Certificate
from tests.support.fake_cluster import USER_TOKEN, FakeCluster, kind_of

NODE_COUNTS = (1, 50, 500)
PODS = 110
MOST_MIB = 300
# Ten times the nodes may take this many times what they add to one node. The rest is for noise.
MOST_GROWTH = 12
_NODE = "NODE-NAME"
# The command reports on itself, because a child's ru_maxrss starts at its parent's.
MEASURED = """
import atexit, sys, time
from nodeagent.cli.main import main
peak_kib = lambda: open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
atexit.register(lambda: print(time.process_time(), peak_kib(), file=sys.stderr))
main()
"""


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float
    requests: Counter


def made_up_report():
    """Returns a node's body, with two containers in each pod and every figure that an agent can give."""
    numbers = random.Random(1)

    def use():
        floats = ("cpu_cores", "cpu_request_cores", "cpu_limit_cores", "throttled_ratio")
        figures = {name: round(numbers.random(), 4) for name in floats}
        figures |= {
            name: numbers.randrange(1 << 30) for name in Use.__struct_fields__ if name.endswith("_bytes")
        }
        figures |= {name: numbers.random() * 1e5 for name in ("receive_bytes_per_s", "transmit_bytes_per_s")}
        return Use(**figures, oom_kills=0, cpu_history_cores=[round(numbers.random(), 4) for _ in range(20)])

    pods = [
        PodUse(
            f"team-{index % 10}",
            f"service-{index}-5d8f7c9b6d-{_NODE}",
            f"{index:026}-{_NODE}",
            use(),
            [NamedUse("app", use()), NamedUse("sidecar", use())],
            "Burstable",
            "Deployment",
            f"service-{index}",
        )
        for index in range(PODS)
    ]
    return PodReportSchema().to_json(PodReport(_NODE, time.time(), use(), pods, []))


def run_top(cluster, nodes, output, *flags):
    cluster.requests.clear()
    command = [sys.executable, "-c", MEASURED, "top", "-A", "--once", "--kubeconfig", cluster.kubeconfig]
    began_s = time.monotonic()
    with output.open("w") as file:
        done = subprocess.run([*command, *flags], stdout=file, stderr=subprocess.PIPE)
    wall_s = time.monotonic() - began_s
    with output.open() as file:
        rows = sum("/service-" in line or '"service-' in line for line in file)
    assert (done.returncode, rows) == (0, nodes * PODS * (2 if "-c" in flags else 1)), (rows, done.stderr)
    cpu_s, peak_kib = map(float, done.stderr.split())
    return Run(wall_s, cpu_s, peak_kib / 1024, Counter(map(kind_of, cluster.requests)))


def show(nodes, what, run):
    requests = ", ".join(f"{count} {kind}" for kind, count in run.requests.items())
    figures = f"{run.wall_s:5.1f} s, CPU {run.cpu_s:5.1f} s, {run.peak_mib:4.0f} MiB"
    print(f"{nodes:4} nodes, {what:8} {figures}; {requests}")


def main(directory):
    ca = Certificate(directory, "ca")
    pair = Certificate(directory, "api", ca)
    cluster = FakeCluster(directory, server_context(AccessSettings(tls_cert=pair.cert, tls_key=pair.key)))
    cluster.write_kubeconfig({"token": USER_TOKEN}, {"certificate-authority": str(ca.cert)})
    body, output, runs = made_up_report(), directory / "output", {}
    print(f"each agent's report is {len(body) / 1024:.0f} KiB")
    for nodes in NODE_COUNTS:
        for name in (f"node-{index:04}" for index in range(len(cluster.nodes), nodes)):
            cluster.add_node(
                name, lambda request, name=name: (200, body.replace(_NODE.encode(), name.encode()))
            )
        runs[nodes] = min((run_top(cluster, nodes, output) for _ in range(3)), key=lambda run: run.wall_s)
        show(nodes, "pods", runs[nodes])
    for flags in ("-c", "-o json"):
        show(nodes, flags, run_top(cluster, nodes, output, *flags.split()))
    cluster.close()

    one, some, many = runs.values()
    growth = {
        "time": many.wall_s / some.wall_s,
        "CPU": many.cpu_s / some.cpu_s,
        "memory": many.peak_mib / some.peak_mib,
        "memory above one node's": (many.peak_mib - one.peak_mib) / (some.peak_mib - one.peak_mib),
    }
    print(
        "ten times the nodes take: " + ", ".join(f"{ratio:.1f}x the {name}" for name, ratio in growth.items())
    )
    assert max(growth["time"], growth["CPU"], growth["memory"]) <= NODE_COUNTS[2] / NODE_COUNTS[1]
    assert growth["memory above one node's"] <= MOST_GROWTH
    assert many.peak_mib < MOST_MIB
    assert many.requests == {"list pods": 1, "create token": 1, "proxy": NODE_COUNTS[2]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
