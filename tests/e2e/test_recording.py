"""The recording on a real node. tests/e2e/test_events.py replays pods that were killed and deleted."""

import json
import math
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodeagent.features.history.reader import open_recording
from nodeagent.model.times import parse_time_s
from tests.e2e import lab
from tests.support.replay import differences
from tests.support.waiting import wait_for

ROUTES = ("/api/v1/pods", "/api/v1/disk")


def view(*arguments):
    return lab.on_node("node-v1", *lab.nodeagent_command("node-v1"), *arguments)


@pytest.mark.parametrize(
    ("node", "moments"),
    [
        ("node-v1", 10),
        pytest.param("node-v1", 100, marks=pytest.mark.slow),
        pytest.param("node-v2", 100, marks=pytest.mark.vm),
    ],
)
def test_a_restarted_agent_replays_what_was_served(node, start_agent, moments, tmp_path):
    state = ["--state-dir", tmp_path / "state", "--interval", "1s" if node == "node-v1" else "2s"]
    agent, served = start_agent(*state, node=node), {route: {} for route in ROUTES}
    # A late sample can share its second with the next, and then that time names only the later one.
    shared = set()
    while min(len(bodies.keys() - shared) for bodies in served.values()) <= moments:
        for route, bodies in served.items():
            body = agent.get_json(route)
            if bodies.setdefault(body["time"], body) != body:
                shared.add(body["time"])
        time.sleep(0.7)
    agent.stop()
    agent = start_agent(*state, node=node)
    for route, bodies in served.items():
        for at in sorted(bodies.keys() - shared)[:moments]:
            assert not (found := differences(bodies[at], agent.get_json(f"{route}?at={at}"))), "\n".join(
                found
            )
    pod = served["/api/v1/pods"][min(served["/api/v1/pods"])]["pods"][0]
    history = view("history", f"{pod['namespace']}/{pod['name']}", "--agent", agent.url, "-o", "json")
    assert json.loads(history)["points"][0]["workingSetBytes"] > 0


@pytest.mark.slow
def test_twenty_kills_each_lose_at_most_the_last_minute(tmp_path):
    def kill_five_times(number):
        state, chance, lost_s = tmp_path / f"state-{number}", random.Random(), []
        served_s = []  # of each run
        for _ in range(5):
            agent = lab.Agent(
                "node-v1", ["--state-dir", state, "--interval", "2s"], tmp_path / f"{number}.log"
            )
            agent.wait_until_ready()
            served_s.append([])
            until_s = time.time() + chance.uniform(1, 90)
            while time.time() < until_s:
                served_s[-1].append(parse_time_s(agent.get_json("/api/v1/pods")["time"]))
                time.sleep(min(2, max(0, until_s - time.time())))
            agent.stop(signal.SIGKILL)
        kept_s = {int(snapshot.time_s) for snapshot in open_recording(state).snapshots(0, math.inf, "none")}
        for times_s in served_s:
            lost = [time_s for time_s in times_s if time_s not in kept_s]
            assert lost == times_s[len(times_s) - len(lost) :]
            lost_s.append(times_s[-1] - lost[0] if lost else 0)
        return lost_s

    with ThreadPoolExecutor(4) as pool:
        lost_s = [each for found in pool.map(kill_five_times, range(4)) for each in found]
    print("seconds lost:", lost_s)
    assert len(lost_s) == 20 and max(lost_s) <= 60


@pytest.mark.slow
def test_a_full_disk_loses_nothing_and_check_says_so(start_agent, tmp_path, request):
    def recording():
        return next(
            each for each in agent.get_json("/api/v1/health")["sources"] if each["name"] == "recording"
        )

    state = tmp_path / "state"
    state.mkdir()
    lab.on_node("node-v1", "mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", state)
    request.addfinalizer(lambda: lab.on_node("node-v1", "umount", "--lazy", state))
    agent = start_agent("--state-dir", state, "--interval", "2s")
    lab.on_node("node-v1", "dd", "if=/dev/zero", f"of={state}/filler", "bs=4k", check=False)
    served = agent.get_json("/api/v1/pods")
    wait_for(lambda: recording()["state"] == "failing", 120, "the source to fail", 2)
    assert "0 MiB free" in recording()["detail"] and "kept in memory" in recording()["remedy"]
    assert differences(served, agent.get_json(f"/api/v1/pods?at={served['time']}")) == []
    lab.on_node("node-v1", "rm", f"{state}/filler")
    wait_for(lambda: recording()["state"] == "ok", 120, "the source to recover", 2)
    agent.stop(signal.SIGKILL)
    replayed = json.loads(
        view("top", "--state-dir", state, "--at", served["time"], "--sort", "name", "-o", "json")
    )
    served["pods"].sort(key=lambda pod: f"{pod['namespace']}/{pod['name']}")
    assert differences(served, replayed) == []
