"""What `disk POD` costs an agent on a volume of 500,000 files, and a scrape beside it.

It needs no lab. The files are made in TMPDIR, and their number may be given as an argument.
"""

import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil

from nodeagent.features.disk.settings import DiskSettings
from tests.support.disks import MIB, add_mount, volume_dir
from tests.support.node_tree import NodeTree
from tests.support.waiting import wait_for

FILES, FILES_PER_DIRECTORY, PODS = 500_000, 5000, 110
MOST_ADDED_MIB, MOST_SLOWDOWN = 30, 2
BUDGET_CORES, INTERVAL_S = DiskSettings().budget_millicores / 1000, 5
SETTLE_S, QUIET_S, SCRAPE_PAUSE_S = 20, 20, 0.1
NODEAGENT = [sys.executable, "-m", "nodeagent"]


def populate(top, files):
    """Every tenth file has a block, since blocks for all would take 2 GiB."""
    for number in range(files):
        directory = f"{top}/{number // FILES_PER_DIRECTORY}"
        if number % FILES_PER_DIRECTORY == 0:
            os.makedirs(directory)
        if number % 10:
            os.mknod(f"{directory}/{number}")
        else:
            Path(f"{directory}/{number}").write_text("x")


def grow(path, stopping):
    path.parent.mkdir(parents=True)
    with path.open("ab", buffering=0) as file:
        while not stopping.wait(1):
            file.write(bytes(MIB))


def scrape_s(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        began_s = time.perf_counter()
        connection.request("GET", "/stats/summary")
        reply = connection.getresponse()
        reply.read()
        return time.perf_counter() - began_s if reply.status == 200 else None


def is_serving(port):
    try:
        return scrape_s(port)
    except OSError:
        return False


def watch(agent, port, goes_on):
    """Returns the median scrape's time, the most memory of the agent and its child, and the child's CPU."""
    [child] = agent.children()
    began_s, cpu_before_s, scrapes_s, most_bytes = time.monotonic(), sum(child.cpu_times()[:2]), [], 0
    while goes_on():
        scrapes_s.append(scrape_s(port))
        most_bytes = max(most_bytes, agent.memory_info().rss + child.memory_info().rss)
        time.sleep(SCRAPE_PAUSE_S)
    cpu_s = sum(child.cpu_times()[:2]) - cpu_before_s
    return statistics.median(scrapes_s), most_bytes, cpu_s, time.monotonic() - began_s


def measure(root, files):
    tree = NodeTree(root / "host")
    pod, *_ = [tree.add_pod(f"web-{number}") for number in range(PODS)]
    volume = tree.path(volume_dir(pod, "empty-dir", "data"))
    volume.mkdir(parents=True)
    add_mount(tree, pod.members["app"].pid, volume_dir(pod, "empty-dir", "data"), "/data")
    populate(root / "files", files)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--listen", f"127.0.0.1:{port}", "--host-root", tree.root, "--state-dir", root / "state"]
    flags += ["--local-socket", root / "agent.sock", "--log-level", "error"]
    agent, stopping = (
        psutil.Popen([*NODEAGENT, "serve", *flags], env=os.environ | {"KUBECONFIG": ""}),
        threading.Event(),
    )
    try:
        wait_for(lambda: is_serving(port), 120, "the agent", 0.5)
        time.sleep(SETTLE_S)
        until_s = time.monotonic() + QUIET_S
        quiet = watch(agent, port, lambda: time.monotonic() < until_s)
        (root / "files").rename(volume / "files")
        threading.Thread(target=grow, args=(volume / "a/b/c/out", stopping), daemon=True).start()
        ask = ["disk", f"default/{pod.name}", "--agent", f"127.0.0.1:{port}", "--wait", "15m", "-o", "json"]
        with (
            (root / "answer").open("w") as answer,
            subprocess.Popen([*NODEAGENT, *ask], stdout=answer) as view,
        ):
            busy = watch(agent, port, lambda: view.poll() is None)
    finally:
        stopping.set()
        agent.terminate()
        agent.wait()
    return quiet, busy, json.loads((root / "answer").read_text())


def main():
    files = int(sys.argv[1]) if sys.argv[1:] else FILES
    with tempfile.TemporaryDirectory() as root:
        (quiet_s, quiet_bytes, *_), (busy_s, busy_bytes, cpu_s, span_s), answer = measure(Path(root), files)
    added_mib, first = (busy_bytes - quiet_bytes) / MIB, answer["paths"][0]
    counted = max(use.get("usedInodes", 0) for use in answer["paths"])
    print(f"{counted:,} files and directories in {span_s:.0f} s; the first path is {first['path']}")
    print(f"its rate: {first.get('growthBytesPerSecond', 0) / MIB:.2f} MiB/s")
    print(f"the disk process: {cpu_s / span_s * 1000:.1f} millicores")
    print(f"memory added: {added_mib:.1f} MiB")
    print(f"a scrape's median: {quiet_s * 1000:.2f} ms before, {busy_s * 1000:.2f} ms beside it")
    held = {
        "the search is whole": answer["pathsComplete"] and counted > files,
        "the growing file is first": first["path"] == "/data/a/b/c/out",
        "the budget": cpu_s <= BUDGET_CORES * (span_s + INTERVAL_S),  # a round's share may have been saved up
        "the memory": added_mib <= MOST_ADDED_MIB,
        "the scrapes": busy_s <= MOST_SLOWDOWN * quiet_s,
    }
    if missed := [what for what, holds in held.items() if not holds]:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
