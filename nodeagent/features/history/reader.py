"""Reads the recording: a running agent's, or a copy of one. Other features may import this module."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nodeagent.errors import InputError, NodeAgentError, describe
from nodeagent.features.history.blocks import Accept, Block, Named, Subject, is_gap
from nodeagent.features.history.hourly_use import HourlyUse, decode_use
from nodeagent.features.history.layouts import NANOCORES_PER_UNIT, NODE_KEY
from nodeagent.features.history.model import ContainerUse, Gap, RecordedPod
from nodeagent.features.history.rebuild import latest_runs, rebuild
from nodeagent.features.history.settings import FOLDER
from nodeagent.features.history.storage.records import scan_records
from nodeagent.features.history.storage.segments import HOUR_S, Folder, NoteKind, RecordingError, Segments
from nodeagent.features.history.timeline import Timeline
from nodeagent.features.pods.model import OomCount
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.times import format_time

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame
    from nodeagent.features.history.recorder import Recorder

__all__ = [
    "Moment",
    "NoDataError",
    "Recording",
    "RecordingError",
    "answering",
    "open_recording",
    "recording_of",
]


class NoDataError(NodeAgentError):
    """The recording has nothing of that time or that pod."""


class Moment(NamedTuple):
    snapshot: Snapshot
    ooms: Mapping[str, OomCount]
    previous: Snapshot | None  # the sample before, if the same agent took it and it was asked for
    # Nanocores by cgroup inode, oldest first, for as many samples up to this one as were asked for.
    cpu_rates: list[dict[int, int | None]]
    is_a_minute: bool  # the samples have expired, so the CPU rate is a minute's mean


class Recording:
    """Any thread may use it. Its methods raise RecordingError if a file can't be read."""

    def __init__(self, segments: Segments, node: str, recorder: "Recorder | None" = None) -> None:
        self.node = node
        self.timeline = Timeline(segments, recorder.unstored if recorder else list)
        self._segments, self._recorder = segments, recorder

    def snapshots(self, since_s: float, until_s: float, uid: str | None = None) -> Iterator[Snapshot]:
        """Yields each sample, or else each minute, oldest first. With a `uid`, of that pod and the node."""
        accept: Accept = (lambda subject: subject.key in (uid, NODE_KEY)) if uid else _anything
        return self.snapshots_of(since_s, until_s, accept)

    def snapshots_of(self, since_s: float, until_s: float, accept: Accept) -> Iterator[Snapshot]:
        for block in self.timeline.blocks(since_s, until_s, accept):
            for sample, time_s in enumerate(block.times_s):
                if since_s <= time_s <= until_s:
                    yield rebuild(block, sample).snapshot

    def moment_at(self, at_s: float | None, samples: int = 1) -> Moment:
        """Returns what was served at that time, or with None the last sample. Raises NoDataError."""
        if not (found := self.timeline.samples_up_to(at_s, samples)):
            raise self.no_data(at_s, at_s)
        block, sample = found[-1]
        previous = rebuild(*found[-2]).snapshot if len(found) > 1 else None
        return Moment(*rebuild(block, sample), previous, _cpu_rates(found), block.is_of_minutes)

    def last_s(self) -> float | None:
        """Returns the time of the sample that was recorded last."""
        found = self.timeline.samples_up_to(None, 1, lambda subject: False)
        return found[0][0].times_s[found[0][1]] if found else None

    def no_data(self, since_s: float | None, until_s: float | None) -> NoDataError:
        """Returns the error for a time that has no samples, which names the nearest that have some."""
        if since_s is None or until_s is None or not any(nearest := self.timeline.nearest(since_s, until_s)):
            return NoDataError(f"the recording of {self.node} has no samples yet")
        when = f"at {format_time(since_s)}"
        if since_s != until_s:
            when = f"from {format_time(since_s)} to {format_time(until_s)}"
        named = [
            f"{format_time(time_s)} ({side})"
            for time_s, side in zip(nearest, ("before", "after"), strict=True)
            if time_s
        ]
        return NoDataError(
            f"{self.node} recorded nothing {when}; the nearest data is at {' and '.join(named)}"
        )

    def pods(self, since_s: float, until_s: float, accept: Accept) -> Iterator[RecordedPod | None]:
        """Yields each accepted pod of the hours in a range once, oldest first, and None after each hour."""
        seen = set()
        for subjects in self.timeline.subjects(since_s, until_s):
            for subject, time_s in subjects:
                if subject.namespace and subject.key not in seen and time_s <= until_s and accept(subject):
                    seen.add(subject.key)
                    yield RecordedPod(subject.namespace, subject.name, subject.key, time_s)
            yield None

    def uids_of(self, namespace: str, name: str, since_s: float, until_s: float) -> list[str]:
        """Returns the UIDs of the pods that had a name within a range, oldest first."""
        blocks = self.timeline.blocks(since_s, until_s, named(namespace, name), prefers_minutes=True)
        return list(dict.fromkeys(run.subject.key for block in blocks for run in block.runs))

    def gaps(self, since_s: float, until_s: float) -> list[Gap]:
        """Returns the whole of each gap that lies at least partly in a range."""
        spans = sorted(self.timeline.spans(since_s, until_s))
        before, after = self.timeline.nearest(since_s, until_s)
        edges = [(time_s, time_s, 0.0) for time_s in (before, after) if time_s]
        gaps, covered_s = [], -math.inf
        for (_, end_s, interval_s), (start_s, _, next_interval_s) in pairwise(sorted([*spans, *edges])):
            covered_s = max(covered_s, end_s)
            if is_gap(start_s - covered_s, max(interval_s, next_interval_s)):
                gaps.append(Gap(covered_s, start_s))
        return [gap for gap in gaps if gap.end_s > since_s and gap.start_s < until_s]

    def add_note(self, kind: NoteKind, time_s: float, payload: bytes) -> None:
        """Stores a note that outlasts the samples. It never waits for the disk."""
        if self._recorder is None:
            raise RecordingError("a copy of a recording is never changed")
        self._recorder.add_note(kind, time_s, payload)

    def notes(self, kind: NoteKind, since_s: float, until_s: float) -> Iterator[tuple[float, bytes]]:
        """Yields the time and the payload of each note in a range, in the order in which they were added."""
        for segment in self._segments.of_kind(kind):
            if segment.hour_end_s + HOUR_S >= since_s:  # a note can be much older than its segment
                for record in scan_records(self._segments.content(segment)):
                    if record.end_s >= since_s and record.start_s <= until_s:
                        yield record.start_s, record.payload()

    def hourly_use(self, since_s: float, until_s: float, accept: Accept) -> Iterator[list[ContainerUse]]:
        """Yields the accepted containers' use in each hour that touches a range, the present one last.

        A restart divides an hour in two. An empty list comes wherever the work can pause.
        """
        unsummed, blocks = self.timeline.unsummed(since_s, until_s, accept)
        for segment in self._segments.of_kind("usage"):
            if segment[:2] not in unsummed and segment.hour_end_s > since_s and segment.wall_s <= until_s:
                for record in scan_records(self._segments.content(segment)):
                    uses = decode_use(record.payload()) if record.end_s >= since_s else []
                    yield [
                        use
                        for use in uses
                        if accept(Subject(use.facts.uid, use.facts.namespace, use.facts.pod, b""))
                    ]
        latest = HourlyUse()
        yield from ([] for _ in latest.counting(blocks))
        yield latest.uses()


