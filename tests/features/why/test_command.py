import io
import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from nodeagent.cli.main import cli
from nodeagent.errors import InputError
from nodeagent.features.why.model import Finding, Process, Unchecked, Verdict
from nodeagent.features.why.schema import VerdictSchema
from nodeagent.features.why.view import draw
from tests.support.fake_cluster import FakeCluster

HOSTILE = "[bold]\x1b]0;x\x07\n"
FINDING = Finding("io_wait", "It waits. " * 12, [f"{HOSTILE} was blocked."], "Sync less.", 0.5)
HEALTHY = Verdict("a", "shop", "web", "1", 1000, "running", 60, [], [], [])


def drawn(verdict):
    console = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None, markup=False)
    draw(console, verdict)
    return console.file.getvalue()


def test_the_view_fits_the_terminal_keeps_names_as_text_and_shows_a_stuck_process():
    processes = [Process(pid, "worker", "app", 1 << 20, 0.1) for pid in range(20)]
    processes.append(Process(99, HOSTILE, "app", 1 << 20, 0, blocked_ratio=1))
    text = drawn(replace(HEALTHY, findings=[FINDING], processes=processes))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert text.count(r"[bold]\x1b]0;x\x07\n") == 2
    assert "and 6 more" in text


def test_no_finding_is_qualified_by_what_was_not_checked():
    assert "No finding.\n" in drawn(HEALTHY)
    text = drawn(replace(HEALTHY, unchecked=[Unchecked(["io_wait"], "no pressure")]))
    assert "No finding, in what could be checked." in text
    assert "io_wait: no pressure." in text


@pytest.fixture
def ask(tmp_path):
    """Runs `why -A` on nodes that each give a Verdict, or else know no such pod."""
    cluster = FakeCluster(tmp_path)

    def agent(verdict):
        answer = (
            (200, VerdictSchema().to_json(verdict)) if verdict else (404, b"Not Found: it has no such pod")
        )
        return lambda request: answer

    def run(*verdicts):
        for number, verdict in enumerate(verdicts):
            cluster.add_node(f"node-{number}", agent(verdict))
        flags = ["-A", "--kubeconfig", str(cluster.kubeconfig), "-o", "json"]
        return CliRunner().invoke(cli, ["why", "shop/web", *flags])

    yield run
    cluster.close()


def test_a_pod_that_is_gone_is_found_on_the_node_that_had_it_last(ask):
    gone = replace(HEALTHY, state="gone")
    result = ask(None, replace(gone, time_s=2000), gone)
    assert (result.exit_code, json.loads(result.stdout)["node"]) == (0, "node-1")


@pytest.mark.parametrize(("nodes", "text"), [(1, "it has no such pod"), (7, "none of the 7 nodes")])
def test_a_pod_that_no_node_knows_is_an_error(ask, nodes, text):
    result = ask(*[None] * nodes)
    assert (result.exit_code, result.stdout) == (1, "")
    assert text in str(result.exception)


def test_a_pod_must_be_named():
    assert isinstance(CliRunner().invoke(cli, ["why", "-n", "shop"]).exception, InputError)
