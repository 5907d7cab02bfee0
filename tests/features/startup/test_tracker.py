import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeagent.features.startup.model import Usage
from nodeagent.features.startup.tracker import KEPT_PODS, StartupTracker
from nodeagent.model.cgroup import Activity, CgroupSample, Memory, Throttling
from nodeagent.model.snapshot import Container, Pod
from tests.support.clock import FakeClock
from tests.support.starting import T0, PodStory, container, ended, running, runtime_view, stamp, waiting

WEB = PodStory()


class Watch:
    """Shows a tracker pods at given times."""

    def __init__(self, rule="classic"):
        self.clock = FakeClock()
        self.tracker = StartupTracker(self.clock, rule)
        self.now_s = 0

    def see(self, at_s, pod, listed=False):
        self.clock.advance(at_s - self.now_s)
        self.now_s = at_s
        self.tracker.observed_pod_on_watch(pod, listed=listed)

    def record(self, starts=(), finishes=(), uid="web", known=True):
        for at_s in starts:
            self.tracker.record_image_started_pulling(uid, T0 + at_s)
        for at_s in finishes:
            self.tracker.record_image_finished_pulling(uid, T0 + at_s)
        return self.tracker.record(uid, pulls_known=known)

    def start(self, story=WEB, running_s=10, **pulls):
        self.see(max(self.now_s, story.created_s), story.bound())
        self.see(running_s, story.ready(running_s))
        return self.record(uid=story.metadata["uid"], **pulls)


@pytest.fixture
def watch():
    return Watch()


@pytest.mark.parametrize(
    ("starts", "finishes", "classic_s", "current_s"),
    [
        pytest.param([], [], 10, 10, id="no pull"),
        pytest.param([1], [4], 7, 7, id="one pull"),
        pytest.param([1, 6], [3, 8], 3, 6, id="a gap between two pulls"),
        pytest.param([1, 2], [5, 4], 6, 6, id="overlapping pulls"),
        pytest.param([1, 1], [4, 4], 7, 7, id="replayed"),
        pytest.param([1], [], 10, 10, id="a pull whose end is never seen"),
        pytest.param([1, 6], [3], 8, 8, id="one finished and one not"),
        pytest.param([], [3], 10, 10, id="an end without a start"),
        pytest.param([1, 12], [3, 14], 8, 8, id="a pull for a later restart"),
        pytest.param([-5], [30], 0, 0, id="never negative"),
    ],
)
def test_pulls_are_subtracted(starts, finishes, classic_s, current_s):
    for rule, sli_s in (("classic", classic_s), ("current", current_s)):
        pod = Watch(rule).start(starts=starts, finishes=finishes)
        assert (pod.outcome, pod.total_s, pod.sli_s) == ("measured", 10, sli_s)


def test_unknown_pulls_give_a_total_and_no_sli(watch):
    pod = watch.start(starts=[1], finishes=[2], known=False)
    assert (pod.outcome, pod.total_s, pod.sli_s, pod.first_pull_started_s) == (
        "pulls_unknown",
        10,
        None,
        None,
    )


@pytest.mark.parametrize(
    "first_seen",
    [
        pytest.param(WEB.accepted(waiting("ContainerCreating")), id="already accepted"),
        pytest.param(
            PodStory(metadata={"annotations": {"kubernetes.io/config.mirror": "h"}}).bound(), id="static"
        ),
    ],
)
def test_some_pods_are_never_timed(watch, first_seen):
    watch.see(1, first_seen)
    watch.see(2, WEB.bound())
    watch.see(5, WEB.ready(5))
    assert watch.record() is None
    assert len(watch.tracker) == 0


