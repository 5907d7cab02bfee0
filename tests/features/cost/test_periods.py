"""--from, --to and days, in the user's zone."""

import csv
import json
from datetime import datetime

import pytest

from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.cost.days import Days
from nodeagent.features.cost.routes import routes
from nodeagent.server.app import create_app
from tests.support.cost import NODE_MICROCENTS_PER_S

# As rules, so that the tests need no zone files.
BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
ADELAIDE = "ACST-9:30ACDT,M10.1.0,M4.1.0/3"


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def two_days(start, world, clock):
    clock.wall = at("2026-03-10T00:00Z")
    world.add("web", {"cpu": "100m"})
    return start(interval_s=43_500).run(2 * 86400 + 1200)


@pytest.mark.parametrize(
    ("name", "month", "odd_day", "hours"),
    [(BERLIN, 3, "2026-03-29", 23), (BERLIN, 10, "2026-10-25", 25), (ADELAIDE, 10, "2026-10-04", 23)],
)
def test_days_add_up_to_their_month_across_a_change_of_the_clocks(
    start, world, clock, zone, cost_report, name, month, odd_day, hours
):
    zone(name)
    first, next_first = f"2026-{month:02}-01", f"2026-{month + 1:02}-01"
    clock.wall = at(first) - 40_000
    world.add("web", {"cpu": "333m", "memory": "77Mi"}, millicores=41, mib=99)
    rig = start(interval_s=399_997, pricing_file=None).run(37 * 86400)

    def report(flags):
        return json.loads(cost_report(f"{flags} -o json", rig).stdout)

    whole = report(f"--from {first} --to {next_first}")
    by_day = {row["name"]: row for row in report(f"--from {first} --to {next_first} --by day")["rows"]}
    assert list(by_day) == [f"2026-{month:02}-{day:02}" for day in range(1, 32)]
    for amount in ("microcents", "wasteMicrocents"):
        assert sum(row[amount] for row in by_day.values()) == whole["total"][amount] > 0
    assert by_day[odd_day]["microcents"] / by_day[first]["microcents"] == pytest.approx(hours / 24)
    assert by_day[odd_day]["monthlyDollars"] == pytest.approx(whole["total"]["monthlyDollars"])
    parts = [report(f"--from {first} --to {odd_day}"), report(f"--from {odd_day} --to {next_first}")]
    assert sum(part["total"]["microcents"] for part in parts) == whole["total"]["microcents"]


@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        ("--from yesterday --to today", 86400),
        ("--since yesterday", 86400 + 1200),
        ("--since 7200", 7200 + 1200),
        ("--to 2026-03-11T06:00Z", 86400),
        ("--from 3h --to 1h", 3 * 3600),
        ("--from 2026-03-12 --to 2027-01-01", 1200),
        ("--from 2026-01-01 --to 2026-02-01", 0),
    ],
)
def test_a_period(two_days, cost_report, flags, seconds):
    report = json.loads(cost_report(f"{flags} --strategy node -o json", two_days).stdout)
    assert report["total"]["microcents"] == seconds * NODE_MICROCENTS_PER_S
    assert (report["nodes"][0]["billedSeconds"], report["nodes"][0]["gapSeconds"]) == (seconds, 0)


def test_bounds_widen_to_whole_hours_and_the_report_says_so(two_days, cost_report, zone):
    zone(BERLIN)
    done = cost_report("--from 'yesterday 14:05' --to 'yesterday 15:10' --strategy cpu -o csv", two_days)
    [row] = csv.DictReader(done.stdout.splitlines())
    assert (row["from"], row["to"], row["dollars"]) == (
        "2026-03-11T13:00:00Z",
        "2026-03-11T15:00:00Z",
        "0.00720000",
    )
    assert "widened: it is from 2026-03-11 14:00 CET to 2026-03-11 16:00 CET" in done.stderr
    assert "widened" not in cost_report("--from yesterday --to today", two_days).output


def test_a_gap_is_cut_at_the_end_of_the_period(start, clock, cost_report):
    clock.wall = at("2026-03-10T00:00Z")
    start().run(10).stop()
    clock.advance(4 * 3600)
    done = cost_report("--from 00:00 --to 02:00 -o json", start().run(10))
    [node] = json.loads(done.stdout)["nodes"]
    assert (node["billedSeconds"], node["gapSeconds"]) == (10, 7190)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--from 2025-06-01 --to 2025-06-01", "give the next day to include it"),
        ("--from 2031-01-01", "is in the future"),
        ("--from 2025-02-30", "--from: '2025-02-30' is not a real time"),
        ("--since 1h --from 2h", "either --since or --from"),
        ("--since 0s", "--since: "),
        ("--to soon", "--to: 'soon' is not a time"),
    ],
)
def test_a_bad_period_is_refused(cost_report, flags, problem):
    with pytest.raises(InputError, match=problem):
        cost_report(f"{flags} --agent 127.0.0.1:1")


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("from=yesterday", "from"),
        ("from=1h&to=2h", "from"),
        ("utcOffsets=60,120", "utcOffsets"),
        ("utcOffsets=99999", "utcOffsets"),
        ("namespace=", "namespace"),
        ("selector=a%3D%22", "selector"),
        ("namespace=shop&strategy=node", "strategy"),
        ("by=day,day", "by"),
        ("by=label:a%22b", "by"),
        ("by=" + "node," * 9, "by"),
    ],
)
def test_the_route_names_a_bad_parameter(start, query, key):
    reply = create_app(routes(start().run(5).reporter)).test_client().get(f"/api/v1/cost?{query}")
    assert (reply.status_code, reply.text.split(": ")[1]) == (400, key)


def test_a_zone_travels_as_its_offsets(zone):
    zone(BERLIN)
    days = Days.local(at("2026-01-01"), at("2026-12-31"))
    assert str(days) == "60,2026-03-29T01:00:00Z,120,2026-10-25T01:00:00Z,60"
    assert Days.parse(str(days)) == days


def first_release(environ, start_response):
    """An agent that ignores the parameters that it doesn't know."""
    row = {"name": "shop", "microcents": 7, "monthlyDollars": 1}
    report = {"strategy": "UsagePricingStrategy", "by": "namespace", "estimated": False, "total": row}
    if "by=namespace&" not in environ["QUERY_STRING"]:
        start_response("400 Bad Request", [])
        return [b"Bad Request: by: 'day' is not one of: namespace, workload, pod, node"]
    start_response("200 OK", [])
    nodes = [{"node": "old", "billedSeconds": 60, "gapSeconds": 0}]
    return [json.dumps(report | {"rows": [row], "nodes": nodes}).encode()]


def test_an_old_agent_adds_up_with_a_new_one_and_its_quantities_are_unknown(two_days, cost_report):
    done = cost_report("--since 1h -o json", two_days, first_release)
    rows = {row["name"]: row for row in json.loads(done.stdout)["rows"]}
    assert rows["shop"]["microcents"] == 4800 * 100 + 7
    assert "breakdown" not in rows["shop"] and "breakdown" in rows["(idle)"]


@pytest.mark.parametrize("flags", ["--since yesterday", "--to 1h", "-n shop", "-l '!a'", "--by day"])
def test_an_old_agent_s_answer_to_another_question_is_refused(two_days, cost_report, flags):
    with pytest.raises(NodeAgentError, match="the agent is too old"):
        cost_report(flags, first_release)
    done = cost_report(f"{flags} -o json", two_days, first_release)
    assert done.exit_code == 1 and "too old" in json.loads(done.stdout)["unanswered"][0]["error"]
