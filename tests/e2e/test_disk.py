import json
import re
import signal
import subprocess
import sys
import time
from itertools import pairwise

import psutil
import pytest

from tests.e2e import lab
from tests.support import fuse_mount
from tests.support.node_tree import NodeTree
from tests.support.stepped import samples_of
from tests.support.waiting import wait_for

MIB = 1 << 20
FILL = "dd if=/dev/zero of={} bs=1M count=64"
STORAGE_POD = {"name": "storage", "namespace": "zoo-node-v1", "uid": ""}
POPULATE = """
import os, sys
for directory in range(100):
    os.mkdir(f"{sys.argv[1]}/{directory}")
    os.chdir(f"{sys.argv[1]}/{directory}")
    for name in range(5000):
        os.mknod(str(name))
"""
# It catches up after a pause, so its rate holds on a busy machine. It ends by itself after 300 MiB.
GROW = """
echo held > /tmp/held; exec 3< /tmp/held; rm /tmp/held
mkdir -p /data/a/b/c; began=$(date +%s); written=0
while [ $written -lt 300 ]; do
  if [ $written -lt $(($(date +%s) - began)) ]; then head -c 1048576 /dev/zero; written=$((written + 1))
  else sleep 0.2; fi
done >> /data/a/b/c/out
"""
USED = "nodeagent_pod_disk_used_bytes"


def pod_with_volume(namespace, name, script, source, node="node-v1"):
    container = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    return lab.pod_manifest(namespace, name, script, node, container, volumes=[{"name": "data"} | source])


def by_owner(samples, family, namespace):
    return {
        (labels["pod"], labels["kind"], labels["name"]): value
        for labels, value in samples.get(family, ())
        if labels["namespace"] == namespace
    }


def figures(agent, namespace, family=USED):
    return by_owner(samples_of(agent.get("/metrics")), family, namespace)


@pytest.fixture
def hiding_pods(node, namespace):
    """Starts three pods that each hide 64 MiB, and gives the directory on the host that two of them use."""
    top = f"/var/tmp/{namespace}"
    claim = {"accessModes": ["ReadWriteOnce"], "storageClassName": namespace}
    host_path = {"hostPath": {"path": f"{top}/claim", "type": "DirectoryOrCreate"}}

    def start():
        fill = FILL.format("/data/file") + "; exec sleep 9999"
        hold = FILL.format("/tmp/held") + "; exec 3< /tmp/held 4< /tmp/held; rm /tmp/held; exec sleep 9999"
        plain = {"hostPath": {"path": f"{top}/plain", "type": "DirectoryOrCreate"}}
        lab.apply(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": namespace},
                "spec": claim | host_path | {"capacity": {"storage": "1Gi"}},
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": "store", "namespace": namespace},
                "spec": claim | {"volumeName": namespace, "resources": {"requests": {"storage": "50Mi"}}},
            },
            lab.pod_manifest(namespace, "deleter", hold, node),
            pod_with_volume(namespace, "host-writer", fill, plain, node),
            pod_with_volume(
                namespace, "claimer", fill, {"persistentVolumeClaim": {"claimName": "store"}}, node
            ),
        )
        lab.wait_until_ready(namespace, "deleter", "host-writer", "claimer")
        return top

    yield start
    lab.kubectl("-n", namespace, "delete", "pods,persistentvolumeclaims", "--all")
    lab.kubectl("delete", "persistentvolume", namespace, "--ignore-not-found")
    lab.on_node(node, "rm", "-rf", top)


