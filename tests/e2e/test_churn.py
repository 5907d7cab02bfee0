"""Short pods come and go while the agent is scraped ten times a second."""

import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.e2e import lab
from tests.support.stepped import samples_of
from tests.support.waiting import wait_for

BATCH = 15
# Anonymous memory, because its share of the libraries' pages changes with what else runs.
_MEASURE = """
import psutil, sys
agent = psutil.Process(int(sys.argv[1]))
family = [(p.memory_info(), p.num_fds(), p.num_threads()) for p in (agent, *agent.children())]
print(*map(sum, zip(*[((memory.rss - memory.shared) >> 20, *rest) for memory, *rest in family])))
"""
_LEFTOVERS = """
import glob, os, re, sys
inodes = {os.stat(path).st_ino for path, _, _ in os.walk("/sys/fs/cgroup/memory/kubepods")}
watches = 0
for link in glob.glob(f"/proc/{sys.argv[1]}/fd/*"):
    target = os.path.realpath(link)
    if target.startswith("/sys/fs/cgroup/") and not os.path.exists(target):
        print(target)
    elif "inotify" in target:
        for inode in re.findall(r"ino:(\\w+) sdev", open(link.replace("/fd/", "/fdinfo/")).read()):
            watches += 1
            if int(inode, 16) not in inodes:
                print(f"watch:{inode}")
assert watches
"""


@contextmanager
def scraped(agent):
    """Any status but 200, or a series given twice, fails the test."""
    done = threading.Event()

    def scrape():
        for count, route in enumerate(itertools.cycle(lab.ROUTES)):
            due_s = time.monotonic() + 0.1
            text = agent.get(route)
            if route.startswith("/metrics"):
                series = [line.rpartition("}")[0] for line in text.splitlines() if "}" in line]
                assert len(series) == len(set(series)), route
            if done.wait(due_s - time.monotonic()):
                return count
        return None

    with ThreadPoolExecutor(1) as pool:
        scraping = pool.submit(scrape)
        try:
            yield
        finally:
            done.set()
        print(f"{scraping.result()} scrapes")


def churn(namespace, numbers):
    """Half of the pods finish by themselves, and half are deleted while they run."""
    volume = {"volumes": [{"name": "scratch", "emptyDir": {}}], "restartPolicy": "Never"}
    mount = {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
    scripts = {number: f"seq 999 >/scratch/file; sleep {2 if number % 2 else 999}" for number in numbers}
    lab.apply(
        *(lab.pod_manifest(namespace, f"p{n}", s, container=mount, **volume) for n, s in scripts.items())
    )
    wait_for(lambda: not lab.pods_in(namespace, fieldSelector="status.phase=Pending"), 240, every_s=1)
    time.sleep(3)
    lab.kubectl("-n", namespace, "delete", "pods", "--all", "--grace-period=1")


def level(agent):
    figures = lab.on_node("node-v1", sys.executable, "-c", _MEASURE, agent.pid).split()
    series = sum(
        len(rows)
        for route in lab.ROUTES
        if "metrics" in route
        for rows in samples_of(agent.get(route)).values()
    )
    return dict(zip(("mib", "descriptors", "threads"), map(int, figures), strict=True)) | {"series": series}


def churn_for(agent, namespace, numbers, seconds, pods):
    """For at least so long, and at least so many pods. No reply may fail, and every pod must be forgotten."""
    until_s, made = time.monotonic() + seconds, 0
    with scraped(agent):
        while time.monotonic() < until_s or made < pods:
            churn(namespace, list(itertools.islice(numbers, BATCH)))
            made += BATCH
    print(f"{made} pods")
    routes = ("/stats/summary", "/metrics/resource", "/metrics/cadvisor", "/api/v1/pods", "/api/v1/disk")
    wait_for(lambda: not any(namespace in agent.get(route) for route in routes), 60, every_s=1)
    assert "Traceback" not in agent.log.read_text()


def leftovers(agent):
    """Returns the agent's open files and watches of cgroups that have been removed."""
    return lab.on_node("node-v1", sys.executable, "-c", _LEFTOVERS, agent.pid).split()


def test_no_reply_fails_and_every_pod_is_forgotten(namespace, start_agent):
    agent = start_agent()
    churn_for(agent, namespace, itertools.count(), seconds=0, pods=30)
    wait_for(lambda: not leftovers(agent), 60, "the agent to let go of the pods' cgroups", 1)
    assert "Failed to delete cgroup" not in (lab.STATE / "log/kubelet.log").read_text()


@pytest.mark.slow
def test_after_300_pods_and_fifteen_minutes_everything_is_back_at_its_level(namespace, start_agent):
    agent, numbers = start_agent("--cost-series-expiry", "1m"), itertools.count()

    def level_after(seconds, pods):
        churn_for(agent, namespace, numbers, seconds, pods)
        wait_for(lambda: 'workload="p' not in agent.get("/metrics"), 120, "the cost series to expire", 2)
        wait_for(lambda: 'workload_name="p' not in agent.get("/metrics"), 360, "the workloads to expire", 2)
        return level(agent)

    # The first churn fills the history, and makes each series that doesn't depend on a pod's name.
    before, after = level_after(60, 30), level_after(15 * 60, 300)
    print(f"before {before}; after {after}")
    assert after["mib"] <= before["mib"] * 1.1
    assert after["descriptors"] <= before["descriptors"] + 2
    assert after["threads"] <= before["threads"]
    assert after["series"] <= before["series"]
