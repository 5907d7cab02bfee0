import logging

import pytest

from nodeagent.model.runtime import ContainerState, RuntimeContainer, RuntimeSandbox, RuntimeView
from tests.support.scene import MIB


def leak(scene, pod, seconds, mib_per_s=1):
    def grow():
        pod.rss_bytes += 5 * mib_per_s * MIB

    scene.run(seconds, grow)


def give_processes(scene, pod, **pages_by_name):
    pids = range(100, 100 + len(pages_by_name))
    scene.tree.set_cgroup(pod.path, pids=pids)
    for pid, (name, pages) in zip(pids, pages_by_name.items(), strict=True):
        scene.tree.write(f"/proc/{pid}/comm", f"{name}\n")
        scene.tree.write(f"/proc/{pid}/statm", f"9999 {pages} 1 1 0 1 0\n")


def test_a_kill_that_every_source_tells_of_is_one_event_and_no_restart(scene, caplog):
    caplog.set_level(logging.INFO, "nodeagent")
    api = scene.add_pod("api")
    scene.start().run(120)
    leak(scene, api, 480)
    api.log_kill()
    api.pod_kills = 1
    api.restart("OOMKilled", 137)
    line = "OOMKilled api app: 512Mi limit; grew 1.0 MiB/s for 8m; killed python (pid 4711)"
    assert scene.run().lines() == [line]
    assert scene.events()[0]["evidence"] == {
        "usedBytes": 490 * MIB,
        "limitBytes": 512 * MIB,
        "growthBytesPerSecond": MIB,
        "growthSeconds": 480,
        "process": "python",
        "pid": 4711,
        "processSource": "kernel_log",
    }
    assert (scene.counted("OOMKilled"), scene.counted("Restarted")) == (1, 0)
    (record,) = [record for record in caplog.records if "OOMKilled shop/api app: 512Mi" in record.message]
    assert record.levelno == logging.INFO

    assert scene.restart().run().lines() == [line]
    assert scene.counted("OOMKilled") == 0
    scene.delete(api)
    assert scene.restart().run().lines(namespace="shop", pod="api") == [line]


def test_each_kill_of_a_child_is_an_event_and_a_much_later_exit_is_a_restart(scene):
    api = scene.add_pod("api")
    scene.start()
    for api.kills in (1, 2):
        scene.run(60)
    scene.restart().run(60)
    api.restart("OOMKilled", 0)  # containerd gives this reason after any kill in the container
    assert [line.partition(";")[0] for line in scene.run().lines()] == [
        "OOMKilled api app: 512Mi limit",
        "OOMKilled api app: 512Mi limit",
        "Restarted api app: exit code 0 (OOMKilled) after 3m",
    ]


@pytest.mark.parametrize("is_the_victim", [True, False])
def test_without_the_kernels_log_the_largest_process_is_named_if_it_has_gone(scene, is_the_victim):
    api = scene.add_pod("api", limit_mib=100)
    give_processes(scene, api, sh=10, worker=9000)
    scene.start()
    leak(scene, api, 85)
    if is_the_victim:
        scene.tree.path("/proc/101/statm").unlink()
    api.kills, api.rss_bytes = 1, MIB
    named = "; largest process worker (pid 101)" * is_the_victim
    assert scene.run().lines() == [f"OOMKilled api app: 100Mi limit; grew 1.0 MiB/s for 85s{named}"]


def test_a_spike_is_not_called_growth_nor_blamed_on_a_process_that_was_seen_long_ago(scene):
    api = scene.add_pod("api", limit_mib=32)
    give_processes(scene, api, server=2500)
    scene.start().run(60)
    api.restart("OOMKilled", 137)
    assert scene.run().lines() == ["OOMKilled api app: 32Mi limit; was at 10 MiB 1s before"]


def test_a_kill_that_the_runtime_calls_an_error_is_known_by_the_pods_counter(scene):
    api = scene.add_pod("api")
    scene.start().run()
    api.pod_kills = 1
    api.restart("Error", 137)
    assert [event["type"] + event["container"] for event in scene.run(40).events()] == ["OOMKilledapp"]
    assert len(scene.restart().run().events()) == 1


@pytest.mark.parametrize("logged", [0, 2])
def test_a_container_that_is_killed_whole_is_killed_once(scene, logged):
    api = scene.add_pod("api")
    api.kills_as_group = True
    scene.start().run()
    for _ in range(logged):
        api.log_kill()
    api.pod_kills = 2
    api.restart("OOMKilled", 137)
    assert [(event["type"], event["count"]) for event in scene.run(40).events()] == [("OOMKilled", 1)]
    assert len(scene.restart().run().events()) == 1


def test_a_kill_in_a_container_that_no_source_saw_is_the_pods(scene):
    job = scene.add_pod("job")
    scene.start().run()
    job.pod_kills = 1
    assert scene.run(40).lines() == [
        "OOMKilled job: the pod's cgroup counted a kill, in a container that ended before it was seen"
    ]


def test_a_kill_whose_status_comes_after_an_outage_is_not_told_again(scene):
    api = scene.add_pod("api")
    scene.start().run()
    api.pod_kills = 1
    statuses = api.restart("OOMKilled", 137, tells_api=False)
    scene.run(120)
    api.tell_api(containerStatuses=statuses)
    assert [event["type"] for event in scene.run().events()] == ["OOMKilled"]