def test_hidden_use_is_put_down_to_the_right_pod_and_kind(node, namespace, start_agent, hiding_pods):
    agent = start_agent(node=node)
    top = hiding_pods()
    ready_s = time.monotonic()
    hidden = [
        ("deleter", "deleted_open", "app"),
        ("host-writer", "hostpath", "data"),
        ("claimer", "pvc", "data"),
    ]

    def shows_all():
        used = figures(agent, namespace)
        return all(used.get(key) == pytest.approx(64 * MIB, rel=0.01) for key in hidden) and used

    used = wait_for(shows_all, 60, "64 MiB for each pod", 1)
    print(f"after {time.monotonic() - ready_s:.0f} s:", {key: used[key] for key in hidden})
    requested = wait_for(lambda: figures(agent, namespace, "nodeagent_pod_disk_requested_bytes"), every_s=1)
    assert requested == {("claimer", "pvc", "data"): 50 * MIB}

    from_agent = [*lab.nodeagent_command("node-v1"), "disk", "--limit", "3", "--agent", agent.url]
    by_itself = [
        "env",
        "KUBECONFIG=/etc/lab/kubeconfig",
        *lab.nodeagent_command(node),
        "disk",
        "--limit",
        "3",
    ]
    for view in (lab.on_node("node-v1", *from_agent), lab.on_node(node, *by_itself, "--host-root", "/")):
        rows = re.findall(r"^64\.\d MiB +\d+ +(\w+) +(\S+)/(\S+) +(\w+)", view, re.M)
        assert sorted(rows) == sorted((kind, namespace, pod, name) for pod, kind, name in hidden), view
        assert re.search(r"└ /tmp/held, 64\.0 MiB, held by sleep \(pid \d+\)", view)
        assert f"└ {top}/plain\n" in view
        assert f"└ {top}/claim, claim store\n" in view

    (filesystem,) = [
        found for found in agent.get_json("/api/v1/disk")["filesystems"] if "kubelet" in found["roles"]
    ]
    assert filesystem["podsBytes"] >= 3 * 64 * MIB
    assert filesystem["imagesBytes"] > 0
    assert filesystem["usedBytes"] == sum(
        filesystem[f"{part}Bytes"] for part in ("pods", "images", "unexplained")
    )


def test_beside_a_larger_static_volume_the_file_that_grows_is_named_with_its_rate(namespace, start_agent):
    static = "dd if=/dev/zero of=/data/file bs=1M count=400; exec sleep 9999"
    lab.apply(
        pod_with_volume(namespace, "static", static, {"emptyDir": {}}),
        pod_with_volume(namespace, "grower", GROW, {"emptyDir": {"sizeLimit": "1Gi"}}),
    )
    agent, about_right = start_agent(), pytest.approx(MIB, rel=0.2)

    def disk(*arguments):
        command = [*lab.nodeagent_command("node-v1"), "disk", "--agent", agent.url, "-n", namespace]
        return lab.on_node("node-v1", *command, *arguments)

    def has_settled():
        owners = agent.get_json("/api/v1/disk")["owners"]
        volumes = {
            use["pod"]: use for use in owners if (use["namespace"], use["name"]) == (namespace, "data")
        }
        rates = {pod: use.get("growthBytesPerSecond") for pod, use in volumes.items()}
        is_whole = (
            rates == {"static": 0, "grower": about_right} and volumes["static"]["usedBytes"] > 400 * MIB
        )
        return is_whole and "culpritPath" in volumes["grower"] and volumes["grower"]

    grower = wait_for(has_settled, 180, "both volumes' rates", 1)
    assert grower["culpritPath"] == "/data/a/b/c/out"
    assert grower["nextLimit"]["reachedInSeconds"] == pytest.approx(1024 - grower["usedBytes"] / MIB, rel=0.3)
    agent.get(f"/api/v1/disk/paths?pod={namespace}/grower")  # so that the search runs beside the next view
    view = disk("--sort", "growth")
    assert re.findall(rf"{namespace}/(\w+) +(\w+)", view)[0] == ("grower", "data"), view

    paths = json.loads(disk("grower", "-o", "json"))["paths"]
    print(view, grower, paths[0], sep="\n")
    assert (paths[0]["path"], paths[0]["growthBytesPerSecond"]) == ("/data/a/b/c/out", about_right)
    assert paths[0]["command"] in ("sh", "head", "sleep")  # the shell's children inherit the file
    assert [use["path"] for use in paths if use.get("deleted")] == ["/tmp/held"]


