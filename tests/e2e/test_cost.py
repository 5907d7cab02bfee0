import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import sysconfig
import tempfile
import time
import urllib.error
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from nodeagent.model.resources import parse_resources
from nodeagent.model.times import parse_time_s
from tests.e2e import lab
from tests.e2e.prometheus import running_prometheus
from tests.support.cost import MIB, ROUND_RATES, write_pricing
from tests.support.exposition import samples_named
from tests.support.waiting import wait_for

NOBODY = 65534
FAST = ("--interval", "500ms", "--cost-flush-interval", "2s")


@pytest.fixture
def pricing(tmp_path):
    """A microcent a second for each millicore and each MiB."""
    return write_pricing(tmp_path / "pricing.json")


def node_microcents_per_s(node="node-v1"):
    manifest = json.loads(lab.kubectl("get", "node", node, "-o", "json"))
    capacity = parse_resources(manifest["status"]["capacity"])
    return capacity.cpu_millicores + capacity.memory_bytes / MIB


def samples(agent, name):
    return samples_named(agent.get("/metrics"), name)


def counters(agent):
    """Returns the cost counters, summed by kind, and by kind and namespace."""
    totals = Counter()
    for sample in samples(agent, "nodeagent_cost_microcents_total"):
        totals[sample.labels["kind"]] += sample.value
        totals[sample.labels["kind"], sample.labels["namespace"]] += sample.value
    return totals


def coverage(agent):
    return agent.get_json("/api/v1/cost")["nodes"][0]


def refusal(url):
    """Returns why the agent gives no report, or an empty string if it gives one."""
    try:
        lab.get(url + "/api/v1/cost")
    except urllib.error.HTTPError as error:
        assert error.code == 503
        return error.read().decode()
    return ""


def command(*arguments, **options):
    return lab.on_node("node-v1", *lab.nodeagent_command("node-v1"), "cost", *arguments, **options)


def query(directory, sql):
    with closing(sqlite3.connect(directory / "ledger.db")) as db:
        return db.execute(sql).fetchall()


def two_minutes_of(agent, cgroup):
    """What the agent charged, for how many seconds, and the cores that the kernel says the pod got."""

    def reading():
        script = f"cat /sys/fs/cgroup/cpuacct/{cgroup}/cpuacct.usage /proc/uptime"
        used_ns, uptime_s, _ = map(float, lab.on_node("node-v1", "sh", "-c", script).split())
        return counters(agent), used_ns / 1e9, uptime_s

    before = reading()
    time.sleep(120)
    charged, used_s, elapsed_s = (last - first for first, last in zip(before, reading(), strict=True))
    seconds = charged["node"] / node_microcents_per_s()
    assert seconds == pytest.approx(elapsed_s, abs=10)
    return charged, seconds, used_s / elapsed_s


@pytest.mark.timed
def test_a_busy_pod_pays_for_its_request_or_for_its_use(namespace, start_agent, pricing):
    resources = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "100m"}}
    lab.apply(lab.pod_manifest(namespace, "busy", "while :; do :; done", container={"resources": resources}))
    lab.wait_until_ready(namespace, "busy")
    uid = lab.kubectl("-n", namespace, "get", "pod", "busy", "-o", "jsonpath={.metadata.uid}")
    agent = start_agent("--pricing", pricing, "--cost-series-expiry", "1h")

    # On an overloaded machine so small a request doesn't get the pod its limit, and it is charged less.
    for _ in range(3):
        charged, seconds, got_cores = two_minutes_of(agent, f"kubepods/burstable/pod{uid}")
        by_request = charged["cpu", namespace] / seconds / 1000
        # It uses less memory than it requests, so the memory in its usage cost is the memory strategy's.
        by_use = (charged["usage", namespace] - charged["memory", namespace]) / seconds / 1000
        print(f"{seconds:.1f} s: {by_request:.5f} and {by_use:.5f} core, and {got_cores:.5f} by the kernel")
        print({kind: charged[kind] for kind in ("node", "weighted", "usage", "idle")})
        assert by_use == pytest.approx(got_cores, rel=0.03)
        if got_cores > 0.098:
            break
    assert by_request == pytest.approx(0.01, rel=0.03)
    assert by_use == pytest.approx(0.1, rel=0.03)
    assert charged["weighted"] == pytest.approx(charged["node"], abs=300)  # under a microcent for each pod
    assert charged["usage"] + charged["idle"] == charged["node"]

    report = json.loads(
        command("report", "--agent", agent.url, "--by", "pod", "--strategy", "cpu", "-o", "json")
    )
    [row] = [row for row in report["rows"] if row["name"] == f"{namespace}/busy"]
    assert row["microcents"] == pytest.approx(10 * report["nodes"][0]["billedSeconds"], abs=1)
    assert not report["estimated"]


