"""Gathers each minute's samples, and has a thread of its own write them and sum up the hours."""

import threading
from collections import deque
from collections.abc import Mapping

from nodeagent.clock import Clock
from nodeagent.errors import describe
from nodeagent.features.history.blocks import Gathering, is_gap
from nodeagent.features.history.capture import Capturer
from nodeagent.features.history.codec import SegmentDecoder, SegmentEncoder
from nodeagent.features.history.hourly_use import HourlyUse
from nodeagent.features.history.minutes import encode_minutes
from nodeagent.features.history.storage.records import RecordType, encode_record
from nodeagent.features.history.storage.segments import NoteKind, RecordingError, Segment
from nodeagent.features.history.storage.store import Store
from nodeagent.features.pods.model import OomCount
from nodeagent.model.snapshot import Snapshot
from nodeagent.telemetry.health import Source

_MINUTE_S = 60
_MOST_SAMPLES_IN_A_BLOCK = 60
_MOST_BLOCKS_WAITING = 5  # for a disk that hangs
_SHORTEST_REST_S = 1  # between writes, so that a flood of notes shares them
_STOP_WAIT_S = 3
_MEANWHILE = "the latest minutes are kept in memory meanwhile"


class Recorder:
    def __init__(self, store: Store, interval_s: float, source: Source, clock: Clock) -> None:
        self.store = store
        self._interval_s, self._source, self._clock = interval_s, source, clock
        self._capturer = Capturer()
        self._samples = 0
        self._lock = threading.Lock()  # for the next three, and never held for long
        self._gathering: Gathering | None = None
        self._waiting: deque[Gathering] = deque(maxlen=_MOST_BLOCKS_WAITING)
        self._note_segments: dict[NoteKind, Segment] = {}
        self._writing = threading.Lock()  # for the rest
        self._segment: Segment | None = None
        self._encoder = SegmentEncoder()
        self._last_encoded_s = 0.0
        self._has_work, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="recording", daemon=True)

    def record(self, snapshot: Snapshot, ooms: Mapping[str, OomCount]) -> None:
        """Takes a sample, on the sampler's thread. It never waits for the disk."""
        sequence, self._samples, time_s = self._samples, self._samples + 1, snapshot.time_s
        rows = self._capturer.capture(snapshot, ooms)
        with self._lock:
            if self._gathering and not self._continues(self._gathering, sequence, time_s, len(rows)):
                self._close_block()
            block = self._gathering = self._gathering or Gathering(sequence, self._interval_s)
            block.add(time_s, snapshot.monotonic_s, rows)
            if not self._continues(block, sequence + 1, time_s + self._interval_s, len(rows)):
                self._close_block()
            elif not sequence:
                self._has_work.set()  # so that a state directory that can't be written shows at once

    def unstored(self) -> list[Gathering]:
        """Returns the blocks that the store may not have yet, oldest first."""
        with self._lock:
            return [*self._waiting, *filter(None, [self._gathering])]

    def add_note(self, kind: NoteKind, time_s: float, payload: bytes) -> None:
        record = encode_record(RecordType.NOTE, payload, time_s, time_s)
        with self._lock:
            current = self._note_segments.get(kind)
            segment = self._note_segments[kind] = self.store.segment_for(kind, self._clock.wall_s(), current)
            self.store.append(segment, record)
        self._has_work.set()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._close_block()
        self._stopping.set()
        self._has_work.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_WAIT_S)

    def write(self) -> None:
        """Writes all that is ready, and sums up each segment that has ended. A failure marks the source."""
        with self._writing, self._source.guarded():
            try:
                while self._write_and_sum_up_one():
                    pass
            except OSError as error:
                remedy = "give --state-dir a directory that the agent may write, with free space"
                self._source.failing(f"nothing is written: {describe(error)}", f"{_MEANWHILE}; {remedy}")
            except RecordingError as error:
                self._source.failing(f"nothing is written: {error}", _MEANWHILE)
            else:
                self._source.ok(f"{self.store.size_bytes / 2**20:.1f} MiB in {self.store.path}")

    def _continues(self, block: Gathering, sequence: int, time_s: float, subjects: int) -> bool:
        last_s, count = block.times_s[-1], len(block.times_s)
        return (
            block.sequence + count == sequence
            and count < _MOST_SAMPLES_IN_A_BLOCK
            and not block.has_many_ended_runs(subjects)
            and last_s <= time_s
            and time_s // _MINUTE_S == last_s // _MINUTE_S
            and not is_gap(time_s - last_s, self._interval_s)
        )

    def _close_block(self) -> None:
        if self._gathering:
            self._waiting.append(self._gathering)
            self._gathering = None
            self._has_work.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._has_work.wait()
            self._has_work.clear()
            self.write()
            self._stopping.wait(_SHORTEST_REST_S)
        self.write()
        self.store.close()

    def _write_and_sum_up_one(self) -> bool:
        """Returns whether a segment was summed up, after which there may be more to do."""
        while self._waiting:
            block = self._waiting[0]
            try:
                self._encode(block)
            except Exception:
                self._segment = None  # its later blocks would lack this one's layouts
                raise
            finally:
                with self._lock:
                    if block in self._waiting:
                        self._waiting.remove(block)
        self.store.flush()
        summed = {segment._replace(kind="samples") for segment in self.store.of_kind("minutes")}
        ended = [
            each for each in self.store.of_kind("samples") if each not in summed and each != self._segment
        ]
        if not ended or self._stopping.is_set():
            return False
        self._sum_up(ended[0])
        return True

    def _encode(self, block: Gathering) -> None:
        start_s = block.times_s[0]
        current = self._segment if start_s >= self._last_encoded_s else None  # else the clock was set back
        if (segment := self.store.segment_for("samples", start_s, current)) != self._segment:
            self._segment, self._encoder = segment, SegmentEncoder()
        self.store.append(segment, self._encoder.encode(block))
        self._last_encoded_s = block.times_s[-1]

    def _sum_up(self, segment: Segment) -> None:
        decoder, use = SegmentDecoder(self.store.content(segment), is_of_minutes=False), HourlyUse()
        minutes = encode_minutes(use.counting(decoder.blocks(decoder.spans(), lambda subject: True)))
        if hourly := use.encode():
            self.store.put(segment._replace(kind="usage"), hourly)
        self.store.put(segment._replace(kind="minutes"), minutes)  # last, because it marks the work as done
