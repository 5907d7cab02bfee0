import itertools
import threading
import time

from nodeagent.sources.disk.context import Pause, Rest
from nodeagent.sources.disk.protocol import Failure, Request
from nodeagent.sources.disk.scheduler import Scheduler
from tests.support.waiting import wait_for


def scheduler_of(probes, budget_cores=1.0):
    """With its first round's report. A probe's id is its place in `probes`."""
    scheduler = Scheduler(lambda probe: probes[int(probe[1])](), budget_cores, 1)
    added = {index: ("tree", str(index)) for index in range(len(probes))}
    return scheduler, scheduler.run_round(Request(added, [], {}, (), True))


def next_round(scheduler, removed=()):
    return scheduler.run_round(Request({}, list(removed), {}, (), True))


def steady():
    while True:
        yield "same"


def test_only_changes_are_sent():
    scheduler, first = scheduler_of([steady])
    second = next_round(scheduler)
    assert (first.changed, second.changed, second.verified) == ({0: "same"}, {}, [0])
    assert next_round(scheduler, removed=[0]).verified == []


def test_an_endless_walk_keeps_to_the_budget_and_starves_nobody():
    walks = []

    def endless():
        walks.append(None)
        while True:
            sum(range(20_000))
            yield Pause.WORKING

    scheduler, report = scheduler_of([endless, steady], budget_cores=0.1)
    while report.is_busy:  # the credit that it starts with
        report = next_round(scheduler)
    began_s, began_cpu_s = time.monotonic(), time.process_time()
    for _ in range(4):
        time.sleep(0.2)
        assert next_round(scheduler).verified == [1]
    saved_s = 0.1  # a round's share
    assert time.process_time() - began_cpu_s < 0.1 * (time.monotonic() - began_s) + saved_s
    assert len(walks) == 1


def test_a_blocked_probe_has_one_call_outstanding_and_holds_up_no_other():
    released, calls = threading.Event(), []

    def blocked():
        while True:
            calls.append(None)
            released.wait()
            yield "back"

    scheduler, first = scheduler_of([blocked, steady])
    assert first.verified == [1]
    wait_for(lambda: next_round(scheduler).stuck == [0], every_s=0.1)
    assert (next_round(scheduler).verified, len(calls)) == ([1], 1)
    released.set()
    wait_for(lambda: next_round(scheduler).changed == {0: "back"})


def test_a_probe_that_keeps_failing_is_reported_once_and_tried_less_often():
    calls = []

    def denied():
        calls.append(None)
        raise PermissionError(13, "Permission denied", "/data")

    scheduler, first = scheduler_of([denied])
    assert first.changed == {0: Failure("denied", "/data: Permission denied")}
    assert not any(next_round(scheduler).changed for _ in range(60))
    assert 10 <= len(calls) <= 25


def test_a_slow_probe_may_end_while_the_next_round_is_planned():
    released, threads = threading.Event(), []

    def slow():
        threads.append(threading.current_thread())
        released.wait()
        yield from ()

    class EndsTheProbe(int):
        """A `measure_all`, which the scheduler consults for each job."""

        def __bool__(self):
            released.set()
            threads[0].join()
            return True

    scheduler, _ = scheduler_of([slow, steady, steady])
    assert scheduler.run_round(Request({}, [], {}, (), EndsTheProbe(1))).verified == [1, 2]
    assert (next_round(scheduler).verified, len(threads)) == ([1, 2], 1)


def test_a_resting_probe_is_not_advanced_until_its_time():
    steps = []

    def resting(seconds):
        while True:
            steps.append(seconds)
            yield Rest(time.monotonic() + seconds)

    scheduler, _ = scheduler_of([lambda: resting(3600), lambda: resting(0)])
    next_round(scheduler)
    assert sorted(steps) == [0, 0, 3600]


def test_a_resting_probe_that_is_added_again_starts_afresh():
    def resting():
        yield "measured"
        yield Rest(time.monotonic() + 3600)

    scheduler, _ = scheduler_of([resting])
    assert [next_round(scheduler).verified, next_round(scheduler).verified] == [[], []]
    assert scheduler.run_round(Request({0: ("tree", "0")}, [], {}, (), False)).changed == {0: "measured"}


def test_a_rest_brings_its_result_and_may_end_early_when_a_filesystem_fills():
    def resting(if_filling_s):
        for number in itertools.count():
            yield Rest(time.monotonic() + 3600, time.monotonic() + if_filling_s, number)

    scheduler, first = scheduler_of([lambda: resting(0), lambda: resting(1800)])
    assert (first.changed, next_round(scheduler).verified) == ({0: 0, 1: 0}, [])
    scheduler.shorten_rests()
    assert (next_round(scheduler).changed, next_round(scheduler).verified) == ({0: 1}, [])


def test_between_rounds_only_what_is_hurried_runs_and_it_leaves_half_of_the_budget(monkeypatch):
    cpu_s = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: cpu_s[0])
    scheduler, _ = scheduler_of([steady, steady])
    between = Request({}, [], {}, (), False, hurried=frozenset([("tree", "1")]))
    assert scheduler.run_round(between).verified == [1]
    frozen_s = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: frozen_s)
    scheduler.run_round(between)
    cpu_s[0] += 0.75  # of a round's 1 s
    assert scheduler.run_round(between).verified == []
    assert sorted(next_round(scheduler).verified) == [0, 1]


def test_the_credit_for_the_first_answer_is_not_kept_for_later(monkeypatch):
    cpu_s, now_s = [0.0], [1.0]
    monkeypatch.setattr(time, "process_time", lambda: cpu_s[0])
    monkeypatch.setattr(time, "monotonic", lambda: now_s[0])

    def idle_then_endless():
        yield "same"
        while True:
            cpu_s[0] += 1 / 64
            now_s[0] += 1 / 64
            yield Pause.WORKING

    scheduler, _ = scheduler_of([idle_then_endless], budget_cores=0.125)
    now_s[0] += 60
    next_round(scheduler)
    assert cpu_s[0] == 0.125
