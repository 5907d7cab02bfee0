"""`--prometheus` against a real Prometheus, which is filled with seven hours of made-up scrapes."""

import json
import shutil
import socket
import subprocess
from collections import defaultdict

import httpx2
import pytest

from nodeagent.errors import InputError, NodeAgentError
from tests.support.waiting import wait_for

BEGIN_S = 1749931200  # 2025-06-14T20:00Z
HOUR_S = 3600
END_S = BEGIN_S + 7 * HOUR_S
PERIOD = "--from 2025-06-14T20:00Z --to 2025-06-15T03:00Z"
COST, WASTE = "nodeagent_cost_microcents_total", "nodeagent_cost_waste_microcents_total"


def scrapes(node, started_s, first_s, last_s, job="nodeagent", unseen=(0, 0)):
    """Yields one run of an agent, in seconds from BEGIN_S. Its node costs 100 a second, and its pod 10."""
    target = f'job="{job}",instance="{node}:10355",node="{node}"'
    for time_s in range(first_s, last_s + 1, 30):
        if not unseen[0] < time_s < unseen[1]:
            age_s = time_s - started_s
            values = {
                f"process_start_time_seconds{{{target}}}": BEGIN_S + started_s,
                f"nodeagent_cost_rates_estimated{{{target}}}": int(node == "gone"),
                f'{COST}{{{target},kind="node"}}': 100 * age_s,
                f'{COST}{{{target},kind="idle"}}': 90 * age_s,
                f'{COST}{{{target},kind="usage",namespace="shop",workload="web"}}': 10 * age_s,
                f'{WASTE}{{{target},kind="usage",namespace="shop",workload="web"}}': age_s,
            }
            if node == "steady" and 600 <= time_s % HOUR_S <= 900:  # it expires, and is the same each time
                values[f'{COST}{{{target},kind="usage",namespace="batch",workload="hourly"}}'] = 777
            yield from ((series, BEGIN_S + time_s, value) for series, value in values.items())