@pytest.mark.parametrize(
    "statuses",
    [
        pytest.param([], id="no containerStatuses yet"),
        pytest.param([running(1)], id="one status is missing"),
        pytest.param([running(1), waiting("ContainerCreating", "b")], id="one waits"),
        pytest.param([running(1), ended(1, 2, "b")], id="not at once"),
        pytest.param(
            [running(1), {"name": "b", "state": {"running": {"startedAt": None}}}], id="no start time"
        ),
    ],
)
def test_not_started_until_every_container_runs(watch, statuses):
    story = PodStory(containers=[container(), container("b")])
    watch.see(0, story.bound())
    watch.see(1, story.bound())
    watch.see(2, story.accepted(*statuses))
    assert watch.tracker.unrecorded() == []
    assert watch.record() is None
    watch.see(3, story.ready(3))
    assert watch.record().total_s == 3


@pytest.mark.parametrize("how", ["Succeeded", "Failed", "deleted", "absent from a list"])
def test_a_pod_that_ends_is_forgotten_for_good(watch, how):
    watch.see(0, WEB.bound())
    if how == "deleted":
        watch.tracker.delete_pod_startup_state("web")
    elif how == "absent from a list":
        watch.tracker.retain(set())
    else:
        watch.see(1, WEB.accepted(phase=how))
    assert len(watch.tracker) == 0
    assert watch.start() is None


def test_a_pod_deleted_just_after_it_ran_is_still_recorded(watch):
    watch.see(0, WEB.bound())
    watch.see(2, WEB.ready(2))
    watch.tracker.delete_pod_startup_state("web")
    assert watch.record().total_s == 2
    assert [pod.ready_s for pod in watch.tracker.take_newly_ready()] == [2]
    assert len(watch.tracker) == 0


def test_replays_and_restarts_record_nothing_twice(watch):
    first = watch.start()
    assert watch.tracker.take_newly_ready() == [first]
    watch.see(20, WEB.accepted(waiting("CrashLoopBackOff")))
    assert watch.start(running_s=30, starts=[1], finishes=[2]) is None
    watch.tracker.delete_pod_startup_state("web")
    assert watch.start(running_s=40) is None
    assert watch.tracker.take_newly_ready() == []
    assert watch.tracker.started_pods() == [first]


