"""The image, deploy/ and its components, and what Prometheus makes of the agents."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.e2e import daemonset, image, lab
from tests.e2e.daemonset import DaemonSet, get, nodes, token_of
from tests.e2e.installed import hidden_kinds, hiding_pod, wait_for_hidden_bytes
from tests.e2e.kubelet import assert_parity
from tests.e2e.prometheus import running_prometheus
from tests.support.certificates import Certificate
from tests.support.docs import commands, dashboard_queries, undocumented_series
from tests.support.exposition import samples_named
from tests.support.manifests import CHART
from tests.support.waiting import wait_for

READ_METRICS = "--verb=get --resource=nodes/metrics"
READ_STATS = "--verb=get --resource=nodes/stats"
READ_PODS = "--verb=get --resource=nodes/pods"
PROMETHEUS_CONFIG = lab.ROOT / "deploy/prometheus/prometheus.yaml"
PRICING = lab.ROOT / "deploy/components/pricing/pricing.yaml"
STATE = "/var/lib/nodeagent"
DAC_READ_SEARCH, SYS_PTRACE = 1 << 2, 1 << 19


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    installed = DaemonSet(tmp_path_factory.mktemp("daemonset"), image.built_tag())
    installed.apply()
    yield installed
    installed.delete()
    clear_state()


def clear_state():
    for node in nodes():
        lab.on_node(node, "find", STATE, "-xdev", "-mindepth", "1", "-delete", check=False)


@pytest.fixture
def agents(installed):
    """Restores the DaemonSet as it is shipped, whatever the last test changed."""
    installed.apply()
    return installed


@pytest.fixture
def token(namespace):
    yield token_of(namespace, "reader", READ_METRICS, READ_STATS, READ_PODS)
    daemonset.delete_roles(namespace)


def status(node, path, token=None):
    try:
        get(node, path, token)
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def wait_until_priced_by_a_file(token):
    def estimated():
        return samples_named(get("node-v1", "/metrics", token), "nodeagent_cost_rates_estimated")

    assert [sample.value for sample in wait_for(estimated, 60, "the rates", 1)] == [0]


def objects_of_agents(namespace):
    """The names of the namespace's objects, and of the cluster's that are named for the agent."""
    kinds = lab.kubectl("api-resources", "--namespaced", "--verbs=delete", "-o", "name").split()
    lasting = ",".join(kind for kind in kinds if not kind.startswith("events"))
    roles = lab.kubectl("get", "clusterroles,clusterrolebindings", "-o", "name").split()
    found = lab.kubectl("-n", namespace, "get", lasting, "-o", "name").split()
    # Another test installs a copy at the same time, whose roles end in that test's namespace.
    return {*found, *(role for role in roles if "/nodeagent" in role and "-test-" not in role)}


def test_helm_installs_priced_agents_and_leaves_only_the_state(namespace, token):
    """It comes first in this file, because `installed` takes the same port and ClusterRoles until the end."""
    before, release = objects_of_agents(namespace), ["nodeagent", "--namespace", namespace]
    values = ["--set", f"image.repository=lab.test/nodeagent,image.tag={image.built_tag()}"]
    values += ["--set-file", f"pricing.file={PRICING}"]
    try:
        lab.run_lab("helm", "install", *release, CHART, *values)
        lab.kubectl("-n", namespace, "rollout", "status", "daemonset/nodeagent", "--timeout=850s")
        wait_until_priced_by_a_file(token)
    finally:
        print(lab.kubectl("-n", namespace, "describe", "pods", check=False))
        lab.run_lab("helm", "uninstall", *release, "--ignore-not-found")
    with contextlib.suppress(AssertionError):  # the assertion names what is left
        wait_for(lambda: objects_of_agents(namespace) == before, 120, every_s=3)
    assert objects_of_agents(namespace) == before
    assert not lab.answers("http://127.0.0.1:10355/healthz")
    assert lab.on_node("node-v1", "find", STATE, "-name", "*.db")
    clear_state()


def test_every_feature_works(agents, node, namespace, token):
    agents.ready_pod(node)
    lab.apply(hiding_pod(namespace, node))
    wait_for_hidden_bytes(lambda: get(node, "/metrics", token), namespace, {"emptydir", "deleted_open"})
    wait_for(lambda: namespace in get(node, "/api/v1/startup", token), 120, "the pod's startup", 2)
    for route in lab.ROUTES:
        assert get(node, route, token)
    metrics = get(node, "/metrics", token)
    up = {sample.labels["source"]: sample.value for sample in samples_named(metrics, "nodeagent_source_up")}
    assert set(up.values()) == {1}, up
    assert up.keys() >= {"api", "api_node", "auth", "claims", "cost", "cri", "disk", "ledger", "tls"}
    requested = samples_named(metrics, "nodeagent_pod_disk_requested_bytes")
    assert 1 << 30 in [sample.value for sample in requested]
    assert samples_named(metrics, "nodeagent_pod_oom_kills_total")
    for route in ("/metrics", "/metrics/resource", "/metrics/cadvisor"):
        assert not undocumented_series(route, get(node, route, token))


def test_the_views_need_no_flags_in_the_pod(agents, node):
    views = {
        "top --once": "throttled",
        "disk": "storage",
        "startup": "never-starts",
        "cost report": f"zoo-{node}",
    }
    for view, expected in views.items():
        assert expected in agents.execute(node, "nodeagent", *view.split()), view


def test_check_passes_in_the_pod(agents):
    """On node-v1: the emulated node's runtime can take longer to answer than `check` waits."""
    assert "node-v1: " in agents.execute("node-v1", "nodeagent", "check")


