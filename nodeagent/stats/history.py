"""The last minutes of every cgroup that the sampler follows."""

import zlib
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from nodeagent.model.container_info import ALL_STATS, Sample, StatsRequest
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.value import Value
from nodeagent.stats.owners import OwnedCgroup, owned_cgroups

MAX_SAMPLES = 720  # an hour at the default interval; it bounds the memory at shorter ones

_BY_PATH = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SAMPLE = msgspec.json.Decoder(Sample)


class _Pass(Value, frozen=True):
    monotonic_s: float
    packed: bytes  # compressed JSON: it is seldom read, and as objects it takes ten times the memory


class History:
    """The sampler's thread adds, and any thread reads."""

    def __init__(self, keep_s: float) -> None:
        self._keep_s = keep_s
        self._passes: tuple[_Pass, ...] = ()

    def add(self, snapshot: Snapshot) -> None:
        samples = {owned.cgroup.path: _sample(owned, snapshot) for owned in owned_cgroups(snapshot)}
        newest = _Pass(snapshot.monotonic_s, zlib.compress(msgspec.json.encode(samples), 1))
        oldest_s = snapshot.monotonic_s - self._keep_s
        self._passes = (*(old for old in self._passes if old.monotonic_s >= oldest_s), newest)[-MAX_SAMPLES:]

    def samples(self, paths: Collection[str]) -> dict[str, list[Sample]]:
        """Oldest first, for those that are followed now, and never from an earlier cgroup of that path."""
        found: dict[str, list[Sample]] = {}
        for past in reversed(self._passes):
            by_path = _BY_PATH.decode(zlib.decompress(past.packed))
            older = {path: _unpacked(path, by_path[path]) for path in paths if path in by_path}
            paths = [
                path
                for path, sample in older.items()
                if path not in found or found[path][0].cgroup.inode == sample.cgroup.inode
            ]
            for path in paths:
                found.setdefault(path, []).insert(0, older[path])
            if not paths:
                break
        return found


def select(samples: list[Sample], request: StatsRequest) -> list[Sample]:
    # Replies give times to the microsecond, and a time from a reply must select its own sample.
    start_s = -float("inf") if request.start_s is None else request.start_s - 1e-6
    end_s = float("inf") if request.end_s is None else request.end_s + 1e-6
    chosen = [sample for sample in samples if start_s <= sample.cgroup.time_s <= end_s]
    if request.num_stats == ALL_STATS or None not in (request.start_s, request.end_s):
        return chosen
    return chosen[max(0, len(chosen) - request.num_stats) :]


def _sample(owned: OwnedCgroup, snapshot: Snapshot) -> Sample:
    """Without its path, which is its key and would be a third of what is compressed."""
    scraped = snapshot.user_metrics.get(owned.pod.uid) if owned.pod else None
    user_metrics = scraped.of(owned.member) if scraped and owned.member else ()
    return Sample(replace(owned.cgroup, path=""), owned.network, owned.filesystems, user_metrics)


def _unpacked(path: str, raw: msgspec.Raw) -> Sample:
    sample = _SAMPLE.decode(raw)
    return replace(sample, cgroup=replace(sample.cgroup, path=path))
