import logging
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodeagent.features.startup.metrics import MAX_WORKLOADS
from nodeagent.features.startup.monitor import StartupMonitor
from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.runtime import RuntimeView
from nodeagent.sources.kube.events import BURST, LISTS_PER_S, PodEvents
from tests.support.starting import T0, PodStory, container, present, pulled, pulling, running, runtime_view
from tests.support.waiting import wait_for

WEB = PodStory()
CACHED = runtime_view(images=["docker.io/library/web:1"])
SLI, TOTAL = "nodeagent_pod_start_sli_duration_seconds", "nodeagent_pod_start_total_duration_seconds"
READY = "nodeagent_pod_ready_duration_seconds"
FIRST_NETWORK = "nodeagent_first_network_pod_start_sli_duration_seconds"


class Rig:
    """A monitor with a fake API server for events. Its thread doesn't run: `pass_time` steps it."""

    def __init__(self, api_server, clock, health, list_events=True):
        self.clock, self.requests = clock, api_server.requests
        self.status, self.events = 200, []
        self.runtime, self.cluster = RuntimeView(), ClusterView()
        api_server.routes["GET", "/api/v1/namespaces/shop/events"] = lambda request: (
            self.status,
            {"items": self.events, "message": "no"},
        )
        events = PodEvents(api_server.client(), clock, health.source("api_events")) if list_events else None
        self.monitor = StartupMonitor(
            "classic", events, lambda: self.cluster, lambda: self.runtime, clock, health
        )

    def start(self, *stories, after_s=5):
        for story in stories:
            self.monitor.pod_changed(story.bound())
        self.clock.advance(after_s)
        for story in stories:
            self.monitor.pod_changed(story.ready(self.clock.wall - T0))
        self.monitor.step()

    def pass_time(self, seconds):
        for _ in range(round(seconds * 2)):
            self.clock.advance(0.5)
            self.monitor.step()

    def figures(self):
        return [(pod.total_s, pod.sli_s) for pod in self.monitor.report().pods]

    def samples(self, name=None):
        families = text_string_to_metric_families(self.monitor.metrics.text())
        return [sample for family in families for sample in family.samples if name in (None, sample.name)]

    def value(self, name):
        return sum(sample.value for sample in self.samples(name))


@pytest.fixture
def rig(api_server, clock, health):
    return Rig(api_server, clock, health)


def test_a_pod_that_pulled_costs_one_list_and_is_reported_once(rig, caplog):
    caplog.set_level(logging.INFO, "nodeagent.features.startup")
    rig.events = [pulling(1), pulled(4)]
    rig.start(WEB)
    assert (rig.requests, rig.samples(FIRST_NETWORK)) == ([], [])
    rig.pass_time(2)
    rig.monitor.pods_listed([WEB.ready(5)])
    rig.pass_time(30)
    assert [request.params for request in rig.requests] == [{"fieldSelector": "involvedObject.uid=web"}]
    assert rig.figures() == [(5, 2)]
    assert [rig.value(name + "_sum") for name in (SLI, TOTAL, READY)] == [2, 5, 5]
    assert rig.value("nodeagent_pod_start_phase_duration_seconds_sum") == 5
    assert rig.value(FIRST_NETWORK) == 2
    # The threads of earlier tests may still log that their servers are gone.
    assert [record.message for record in caplog.records if record.thread == threading.get_ident()] == [
        "Observed pod startup duration pod=shop/web uid=web outcome=measured podStartSLOduration=2.0"
        " podStartE2EDuration=5.0 podCreationTimestamp=2025-06-15T15:06:40Z"
        " firstStartedPulling=2025-06-15T15:06:41.000000Z lastFinishedPulling=2025-06-15T15:06:44.000000Z"
        " observedRunningTime=2025-06-15T15:06:45.000000Z"
    ]


def test_a_pod_that_starts_during_the_last_lookup_is_not_left_until_the_idle_tick(rig, api_server):
    late = PodStory("late", containers=[container(policy="Never")])

    def list_events(request):
        rig.monitor.pod_changed(late.bound())
        rig.monitor.pod_changed(late.ready(7))
        return 200, {"items": [pulling(1), pulled(4)]}

    api_server.routes["GET", "/api/v1/namespaces/shop/events"] = list_events
    rig.start(WEB)
    rig.clock.advance(2)
    rig.monitor.start()
    try:
        wait_for(lambda: len(rig.figures()) == 2)
    finally:
        rig.monitor.stop()
    assert rig.figures() == [(7, 7), (5, 2)]


def test_the_buckets_are_the_kubelets(rig):
    bounds = " ".join(f"{float(sample.labels['le']):g}" for sample in rig.samples(SLI + "_bucket"))
    assert (
        bounds == "0.5 1 2 3 4 5 6 8 10 20 30 45 60 120 180 240 300 360 480 600 900 1200 1800 2700 3600 inf"
    )


def test_a_cached_image_costs_no_request(rig):
    rig.runtime = CACHED
    rig.start(WEB)
    rig.pass_time(30)
    assert (rig.figures(), rig.requests) == ([(5, 5)], [])


def test_a_new_tag_of_an_old_image_is_not_taken_as_cached(rig):
    rig.events, rig.runtime = [pulling(1), pulled(2)], runtime_view()
    rig.monitor.pod_changed(WEB.bound())
    rig.runtime = CACHED
    rig.start(WEB)
    rig.pass_time(30)
    assert rig.figures() == [(5, 4)]


def test_a_late_event_is_waited_for(rig):
    rig.events = [pulling(1)]
    rig.start(WEB)
    rig.pass_time(2)
    assert (len(rig.requests), rig.figures()) == (1, [])
    rig.events.append(pulled(4))
    rig.pass_time(4)
    assert (len(rig.requests), rig.figures()) == (2, [(5, 2)])