def test_a_kill_for_the_whole_node_says_so(scene):
    api = scene.add_pod("api")
    scene.start()
    api.log_kill(task=r"a,pid=1\x1b[2J", cause="global_oom")
    (event,) = scene.run().events()
    assert event["message"].startswith("the node ran out of memory; ")
    assert event["message"].endswith("killed a,pid=1 [2J (pid 4711)")


def test_a_restart_gives_the_exit_code_and_points_at_probes(scene):
    web = scene.add_pod("web")
    web.spec["containers"][0]["livenessProbe"] = {}
    scene.start().run(30)
    web.restart("Error", 137)
    assert scene.run().lines() == [
        "Restarted web app: exit code 137 (SIGKILL) after 30s; restart 1; check its probes"
    ]


def test_a_container_that_ends_with_its_pod_has_not_restarted(scene):
    job = scene.add_pod("job")
    scene.start()
    ended = {"terminated": {"reason": "Error", "exitCode": 1, "containerID": f"containerd://{job.id}"}}
    lost = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}}
    job.is_running = False
    job.tell_api(phase="Failed", containerStatuses=[{"name": "app", "state": ended, "lastState": lost}])
    assert scene.run().events() == []


def test_what_happened_while_the_agent_was_down_is_caught_up_once(scene, clock):
    api, web, pool = map(scene.add_pod, ("api", "web", "pool"))
    scene.start().run().stop()
    clock.advance(100)
    api.restart("OOMKilled", 137)
    clock.advance(10)
    web.restart()
    pool.kills = 1
    clock.advance(190)
    expected = [
        "Gap: no samples for 5m; the agent was not running",
        "OOMKilled api app: 512Mi limit; was at 10 MiB 100s before",
        "Restarted web app: exit code 1 (Error) after 2m; restart 1",
        "OOMKilled pool app: 512Mi limit; at some time while the agent was down",
    ]
    assert scene.start().run().lines() == expected
    assert scene.restart().run().lines() == expected


def test_a_first_start_takes_the_last_day_from_the_statuses(scene, clock):
    old, recent, pool = map(scene.add_pod, ("old", "recent", "pool"))
    old.restart()
    pool.kills = 3  # at unknown times
    clock.advance(2 * 86400)
    recent.restart()
    clock.advance(600)
    assert [event["pod"] for event in scene.start().run().restart().run().events(since="9d")] == ["recent"]


def test_without_an_api_server_the_runtime_or_a_new_cgroup_shows_a_restart(scene, clock):
    scene.has_api = False
    api, web = map(scene.add_pod, ("api", "web"))
    scene.start().run()
    now_ns = int(clock.wall_s() * 1e9)
    ended = RuntimeContainer(api.id, "s", "app", "", ContainerState.EXITED, 0, 1, now_ns, "OOMKilled")
    sandboxes = {"s": RuntimeSandbox("s", api.uid, "api", "shop", True, 0)}
    scene.runtime = RuntimeView(sandboxes=sandboxes, containers={api.id: ended})
    api.restart()
    web.restart()
    assert scene.run().lines() == [
        "OOMKilled api app: 512Mi limit; was at 10 MiB 1s before",
        "Restarted web app: exited after 20s",
    ]
    assert any("without the API server" in warning for warning in scene.report()["warnings"])


def test_a_crash_loop_is_folded_and_every_restart_is_counted(scene):
    web, api = map(scene.add_pod, ("web", "api"))
    scene.start()
    for _ in range(40):
        web.restart()
        scene.run(60)
    api.restart()
    events = scene.run().events()
    assert [(event["pod"], event["count"]) for event in events] == [
        *[("web", 1)] * 5,
        ("web", 26),
        ("api", 1),
    ]
    assert events[5]["message"].endswith("restart 31; the last of 26 in 25m")
    assert scene.counted("Restarted") == 41
    scene.restart()
    web.restart()  # the agent's own restart brings no new burst
    assert [event["count"] for event in scene.run().events(pod="web", namespace="shop")] == [1] * 5 + [26, 9]


def test_folded_kills_are_not_found_again_in_the_kernels_log(scene):
    api = scene.add_pod("api")
    scene.start()
    for _ in range(20):
        api.log_kill()
        api.restart("OOMKilled", 137)
        scene.run(10)
    events = scene.restart().run(90).restart().run().events()
    assert [(event["type"], event["count"]) for event in events] == [("OOMKilled", 1)] * 5 + [
        ("OOMKilled", 15)
    ]


def test_without_a_recording_new_events_are_still_logged_and_counted(scene, clock, caplog):
    caplog.set_level(logging.INFO, "nodeagent")
    api = scene.add_pod("api")
    api.restart()
    clock.advance(60)
    scene.start(record_max_size=0).run()
    api.restart("OOMKilled", 137)
    scene.run()
    assert (scene.counted("OOMKilled"), scene.counted("Restarted")) == (1, 0)
    assert "OOMKilled shop/api app: 512Mi limit\n" in caplog.text
    reply = scene.client.get("/api/v1/events")
    assert (reply.status_code, "--record-max-size is 0" in reply.text) == (404, True)


def test_a_clock_that_is_set_back_hides_nothing_new(scene, clock):
    web, export = map(scene.add_pod, ("web", "export"))
    scene.start().run().restart().run()
    clock.step_wall(-7 * 86400)
    scene.run()
    web.restart()
    export.evict("The node was low on resource: pids. ")
    assert {event["type"] for event in scene.run().events()} == {"Restarted", "Evicted"}
