import csv
import json
import socket
import threading

import pytest
import yaml
from click.testing import CliRunner
from werkzeug.serving import make_server

from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.cost.command import cost
from nodeagent.features.cost.routes import routes
from nodeagent.server.app import create_app
from tests.support.clock import FakeClock
from tests.support.cost import ROUND_RATES, Rig, World, node_manifest, pod_manifest, write_pricing

TEAM = [{"Destination": "team", "Source": "{.Pod.Annotations.team}", "Default": "none"}]


def run(*arguments):
    return CliRunner().invoke(cost, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def pricing(tmp_path):
    return write_pricing(tmp_path / "pricing.json", mapper=TEAM)


@pytest.fixture
def agent(tmp_path, pricing):
    """Gives the URL of an agent that has billed an hour of one pod."""
    stops = []

    def serve(name="worker", team="red", pricing_file=pricing):
        world = World(FakeClock(), name)
        world.add("web", {"cpu": "1"}, millicores=250, annotations={"team": team})
        rig = Rig(world, tmp_path / name, 600, pricing_file=pricing_file).run(3600)
        server = make_server("127.0.0.1", 0, create_app(routes(rig.reporter)))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stops.extend([server.shutdown, rig.stop])
        return f"http://127.0.0.1:{server.port}"

    yield serve
    for stop in stops:
        stop()


@pytest.fixture
def silent_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def words(text):
    return [line.split() for line in text.splitlines() if line.strip()]


def test_the_table_has_dollars_a_run_rate_waste_and_bars(agent):
    assert words(run("report", "--agent", agent()).stdout)[2:] == words("""
        worker: 1h billed since 2025-06-15T15:06:40Z
        NAMESPACE  COST     PER MONTH  WASTE    █ used ░ waste
        (idle)     $0.4029  $294.13    -        ████████████████████████████████████████
        shop       $0.0360  $26.28     $0.0270  █░░░
        total      $0.4389  $320.41    $0.0270
    """)


def test_agents_add_up_and_a_silent_one_is_named(agent, silent_url):
    flags = [part for url in (agent("a"), silent_url, agent("b")) for part in ("--agent", url)]
    result = run("report", *flags, "--strategy", "cpu", "--by", "team", "-o", "json")
    report = json.loads(result.stdout)
    assert [(row["name"], row["dollars"]) for row in report["rows"]] == [("red", 0.072)]
    assert [each["agent"] for each in report["unanswered"]] == [silent_url]
    assert result.exit_code == 1 and f"left out: no agent answers at {silent_url}" in result.stderr


@pytest.mark.parametrize(("strategy", "row"), [("cpu", ["shop", "0.03600000"]), ("gpu", ["(missing)", ""])])
def test_a_csv_names_the_nodes_that_it_lacks(agent, silent_url, tmp_path, strategy, row):
    (tmp_path / "broken").write_text("a file in the state directory's place")
    broken_url = agent("broken")
    flags = [part for url in (agent(), silent_url, broken_url) for part in ("--agent", url)]
    result = run("report", *flags, "--strategy", strategy, "-o", "csv")
    [found] = csv.DictReader(result.stdout.splitlines())
    assert [found["namespace"], found["dollars"]] == row
    assert (found["missing_nodes"].split(), result.exit_code) == ([silent_url, broken_url], 1)


def test_a_csv_names_a_node_that_could_not_be_priced(agent, tmp_path):
    unmatched = write_pricing(tmp_path / "large.json", ROUND_RATES | {"Labels": {"size": "l"}})
    result = run("report", "--agent", agent(), "--agent", agent("small", pricing_file=unmatched), "-o", "csv")
    assert {row["missing_nodes"] for row in csv.DictReader(result.stdout.splitlines())} == {"small"}


def test_an_agent_that_cannot_read_its_ledger_is_an_error(agent, tmp_path):
    (tmp_path / "worker").write_text("a file in the state directory's place")
    with pytest.raises(NodeAgentError, match=r"answered 503: .*File exists"):
        run("report", "--agent", agent(), "-o", "csv")


def test_no_answer_at_all_and_an_unknown_dimension_are_errors(agent, silent_url):
    with pytest.raises(NodeAgentError, match=f"no agent answers at {silent_url}"):
        run("report", "--agent", silent_url)
    with pytest.raises(NodeAgentError, match="'owner' is not one of: namespace, workload, pod, node, team"):
        run("report", "--agent", agent(), "--by", "owner")


@pytest.mark.parametrize(
    ("team", "cell"),
    [("=1+1", "'=1+1"), (" @x", "' @x"), ("-2", "'-2"), ("+2", "'+2"), ("\t=1", r"\t=1"), ('a,"b"', 'a,"b"')],
)
def test_csv_cells_stay_text(agent, team, cell):
    output = run(
        "report", "--agent", agent(team=team), "--by", "team", "--strategy", "cpu", "-o", "csv"
    ).stdout
    assert [row[:6] for row in csv.reader(output.splitlines())] == [
        ["team", "strategy", "dollars", "monthly_dollars", "waste_dollars", "estimated"],
        [cell, "CPUPricingStrategy", "0.03600000", "26.2800", "", "false"],
    ]


def test_a_pod_s_text_cannot_drive_the_terminal(agent):
    assert r"\x1b[2J[red]" in run("report", "--agent", agent(team="\x1b[2J[red]"), "--by", "team").stdout


@pytest.fixture
def save(tmp_path):
    def save_objects(*objects, name="saved.json"):
        path = tmp_path / name
        path.write_text(json.dumps({"kind": "List", "items": objects}))
        return path

    return save_objects


@pytest.mark.parametrize("output", ["table", "json", "csv"])
def test_every_view_calls_default_rates_estimates(agent, save, output):
    assert "estimate" in run("report", "--agent", agent(pricing_file=None), "-o", output).stdout.lower()
    if output != "csv":
        assert "Estimates at OpenCost's" in run("estimate", "-o", output, save(node_manifest())).output


PODS = [
    pod_manifest("z", {"cpu": "300m", "nvidia.com/gpu": "1"}, annotations={"team": "red"}),
    pod_manifest("done", {"cpu": "1"}, phase="Succeeded"),
    pod_manifest("a", {"cpu": "100m", "memory": "1Mi"}),
]


def estimated(pricing, *arguments):
    items = json.loads(
        run("estimate", "--pricing", pricing, "--duration", "10s", "-o", "json", *arguments).stdout
    )
    assert all(list(item) == ["Kind", "Strategy", "Value", "Dimensions", "EndTime"] for item in items)
    return [(item["Kind"], item["Value"], item["Dimensions"]["team"]) for item in items]


def test_an_estimate_lists_cost_data_in_input_order_within_a_strategy(pricing, save):
    assert estimated(pricing, save(node_manifest(), *PODS)) == [
        ("gpu", 10_000, "red"),
        ("cpu", 3000, "red"),
        ("cpu", 1000, "none"),
        ("memory", 0, "red"),
        ("memory", 10, "none"),
        ("weighted", 30_000, "red"),
        ("weighted", 10_000 + 81_920, "none"),
        ("node", 121_920, "none"),
    ]


def test_yaml_several_files_and_repeated_objects_read_alike(pricing, save, tmp_path):
    whole, pods = save(node_manifest(), *PODS), tmp_path / "pods.yaml"
    pods.write_text(yaml.safe_dump_all([*PODS, {"kind": "Service"}]), encoding="utf-16")
    expected = estimated(pricing, whole)
    assert estimated(pricing, pods, save(node_manifest(), name="nodes.json")) == expected
    assert estimated(pricing, whole, whole) == expected


@pytest.mark.parametrize(("name", "dump"), [("both.json", json.dumps), ("both.yaml", yaml.safe_dump)])
def test_kubectl_s_outputs_may_be_appended_to_one_file(pricing, save, tmp_path, name, dump):
    lists = [{"apiVersion": "v1", "items": items, "kind": "List"} for items in ([node_manifest()], PODS)]
    (tmp_path / name).write_text("\n".join(map(dump, lists)))
    assert estimated(pricing, tmp_path / name) == estimated(pricing, save(node_manifest(), *PODS))


def test_a_dump_may_be_larger_than_a_written_file_but_not_than_1_gib(pricing, save):
    path = save(node_manifest() | {"padding": "x" * 17 * 2**20})
    assert estimated(pricing, path) == [("node", 121_920, "none")]
    with path.open("r+b") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="larger than 1,024 MiB"):
        run("estimate", path)