@pytest.mark.parametrize(
    ("events", "sli_s"),
    [
        pytest.param([], None, id="no events"),
        pytest.param([present(1)], None, id="none for one container"),
        pytest.param(
            [pulling(1), pulled(2), pulling(3, path="spec.containers{b}")], 4, id="an end is never seen"
        ),
    ],
)
def test_the_wait_ends_after_three_lists(rig, events, sli_s):
    rig.events = events
    rig.start(PodStory(containers=[container(), container("b", "web:2")]))
    rig.pass_time(15)
    assert (len(rig.requests), rig.figures()) == (3, [(5, sli_s)])
    assert (rig.value(TOTAL + "_count"), rig.value(SLI + "_count")) == (1, sli_s is not None)


def test_with_events_off_only_cached_pods_have_an_sli(api_server, clock, health):
    rig = Rig(api_server, clock, health, list_events=False)
    rig.runtime = CACHED
    rig.start(WEB, PodStory("new", containers=[container(image="web:2")]))
    rig.pass_time(15)
    assert (rig.figures(), rig.requests) == ([(5, 5), (5, None)], [])


def test_without_permission_it_asks_once_says_so_and_tries_again_later(rig):
    rig.status = 403
    rig.start(*(PodStory(f"pod-{number}") for number in range(5)))
    rig.pass_time(3)
    assert (rig.figures(), len(rig.requests)) == ([(5, None)] * 5, 1)
    assert rig.monitor.report().warnings == [
        "api_events: the API server answered 403: no; "
        "let the agent list events, or set --startup-events false"
    ]
    rig.status, rig.events = 200, [present(1)]
    rig.pass_time(60)
    rig.start(PodStory(created_s=68))
    rig.pass_time(2)
    assert (rig.figures()[0], rig.monitor.report().warnings) == ((5, 5), [])


@pytest.mark.parametrize(("outage_s", "sli_s"), [(20, 2), (90, None)])
def test_an_outage_is_waited_out_for_a_minute(rig, outage_s, sli_s):
    rig.status, rig.events = 503, [pulling(1), pulled(4)]
    rig.start(WEB)
    rig.pass_time(outage_s)
    rig.status = 200
    rig.pass_time(20)
    assert rig.figures() == [(5, sli_s)]
    assert len(rig.requests) <= 11


def test_the_runtimes_times_are_waited_for(rig):
    rig.runtime = CACHED
    rig.start(WEB)
    rig.pass_time(3)
    assert rig.figures() == []
    rig.runtime = runtime_view(8, app=(4.25, 4.5))
    rig.pass_time(0.5)
    assert rig.monitor.report().pods[0].phases_s == {"sandbox": 4.25, "container_start": 0.75}


def test_ready_is_reported_when_it_comes(rig):
    rig.events = [present(1)]
    rig.monitor.pod_changed(WEB.bound())
    rig.monitor.pod_changed(WEB.accepted(running(0)))
    rig.pass_time(30)
    assert (rig.value(TOTAL + "_count"), rig.value(READY + "_count")) == (1, 0)
    rig.monitor.pod_changed(WEB.ready(0))
    rig.pass_time(1)
    assert rig.value(READY + "_sum") == 30
    assert rig.monitor.report().pods[0].phases_s == {"readiness": 30}


def test_a_skewed_pod_is_counted_and_in_no_histogram(rig):
    rig.start(PodStory(created_s=18), after_s=12)
    counted = [sample.labels for sample in rig.samples("nodeagent_pod_starts_total") if sample.value]
    assert (counted, rig.requests) == ([{"outcome": "skewed"}], [])
    assert not any(sample.value for sample in rig.samples() if sample.name.endswith("_count"))


def test_an_outage_makes_no_pod_stuck(rig, health):
    rig.cluster = ClusterView(True, {"web": WEB.accepted()})
    rig.clock.advance(10)
    health.source("api").ok()
    health.source("api").failing("refused")
    rig.clock.advance(600)
    report = rig.monitor.report()
    assert ([pod.age_s for pod in report.starting], report.stuck) == ([10], [])
    assert report.warnings == ["api: refused"]
    health.source("api").ok()
    assert [pod.age_s for pod in rig.monitor.report().stuck] == [610]


def test_an_odd_pod_stops_nothing(rig):
    odd = ApiPod.from_manifest({"metadata": {"uid": "odd"}, "spec": {"containers": 7}})
    rig.runtime = CACHED
    rig.monitor.pods_listed([odd, WEB.bound()])
    assert len(rig.monitor.tracker) == 1


def test_churn_keeps_requests_state_and_series_bounded(rig):
    def job(number):
        return PodStory(
            f"p{number}",
            metadata={"ownerReferences": [{"kind": "Job", "name": f"j{number}", "controller": True}]},
        )

    rig.events = [present(1)]
    stories = [job(number) for number in range(300)]
    rig.start(*stories)
    rig.cluster = ClusterView(True, {"p0": stories[0].ready(5)})
    for story in stories:
        rig.monitor.pod_deleted(story.ready(5))
    rig.pass_time(61)
    assert 100 < len(rig.requests) <= BURST + 60 * LISTS_PER_S
    assert (rig.value(TOTAL + "_count"), rig.value(READY + "_count"), len(rig.monitor.tracker)) == (
        300,
        300,
        0,
    )
    workloads = {sample.labels["workload"] for sample in rig.samples(READY + "_count")}
    assert len(workloads) == MAX_WORKLOADS + 1
    rig.pass_time(331)
    assert {sample.labels["workload"] for sample in rig.samples(READY + "_count")} == workloads & {"j0"}