def test_the_kubelets_roles_decide_who_may_ask(agents, node, namespace, token):
    agents.ready_pod(node)
    callers = {
        "no token": None,
        "a made-up token": "made-up",
        "no role": token_of(namespace, "stranger"),
        "another node's": token_of(
            namespace, "other", f"{READ_STATS},nodes/metrics --resource-name=elsewhere"
        ),
        "metrics only": token_of(namespace, "scraper", READ_METRICS),
        "both": token,
    }
    paths = ["/healthz", "/metrics/resource", "/stats/summary", "/api/v1/disk"]
    assert {name: [status(node, path, held) for path in paths] for name, held in callers.items()} == {
        "no token": [200, 401, 401, 401],
        "a made-up token": [200, 401, 401, 401],
        "no role": [200, 403, 403, 403],
        "another node's": [200, 403, 403, 403],
        "metrics only": [200, 200, 403, 403],
        "both": [200, 200, 200, 200],
    }
    assert token not in lab.kubectl("-n", "nodeagent", "logs", agents.ready_pod(node))


def test_the_manuals_curl_gives_a_summary(agents, tmp_path):
    agents.ready_pod("node-v1")
    script = f"cd {tmp_path}; NODE_IP={lab.NODE_IPS['node-v1']}\n{commands('guides/install.md', 'reader')}"
    try:
        assert '"nodeName":"node-v1"' in lab.on_node("node-v1", "sh", "-ec", script)
    finally:
        lab.kubectl("delete", "clusterrolebinding", "nodeagent-reader")


def test_the_pod_is_confined(agents, node):
    script = "cat /proc/self/status /proc/self/mounts; command -v cc gcc || true"
    report = agents.execute(node, "sh", "-c", script)
    assert int(re.search(r"CapBnd:\t(\w+)", report)[1], 16) == DAC_READ_SEARCH | SYS_PTRACE
    assert "NoNewPrivs:\t1\nSeccomp:\t2" in report
    assert "bin/cc" not in report
    assert "bin/gcc" not in report
    modes = dict(re.findall(r"^\S+ (/\S*) \S+ (r[ow])\b", report, re.MULTILINE))  # the last mount is on top
    for path in ("/", "/host", "/host/proc", "/host/sys", "/host/sys/fs/cgroup", "/host/run"):
        assert modes[path] == "ro", path


def shipped_job(token_file):
    """Returns the shipped scrape job, with credentials for a Prometheus that is not in a pod."""
    (job,) = yaml.safe_load(PROMETHEUS_CONFIG.read_text())["scrape_configs"]
    job["authorization"]["credentials_file"] = str(token_file)
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = "/etc/lab/kubeconfig"
    if "+ds" in subprocess.check_output(["prometheus", "--version"], stderr=subprocess.STDOUT, text=True):
        # Debian builds Prometheus without this discovery, so it is given what that would find.
        del job["kubernetes_sd_configs"]
        labels = {
            "__meta_kubernetes_pod_label_app_kubernetes_io_name": "nodeagent",
            "__meta_kubernetes_pod_container_port_name": "https",
        }
        job["static_configs"] = [
            {
                "targets": [f"{lab.NODE_IPS[node]}:10355"],
                "labels": labels | {"__meta_kubernetes_pod_node_name": node},
            }
            for node in nodes()
        ]
    return job


def test_prometheus_scrapes_every_node_and_fills_every_panel(agents, namespace, token, tmp_path):
    for node in nodes():
        agents.ready_pod(node)
    (tmp_path / "token").write_text(token)
    job, rules = shipped_job(tmp_path / "token"), [str(PROMETHEUS_CONFIG.with_name("rules.yaml"))]
    with running_prometheus(tmp_path, [job], "10s", rule_files=rules) as prometheus:

        def scraped():
            return sorted(labels["node"] for labels, _ in prometheus.query("up == 1"))

        wait_for(lambda: scraped() == nodes(), 180, "a scrape of each node", 2)
        targets = prometheus.api("targets")["activeTargets"]
        assert [target["scrapeUrl"][:8] for target in targets] == ["https://"] * len(nodes())
        greedy = "while sleep 10; do dd if=/dev/zero of=/dev/null bs=64M count=1; done"
        limit = {"resources": {"limits": {"memory": "24Mi"}}}
        lab.apply(
            hiding_pod(namespace, "node-v1"), lab.pod_manifest(namespace, "oom", greedy, container=limit)
        )
        for query in dashboard_queries():
            wait_for(lambda query=query: prometheus.query(query), 180, f"data for {query}", 2)
        alert = f'ALERTS{{alertname="NodeAgentPodOOMKilled", namespace="{namespace}", pod="oom"}}'
        wait_for(lambda: prometheus.query(alert), 120, "the alert", 2)
        health = {rule["health"] for group in prometheus.api("rules")["groups"] for rule in group["rules"]}
        assert health == {"ok"}