def test_a_team_s_cost_with_its_labels_and_its_claim(namespace, start_agent, tmp_path):
    size = {"storageClassName": "fast", "accessModes": ["ReadWriteMany"]}
    volume = size | {"capacity": {"storage": "10Gi"}, "hostPath": {"path": "/tmp"}}
    claim = size | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": namespace}
    options = {
        "container": {"resources": {"requests": {"cpu": "10m"}}},
        "metadata": {"labels": {"app": namespace}},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    # A microcent a second for each GiB.
    prices = {
        "Pricing": {"Entries": [ROUND_RATES]},
        "Storage": {"Entries": [{"DollarsPerGiBMonth": 0.02628}]},
    }
    (tmp_path / "pricing.json").write_text(json.dumps(prices))
    lab.kubectl("label", "namespace", namespace, "team=red")
    try:
        lab.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}, "spec": volume},
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": claim}
            | {"metadata": {"name": "data", "namespace": namespace}},
            *(lab.pod_manifest(namespace, name, **options) for name in "ab"),
        )
        lab.wait_until_ready(namespace, "a", "b")
        # No container mounts the claim, so the pods don't wait for it.
        lab.kubectl(
            "-n", namespace, "wait", "--for=jsonpath={.status.phase}=Bound", "--timeout=120s", "pvc/data"
        )
        agent = start_agent("--interval", "1s", "--pricing", tmp_path / "pricing.json")
        wait_for(lambda: agent.get_json(f"/api/v1/cost?namespace={namespace}").get("claims"), 120, every_s=1)
        flags = ("--from", "yesterday", "-l", f"app={namespace}", "--by", "namespace-label:team,label:app")
        report = json.loads(command("report", "--agent", agent.url, *flags, "-o", "json"))
    finally:
        lab.kubectl("delete", "persistentvolume", namespace, "--wait=false", check=False)
    assert ["red", namespace] in [row["keys"] for row in report["rows"]]
    requested_s = report["total"]["breakdown"]["requestedCoreHours"] * 3600
    assert requested_s == pytest.approx(0.02 * report["nodes"][0]["billedSeconds"], rel=0.01)
    seconds = sum(parse_time_s(span["end"]) - parse_time_s(span["start"]) for span in report["claims"])
    assert 0 < seconds <= report["nodes"][0]["billedSeconds"] + 0.001
    assert report["total"]["storageMicrocents"] == pytest.approx(10 * seconds, abs=2)


@pytest.mark.slow
def test_prometheus_has_the_cost_of_a_node_that_has_gone(start_agent, pricing, tmp_path):
    state, targets = tmp_path / "state", tmp_path / "targets.json"
    targets.write_text("[]")
    job = {"job_name": "nodeagent", "file_sd_configs": [{"files": [str(targets)]}]}
    with running_prometheus(tmp_path, [job], every="1s") as prometheus:
        for _ in range(2):
            agent = start_agent("--interval", "1s", "--state-dir", state, "--pricing", pricing)
            address = agent.url.removeprefix("http://")
            targets.write_text(json.dumps([{"targets": [address], "labels": {"node": "node-v1"}}]))
            time.sleep(100)
            agent.stop()
        [[recorded]] = query(state, "SELECT sum(microcents) FROM costs WHERE kind IN ('usage', 'idle')")
        shutil.rmtree(state)
        report = json.loads(command("report", "--prometheus", prometheus.url, "--by", "node", "-o", "json"))
    print(f"the ledger had {recorded} microcents; {report}")
    assert {row["name"]: row["microcents"] for row in report["rows"]} == {
        "node-v1": pytest.approx(recorded, rel=0.02)
    }


