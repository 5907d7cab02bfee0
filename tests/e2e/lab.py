"""Drives a running lab from outside it."""

import contextlib
import ctypes
import functools
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from nodeagent.agent.catalog import OPERATIONS
from tests.support.certificates import client_context
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
LAB = ROOT / "tests/lab/lab"
STATE = Path(os.environ.get("LAB_STATE", "/var/tmp/nodeagent-lab"))
NODE_IPS = {"node-v1": "10.99.0.1", "node-v2": "10.99.0.2"}
API_SERVER = f"https://{NODE_IPS['node-v1']}:6443"
ROUTES = [  # those that answer a bare GET
    operation.path
    for operation in OPERATIONS
    if "{" not in operation.path
    and operation.path != "/api/v1/disk/paths"  # It needs one of several parameters.
    and not (operation.query and any(field.required for field in operation.query().fields.values()))
]
_CLONE_NEWNET = 0x40000000


def run_lab(*arguments, stdin=None, check=True, timeout_s=900):
    """Runs the `lab` command, and gives its standard output."""
    done = subprocess.run(
        [LAB, *map(str, arguments)], input=stdin, capture_output=True, text=True, cwd=ROOT, timeout=timeout_s
    )
    assert not (check and done.returncode), f"lab {arguments}:\n{done.stdout}{done.stderr}"
    return done.stdout


def is_up():
    return subprocess.run([LAB, "exec", "true"], capture_output=True).returncode == 0


def on_node(node, *command, **options):
    return run_lab("exec" if node == "node-v1" else "vm-exec", *command, **options)


def kubectl(*arguments, **options):
    return run_lab("kubectl", *arguments, **options)


def apply(*manifests):
    kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))


def pod_manifest(namespace, name, script=None, node="node-v1", container=None, metadata=None, **spec):
    """A busybox pod that runs `script`, or sleeps."""
    app = {"name": "app", "image": "lab.test/busybox:1"} | (container or {})
    if script:
        app["command"] = ["sh", "-c", script]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace} | (metadata or {}),
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [app]} | spec,
    }


def wait_until_ready(namespace, *names, timeout_s=240):
    kubectl("-n", namespace, "wait", "--for", "condition=Ready", f"--timeout={timeout_s}s", "pod", *names)