def test_each_capability_buys_a_figure(installed, namespace, token):
    def metrics():
        return get("node-v1", "/metrics", token)

    lab.apply(hiding_pod(namespace, "node-v1"))
    lab.wait_until_ready(namespace, "hiding-node-v1")
    installed.apply("no-runtime-access")
    assert f"CapBnd:\t{DAC_READ_SEARCH:016x}" in installed.execute("node-v1", "cat", "/proc/self/status")
    assert installed.execute("node-v1", "ls", "/host/run") == ""
    wait_for_hidden_bytes(metrics, namespace, {"emptydir"})
    assert 'nodeagent_source_up{source="cri"}' not in metrics()
    assert "deleted_open" not in metrics()

    no_read = {"name": "nodeagent", "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}}}
    patch = {"spec": {"template": {"spec": {"containers": [no_read]}}}}
    lab.kubectl("-n", "nodeagent", "patch", "daemonset/nodeagent", "--patch", json.dumps(patch))
    installed.ready_pod("node-v1")
    wait_for(lambda: f'disk_used_bytes{{namespace="{namespace}"' in metrics(), 120, "the pod's disks", 2)
    assert hidden_kinds(metrics(), namespace) == set()


def test_the_certificate_component_serves_the_secret(installed, token, tmp_path):
    ca = Certificate(tmp_path, "ca")
    pair = Certificate(tmp_path, "agent", ca)
    lab.kubectl(
        "-n", "nodeagent", "create", "secret", "tls", "nodeagent-tls", "--cert", pair.cert, "--key", pair.key
    )
    installed.apply("certificate")
    installed.ready_pod("node-v1")
    assert "nodeagent_info" in get("node-v1", "/metrics", token, ca.cert)


@pytest.mark.slow
def test_the_pricing_component_prices_the_node(installed, token):
    installed.apply("pricing")
    installed.ready_pod("node-v1")
    wait_until_priced_by_a_file(token)


def test_the_podmonitors_token_reads_metrics_and_nothing_else(agents):
    agents.ready_pod("node-v1")
    agents.choose("podmonitor", "autoscaler")
    built = list(yaml.safe_load_all(lab.kubectl("kustomize", agents.directory)))
    (monitor,) = [item for item in built if item["kind"] == "PodMonitor"]  # the lab doesn't know this kind
    secret = monitor["spec"]["podMetricsEndpoints"][0]["authorization"]["credentials"]
    lab.apply(*(item for item in built if item["metadata"]["name"] == secret["name"]))
    try:
        template = f"go-template={{{{.data.{secret['key']} | base64decode}}}}"
        read = ["-n", "nodeagent", "get", "secret", secret["name"], "-o", template]
        wait_for(lambda: lab.kubectl(*read, check=False).startswith("ey"), 60, "the token", 1)
        assert [status("node-v1", path, lab.kubectl(*read)) for path in ("/metrics", "/")] == [200, 403]
    finally:
        lab.kubectl("delete", "clusterrole,clusterrolebinding", secret["name"])


@pytest.fixture
def on_loopback(installed):
    installed.apply("loopback")
    for node in nodes():
        installed.ready_pod(node)


@pytest.mark.vm
def test_on_loopback_it_equals_the_kubelet_on_every_node(on_loopback):
    assert not lab.answers(f"http://{lab.NODE_IPS['node-v1']}:10355/healthz")
    with ThreadPoolExecutor() as pool:
        list(pool.map(assert_parity, nodes()))


@pytest.mark.slow
def test_the_build_argument_adds_the_pubsub_client(namespace, tmp_path):
    context = shutil.copytree(lab.ROOT, tmp_path / "context", ignore=shutil.ignore_patterns(".*", "tests"))
    dockerfile = context / "Dockerfile"  # `lab image` passes no build arguments
    dockerfile.write_text(dockerfile.read_text().replace('ARG EXTRAS=""', "ARG EXTRAS=pubsub"))
    lab.run_lab("image", context, "with-pubsub")
    script = "import google.cloud.pubsub_v1; print('imported')"
    container = {"image": f"lab.test/with-pubsub:{namespace}", "command": ["python", "-c", script]}
    lab.apply(lab.pod_manifest(namespace, "import", container=container, restartPolicy="Never"))
    wait_for(
        lambda: "imported" in lab.kubectl("-n", namespace, "logs", "import", check=False), 300, every_s=3
    )