@pytest.fixture
def pubsub_log(tmp_path, monkeypatch):
    """The agents that start after this publish to a server on node-v1's loopback."""
    port = lab.free_port()
    program = [sys.executable, "-m", "tests.support.pubsub_server", port]
    server = lab.Process("node-v1", program, tmp_path / "pubsub.log")
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", f"127.0.0.1:{port}")
    assert lab.on_node("node-v1", "printenv", "PUBSUB_EMULATOR_HOST").strip() == f"127.0.0.1:{port}"
    yield server.log
    server.stop()


@pytest.mark.slow
def test_twenty_kills_lose_no_message_and_count_nothing_twice(start_agent, pubsub_log, pricing, tmp_path):
    state, chance = tmp_path / "state", random.Random(6)
    flags = (*FAST, "--state-dir", state, "--pricing", pricing, "--pubsub-topic", "projects/lab/topics/costs")
    first_ready_s = None
    for _ in range(20):
        launched_s = time.time()
        agent = start_agent(*flags)
        first_ready_s = first_ready_s or time.time()
        # As long again as it took to start, so that the share that is billed holds on a busy machine.
        time.sleep(time.time() - launched_s + chance.uniform(0, 8))
        agent.stop(signal.SIGKILL)

    agent = start_agent(*flags)
    wait_for(lambda: len(coverage(agent)["gaps"]) == 20, what="twenty gaps", every_s=0.3)
    covered, elapsed_s = coverage(agent), time.time() - first_ready_s
    print(f"{elapsed_s:.1f} s elapsed, {covered['billedSeconds']} billed, {covered['gapSeconds']} in gaps")
    accounted_s = covered["billedSeconds"] + covered["gapSeconds"]
    assert accounted_s == pytest.approx(
        parse_time_s(covered["end"]) - parse_time_s(covered["start"]), abs=0.001
    )
    assert accounted_s == pytest.approx(elapsed_s, abs=2)
    assert covered["billedSeconds"] > elapsed_s / 2
    assert covered["problems"] == []

    wait_for(lambda: samples(agent, "nodeagent_cost_pubsub_published_total")[0].value, 60, every_s=0.5)
    agent.stop()
    assert query(state, "PRAGMA integrity_check") == [("ok",)]
    assert query(state, "SELECT count(*) FROM outbox") == [(0,)]
    lines = [line for line in pubsub_log.read_text().splitlines() if line.startswith("{")]
    messages = {json.loads(line)["ID"]: line for line in lines}
    assert set(lines) == set(messages.values())  # a message that came twice came unchanged
    published = Counter()
    for message in map(json.loads, messages.values()):
        published[message["Kind"]] += message["Value"]
    recorded = dict(query(state, "SELECT kind, sum(microcents) FROM costs GROUP BY kind"))
    print(f"{len(lines)} messages, {len(messages)} distinct; published {dict(published)}, ledger {recorded}")
    assert dict(published) == recorded
    [[billed_us]] = query(state, "SELECT sum(billed_us) FROM periods")
    assert recorded["node"] == pytest.approx(billed_us / 1e6 * node_microcents_per_s(), abs=1)


