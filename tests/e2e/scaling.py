"""Workloads, traffic and controllers for the autoscaler's lab tests."""

import contextlib
import itertools
import json
import shutil
import threading
import time

import yaml

from tests.e2e import lab
from tests.e2e.daemonset import private_copy
from tests.support.exposition import samples_named
from tests.support.waiting import wait_for

# Serves /work, and at /metrics the count of those requests. The file is overwritten in place, so never empty.
_COUNTING_SERVER = r"""
cd /tmp; echo ok > work; n=0
publish() { printf '# TYPE requests_total counter\nrequests_total %d\n' $n 1<> metrics; }
publish
httpd -f -vv -p 8080 2>&1 | while read -r line; do
    case $line in *url:/work*) n=$((n + 1)); publish;; esac
done
"""


def workload(namespace, name, replicas, kind="Deployment", script=None, container=None):
    """Returns the manifest of a workload whose pods run on node-v1."""
    pod = lab.pod_manifest(namespace, name, script, container=container)
    labels, is_core = {"app": name}, kind == "ReplicationController"
    return {
        "apiVersion": "v1" if is_core else "apps/v1",
        "kind": kind,
        "metadata": pod["metadata"],
        "spec": {
            "replicas": replicas,
            "selector": labels if is_core else {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        },
    }


def counting_deployment(namespace, name, replicas):
    """Returns a Deployment whose pods count their requests and are spread over both nodes."""
    deployment = workload(namespace, name, replicas, script=_COUNTING_SERVER)
    template = deployment["spec"]["template"]
    template["metadata"]["annotations"] = {"nodeagent.io/metrics-port": "8080"}
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    del template["spec"]["nodeName"]
    template["spec"] |= {
        "tolerations": [{"key": "lab", "operator": "Exists"}],
        "topologySpreadConstraints": [spread | {"labelSelector": deployment["spec"]["selector"]}],
    }
    return deployment


def replicas(namespace, resource):
    """Returns the wanted replicas of a workload that is named as `KIND/NAME`."""
    kind, name = resource.lower().split("/")
    group = "api/v1" if kind == "replicationcontroller" else "apis/apps/v1"
    return lab.read_api(f"/{group}/namespaces/{namespace}/{kind}s/{name}")["spec"]["replicas"]


def running_pods(namespace, name, count):
    """Returns a workload's pods, once exactly `count` are running."""

    def listed():
        pods = lab.pods_in(namespace, labelSelector=f"app={name}")
        return [pod["status"]["phase"] for pod in pods] == ["Running"] * count and pods

    return wait_for(listed, 240, f"{count} pods of {name}", every_s=1)


@contextlib.contextmanager
def traffic(pods, per_second, longest_s=240):
    """Asks the pods in turn, for as long as the block runs."""
    stopping = threading.Event()

    def send(pod):
        started_s = time.monotonic()
        for due_s in itertools.count(started_s, len(pods) / per_second):
            if stopping.wait(due_s - time.monotonic()) or time.monotonic() > started_s + longest_s:
                return
            lab.answers(f"http://{pod['status']['podIP']}:8080/work", timeout_s=5)

    threads = [threading.Thread(target=send, args=(pod,)) for pod in pods]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


class Autoscaler(lab.Process):
    """`nodeagent autoscale run` on node-v1, with its Lease in the rules' namespace."""

    def __init__(self, namespace, rules, flags, log):
        rules_file = log.with_suffix(".json")
        rules_file.write_text(json.dumps([{"namespace": namespace} | rule for rule in rules]))
        self.address = f"127.0.0.1:{lab.free_port()}"
        run = ["autoscale", "run", "--rules", rules_file, "--interval", "2s", "--listen", self.address]
        lease = ["--lease", f"{namespace}/autoscaler"]
        super().__init__("node-v1", [*lab.nodeagent_command("node-v1"), *run, *lease, *flags], log)
        self.wait_for(lambda: lab.answers(f"http://{self.address}/metrics"), "its metrics")

    def wait_for(self, condition, what):
        result = wait_for(lambda: not self.is_running() or condition(), 180, what, every_s=0.5)
        assert self.is_running(), self.log.read_text()
        return result

    def points(self):
        return [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]

    def counts(self):
        return [point["fields"]["new"] for point in self.points()]

    def samples(self, name):
        return samples_named(lab.get(f"http://{self.address}/metrics"), f"nodeagent_autoscale_{name}")

    def metric(self, name):
        return next((sample.value for sample in self.samples(name)), None)

    def holds(self):
        return {sample.labels["resource"]: sample.labels["reason"] for sample in self.samples("hold")}


@contextlib.contextmanager
def installed_with_component(namespace, rules, directory):
    """Installs deploy/ and the autoscaler on node-v1, under names and a port of their own."""
    shutil.copytree(lab.ROOT / "deploy", directory / "deploy")
    (directory / "deploy/components/autoscaler/rules.yaml").write_text(json.dumps(rules))
    port = lab.free_port()
    objects = private_copy(directory / "deploy", namespace, port, ["node-v1"], "autoscaler")
    [deployment] = [item for item in objects if item["kind"] == "Deployment"]
    deployment["spec"]["template"]["spec"]["containers"][0]["args"] += [
        f"--agent-port={port}",
        "--interval=3s",
    ]
    lab.apply(*objects)
    try:
        yield
    finally:
        print(lab.kubectl("-n", namespace, "logs", "deployment/nodeagent-autoscaler", check=False))
        lab.kubectl(
            "delete", "--wait=false", "--ignore-not-found", "-f", "-", stdin=yaml.safe_dump_all(objects)
        )
