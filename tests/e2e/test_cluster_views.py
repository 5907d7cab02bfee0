"""The views with nothing but a kubeconfig, through a real API server to the shipped DaemonSet."""

import contextlib
import json
import re
import shutil
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from tests.e2e import lab
from tests.e2e.daemonset import private_copy
from tests.support.certificates import Certificate, client_context
from tests.support.waiting import wait_for

ADMIN = lab.STATE / "kubeconfig"  # it has a client certificate, and no token
LABELS = {"app.kubernetes.io/name": "nodeagent"}


def run(kubeconfig, agent_namespace, command):
    """Runs a line of the shell in the lab, with this environment's commands on PATH."""
    variables = [f"KUBECONFIG={kubeconfig}", f"NODEAGENT_AGENT_NAMESPACE={agent_namespace}"]
    script = f"PATH={Path(sys.executable).parent}:$PATH; {command}"
    return subprocess.run(
        [lab.LAB, "exec", "env", *variables, "sh", "-c", script], capture_output=True, text=True, timeout=300
    )


@contextlib.contextmanager
def applied(objects):
    lab.apply(*objects)
    try:
        yield
    finally:
        lab.kubectl(
            "delete", "--wait=false", "--ignore-not-found", "-f", "-", stdin=yaml.safe_dump_all(objects)
        )


@contextlib.contextmanager
def installed(namespace, nodes, directory):
    """Installs the agents, starts a pod on each node for them to time, and gives their port."""
    deploy, port = shutil.copytree(lab.ROOT / "deploy", directory / "deploy"), lab.free_port()
    with applied(private_copy(deploy, namespace, port, nodes)):
        lab.kubectl("-n", namespace, "rollout", "status", "daemonset/nodeagent", "--timeout=850s")
        lab.apply(*(lab.pod_manifest(namespace, f"web-{node}", node=node) for node in nodes))
        yield port


def new_user(namespace, directory):
    """Returns the kubeconfig of a user who has no rights, and the token in it."""
    lab.kubectl("-n", namespace, "create", "serviceaccount", "jo")
    token = lab.kubectl("-n", namespace, "create", "token", "jo").strip()
    config = yaml.safe_load(ADMIN.read_text())
    config["users"][0]["user"] = {"token": token}
    (directory / "jo").write_text(json.dumps(config))
    return directory / "jo", token


def grant_as_told(user, namespace):
    refused = run(user, namespace, "nodeagent top -A")
    assert (refused.returncode, refused.stdout) == (1, "")
    granted = run(ADMIN, namespace, refused.stderr.partition("grants that with: ")[2])
    assert "created" in granted.stdout, refused.stderr + granted.stderr


def assert_every_view_works(users, namespace, nodes):
    pods = [f"{namespace}/web-{node}" for node in nodes]
    expected = {
        "nodeagent top -A": pods + nodes,
        f"nodeagent disk -A -n {namespace}": pods + nodes,
        f"nodeagent startup -A -n {namespace}": pods,
        "nodeagent cost report -A --by namespace": [namespace, *nodes],
        f"nodeagent top --node {nodes[-1]}": pods[-1:],
        f"nodeagent top {pods[-1]}": pods[-1:],
        "kubectl nodeagent top -A": pods,
    }

    def check(user, command):
        def shows_all():
            done = run(user, namespace, command)
            print(f"$ {command}\n{done.stdout}{done.stderr}")
            return done.returncode == 0 and all(text in done.stdout for text in expected[command])

        wait_for(shows_all, 240, command, 3)

    for user in users:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(check, [user] * len(expected), expected))
        # Other tests run beside this one, and may make a source fail for a while.
        health = json.loads(run(user, namespace, "nodeagent check -A -o json").stdout)
        assert ([each["node"] for each in health["nodes"]], health["notes"]) == (nodes, [])


