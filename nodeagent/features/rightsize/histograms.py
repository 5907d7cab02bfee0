"""Adds histograms of CPU use up, and reads percentiles from them."""

from array import array
from collections.abc import Mapping
from itertools import accumulate
from operator import add

from nodeagent.features.history.model import bucket_cores
from nodeagent.features.rightsize.model import Histogram


def from_samples(counts: Mapping[int, int], interval_s: float) -> Histogram:
    busy = [bucket for bucket in counts if bucket]
    buckets = range(min(busy), max(busy) + 1) if busy else range(0)
    seconds = array("d", bytes(8 * len(buckets)))
    for bucket in busy:
        seconds[bucket - buckets.start] = counts[bucket] * interval_s
    return Histogram(counts.get(0, 0) * interval_s, buckets.start, seconds)


def merged(one: Histogram, other: Histogram) -> Histogram:
    idle_s = one.idle_s + other.idle_s
    if not (one.seconds and other.seconds):
        busy = one if one.seconds else other
        return Histogram(idle_s, busy.first_bucket, array("d", busy.seconds))
    lower, higher = (one, other) if one.first_bucket <= other.first_bucket else (other, one)
    start = higher.first_bucket - lower.first_bucket
    end, seconds = start + len(higher.seconds), array("d", lower.seconds)
    seconds.frombytes(bytes(8 * max(0, end - len(seconds))))
    seconds[start:end] = array("d", map(add, seconds[start:end], higher.seconds))
    return Histogram(idle_s, lower.first_bucket, seconds)


def total_s(histogram: Histogram) -> float:
    return histogram.idle_s + sum(histogram.seconds)


def percentile_cores(histogram: Histogram, percent: float) -> float | None:
    """Returns the rate that was not exceeded in that share of the time, or None if there is no time."""
    reached_s = list(accumulate(histogram.seconds, initial=histogram.idle_s))
    if not reached_s[-1]:
        return None
    index = next(index for index, each in enumerate(reached_s) if each >= reached_s[-1] * (percent / 100))
    return bucket_cores(histogram.first_bucket + index - 1) if index else 0.0