def named(namespace: str, name: str) -> Accept:
    return lambda subject: subject.name == name and subject.namespace == namespace


def _anything(subject: Named) -> bool:
    return True


def _cpu_rates(samples: list[tuple[Block, int]]) -> list[dict[int, int | None]]:
    rates: list[dict[int, int | None]] = []
    columns = {}  # each run's rates by inode, which are unpacked once
    for block, sample in samples:
        rates.append({})
        for run in latest_runs(block, sample):
            if run not in columns:
                columns[run] = [
                    (cgroup.inode, run.column(column)) for _, cgroup, column in run.subject.cgroups
                ]
            for inode, values in columns[run]:
                rate = values[sample - run.first]
                rates[-1][inode] = rate and rate * NANOCORES_PER_UNIT
    return rates


def open_recording(state_dir: Path) -> Recording:
    """Opens the recording in a state directory, or that folder itself, only to read. Raises InputError."""
    try:
        folder = Folder(state_dir / FOLDER if (state_dir / FOLDER).is_dir() else state_dir)
    except PermissionError as error:
        raise InputError(f"--state-dir: {describe(error)}; use sudo, or a copy that you own") from None
    except (OSError, RecordingError) as error:
        raise InputError(f"--state-dir: {describe(error)}") from None
    if not folder.sizes_bytes:
        raise InputError(f"--state-dir: {state_dir} holds no recording")
    recording = Recording(folder, str(state_dir))
    for block, _ in recording.timeline.samples_up_to(None, 1, lambda subject: subject.key == NODE_KEY):
        recording.node = next((run.subject.name for run in block.runs), recording.node)
    return recording


def recording_of(frame: "Frame") -> Recording:
    """Returns the agent's recording, for a route. Raises a 404 if it keeps none."""
    from werkzeug.exceptions import NotFound

    if recording := frame.offered(Recording):
        return recording
    raise NotFound("this agent keeps no recording, because its --record-max-size is 0")


@contextmanager
def answering() -> Iterator[None]:
    """Turns the recording's errors into those of a route: 404 for no data, and 503 for a failure."""
    from werkzeug.exceptions import NotFound, ServiceUnavailable

    try:
        yield
    except NoDataError as error:
        raise NotFound(str(error)) from None
    except RecordingError as error:
        raise ServiceUnavailable(str(error)) from None