@contextlib.contextmanager
def look_alike(namespace, directory):
    """Runs a DaemonSet with the agents' label and role, and gives each request that reaches its port."""
    seen, pair = [], Certificate(directory, "stand-in")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.cert, pair.key)
    tls.load_verify_locations(lab.STATE / "pki/ca.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL  # so that a client with a certificate would present it

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((dict(self.headers), self.connection.getpeercert()))
            self.send_error(500)

    server = lab.in_network(HTTPServer, (lab.NODE_IPS["node-v1"], 0), Recorder)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    container = {"name": "nodeagent", "ports": [{"name": "https", "containerPort": server.server_port}]}
    pod = lab.pod_manifest(namespace, "nodeagent", container=container, hostNetwork=True)
    template = {"metadata": {"labels": LABELS}, "spec": pod["spec"]}
    daemonset = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": pod["metadata"]}
    daemonset["spec"] = {"selector": {"matchLabels": LABELS}, "template": template}
    viewer = (
        (lab.ROOT / "deploy/viewer.yaml")
        .read_text()
        .replace("namespace: nodeagent", f"namespace: {namespace}")
    )
    roles = [item for item in yaml.safe_load_all(viewer) if not item["kind"].startswith("Cluster")]
    lab.kubectl("create", "namespace", namespace)
    try:
        lab.apply(daemonset, *roles)
        lab.kubectl("-n", namespace, "rollout", "status", "daemonset/nodeagent", "--timeout=240s")
        yield seen
    finally:
        lab.kubectl("-n", namespace, "delete", "daemonset/nodeagent", check=False)
        lab.kubectl("delete", "namespace", namespace, "--wait=false")
        server.shutdown()
        server.server_close()


def status_of(url, headers):
    try:
        lab.get(url, headers, tls=client_context())
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def test_a_viewer_sees_the_cluster_and_no_node_sees_the_viewers_credentials(namespace, tmp_path):
    tenant = f"{namespace}-tenant"
    with look_alike(tenant, tmp_path) as seen, installed(namespace, ["node-v1"], tmp_path) as port:
        user, users_token = new_user(namespace, tmp_path)
        grant_as_told(user, namespace)
        assert_every_view_works([user], namespace, ["node-v1"])
        for command in ("nodeagent top -A", "nodeagent top -A --port-forward"):
            assert f"{namespace}/web-node-v1" in run(ADMIN, namespace, command).stdout
        assert "needs pods/portforward" in run(user, namespace, "nodeagent top -A --port-forward").stderr
        assert seen == []

        # Now the look-alike's namespace is named as the agents', so it stands in for one.
        grant_as_told(user, tenant)
        for kubeconfig in (ADMIN, user):
            assert "answered 500" in run(kubeconfig, tenant, "nodeagent top -A").stderr
        assert len(seen) == 2 and users_token not in repr(seen)
        for headers, certificate in seen:
            assert (certificate, headers.get("Authorization")) == (None, None)
            bearer = {"Authorization": f"Bearer {headers['X-Nodeagent-Token']}"}
            assert status_of(f"{lab.API_SERVER}/api", bearer) == 401
        assert status_of(f"{lab.API_SERVER}/api", {"Authorization": f"Bearer {users_token}"}) == 200
        # The agent knows that token, though its account has no rights here, and takes no other kind.
        agent = f"https://{lab.NODE_IPS['node-v1']}:{port}/api/v1/pods"
        tokens = headers["X-Nodeagent-Token"], users_token
        assert [status_of(agent, {"X-Nodeagent-Token": token}) for token in tokens] == [403, 401]


@pytest.mark.vm
def test_two_nodes_are_shown_together_and_a_frozen_one_is_named_by_the_deadline(namespace, tmp_path):
    nodes, deadline_s = list(lab.NODE_IPS), 5
    with installed(namespace, nodes, tmp_path) as port:
        user, _ = new_user(namespace, tmp_path)
        grant_as_told(user, namespace)
        assert_every_view_works([ADMIN, user], namespace, nodes)

        pid = re.search(r"pid=(\d+)", lab.on_node("node-v2", "ss", "-Hltnp", f"sport = :{port}"))[1]
        command = f"nodeagent top -A --once --timeout {deadline_s}s"
        lab.on_node("node-v2", "kill", "-STOP", pid)
        try:
            began_s = time.monotonic()
            done = run(user, namespace, command)
            took_s = time.monotonic() - began_s
            report = json.loads(run(user, namespace, f"{command} -o json").stdout)
        finally:
            lab.on_node("node-v2", "kill", "-CONT", pid)
        print(f"$ {command}\n{done.stdout}It took {took_s:.1f} s.")
        assert done.returncode == 1 and f"{namespace}/web-node-v1" in done.stdout
        assert done.stdout.endswith(f"left out node-v2: no answer in {deadline_s} s\n")
        assert [(each["node"], each["reason"]) for each in report["unanswered"]] == [("node-v2", "slow")]
        assert took_s < deadline_s + 4  # Python's start, beside an emulated node


@pytest.mark.vm
def test_check_names_a_node_without_an_agent_to_a_viewer_too(namespace, tmp_path):
    with installed(namespace, ["node-v1"], tmp_path):
        user, _ = new_user(namespace, tmp_path)
        grant_as_told(user, namespace)
        for kubeconfig in (ADMIN, user):
            done = run(kubeconfig, namespace, "nodeagent check -A")
            assert done.returncode == 1 and re.search(r"^node-v2 +no_agent", done.stdout, re.MULTILINE)
