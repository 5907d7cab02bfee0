import random

import pytest

from nodeagent.features.events import wording
from nodeagent.features.events.trend import Point, final_rise, until_peak

MIB = 2**20


def series(*stretches, noise_mib=0.0):
    """Each stretch is its seconds and its MiB a second."""
    points, size_mib, noise = [Point(0, 10 * MIB)], 10, random.Random(1)
    for seconds, mib_per_s in stretches:
        for _ in range(seconds // 5):
            size_mib += 5 * mib_per_s
            points.append(Point(points[-1].time_s + 5, int((size_mib + noise.random() * noise_mib) * MIB)))
    return points


@pytest.mark.parametrize(
    ("points", "mib_per_s", "seconds"),
    [
        pytest.param(series((480, 1)), 1, 480, id="a leak"),
        pytest.param(series((5, 80), (600, 0), (100, 1)), 1, 100, id="a leak long after the start"),
        pytest.param(series((5, 80), (100, 1)), 1, 105, id="a leak right after the start"),
        pytest.param(series((600, 0), (480, 1), noise_mib=30), 1, 480, id="a noisy leak"),
        pytest.param(series(*[(25, 0), (5, 6)] * 20), 1, 600, id="steps"),
        pytest.param(series((5, 80), (3500, 0.02)), 0.02, 3500, id="a slow leak"),
        pytest.param(
            series((60, 0), (5, 0.3), (10, 1), (5, 0.4)), 1, 20, id="a rise that begins between samples"
        ),
        pytest.param(series((600, 0), (10, 20)), 20, 10, id="a surge"),
        pytest.param(series((100, 1), (5, -20)), 1, 100, id="a sample after the kill"),
    ],
)
def test_the_last_rise_is_found(points, mib_per_s, seconds):
    rise = final_rise(until_peak(points, 15))
    assert rise.bytes_per_s == pytest.approx(mib_per_s * MIB, rel=0.1)
    assert rise.duration_s == pytest.approx(seconds, rel=0.15)


@pytest.mark.parametrize(
    "points", [[], series(), series((600, 0)), series((5, 80), (600, 0)), series((50, -0.1))]
)
def test_what_ends_flat_has_no_rise(points):
    assert final_rise(until_peak(points, 15)) is None


def test_figures_are_written_as_people_write_them():
    assert [wording.size(n) for n in (0, 1024, 1.1 * 2**30, 512 * MIB)] == [
        "0 B",
        "1 KiB",
        "1.1 GiB",
        "512 MiB",
    ]
    assert [wording.quantity(n) for n in (2**30, 1536 * MIB, 500 * 10**6)] == ["1Gi", "1536Mi", "500M"]
    assert [wording.span(n) for n in (90, 480, 7200, 3 * 86400)] == ["90s", "8m", "2h", "3d"]
    assert len(wording.quoted("/a" * 5000 + "/end")) < 310