def in_network(function, *arguments, **options):
    """Calls `function` on a thread in node-v1's network, where both nodes and all pods can be reached."""
    supervisor = psutil.Process(int((STATE / "supervisor.pid").read_text()))

    def call():
        with open(f"/proc/{supervisor.children()[0].pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0
        return function(*arguments, **options)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def get(url, headers=None, body=None, tls=None, timeout_s=30):
    """Returns the reply's body as text. Any status but 2xx raises."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )

    def fetch():
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=timeout_s) as reply:
            return reply.read().decode()

    return in_network(fetch)


def answers(url, **options):
    try:
        get(url, **options)
    except OSError:
        return False
    return True


def read_api(path, **parameters):
    """Returns the API server's JSON at a path. Use it to poll, since it costs far less than kubectl."""
    return json.loads(get(f"{API_SERVER}{path}?{urllib.parse.urlencode(parameters)}", tls=_as_admin()))


@functools.cache
def _as_admin():
    tls = client_context(STATE / "pki/ca.crt")
    tls.load_cert_chain(STATE / "pki/admin.crt", STATE / "pki/admin.key")
    return tls


def pods_in(namespace, **selectors):
    """Returns the manifests of a namespace's pods, by `labelSelector` or `fieldSelector` if one is given."""
    return read_api(f"/api/v1/namespaces/{namespace}/pods", **selectors)["items"]


def free_port():
    """Returns a port that is free on node-v1. node-v2 is very unlikely to use it."""
    with in_network(socket.create_server, ("", 0)) as probe:
        return probe.getsockname()[1]


class Process:
    """A command in the background on a node. Its output goes to the file `log`."""

    def __init__(self, node, command, log):
        self.node, self.log = node, log
        launcher = [LAB, "exec" if node == "node-v1" else "vm-exec"]
        script = f"echo $$; exec {shlex.join(map(str, command))} >&2"
        with log.open("a") as output:
            self._launcher = subprocess.Popen(
                [*launcher, "sh", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=ROOT,
            )
        with self._launcher.stdout:
            self.pid = int(self._launcher.stdout.readline())  # as the node sees it

    def is_running(self):
        return self._launcher.poll() is None

    def stop(self, how=signal.SIGTERM):
        if self.is_running():
            on_node(self.node, "kill", f"-{int(how)}", self.pid, check=False)
        return self._launcher.wait(60)


class Agent(Process):
    """`nodeagent serve` from this checkout, with the lab's API server unless `api` is false."""

    def __init__(self, node, flags, log, api=True):
        port = free_port()
        self.url = f"http://{NODE_IPS[node]}:{port}"
        kubeconfig = "/etc/lab/kubeconfig" if api else ""
        self.command = ["env", f"KUBECONFIG={kubeconfig}", *nodeagent_command(node)]
        # Its own state directory, unless the flags name one: two agents can't share a ledger.
        state = [f"NODEAGENT_STATE_DIR={log.with_suffix('.state')}"]
        serve = ["serve", "--listen", f"0.0.0.0:{port}", "--auth", "none", *flags]
        super().__init__(node, ["env", *state, *self.command, *serve], log)

    def wait_until_ready(self):
        wait_for(lambda: not self.is_running() or answers(self.url + "/readyz"), 240, "the agent", 0.3)
        assert self.is_running(), self.log.read_text()
        return self

    def get(self, path):
        return get(self.url + path)

    def get_json(self, path):
        return json.loads(self.get(path))


def nodeagent_command(node):
    if node == "node-v1":
        return [sys.executable, "-m", "nodeagent"]
    return [
        "env",
        f"PYTHONPATH={_send_source_to_vm()}",
        f"{_install_libraries_on_vm()}/python",
        "-m",
        "nodeagent",
    ]


def _install_libraries_on_vm():
    """Copies a ready virtual environment to node-v2, which has no package index and is slow to run pip."""
    target = "/opt/e2e-libraries"
    if not on_node("node-v2", "ls", f"{target}/done", check=False):
        venv = STATE / "vm-venv"
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", "--clear", venv], check=True)
        install = ["install", "--quiet", "--constraint", ROOT / "constraints.txt", ROOT]
        subprocess.run([sys.executable, "-m", "pip", "--python", venv / "bin/python", *install], check=True)
        send_to_vm(venv, ".", target)
        on_node("node-v2", "touch", f"{target}/done")
    return f"{target}/bin"


def _send_source_to_vm():
    target = f"/opt/e2e-source-{os.getpid()}"
    if not on_node("node-v2", "ls", target, check=False):
        send_to_vm(ROOT, "nodeagent", target)
    return target


def send_to_vm(directory, member, target):
    archive = subprocess.run(["tar", "-C", directory, "-c", member], capture_output=True, check=True).stdout
    unpack = [LAB, "vm-exec", "sh", "-c", f"mkdir -p {target} && tar -C {target} -x"]
    subprocess.run(unpack, input=archive, check=True)


@contextlib.contextmanager
def stopped(*daemons):
    """Kills daemons of node-v1, and holds them down for the block."""
    try:
        for daemon in daemons:
            run_lab("stop", daemon)
        yield
    finally:
        for daemon in daemons:
            run_lab("start", daemon)
            if daemon == "apiserver":  # A kubelet that started before it would back off.
                _wait_for_the_api_server()
        wait_until_healthy()
        if "apiserver" in daemons:
            restart("controller-manager", "scheduler")


def restart(*daemons):
    """Restarts daemons of node-v1, which would otherwise back off for up to a minute after an API outage."""
    for daemon in daemons:
        run_lab("stop", daemon)
        run_lab("start", daemon)


@contextlib.contextmanager
def frozen(*daemons):
    pids = on_node("node-v1", "cat", *(f"/run/{daemon}.pid" for daemon in daemons)).split()
    on_node("node-v1", "kill", "-STOP", *pids)
    try:
        yield
    finally:
        on_node("node-v1", "kill", "-CONT", *pids)
        wait_until_healthy()


def wait_until_healthy():
    _wait_for_the_api_server()
    wait_for(lambda: answers("http://127.0.0.1:10255/stats/summary"), 120, "the kubelet", 0.3)


def _wait_for_the_api_server():
    wait_for(lambda: answers(f"{API_SERVER}/readyz", tls=_as_admin()), 120, "the API server", 0.3)
