"""Chooses the segments to delete, for the retention and for the size cap."""

from collections.abc import Collection, Iterator, Mapping

from nodeagent.features.history.storage.segments import HOUR_S, Segment

FULL_DETAIL_S = 24 * HOUR_S
_DISK_BLOCK_BYTES = 4096
# Each kind of note outlasts the samples for as long as it takes no more than this share of the cap.
_NOTES_SHARE = {"events": 1 / 16, "startups": 1 / 32, "usage": 1 / 8}


def on_disk_bytes(size_bytes: int) -> int:
    return -(-size_bytes // _DISK_BLOCK_BYTES) * _DISK_BLOCK_BYTES


def expired(segments: Collection[Segment], steady_s: float, retention_s: float) -> list[Segment]:
    """Returns the segments that began before the retention, and old samples that have their minutes."""
    return [
        segment
        for segment in segments
        if steady_s - segment.steady_s > retention_s
        or (
            segment.kind == "samples"
            and steady_s - segment.steady_s > FULL_DETAIL_S + HOUR_S
            and segment._replace(kind="minutes") in segments
        )
    ]


def least_needed_first(sizes_bytes: Mapping[Segment, int], cap_bytes: int) -> Iterator[Segment]:
    """Yields every segment, in the order in which they give way to the cap."""
    room_bytes = {kind: share * cap_bytes for kind, share in _NOTES_SHARE.items()}
    ranks = {}
    for segment in sorted(sizes_bytes, reverse=True):
        if is_protected := segment.kind in room_bytes:
            room_bytes[segment.kind] -= on_disk_bytes(sizes_bytes[segment])
            is_protected = room_bytes[segment.kind] >= 0
        # Samples go before their minutes, which would otherwise be made again.
        ranks[segment] = is_protected, segment.steady_s, segment.kind != "samples"
    yield from sorted(ranks, key=ranks.__getitem__)