def test_a_full_state_directory_loses_nothing_and_recovers(start_agent, pricing, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    lab.on_node("node-v1", "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state)
    try:
        agent = start_agent(*FAST, "--state-dir", state, "--pricing", pricing)
        wait_for(lambda: coverage(agent)["billedSeconds"], every_s=0.3)
        fill = f"cat /dev/zero >> {state}/filler"
        wait_for(
            lambda: lab.on_node("node-v1", "sh", "-c", fill, check=False) or coverage(agent)["problems"],
            every_s=0.5,
        )
        assert "disk is full" in coverage(agent)["problems"][0]
        assert agent.get_json("/stats/summary")["pods"]
        lab.on_node("node-v1", "rm", state / "filler")
        wait_for(lambda: not coverage(agent)["problems"], every_s=0.3)
        before = coverage(agent)
        agent.stop(signal.SIGKILL)
        after = coverage(start_agent(*FAST, "--state-dir", state, "--pricing", pricing))
        assert before["gaps"] == []
        assert (after["ledgerId"], after["start"]) == (before["ledgerId"], before["start"])
        assert after["billedSeconds"] > before["billedSeconds"] - 2.5
    finally:
        lab.on_node("node-v1", "umount", "--lazy", state)


@pytest.mark.parametrize("home", ["writable", "unwritable"])
def test_an_ordinary_user_needs_no_flags(home, tmp_path):
    directory, port = Path(tempfile.mkdtemp()), lab.free_port()
    os.chown(directory, NOBODY if home == "writable" else 0, -1)
    as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    environment = ["env", "-i", f"HOME={directory}", f"NODEAGENT_LISTEN=127.0.0.1:{port}"]
    # The system's Python, since the tests' own may be installed under root's home.
    python = [f"PYTHONPATH={sysconfig.get_path('purelib')}", "/usr/bin/python3"]
    program = [*as_nobody, *environment, *python, "-m", "nodeagent", "serve"]
    agent, url = lab.Process("node-v1", program, tmp_path / "log"), f"http://127.0.0.1:{port}"
    try:
        wait_for(lambda: not agent.is_running() or lab.answers(url + "/readyz"), 240, every_s=0.3)
        assert agent.is_running(), agent.log.read_text()
        wait_for(lambda: 'kind="node"' in lab.get(url + "/metrics"), 60, every_s=1)
        if home == "writable":
            [covered] = json.loads(lab.get(url + "/api/v1/cost"))["nodes"]
            assert covered["billedSeconds"] and (directory / ".local/state/nodeagent/ledger.db").exists()
        else:
            assert "Permission denied" in refusal(url)
    finally:
        agent.stop()
        shutil.rmtree(directory)


def test_a_second_agent_waits_for_the_directory(start_agent, tmp_path):
    first, second = (start_agent(*FAST, "--state-dir", tmp_path / "state") for _ in range(2))
    ledger_id = wait_for(lambda: coverage(first).get("ledgerId"))
    assert "another agent holds it" in wait_for(lambda: refusal(second.url))
    first.stop()
    wait_for(lambda: not refusal(second.url), every_s=0.3)
    wait_for(lambda: coverage(second)["gaps"], every_s=0.3)
    assert coverage(second)["ledgerId"] == ledger_id


def test_an_estimate_of_kubectl_s_own_output(pricing, tmp_path):
    totals = []
    for form in ("json", "yaml"):
        saved = lab.kubectl("get", "nodes,pods", "-n", "zoo-node-v1", "-o", form)
        items = json.loads(command("estimate", "--pricing", pricing, "-o", "json", "-", stdin=saved))
        totals.append([(item["Kind"], item["Value"], item["Dimensions"]) for item in items])
    assert totals[0] == totals[1]
    assert ("cpu", 3600 * 100, {"namespace": "zoo-node-v1", "workload": "throttled"}) in totals[0]
    weighted = sum(value for kind, value, _ in totals[0] if kind == "weighted")
    assert weighted == pytest.approx(3600 * node_microcents_per_s(), abs=20)


@pytest.mark.vm
def test_two_nodes_add_up(start_agent):
    agents = [start_agent(), start_agent("--state-dir", f"/tmp/cost-{time.time_ns()}", node="node-v2")]
    for agent in agents:
        wait_for(lambda agent=agent: coverage(agent)["billedSeconds"], 120, every_s=1)
    flags = [flag for agent in agents for flag in ("--agent", agent.url)]
    report = json.loads(command("report", *flags, "--by", "node", "-o", "json"))
    monthly = {row["name"]: row["monthlyDollars"] for row in report["rows"]}
    whole = json.loads(command("report", *flags, "--by", "node", "--strategy", "node", "-o", "json"))
    assert monthly == pytest.approx({row["name"]: row["monthlyDollars"] for row in whole["rows"]}, rel=1e-3)
    assert sorted(monthly) == ["node-v1", "node-v2"]
    assert report["estimated"]