def test_of_many_threads_one_records_the_pod(watch):
    watch.see(0, WEB.bound())
    watch.see(1, WEB.ready(1))
    results = []
    threads = [threading.Thread(target=lambda: results.append(watch.record())) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(list(filter(None, results))) == 1


def test_an_outage_of_the_watch_is_no_part_of_the_start(watch):
    watch.see(0, WEB.bound())
    watch.see(300, WEB.accepted(running(3), ready_s=7), listed=True)
    watch.tracker.observed_runtime(runtime_view(app=(3.1, 3.25)))
    pod = watch.record()
    assert (pod.total_s, pod.ready_s, pod.estimated) == (3.25, 7, True)


def test_a_pod_that_the_runtime_listed_before_the_watch_told_of_it_gets_its_times(watch):
    runtime = runtime_view(app=(3.1, 3.25))
    watch.tracker.observed_runtime(runtime)
    watch.see(0, WEB.bound())
    watch.see(300, WEB.accepted(running(3), ready_s=7), listed=True)
    watch.tracker.observed_runtime(runtime)
    assert watch.record().total_s == 3.25


def test_a_pod_that_restarted_during_an_outage_has_no_figures(watch):
    watch.see(0, WEB.bound())
    watch.see(300, WEB.accepted(running(250, restartCount=4)), listed=True)
    pod = watch.record()
    assert (pod.outcome, pod.total_s, pod.in_histograms) == ("missed", None, False)


@pytest.mark.parametrize("created_s", [18, 12.9, -3600])
def test_clocks_that_disagree_give_no_figures(watch, created_s):
    story = PodStory(created_s=created_s)
    watch.see(10, story.bound())
    watch.see(12, story.ready(12))
    pod = watch.record()
    assert (pod.outcome, pod.total_s, pod.sli_s, pod.in_histograms) == ("skewed", None, None, False)


def test_a_long_wait_for_a_node_is_not_skew(watch):
    story = PodStory(created_s=-3600)
    watch.see(0.5, story.bound(conditions=[{"type": "PodScheduled", "lastTransitionTime": stamp(0)}]))
    watch.see(2, story.ready(2))
    pod = watch.record()
    assert (pod.total_s, pod.phases_s["scheduling"]) == (3602, 3600.5)


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_clock_spoils_only_a_start_that_it_falls_in(watch, step_s):
    other = PodStory("other")
    watch.see(0, WEB.bound())
    watch.see(0, other.bound())
    watch.see(2, WEB.accepted(running(2)))
    watch.clock.step_wall(step_s)
    watch.see(5, WEB.ready(2))
    watch.see(5, other.ready(5))
    pod = watch.record()
    assert (pod.total_s, pod.ready_s) == (2, 5)
    assert watch.record(uid="other").outcome == "skewed"


def test_the_first_pod_with_a_network_is_the_first_to_run(watch):
    stories = [PodStory("host", hostNetwork=True), PodStory("first"), PodStory("second")]
    for story in stories:
        watch.see(0, story.bound())
        watch.see(0, story.ready(0))
    marks = {uid: watch.record(uid=uid).first_with_network for uid in ("second", "first", "host")}
    assert marks == {"host": False, "first": True, "second": False}


@pytest.mark.parametrize(
    ("volume", "outcome"),
    [("projected", "measured"), ("emptyDir", "measured"), ("hostPath", "stateful"), ("csi", "stateful")],
)
def test_the_current_rule_gives_stateful_pods_only_a_total(volume, outcome):
    story = PodStory(volumes=[{"name": "data", volume: {}}])
    pod = Watch("current").start(story)
    assert (pod.outcome, pod.total_s, pod.in_histograms) == (outcome, 10, True)
    assert (pod.sli_s is None) == (outcome == "stateful")
    assert Watch().start(story).sli_s == 10


@pytest.mark.parametrize(("rule", "counted"), [("classic", True), ("current", False)])
def test_the_current_rule_leaves_out_unschedulable_pods(rule, counted):
    watch = Watch(rule)
    watch.see(0, WEB.bound(conditions=[{"type": "PodScheduled", "status": "False"}]))
    assert watch.start().in_histograms == counted


def start_with_init(watch, known=True):
    story = PodStory(initContainers=[container("setup"), container("proxy", restartPolicy="Always")])
    watch.see(0.25, story.bound())
    init = [ended(3, 5, "setup"), running(6, "proxy")]
    watch.see(10, story.accepted(running(9), init=init))
    watch.tracker.observed_runtime(runtime_view(setup=(3.1, 3.25, 5.75), proxy=(6, 6.1), app=(8.5, 9)))
    watch.see(14, story.ready(9, init=init))
    return watch.record([1, 7], [3, 8], known=known)


def test_the_current_rule_subtracts_init_containers_but_not_sidecars():
    assert start_with_init(Watch("current")).sli_s == pytest.approx(10 - 3 - 2.5)
    assert start_with_init(Watch()).sli_s == 3


def test_each_init_container_is_timed_by_name():
    setup, proxy = start_with_init(Watch()).init_containers
    assert (setup.name, setup.duration_s, setup.is_sidecar) == ("setup", 2.5, False)
    assert (proxy.name, proxy.duration_s, proxy.is_sidecar) == ("proxy", None, True)
    assert 3 <= setup.offset_s < proxy.offset_s


def test_every_attempt_of_an_init_container_is_subtracted():
    watch, story = Watch("current"), PodStory(initContainers=[container("setup")])
    watch.see(0, story.bound())
    watch.see(3, story.accepted(init=[ended(1, 3, "setup", 1, containerID="containerd://first")]))
    watch.see(20, story.ready(20, init=[ended(15, 18, "setup")]))
    assert watch.record().sli_s == 15


def test_phases_follow_each_other(watch):
    assert [(s.phase, s.offset_s, s.duration_s) for s in start_with_init(watch).segments] == [
        ("scheduling", 0, 0.25),
        ("sandbox", 0.25, 0.75),
        ("image_pull", 1, 2),
        ("init_containers", 3, 4),
        ("image_pull", 7, 1),
        ("init_containers", 8, 0.5),
        ("container_start", 8.5, 1.5),
        ("readiness", 10, 4),
    ]


def test_time_that_may_hide_a_pull_is_given_to_no_phase(watch):
    assert start_with_init(watch, known=False).phases_s == {
        "scheduling": 0.25,
        "unattributed": 5.75,
        "init_containers": 2.5,
        "container_start": 1.5,
        "readiness": 4,
    }


_TIMES = st.floats(-5, 40)


@given(
    moments=st.lists(st.floats(0, 30), min_size=3, max_size=3).map(sorted),
    starts=st.lists(_TIMES, max_size=3),
    finishes=st.lists(_TIMES, max_size=3),
    setup=st.tuples(_TIMES, _TIMES, _TIMES),
    app=st.tuples(_TIMES, _TIMES),
    flags=st.tuples(st.booleans(), st.booleans(), st.sampled_from(["classic", "current"])),
)
def test_whatever_the_times_phases_add_up_to_ready(moments, starts, finishes, setup, app, flags):
    (known, listed, rule), story = flags, PodStory(initContainers=[container("setup")])
    watch = Watch(rule)
    watch.see(moments[0], story.bound())
    watch.see(moments[1], story.accepted(running(moments[1])), listed)
    watch.tracker.observed_runtime(runtime_view(setup=setup, app=app))
    watch.see(moments[2], story.ready(moments[2]), listed)
    pod = watch.record(starts, finishes, known=known)
    reached_s = 0
    for segment in pod.segments:
        assert segment.offset_s == pytest.approx(reached_s, abs=1e-5)
        assert segment.duration_s >= 0
        reached_s += segment.duration_s
    assert reached_s == pytest.approx(pod.ready_s, abs=1e-5)
    assert 0 <= (pod.sli_s or 0) <= pod.total_s <= pod.ready_s


def sampled_pod(at_s, cpu_s, memory_bytes, container_id="a", throttled_s=None, peak_bytes=None):
    def cgroup(**values):
        return CgroupSample("/pod", 1, T0, T0 + at_s, FakeClock().monotonic + at_s, **values)

    throttling = throttled_s and Throttling(1, 1, int(throttled_s * 1e9))
    app = Container(container_id, "app", None, T0, cgroup(throttling=throttling))
    activity = Activity(memory_peak_bytes=peak_bytes)
    whole = cgroup(cpu_usage_ns=int(cpu_s * 1e9), memory=Memory(memory_bytes), activity=activity)
    return Pod("web", "shop", "web", "Burstable", T0, whole, (app,))


def test_usage_runs_until_the_first_sample_after_ready(watch):
    watch.see(0, WEB.bound())
    watch.tracker.observed_samples([sampled_pod(2, 1, 900, "init", throttled_s=1.5)])
    watch.see(8, WEB.ready(8))
    watch.record()
    watch.tracker.take_newly_ready()
    for at_s in (7, 12, 17):
        watch.tracker.observed_samples([sampled_pod(at_s, at_s / 4, 500, throttled_s=at_s / 2)])
    assert watch.tracker.started_pods()[0].usage == Usage(T0 + 12, 3, 7.5, 900)
    assert len(watch.tracker) == 0


def test_usage_takes_the_kernels_peak_and_invents_no_throttling(watch):
    watch.start()
    watch.tracker.observed_samples([sampled_pod(12, 1, 500, peak_bytes=7000)])
    assert watch.tracker.started_pods()[0].usage == Usage(T0 + 12, 1, None, 7000)


def test_only_the_latest_pods_are_kept(watch):
    for number in range(KEPT_PODS + 50):
        watch.start(PodStory(f"pod-{number}", number), running_s=number + 1)
        watch.tracker.take_newly_ready()
        watch.tracker.delete_pod_startup_state(f"pod-{number}")
    names = [pod.pod_ref.name for pod in watch.tracker.started_pods()]
    assert (len(names), names[0], names[-1]) == (1000, "pod-1049", "pod-50")
    assert len(watch.tracker) == 0
