from itertools import groupby

import pytest

from nodeagent.sources.disk.trend import Trend

MIB, BLOCK = 1 << 20, 4096


def rates(size_at, until_s, every_s=5):
    """The rate after each measurement of a size that is allocated in whole blocks, by its time."""
    trend, found = Trend(int(size_at(0)) // BLOCK * BLOCK, 0), {}
    for step in range(1, round(until_s / every_s) + 1):
        trend.note(int(size_at(step * every_s)) // BLOCK * BLOCK, step * every_s)
        found[step * every_s] = trend.bytes_per_s
    return found


def changes(found):
    return len(list(groupby(found.values()))) - 1


@pytest.mark.parametrize("every_s", [0.5, 5, 30])
def test_a_steady_writer_gets_its_rate_early_and_keeps_it(every_s):
    found = rates(lambda time_s: int(time_s / 1.013) * MIB, 900, every_s)
    late = {time_s: rate for time_s, rate in found.items() if time_s >= 60}
    assert all(rate == pytest.approx(MIB / 1.013, rel=0.1) for rate in late.values())
    assert changes(late) <= 2


@pytest.mark.parametrize("bytes_per_s", [12, 33, 300, 2000])
def test_a_log_that_gains_a_block_now_and_then_does_not_jump_about(bytes_per_s):
    found = rates(lambda time_s: 1000 + time_s * bytes_per_s, 7200)
    assert found[7200] == pytest.approx(bytes_per_s, rel=0.15)
    assert changes(found) <= 4


def test_a_size_that_stands_still_has_no_rate_at_first_and_then_zero():
    found = rates(lambda time_s: MIB, 20)
    assert found == {5: None, 10: 0, 15: 0, 20: 0}


@pytest.mark.parametrize("written_from_s", [1, 3603])
@pytest.mark.parametrize("takes_s", [0.1, 4, 12])
def test_one_large_write_is_soon_forgotten(written_from_s, takes_s):
    found = rates(lambda time_s: min(1, max(0, time_s - written_from_s) / takes_s) * 400 * MIB, 4000)
    assert {rate for time_s, rate in found.items() if time_s > written_from_s + takes_s + 20} == {0}


@pytest.mark.parametrize("before_bytes_per_s", [0, 50])
def test_a_writer_that_starts_after_an_hour_is_not_averaged_with_that_hour(before_bytes_per_s):
    found = rates(lambda time_s: time_s * before_bytes_per_s + max(0, time_s - 3602) * MIB, 3700)
    assert found[3615] == pytest.approx(MIB, rel=0.05)


def test_a_burst_every_minute_is_steady_growth():
    found = rates(lambda time_s: (time_s // 60 + min(1, time_s % 60 / 8)) * 60 * MIB, 1200)
    assert all(rate == pytest.approx(MIB, rel=0.2) for time_s, rate in found.items() if time_s > 200)


def test_what_shrinks_has_a_negative_rate():
    assert rates(lambda time_s: (100 - time_s) * MIB, 50)[50] == -MIB


def test_the_times_of_the_writes_make_a_short_look_exact():
    trend = Trend(MIB, 0.1)
    trend.note(2 * MIB, 2.05, changed_s=1.1)
    trend.note(4 * MIB, 3.15, changed_s=3.1)
    assert trend.bytes_per_s == MIB
