"""What Chromium transfers for a node's page and for the cluster's. It needs no lab.

usage: python -m tests.bench.web
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from nodeagent.features.web.model import MOST_EVENTS
from nodeagent.model.times import format_time
from tests.bench.recording import record_an_hour, repeat_for_14_days, serving
from tests.support.browser import chromium, settled, tab
from tests.support.fake_cluster import FakeCluster
from tests.support.overviews import made_up_agent, running_ui
from tests.support.recorded import DAY_S, HOUR_S, MIB

PODS, NODE_COUNTS = 110, (500, 5000)
_SIZES = """() => [...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]
    .map((each) => [each.name.includes("/data/"), each.transferSize, each.decodedBodySize])"""


def measure(browser, title, url, rows):
    """Prints what a first visit takes, and returns the bytes. `rows` are a selector and its least count."""
    with tab(browser) as page:
        began_s = time.monotonic()
        page.goto(url)
        settled(page)
        elapsed_s, sizes = time.monotonic() - began_s, page.evaluate(_SIZES)
        assert page.locator(rows[0]).count() >= rows[1] and not page.get_by_role("alert").count()
    data, unpacked = (sum(each[column] for each in sizes if each[0]) for column in (1, 2))
    total = sum(transferred for _, transferred, _ in sizes)
    print(f"{title}: {data / 1024:.0f} KiB of data ({unpacked / 1024:.0f} unpacked), "
          f"{(total - data) / 1024:.0f} KiB of scripts and styles, {elapsed_s:.1f} s")  # fmt: skip
    return total


def node_page(browser, root):
    end_s = int(time.time()) // HOUR_S * HOUR_S
    repeat_for_14_days(record_an_hour(root / "hour", PODS, end_s - HOUR_S), root / "state/recording")
    day = f"from={format_time(end_s - DAY_S)}&to={format_time(end_s - 1)}"
    with serving(root, PODS) as (agent, url):
        before_mib = psutil.Process(agent.pid).memory_info().rss / MIB
        address = f"{url}/ui/#/node/node?{day}&pods.all=1"
        total = measure(browser, f"a node of {PODS} noisy pods, 24 hours", address, ("table.pods a", PODS))
        after_mib = psutil.Process(agent.pid).memory_info().rss / MIB
    print(f"the agent had {before_mib:.0f} MiB before the page, and {after_mib:.0f} after")
    return total


def cluster_page(browser, root, nodes):
    cluster = FakeCluster(root)
    for name in (f"node-{index:04}" for index in range(nodes)):
        cluster.add_node(name, made_up_agent(name, events=MOST_EVENTS, free_gib=5))
    with running_ui("--kubeconfig", cluster.kubeconfig) as (process, link):
        total = measure(browser, f"{nodes} nodes", link + "#/cluster?nodes.all=1", ("table.nodes a", nodes))
        print(f"nodeagent ui had {psutil.Process(process.pid).memory_info().rss / MIB:.0f} MiB")
    cluster.close()
    return total


def main():
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        totals = [node_page(browser, Path(directory))]
        totals += [cluster_page(browser, Path(directory), nodes) for nodes in NODE_COUNTS]
    return max(totals) >= MIB


if __name__ == "__main__":
    sys.exit(main())