RUNS = [
    scrapes("steady", -90_000, -600, 7 * HOUR_S + 600),
    scrapes("twice", -90_000, -600, 7 * HOUR_S + 600),
    scrapes("twice", -90_000, -600, 7 * HOUR_S + 600, job="copy"),
    scrapes("gone", 1000, 1080, 7170),  # its last scrape is within a minute
    scrapes("brief", 5, 30, 30),
    scrapes("restarted", -500, -300, 3630),
    scrapes("restarted", 3640, 3660, 3720),
    scrapes("restarted", 3900, 4500, 7200),  # it comes back with more than it left with
    scrapes("unseen", -500, -300, 7 * HOUR_S, unseen=(5 * HOUR_S, 6.5 * HOUR_S)),
    scrapes("late", -90_000, 3600, 7200),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("did not run: prometheus is missing")
    directory, lines = tmp_path_factory.mktemp("prometheus"), defaultdict(list)
    for series, time_s, value in (sample for run in RUNS for sample in run):
        lines[series].append(f"{series} {value} {time_s}\n")
    (directory / "samples").write_text(
        "".join(line for each in sorted(lines) for line in lines[each]) + "# EOF\n"
    )
    (directory / "prometheus.yml").touch()
    backfill = [
        "promtool",
        "tsdb",
        "create-blocks-from",
        "--max-block-duration=24h",
        "openmetrics",
        "samples",
        "data",
    ]
    subprocess.run(backfill, cwd=directory, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    # A backfill has no staleness markers, so a short lookback stands in for them.
    flags = [f"--web.listen-address={address}", "--query.lookback-delta=10s"]
    flags += [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
    ]  # Debian's defaults are the system's

    def is_ready():
        try:
            return httpx2.get(f"http://{address}/-/ready", trust_env=False).is_success
        except httpx2.HTTPError:
            return False

    with subprocess.Popen(["prometheus", *flags], cwd=directory, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_ready, 60, every_s=0.1)
            yield f"http://{address}"
        finally:
            server.kill()


@pytest.fixture
def report(url, cost_report):
    return lambda flags: json.loads(cost_report(f"--prometheus {url} {PERIOD} {flags} -o json").stdout)


def costs(report):
    return {row["name"]: row["microcents"] for row in report["rows"]}


def test_each_node_has_what_it_billed_in_the_period(report):
    found = report("--strategy node --by node")
    assert costs(found) == {
        **dict.fromkeys(("steady", "twice", "unseen"), 100 * 7 * HOUR_S),
        "gone": 100 * 6170,
        "brief": 100 * 25,
        "restarted": 100 * (3630 + 80 + 3300),
        "late": 100 * 3600,
    }
    assert found["total"]["monthlyDollars"] == pytest.approx(found["total"]["dollars"] * 730 / 7)
    nodes = {node["node"]: node for node in found["nodes"]}
    assert [name for name, node in nodes.items() if node["problems"]] == ["late", "restarted", "unseen"]
    assert "before it was scraped at 2025-06-14T21:00:00Z is left out" in nodes["late"]["problems"][0]
    assert (nodes["gone"]["start"][11:19], nodes["gone"]["end"][11:19]) == ("20:16:40", "22:00:00")
    for name, node in nodes.items():
        assert node["billedSeconds"] == pytest.approx(costs(found)[name] / 100, abs=60)
    assert nodes["restarted"]["gapSeconds"] == 40 + 180
    assert found["estimated"] and "can't be split by resource" in found["notes"][0]


def test_a_workload_whose_series_comes_and_goes_pays_each_time(report):
    found = report("--node steady --by day,workload")
    assert costs(found) == {
        f"2025-06-{day},{name}": hours * hourly
        for day, hours in ((14, 4), (15, 3))
        for name, hourly in (("(idle)", 90 * HOUR_S), ("shop/web", 10 * HOUR_S), ("batch/hourly", 777))
    }
    assert (found["total"]["wasteMicrocents"], found["estimated"]) == (7 * HOUR_S, False)
    assert "breakdown" not in found["total"]
    assert costs(report("-n batch --by node")) == {"steady": 7 * 777}


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--by pod", "have no label pod"),
        ("--by team", "have no label team"),
        ("--by label:team", "don't have pods' or namespaces' labels"),
        ("-l a=b", "don't have pods' or namespaces' labels"),
        ("--node other", "has no nodeagent_cost_microcents_total of other"),
        ("--from 2025-06-01 --to 2025-06-02", "has no nodeagent_cost_microcents_total of any node"),
        ("--from 2020-01-01", "at most 400 days"),
        ("--agent 127.0.0.1:1", "can't go with --prometheus"),
    ],
)
def test_what_it_cannot_answer_is_an_error(report, flags, problem):
    with pytest.raises(NodeAgentError, match=problem):
        report(flags)


@pytest.mark.parametrize(
    "text", ["''", "ftp://127.0.0.1", "http://a:b@127.0.0.1", "127.0.0.1:x", "127.0.0.1/?a=b"]
)
def test_a_bad_url_is_refused(cost_report, text):
    with pytest.raises(InputError, match="--prometheus: "):
        cost_report(f"--prometheus {text}")


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ((200, b"<html>"), "is not a Prometheus"),
        ((422, {"error": "too many samples"}), "too many samples"),
        ((200, {"data": {"result": []}, "warnings": ["a store is down"]}), "only a part of the costs"),
    ],
)
def test_a_failed_query_is_no_report(api_server, cost_report, answer, problem):
    api_server.routes["GET", "/api/v1/query_range"] = lambda request: answer
    with pytest.raises(NodeAgentError, match=problem):
        cost_report(f"--prometheus {api_server.url} --token-file {api_server.token_file}")
    assert api_server.requests[0].authorization == "Bearer first-token"
