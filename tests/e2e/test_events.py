import json
import time

import pytest

from nodeagent.model.times import format_time
from tests.e2e import lab
from tests.support.waiting import wait_for

MIB = 2**20
HOG = "dd of=/dev/null bs=500M count=1 iflag=fullblock"  # it holds all that it reads
ONCE = "[ -e /state/ran ] && exec sleep 9999; touch /state/ran"


def paced(mib_per_s):
    """Defines `paced`, which prints zeros by the clock, so that a busy machine doesn't change its rate."""
    return f"""
        now() {{ read up _ < /proc/uptime; hundredths=${{up%.*}}${{up#*.}}; }}
        paced() {{
            now; start=$hundredths; sent=0
            while sleep 0.5; do
                now; due=$(( (hundredths - start) * {mib_per_s * 16} / 100 ))
                dd if=/dev/zero bs=64k count=$((due - sent)) 2> /dev/null || return
                sent=$due
            done
        }}
    """


def pod_with_a_bystander(namespace, name, node, script, limits, volume=None, **spec):
    resources = {"limits": limits, "requests": {"cpu": "100m"}}  # so that busy neighbours don't stall it
    app = {"resources": resources, "volumeMounts": [{"name": "state", "mountPath": "/state"}]}
    volumes = [{"name": "state", "emptyDir": volume or {}}]
    manifest = lab.pod_manifest(namespace, name, script, node, app, volumes=volumes, **spec)
    bystander = {"name": "aside", "image": "lab.test/busybox:1", "command": ["sleep", "9999"]}
    manifest["spec"]["containers"].insert(0, bystander)
    return manifest


@pytest.fixture
def state_dir(node, namespace):
    yield f"/var/tmp/{namespace}"
    lab.on_node(node, "rm", "-rf", f"/var/tmp/{namespace}")


def view(node, *arguments):
    return lab.on_node(node, *lab.nodeagent_command(node), *arguments)


@pytest.mark.parametrize(
    ("node", "fills", "mib_per_s", "interval"),
    [
        ("node-v1", "layer", 2, "2s"),
        # The kubelet takes up to two minutes to see a full emptyDir.
        pytest.param("node-v1", "emptyDir", 1, "5s", marks=pytest.mark.slow),
        pytest.param("node-v2", "emptyDir", 1, "5s", marks=pytest.mark.vm),
    ],
)
def test_each_incident_is_one_event_that_outlives_its_pod_and_the_agent(
    node, fills, mib_per_s, interval, namespace, state_dir, start_agent
):
    flags = "--state-dir", state_dir, "--interval", interval
    agent = start_agent(*flags, node=node)
    pace, limit = paced(mib_per_s), "40Mi" if fills == "layer" else "64Mi"
    memory = {"memory": limit}
    if fills == "layer":
        path, storage = "/tmp/out/rows.csv", {"limits": {"ephemeral-storage": "24Mi"}}
    else:
        path, storage = "/state/out/rows.csv", {"limits": {}, "volume": {"sizeLimit": limit}}
    lab.apply(
        pod_with_a_bystander(
            namespace, "pid1", node, f"{pace}{ONCE}; mkfifo /f; paced > /f & exec {HOG} < /f", memory
        ),
        pod_with_a_bystander(namespace, "child", node, f"{pace}{ONCE}; paced | {HOG}; sleep 9999", memory),
        pod_with_a_bystander(
            namespace, "export", node, f"{pace}mkdir -p $(dirname {path}); paced > {path}", **storage
        ),
    )
    lab.wait_until_ready(namespace, "pid1", "child", "export")

    def listed_pods(report):
        return {pod["name"] for pod in report["pods"] if pod["namespace"] == namespace}

    wait_for(lambda: len(listed_pods(agent.get_json("/api/v1/pods"))) == 3, 60, "the pods", 1)
    while_running = format_time(time.time() + 1)

    def incidents():
        events = agent.get_json(f"/api/v1/events?namespace={namespace}")["events"]
        return [event for event in events if event["type"] != "StorageNearLimit"]

    wait_for(lambda: len(incidents()) >= 3, 330, "the events", 2)
    before = incidents()

    if is_thorough := fills == "emptyDir":
        # This agent finds all three again, in the pods' statuses and in the kernel's log.
        lab.wait_until_ready(namespace, "pid1", "child")
        agent.stop()
        agent = start_agent(*flags, node=node)
        time.sleep(20)
    lab.kubectl("-n", namespace, "delete", "pod", "--all")
    agent.stop()
    agent = start_agent(*flags, node=node)

    asked = "--agent", agent.url, "-n", namespace
    events = json.loads(view("node-v1", "events", *asked, "-o", "json"))["events"]
    found = {event["pod"]: event for event in events if event["type"] != "StorageNearLimit"}
    print(*events, sep="\n")
    assert incidents() == before
    assert sorted((event["pod"], event["type"], event["container"], event["count"]) for event in before) == [
        ("child", "OOMKilled", "app", 1),
        ("export", "Evicted", "app", 1),
        ("pid1", "OOMKilled", "app", 1),
    ]
    for event in found.values():
        assert event["evidence"]["growthBytesPerSecond"] == pytest.approx(mib_per_s * MIB, rel=0.2), event
    for name in ("pid1", "child"):
        assert found[name]["message"].startswith(f"{limit} limit; grew ")
        assert found[name]["evidence"]["process"] == "dd"
    assert path in found["export"]["message"]

    then = json.loads(view("node-v1", "top", *asked, "--at", while_running, "-o", "json"))
    assert listed_pods(then) == {"pid1", "child", "export"}
    if is_thorough:
        agent.stop()
        copied = view(node, "events", "--state-dir", state_dir, "-n", namespace, "-o", "json")
        assert json.loads(copied)["events"] == events
