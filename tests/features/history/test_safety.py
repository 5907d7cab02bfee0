"""The recording never harms the node, and a fault loses no more than docs/recording.md states."""

import errno
import json
import math
import os
import random
import shutil
import stat
import threading
from types import SimpleNamespace

import pytest

from nodeagent.errors import InputError
from nodeagent.features.history.reader import NoDataError, open_recording
from nodeagent.features.history.storage import store
from nodeagent.features.history.storage.records import RecordType, scan_records
from nodeagent.features.pods.replay import report_at
from tests.support.recorded import DAY_S, HOUR_S, MIB
from tests.support.waiting import wait_for

CAP_BYTES = MIB // 4  # below what the flag allows, so that it is soon reached


def times_s(recording):
    return [snapshot.time_s for snapshot in recording.snapshots(0, math.inf) if snapshot.pods]


def on_disk_bytes(path):
    return sum(each.stat().st_blocks * 512 for each in [path, *path.iterdir()])


def contents(path):
    return {each.name: (each.read_bytes(), each.stat().st_mtime_ns) for each in path.iterdir()}


def test_the_cap_holds_after_every_write_and_events_outlast_samples(recorded):
    run = recorded(pods=6, interval_s=20, cap_bytes=CAP_BYTES)
    run.recording.add_note("events", run.clock.wall, b"the first event")
    first_s = run.step().time_s
    for _ in range(100):
        last_s = run.run(60)[-1].time_s
        assert on_disk_bytes(run.path) <= CAP_BYTES
    assert on_disk_bytes(run.path) > CAP_BYTES / 3 and run.source.report().state == "ok"
    assert run.recording.moment_at(last_s).snapshot.time_s == last_s
    with pytest.raises(NoDataError):
        run.recording.moment_at(first_s)
    assert [payload for _, payload in run.recording.notes("events", 0, math.inf)] == [b"the first event"]


def test_a_lowered_cap_holds_from_the_first_write(recorded):
    run = recorded(pods=6, interval_s=20)
    run.run(1.5 * HOUR_S)
    run.stop()
    assert on_disk_bytes(run.path) > CAP_BYTES
    recorded(cap_bytes=CAP_BYTES).recorder.write()
    assert on_disk_bytes(run.path) <= CAP_BYTES


def test_samples_last_a_day_and_minutes_until_the_retention(recorded):
    run = recorded(interval_s=600, retention_s=2 * DAY_S)
    run.recording.add_note("events", run.clock.wall, b"old")
    run.run(2.5 * DAY_S)
    now_s = run.clock.wall
    assert now_s - 2 * DAY_S <= times_s(run.recording)[0] <= now_s - 2 * DAY_S + HOUR_S
    assert not run.recording.moment_at(now_s - DAY_S).is_a_minute
    assert run.recording.moment_at(now_s - DAY_S - 2 * HOUR_S).is_a_minute
    assert not run.files("events")


@pytest.mark.parametrize("step_s", [400 * DAY_S, -400 * DAY_S, 20 * 60, -20 * 60, -7])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_step_of_the_clock_deletes_nothing(recorded, clock, step_s, restarts):
    run = recorded(interval_s=20)
    taken = run.run(1800)
    for step in (step_s, -step_s):
        clock.step_wall(step)
        if restarts:
            run.stop()
            run = recorded(interval_s=20)
        taken += run.run(600)
    run.stop()
    kept = open_recording(run.path.parent)
    assert sorted(each.monotonic_s for each in kept.snapshots(0, math.inf)) == [
        each.monotonic_s for each in taken
    ]
    assert kept.moment_at(None).snapshot.time_s == taken[-1].time_s
    assert kept.moment_at(taken[-1].time_s).snapshot.monotonic_s == taken[-1].monotonic_s


def test_another_boot_deletes_nothing_whatever_its_clocks(recorded, clock, monkeypatch, tmp_path):
    run = recorded(interval_s=20, retention_s=HOUR_S)
    taken = run.run(600)
    run.stop()
    monkeypatch.setattr(store, "_BOOT_ID_FILE", tmp_path / "boot_id")
    (tmp_path / "boot_id").write_text("another\n")
    clock.advance(100 * DAY_S)
    run = recorded(interval_s=20, retention_s=HOUR_S)
    run.run(600)
    assert times_s(run.recording)[0] == taken[0].time_s
    run.run(HOUR_S)
    assert times_s(run.recording)[0] > taken[-1].time_s


def test_the_time_without_an_agent_counts_towards_the_retention(recorded, clock):
    run = recorded(interval_s=20, retention_s=HOUR_S)
    run.run(600)
    run.stop()
    clock.advance(HOUR_S)
    recorded(retention_s=HOUR_S).recorder.write()
    assert not run.files()


def test_a_damaged_page_loses_only_the_blocks_that_it_touches(recorded):
    run = recorded(pods=4)
    taken = run.run(20 * 60)
    run.stop()
    [file] = run.files("samples")
    whole = file.read_bytes()
    for start in range(0, len(whole), 4096):
        damaged = whole[:start] + random.Random(start).randbytes(4096) + whole[start + 4096 :]
        file.write_bytes(damaged)
        spans = [
            (each.start_s, each.end_s) for each in scan_records(damaged) if each.type == RecordType.BLOCK
        ]
        assert len(spans) >= 18
        copy = open_recording(run.path.parent)
        assert [
            (first, len(block.runs))
            for block in copy.timeline.blocks(0, math.inf, bool)
            for first in block.times_s[:1]
        ] == [(start_s, 5) for start_s, _ in spans]
    assert (
        report_at(copy, taken[100].time_s).pods[0].use.working_set_bytes
        == taken[100].pods[0].cgroup.memory.working_set_bytes
    )


