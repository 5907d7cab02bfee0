"""A pod's plan is worked out again only when more than a size has changed, and no change is missed."""

import pytest

from nodeagent.features.disk import pod as pod_module
from nodeagent.features.disk.plan import Places, PodPlan
from nodeagent.features.disk.pod import PodAccount
from nodeagent.features.disk.readings import Readings
from nodeagent.model.snapshot import Container, Pod
from tests.support.disks import MIB, add_mount, fill, owners, volume_dir


@pytest.fixture
def plans(monkeypatch):
    """The name of the pod, for each plan that is made."""
    made = []

    def counted(pod, *rest):
        made.append(pod.name)
        return PodPlan(pod, *rest)

    monkeypatch.setattr(pod_module, "PodPlan", counted)
    return made


def test_growth_shows_in_every_figure_without_a_new_plan(tree, start, plans):
    pod = tree.add_pod("web")
    log = f"/var/log/pods/default_web_{pod.uid}/app/0.log"
    layer, scratch = f"/var/lib/layers/{pod.members['app'].pid}/fs", volume_dir(pod, "empty-dir", "scratch")
    for path in (log, f"{log}.1", f"{layer}/first", f"{scratch}/first"):
        fill(tree, path, 0)
    agent = start()
    assert set(plans) == {"web"}
    plans.clear()
    inodes = agent.pods()["web"]["ephemeral-storage"]["inodesUsed"]
    for path, mib in ((log, 1), (f"{layer}/second", 2), (f"{scratch}/second", 4)):
        fill(tree, path, mib)
    grown = {("web", "logs", "app"): 1, ("web", "rootfs", "app"): 2, ("web", "emptydir", "scratch"): 4}
    agent.step_until(lambda: owners(agent) == grown)
    summary, container = agent.pods()["web"], agent.container()
    figures = [container["logs"], container["rootfs"], *summary["volume"], summary["ephemeral-storage"]]
    assert [figure["usedBytes"] // MIB for figure in figures] == [1, 2, 4, 7]
    assert summary["ephemeral-storage"]["inodesUsed"] == inodes + 2
    assert plans == []


def test_what_is_listed_only_once_it_is_written_appears_and_goes_again(tree, start):
    pod = tree.add_pod("web")
    log, hosts = (
        f"/var/log/pods/default_web_{pod.uid}/app/0.log",
        f"/var/lib/kubelet/pods/{pod.uid}/etc-hosts",
    )
    shm = f"/run/containerd/sandboxes/{pod.members[''].id}/shm"
    tree.path(log).unlink()
    tree.write(hosts, "127.0.0.1 localhost\n")
    tree.path(shm).mkdir(parents=True)
    add_mount(tree, 1, "/", shm, device="0:70", kind="tmpfs")
    add_mount(tree, pod.members["app"].pid, "/", "/dev/shm", device="0:70", kind="tmpfs")
    agent = start()

    def kinds():
        return {kind for _, kind, _ in owners(agent, "used_inodes", 1)} - {"rootfs"}

    assert kinds() == set()
    for kind, path in (("logs", log), ("shm", f"{shm}/segment"), ("pod_file", hosts)):
        fill(tree, path, 1)
        agent.step_until(lambda kind=kind: kinds() == {kind})
        tree.path(path).unlink()
        agent.step_until(lambda: not kinds())


def test_an_owner_of_several_parts_follows_each_of_them(tree, start):
    pod = tree.add_pod("web")
    logs = [f"/var/lib/docker/containers/{letter * 64}/json.log" for letter in "ab"]
    for run, log in enumerate(logs, 1):
        fill(tree, log, 3 - run)
        tree.path(f"/var/log/pods/default_web_{pod.uid}/app/{run}.log").symlink_to(log)
    agent = start()
    assert owners(agent) == {("web", "logs", "app"): 3}
    fill(tree, logs[1], 5)
    agent.step_until(lambda: owners(agent) == {("web", "logs", "app"): 7})
    assert agent.get("/api/v1/disk").json["owners"][0]["path"] == logs[1]


def test_a_new_container_ends_the_rest_of_its_pods_listings():
    readings = Readings()
    account = PodAccount(readings, Places("/kubelet", "/logs"))

    def asked_with(*container_ids):
        containers = tuple(Container(each, "app", None, 0, None) for each in container_ids)
        account.update(Pod("uid", "default", "web", "BestEffort", 0, None, containers), {}, False)
        return set(readings.take_changes()[0].values())

    listings = {
        ("quiet-files", "/kubelet/pods/uid"),
        ("quiet-files", "/logs/default_web_uid"),
        ("files", "/logs/default_web_uid/app"),
        ("volumes", "/kubelet/pods/uid/volumes"),
    }
    assert asked_with("first") > listings
    assert asked_with("first") == set()
    assert asked_with("second") == {*listings, ("mounts", "second")}
