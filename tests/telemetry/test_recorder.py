import threading

from nodeagent.telemetry.recorder import BufferedRecorder
from tests.support.waiting import wait_for


def recorded(registry, status="ok"):
    labels = {"source": "cgroups", "status": status}
    return registry.get_sample_value("nodeagent_source_duration_seconds_count", labels)


def test_overflow_is_dropped_and_counted(registry):
    recorder = BufferedRecorder(registry, buffer_size=3)
    for _ in range(5):
        recorder.observe("cgroups", "ok", 0.1)
    assert recorded(registry) is None
    recorder.flush()
    assert (recorded(registry), registry.get_sample_value("nodeagent_recorder_dropped_total")) == (3, 2)


def test_a_flush_moves_one_buffer_however_fast_it_refills(registry):
    recorder = BufferedRecorder(registry, buffer_size=3)

    class Refilling(float):
        def __le__(self, bound):  # the histogram compares it with its first bucket
            recorder.observe("cgroups", "ok", self)
            return True

    recorder.observe("cgroups", "ok", Refilling())
    recorder.flush()
    assert recorded(registry) == 3


def test_it_flushes_in_the_background_and_loses_nothing_when_it_stops(registry):
    before = set(threading.enumerate())
    recorder = BufferedRecorder(registry, interval_s=0.01)
    recorder.start()
    (thread,) = (thread for thread in set(threading.enumerate()) - before if thread.name == "recorder")
    recorder.observe("cgroups", "ok", 0.1)
    wait_for(lambda: recorded(registry))
    recorder.observe("cgroups", "error", 0.1)
    recorder.stop()
    assert (thread.is_alive(), recorded(registry, "error")) == (False, 1)


def test_a_buffer_that_is_half_full_is_flushed_before_its_time(registry):
    recorder = BufferedRecorder(registry, buffer_size=4, interval_s=3600)
    recorder.start()
    for _ in range(2):
        recorder.observe("cgroups", "ok", 0.1)
    wait_for(lambda: recorded(registry) == 2)
    recorder.stop()