def test_a_file_that_was_cut_anywhere_gives_its_whole_blocks(recorded):
    run = recorded()
    taken = [each.time_s for each in run.run(180)]
    run.stop()
    [file] = run.files("samples")
    whole, counts = file.read_bytes(), set()
    for size in range(1, len(whole), 97):
        file.write_bytes(whole[:size])
        kept = times_s(open_recording(run.path))
        assert kept == taken[: len(kept)]
        counts.add(len(kept))
    assert counts == {0, 12, 24}


@pytest.mark.parametrize("head", [b"", b"\0\0\0", b'{"format": "one"}', b"\xff\xfe"])
def test_a_damaged_head_loses_nothing(recorded, head):
    run = recorded()
    taken = run.run(120)
    run.stop()
    (run.path / "format.json").write_bytes(head)
    run = recorded()
    taken += run.run(120)
    assert times_s(open_recording(run.path)) == [each.time_s for each in taken]
    assert json.loads((run.path / "format.json").read_text())["format"] == 1


def test_a_newer_format_is_left_untouched(recorded):
    run = recorded()
    run.run(120)
    run.stop()
    (run.path / "format.json").write_text('{"format": 2, "bootId": [1]}')
    before = contents(run.path)
    run.clock.advance(20 * DAY_S)
    run = recorded()
    taken = run.run(120)
    assert contents(run.path) == before
    assert run.source.report().state == "failing" and "has the format 2" in run.source.report().detail
    assert times_s(run.recording) == [each.time_s for each in taken]
    with pytest.raises(InputError, match="has the format 2"):
        open_recording(run.path.parent)


def test_a_nearly_full_disk_is_left_alone_and_nothing_is_lost(recorded, monkeypatch):
    run = recorded()
    taken = run.run(120)
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**10, free=10**8))
        before = contents(run.path)
        taken += run.run(600)
        report = run.source.report()
        assert (
            report.state == "failing" and "only 95 MiB free" in report.detail and "in memory" in report.remedy
        )
        assert contents(run.path) == before
        assert times_s(run.recording) == [each.time_s for each in taken]
    taken += run.run(60)
    assert run.source.report().state == "ok"
    assert times_s(open_recording(run.path)) == [each.time_s for each in taken]


def test_a_long_outage_keeps_the_latest_minutes_in_bounded_memory(recorded, monkeypatch):
    monkeypatch.setattr(store, "MOST_UNWRITTEN_BYTES", 40_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**10, free=0))
    run = recorded()
    taken = [each.time_s for each in run.run(HOUR_S)]
    kept = times_s(run.recording)
    assert (
        run.store.unwritten_bytes <= 40_000 and 120 < len(kept) < len(taken) and kept == taken[-len(kept) :]
    )


def test_a_write_that_fails_halfway_is_made_again(recorded, monkeypatch):
    def fail(file):
        raise OSError(errno.EIO, "Input/output error")

    run = recorded()
    taken = run.run(60)
    with monkeypatch.context() as failing:
        failing.setattr(os, "fdatasync", fail)
        taken += run.run(120)
        assert "Input/output error" in run.source.report().detail
    taken += run.run(60)
    assert times_s(open_recording(run.path)) == [each.time_s for each in taken]


def test_a_disk_that_hangs_delays_no_sample_and_no_reader(recorded, monkeypatch):
    is_hanging, is_released = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fdatasync", lambda file: (is_hanging.set(), is_released.wait(60)))
    run = recorded()
    run.recorder.start()
    taken = []
    for _ in range(48):
        run.clock.advance(5)
        taken.append(run.clock.wall)
        run.recorder.record(run.node.snapshot(run.clock.wall, run.clock.monotonic), {})
        assert is_hanging.wait(30)
    assert times_s(run.recording) == taken
    is_released.set()
    run.recorder.stop()
    wait_for(lambda: run.files() and times_s(open_recording(run.path)) == taken)


def test_it_goes_on_after_its_folder_is_deleted(recorded):
    run = recorded()
    run.run(120)
    shutil.rmtree(run.path)
    taken = run.run(240)
    assert times_s(open_recording(run.path)) == [each.time_s for each in taken[24:]]


def test_a_second_agent_keeps_its_samples_until_the_first_has_stopped(recorded):
    first = recorded()
    taken = first.run(60)
    second = recorded()
    taken += second.run(60)
    assert "another agent records in" in second.source.report().detail
    first.stop()
    taken += second.run(60)
    assert times_s(open_recording(first.path)) == [each.time_s for each in taken]


def test_only_the_agents_user_can_read_it_and_it_holds_no_arguments(recorded):
    run = recorded(interval_s=60)
    run.run(HOUR_S + 120)
    assert {file.suffix for file in run.files()} == {".samples", ".minutes", ".usage"}
    assert {stat.S_IMODE(each.stat().st_mode) for each in [run.path, *run.path.iterdir()]} == {0o700, 0o600}
    stored = b"".join(record.payload() for file in run.files() for record in scan_records(file.read_bytes()))
    assert b"StatefulSet" in stored and b"hunter2" not in stored