def test_a_kind_in_another_letter_case_is_priced(pricing, save):
    expected = estimated(pricing, save(node_manifest(), *PODS))
    assert estimated(pricing, save(node_manifest(), *(pod | {"kind": "pod"} for pod in PODS))) == expected


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("", "pods.json is empty"),
        ('{"kind": "PodList", "metadata": {"continue": "next"}, "items": []}', "one page of a longer list"),
    ],
)
def test_an_incomplete_file_is_named(save, tmp_path, text, warning):
    (tmp_path / "pods.json").write_text(text)
    assert warning in run("estimate", save(node_manifest()), tmp_path / "pods.json").stderr


def test_an_estimate_as_a_table(pricing, save):
    output = run("estimate", "--pricing", pricing, "--by", "team", save(node_manifest(), *PODS)).stdout
    assert words(output) == words("""
        Cost of 1h by team, from requests
        TEAM   CPU      MEMORY   GPU      WEIGHTED  NODE
        none   $0.0036  $0.0000  -        $0.3309   $0.4389
        red    $0.0108  $0.0000  $0.0360  $0.1080   -
        total  $0.0144  $0.0000  $0.0360  $0.4389   $0.4389
    """)


def test_what_has_no_price_is_named(save, tmp_path):
    pricing = write_pricing(tmp_path / "large.json", ROUND_RATES | {"Labels": {"size": "l"}})
    result = run(
        "estimate", "--pricing", pricing, save(node_manifest(), *PODS, pod_manifest("p", node="other"))
    )
    assert "no pricing entry matches the node worker; left out with 2 pod(s)" in result.stderr
    assert "the node other is not in the input; left out 1 pod(s)" in result.stderr


@pytest.mark.parametrize(
    ("objects", "problem"),
    [
        (PODS, "no Node in"),
        ([1], "expected Kubernetes objects"),
        ([{"kind": "Pod"}], "a Pod has no metadata.name"),
        ([pod_manifest("p", {"cpu": "1 core"})], "Pod p: '1 core' is not a quantity"),
        ([pod_manifest("p") | {"spec": [1]}], "Pod p: a field has the wrong type"),
        ([node_manifest() | {"status": {}}], "Node worker: it has no status.capacity"),
    ],
)
def test_a_bad_input_names_the_file_and_the_object(save, objects, problem):
    with pytest.raises(InputError) as error:
        run("estimate", save(*objects))
    assert problem in str(error.value) and "saved.json" in str(error.value)
