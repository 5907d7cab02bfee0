"""The unit on node-v2, installed by the commands of docs/guides/install.md."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.e2e import lab
from tests.e2e.installed import hiding_pod, wait_for_hidden_bytes
from tests.e2e.kubelet import assert_parity
from tests.lab.parity import SETTLE_S
from tests.support.docs import commands
from tests.support.waiting import wait_for

pytestmark = pytest.mark.vm

COPY = "/root/nodeagent-files"
ENVIRONMENT_FILE = "/etc/nodeagent/nodeagent.env"


def shell(script, **options):
    return lab.on_node("node-v2", "sh", "-ec", script, **options)


def unit_property(name):
    return shell(f"systemctl show --value --property {name} nodeagent").strip()


def local_metrics():
    return shell("curl -sS --fail http://127.0.0.1:10355/metrics")


@pytest.fixture(scope="module", autouse=True)
def unit(tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(lab.ROOT, checkout, ignore=shutil.ignore_patterns(".*", "tests"), dirs_exist_ok=True)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    gather = ["sh", "-ec", commands("guides/install.md", "gather")]
    subprocess.run(gather, cwd=checkout, env=os.environ | {"PATH": path}, check=True)
    lab.send_to_vm(checkout / "dist", "nodeagent.tar", COPY)
    try:
        assert '"nodeName":"node-v2"' in shell(f"cd {COPY}\n{commands('guides/install.md', 'install')}")
        assert "throttled" in shell(
            f"KUBECONFIG=/etc/lab/kubeconfig\n{commands('guides/install.md', 'kubeconfig')}"
        )
        yield
    finally:
        print(shell("journalctl --no-pager --unit nodeagent --lines 100"))
        shell(commands("guides/install.md", "remove"))
        shell(f"rm -r {COPY} /var/lib/nodeagent")


def test_systemd_rates_its_exposure_at_4_or_less():
    report = shell("systemd-analyze security --no-pager nodeagent")
    score = float(re.search(r"Overall exposure level for nodeagent.service: ([\d.]+)", report)[1])
    print("exposure:", score)
    assert score <= 4.0


def test_it_equals_the_kubelet():
    time.sleep(SETTLE_S)  # the installation took disk space, which the kubelet's volume figures show late
    assert_parity("node-v2")


def test_the_hardening_costs_no_figure(namespace):
    lab.apply(hiding_pod(namespace, "node-v2"))
    wait_for_hidden_bytes(local_metrics, namespace, {"emptydir", "deleted_open"})
    assert not re.findall(r"^nodeagent_source_up.* 0\.0$", local_metrics(), re.MULTILINE)


def test_the_watchdog_restarts_a_stopped_agent():
    assert unit_property("NRestarts") == "0"  # so it has been fed until now
    stopped = unit_property("MainPID")
    shell(f"kill -STOP {stopped}")

    def is_back():
        return unit_property("MainPID") not in (stopped, "0") and unit_property("ActiveState") == "active"

    wait_for(is_back, 240, "the restart", 3)
    assert "Failed with result 'watchdog'" in shell("journalctl --no-pager --unit nodeagent")
    assert "nodeagent_pod_info" in local_metrics()


def test_it_serves_the_network_with_a_token_and_a_certificate_that_can_be_pinned():
    shell(f"cp {ENVIRONMENT_FILE} {COPY}/saved.env\n{commands('security.md', 'token')}")
    try:
        assert json.loads(shell(commands("security.md", "pin")))["node"]["nodeName"] == "node-v2"
        assert shell("curl -sk -o /dev/null -w '%{http_code}' https://127.0.0.1:10355/metrics") == "401"
        assert "throttled" in shell("nodeagent top --once")
    finally:
        shell(f"cp {COPY}/saved.env {ENVIRONMENT_FILE}; systemctl restart nodeagent")


def test_it_stops_cleanly():
    shell("systemctl stop nodeagent")
    assert (unit_property("Result"), unit_property("ExecMainStatus")) == ("success", "0")
