"""A sampling pass and the agent's memory on made-up nodes of 110 and 1,100 pods. It needs no lab."""

import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support.api_server import FakeApiServer
from tests.support.cri_server import FakeRuntime
from tests.support.node_tree import NodeTree
from tests.support.stepped import samples_of

MOST_GROWTH = 12  # for ten times the pods
# As many samples of history as by default, in less time.
FLAGS = ["--interval", "2s", "--history", "48s", "--node-name", "node", "--log-level", "error"]
SETTLE_S, MEASURE_S = 50, 30
MEMORY_PERIOD_S = 0.25
ROUTES = ("/stats/summary", "/metrics/resource", "/metrics/cadvisor", "/metrics")


def build_node(root, pods):
    tree, api = NodeTree(root / "host"), FakeApiServer(root)
    tree.path("/run/containerd").mkdir(parents=True)
    runtime = FakeRuntime(tree.path("/run/containerd/containerd.sock"))
    api.put("nodes", {"metadata": {"name": "node"}, "status": {"capacity": {"cpu": "2", "memory": "8Gi"}}})
    for number in range(pods):
        pod = tree.add_pod(f"pod-{number}", ("app", "sidecar"))
        tree.write(f"/var/lib/kubelet/pods/{pod.uid}/volumes/kubernetes.io~empty-dir/scratch/file", "x")
        api.put("pods", pod.manifest(volumes=[{"name": "scratch", "emptyDir": {}}]))
        runtime.add(pod)
    return api, runtime


def scrape_for(url, seconds):
    """Gives the sampler's total time and its number of passes."""
    until_s = time.monotonic() + seconds
    while time.monotonic() < until_s:
        time.sleep(10)
        for route in ROUTES:
            with urllib.request.urlopen(url + route) as reply:
                text = reply.read().decode()
    series = samples_of("\n".join(line for line in text.splitlines() if 'source="sampler"' in line))
    return [series[f"nodeagent_source_duration_seconds_{part}"][0][1] for part in ("sum", "count")]


def watch_pss_mib(agent, until):
    """Memory rises at each scrape and falls again, so one reading would show either phase by chance."""
    members, readings = (agent, *agent.children()), []
    while not until.done():
        time.sleep(MEMORY_PERIOD_S)
        readings.append(sum(member.memory_full_info().pss for member in members) / 2**20)
    return readings


def measure(pods):
    """Milliseconds a pass, and the median and the highest MiB of PSS with the child process."""
    with tempfile.TemporaryDirectory() as directory, socket.create_server(("127.0.0.1", 0)) as free:
        root, address = Path(directory), f"127.0.0.1:{free.getsockname()[1]}"
        api, runtime = build_node(root, pods)
        free.close()
        places = ["--host-root", root / "host", "--state-dir", root / "state", "--kubeconfig", api.kubeconfig]
        command = [sys.executable, "-m", "nodeagent", "serve", "--listen", address, *places, *FLAGS]
        with subprocess.Popen(command) as process, ThreadPoolExecutor(1) as scraper:
            try:
                before = scrape_for(f"http://{address}", SETTLE_S)
                scraping = scraper.submit(scrape_for, f"http://{address}", MEASURE_S)
                pss_mib = watch_pss_mib(psutil.Process(process.pid), until=scraping)
                after = scraping.result()
            finally:
                process.terminate()
                api.close()
                runtime.stop()
    return (after[0] - before[0]) / (after[1] - before[1]) * 1000, statistics.median(pss_mib), max(pss_mib)


def main():
    figures = {pods: measure(pods) for pods in (0, 110, 1100)}
    print(f"{'pods':>6}{'pass, ms':>18}{'median PSS, MiB':>18}{'highest PSS, MiB':>18}")
    for pods, row in figures.items():
        print(f"{pods:6}" + "".join(f"{figure:18.1f}" for figure in row))
    floor = (0, *figures[0][1:])  # memory counts from the idle agent's, and time from zero
    columns = zip(floor, figures[110], figures[1100], strict=True)
    growth = [(large - base) / (small - base) for base, small, large in columns]
    print("growth" + "".join(f"{ratio:17.1f}x" for ratio in growth))
    return max(growth) > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