@pytest.mark.timed
def test_beside_a_huge_emptydir_a_small_one_stays_fresh_and_the_sampler_on_time(
    namespace, start_agent, tmp_path
):
    lab.apply(
        pod_with_volume(namespace, "huge", None, {"emptyDir": {}}),
        pod_with_volume(namespace, "small", "echo > /data/file; exec sleep 9999", {"emptyDir": {}}),
    )
    lab.wait_until_ready(namespace, "huge", "small")
    huge, small = (
        "/var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir/data".format(
            lab.kubectl("-n", namespace, "get", "pod", name, "-o", "jsonpath={.metadata.uid}")
        )
        for name in ("huge", "small")
    )
    lab.on_node("node-v1", sys.executable, "-c", POPULATE, huge)
    agent = start_agent()

    load = lab.Process(
        "node-v1", ["wrk", "-t1", "-c8", "-d300s", agent.url + "/stats/summary"], tmp_path / "wrk"
    )
    sampled_s, cpu_s, delays_s, flagged = [], [], [], set()

    def scrape():
        assert lab.answers(agent.url + "/healthz")
        samples = samples_of(agent.get("/metrics"))
        if (time_s := samples["nodeagent_snapshot_timestamp_seconds"][0][1]) not in sampled_s:
            sampled_s.append(time_s)
            cpu_s.append(samples["nodeagent_disk_cpu_seconds_total"][0][1])
        flagged.update(by_owner(samples, "nodeagent_pod_disk_partial", namespace))
        return samples

    def shows(family, pod, least):
        return by_owner(scrape(), family, namespace).get((pod, "emptydir", "data"), 0) >= least

    try:
        for appends in range(1, 6):
            time.sleep(appends * 0.7)  # at different moments between two samples
            lab.on_node("node-v1", "sh", "-c", f"head -c {32 * MIB} /dev/zero >> {small}/file")
            written_s = time.monotonic()
            wait_for(lambda: shows(USED, "small", appends * 32 * MIB), 10, "the append", 0.3)  # noqa: B023
            delays_s.append(round(time.monotonic() - written_s, 1))
        print(f"seen after {delays_s} s")
        wait_for(lambda: shows("nodeagent_pod_disk_used_inodes", "huge", 500_101), 280, "the whole count", 1)
        assert load.is_running()
    finally:
        load.stop(signal.SIGINT)
        lab.on_node("node-v1", "find", huge, "-mindepth", "1", "-delete")

    span_s, gaps_s = sampled_s[-1] - sampled_s[0], [later - earlier for earlier, later in pairwise(sampled_s)]
    cores = (cpu_s[-1] - cpu_s[0]) / span_s
    print(f"longest gap between samples {max(gaps_s):.2f} s")
    print(f"{cores * 1000:.1f} millicores for {span_s:.0f} s")
    print(load.log.read_text())
    assert cores <= 0.05 * (1 + 5 / span_s)  # a round's share may have been saved up
    assert max(gaps_s) < 7.5
    assert flagged == {("huge", "emptydir", "data")}


def summary_by(*launcher, flags=(), kubeconfig="/etc/lab/kubeconfig"):
    command = ["env", f"KUBECONFIG={kubeconfig}", *lab.nodeagent_command("node-v1"), "summary", *flags]
    return json.loads(lab.on_node("node-v1", *launcher, *command))


def disk_figures(summary):
    (pod,) = [pod for pod in summary["pods"] if pod["podRef"] | {"uid": ""} == STORAGE_POD]
    blocks = {volume["name"]: volume for volume in pod["volume"]} | {"ephemeral": pod["ephemeral-storage"]}
    blocks |= {key: pod["containers"][0][key] for key in ("rootfs", "logs")}
    own = {name: block for name, block in blocks.items() if name not in ("data", "zoo-node-v1")}
    return {
        name: (block["usedBytes"], block["inodesUsed"], block["capacityBytes"]) for name, block in own.items()
    }


