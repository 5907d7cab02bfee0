"""I/O and pressure in the pods' report and in `top`, and the way from a row to `why`."""

import io
import os
import subprocess
import sys

import pytest
from rich.console import Console

from nodeagent.client.views.keyboard import DOWN, UP
from nodeagent.features.pods.feeds import Reports
from nodeagent.features.pods.keys import Controls
from nodeagent.features.pods.model import PodReport, PodUse, Use
from nodeagent.features.pods.rows import Choice
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.features.pods.view import draw, render_live
from nodeagent.features.why.model import Finding, Verdict
from nodeagent.features.why.schema import VerdictSchema
from tests.support.fake_cluster import FakeCluster

MIB = 2**20
STALLED = Use(
    0.1, read_bytes_per_s=MIB, write_bytes_per_s=2 * MIB, cpu_pressure_ratio=0.1, io_pressure_ratio=0.6
)


def report(*uses):
    return PodReport(
        "a", 0, Use(), [PodUse("shop", f"web-{n}", str(n), use) for n, use in enumerate(uses)], []
    )


def test_the_rates_are_those_between_the_last_two_samples(tree, stepped):
    pod = tree.add_pod("web")

    def set_totals(written_bytes, stalled_us):
        for path in (pod.path, pod.members["app"].path):
            tree.set_cgroup(path, cpu_ns=10**9 + stalled_us)
            tree.cgroup_file(path, "io.stat").write_text(
                f"8:0 rbytes=7 wbytes={written_bytes} rios=1 wios=1\n"
            )
            lines = (
                f"{kind} avg10=9.00 avg60=0.00 avg300=0.00 total={stalled_us}\n" for kind in ("some", "full")
            )
            tree.cgroup_file(path, "io.pressure").write_text("".join(lines))

    set_totals(MIB, 1_000_000)
    agent = stepped()
    set_totals(2 * MIB, 2_000_000)
    agent.step(25)
    set_totals(12 * MIB, 5_000_000)
    [listed] = agent.step(5).get("/api/v1/pods").json["pods"]
    for use in (listed["use"], listed["containers"][0]["use"]):
        assert (use["readBytesPerSecond"], use["writeBytesPerSecond"]) == (0, 2 * MIB)
        assert (use["ioPressureRatio"], use["memoryPressureRatio"]) == (pytest.approx(0.6), 0)


def lines_of(shown, sort="cpu", width=80):
    return ["".join(text for text, _ in line) for line in draw(Reports([shown]), Choice(sort), width)][2:]


def test_the_columns_appear_only_where_the_kernel_has_the_figures():
    assert not {"IO/s", "PSI"} & set(lines_of(report(Use(0.1)))[0].split())
    heading, first, second = lines_of(report(Use(1.0), STALLED), sort="pressure")
    assert "IO/s    PSI" in heading and len(heading) <= 80
    assert first.startswith("shop/web-1") and "3.0Mi io 60%" in first
    assert second.startswith("shop/web-0")


def test_the_selection_follows_its_pod_when_the_order_changes():
    controls = Controls(Choice())

    def press(keys, *cores):
        for key in keys:
            Console(file=io.StringIO()).print(
                render_live(Reports([report(*map(Use, cores))]), controls, 80, 24)
            )
            controls.press(key)

    press(DOWN * 5 + UP, 3, 2, 1)
    press("\r", 1, 3, 2)
    assert controls.opened.pod == "shop/web-1"


def test_the_table_scrolls_to_the_selection_and_enter_opens_no_other_pod():
    controls, console = Controls(Choice()), Console(file=io.StringIO(), width=80)

    def press(key, pods):
        console.print(
            render_live(Reports([report(*(Use(1 / (n + 1)) for n in range(pods)))]), controls, 80, 10)
        )
        controls.press(key)

    for key in DOWN * 30 + "c":
        press(key, pods=40)
    assert "shop/web-29" in console.file.getvalue().splitlines()[-2]
    press("\r", pods=5)
    assert controls.opened is None


def test_enter_asks_the_rows_node_why_and_any_key_goes_back(tmp_path):
    cluster = FakeCluster(tmp_path)
    finding = Finding("io_wait", "It waits for its disk.", [], "Sync less.", 0.5)
    bodies = {
        "/api/v1/pods": PodReportSchema().to_json(report(STALLED)),
        "/api/v1/why": VerdictSchema().to_json(
            Verdict("a", "shop", "web-0", "0", 1, "running", 60, [finding], [], [])
        ),
    }
    cluster.add_node("a", lambda request: (200, bodies[request.path]))
    cluster.add_pod("shop", "web-0", "a")
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "nodeagent", "top", "-A", "--kubeconfig", cluster.kubeconfig]
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env={"TERM": "xterm", "LANG": "C.UTF-8"}
    )

    def read_until(text):
        shown = b""
        while text not in shown:
            shown += os.read(ours, 4096)
        return shown

    try:
        read_until(b"shop/web-0")
        os.write(ours, b"\r")
        assert b"io_wait: It waits for its disk." in read_until(b"Press any key")
        os.write(ours, b"x")
        read_until(b"io 60%")
        os.write(ours, b"q")
        assert process.wait(20) == 0
        assert [each.params for each in cluster.requests if each.path.endswith("/why")] == [
            {"pod": "shop/web-0"}
        ]
    finally:
        process.kill()
        cluster.close()
        os.close(ours)
        os.close(theirs)