@pytest.mark.parametrize("how", ["with everything", "with neither API nor CRI", "under a host root"])
def test_the_summarys_disk_figures_are_the_kubelets(how, tmp_path):
    if how == "under a host root":
        bind = f'mount --rbind / {tmp_path} && exec "$@"'
        launcher = ["unshare", "--mount", "--propagation", "slave", "sh", "-c", bind, "sh"]
        ours = summary_by(*launcher, flags=["--host-root", tmp_path])
    elif how == "with everything":
        ours = summary_by()
    else:
        ours = summary_by(flags=["--cri-endpoint", "none"], kubeconfig="")

    def kubelets():
        return json.loads(lab.get("http://127.0.0.1:10255/stats/summary"))

    # The kubelet takes up to two minutes to measure a volume.
    wait_for(
        lambda: disk_figures(ours).items() <= disk_figures(kubelets()).items(), 150, disk_figures(ours), 5
    )
    assert disk_figures(ours).keys() == disk_figures(kubelets()).keys()
    images, expected = (summary["node"]["runtime"]["imageFs"] for summary in (ours, kubelets()))
    assert images["capacityBytes"] == expected["capacityBytes"]
    assert images["usedBytes"] > 8 * MIB  # the storage pod's layer, and the images


def test_a_hung_mount_stops_nothing_else_and_recovers_by_itself(tmp_path):
    """A real FUSE mount, but in a made-up node and a private mount namespace, so that no kubelet hangs."""
    tree = NodeTree(tmp_path / "node")
    volumes = f"/var/lib/kubelet/pods/{tree.add_pod('web').uid}/volumes"
    remote, scratch = f"{volumes}/kubernetes.io~nfs/remote", f"{volumes}/kubernetes.io~empty-dir/scratch"
    for path in (remote, scratch):
        tree.path(path).mkdir(parents=True)
    with tree.path("/proc/1/mountinfo").open("a") as table:
        table.write(f"90 26 0:90 / {remote} rw - nfs server:/ rw\n")
    serve = [sys.executable, fuse_mount.__file__, tree.path(remote)]
    server = subprocess.Popen(["unshare", "--mount", *serve], stdout=subprocess.PIPE)
    assert server.stdout.readline() == b"mounted\n"
    socket = tmp_path / "agent.sock"
    flags = ["--host-root", tree.root, "--interval", "500ms", "--state-dir", tmp_path / "state"]
    flags += ["--listen", "127.0.0.1:0", "--local-socket", socket]
    inside = ["nsenter", f"--mount=/proc/{server.pid}/ns/mnt", f"--wd={lab.ROOT}"]
    agent = subprocess.Popen([*inside, sys.executable, "-m", "nodeagent", "serve", *flags])

    def get(path):
        return subprocess.run(
            ["curl", "-sf", "--unix-socket", socket, f"localhost{path}"], capture_output=True
        ).stdout

    def volume(name):
        pods = json.loads(get("/stats/summary") or '{"pods": []}')["pods"]
        return next((found for pod in pods for found in pod.get("volume", ()) if found["name"] == name), {})

    def disk_is(state):
        return f'nodeagent_source_up{{source="disk"}} {state}'.encode() in get("/metrics")

    try:
        wait_for(lambda: volume("remote").get("capacityBytes") == fuse_mount.CAPACITY_BYTES, 60, every_s=0.2)
        (child,) = psutil.Process(agent.pid).children()
        server.send_signal(signal.SIGSTOP)
        wait_for(lambda: disk_is(0), every_s=0.2)
        stale = volume("remote")
        tree.write(f"{scratch}/file", "x" * MIB)
        wait_for(lambda: volume("scratch")["usedBytes"] > MIB, 10, every_s=0.2)
        time.sleep(3)
        assert volume("remote") == stale
        assert child.num_threads() <= 3  # the main one, the blocked one and a round's

        server.send_signal(signal.SIGCONT)
        wait_for(lambda: disk_is(1) and volume("remote")["time"] > stale["time"], every_s=0.2)
        assert psutil.Process(agent.pid).children() == [child]

        server.send_signal(signal.SIGSTOP)
        wait_for(lambda: disk_is(0), every_s=0.2)
        agent.terminate()
        assert agent.wait(10) == 0
    finally:
        for process in (agent, server):
            process.kill()
            process.wait()
