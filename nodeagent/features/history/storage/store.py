"""Writes the recording, within its cap and its retention, and holds in memory what the disk can't take."""

import errno
import fcntl
import io
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from nodeagent.clock import Clock
from nodeagent.features.history.storage.expiry import expired, least_needed_first, on_disk_bytes
from nodeagent.features.history.storage.segments import (
    FORMAT,
    HEAD_FILE,
    HOUR_S,
    Folder,
    Head,
    Kind,
    RecordingError,
    Segment,
    read_start,
)

MOST_UNWRITTEN_BYTES = 2 * 2**20
_LARGEST_SEGMENT_BYTES = 4 * 2**20  # a reader holds one in memory
_RESERVE_SHARE, _LARGEST_RESERVE_BYTES = 0.02, 512 * 2**20
_OVERHEAD_BYTES = 128 * 2**10  # kept free within the cap, for the head and the folder itself
_TEMPORARY_FILE = "unfinished"
_BOOT_ID_FILE = Path("/proc/sys/kernel/random/boot_id")


class Store:
    """Any thread may read and `append`, which never touch the disk for writing. One thread does the rest."""

    def __init__(self, path: Path, cap_bytes: int, retention_s: float, clock: Clock) -> None:
        self.path = path
        self._cap_bytes, self._retention_s, self._clock = cap_bytes, retention_s, clock
        self._lock = threading.Lock()  # never held during a system call
        self._written_bytes: dict[Segment, int] = {}
        self._unwritten: dict[Segment, bytes] = {}
        self._folder_fd: int | None = None
        self._head = self._load()
        self._newest_steady_s = max((segment.steady_s for segment in self._written_bytes), default=0)

    def of_kind(self, kind: Kind) -> list[Segment]:
        with self._lock:
            return sorted(each for each in self._written_bytes.keys() | self._unwritten if each.kind == kind)

    def content(self, segment: Segment) -> bytes:
        with self._lock:
            written_bytes, unwritten = self._written_bytes.get(segment), self._unwritten.get(segment, b"")
        return (
            read_start(self.path / segment.file_name, written_bytes) + unwritten
            if written_bytes
            else unwritten
        )

    @property
    def size_bytes(self) -> int:
        with self._lock:
            return sum(map(on_disk_bytes, self._written_bytes.values()))

    @property
    def unwritten_bytes(self) -> int:
        with self._lock:
            return sum(map(len, self._unwritten.values()))

    def segment_for(self, kind: Kind, wall_s: float, current: Segment | None) -> Segment:
        """Returns `current` if it can take a record of that time, and otherwise a new segment."""
        steady_s = self._steady_s()
        with self._lock:
            if current and current.wall_s <= wall_s < current.hour_end_s:
                written_bytes, unwritten = (
                    self._written_bytes.get(current, 0),
                    self._unwritten.get(current, b""),
                )
                # Segments are deleted whole, so none may be a large part of any limit.
                if (
                    0 < written_bytes + len(unwritten) < min(_LARGEST_SEGMENT_BYTES, self._cap_bytes / 8)
                    and len(unwritten) < MOST_UNWRITTEN_BYTES / 4
                    and steady_s - current.steady_s < min(HOUR_S, self._retention_s / 4)
                ):
                    return current
            self._newest_steady_s = max(steady_s, self._newest_steady_s + 1)
            return Segment(self._newest_steady_s, max(0, int(wall_s)), kind)

    def append(self, segment: Segment, records: bytes) -> None:
        """Adds records, which can be read at once. `flush` writes them."""
        with self._lock:
            self._unwritten[segment] = self._unwritten.get(segment, b"") + records
            sizes_bytes = {each: len(content) for each, content in self._unwritten.items()}
            excess_bytes = sum(sizes_bytes.values()) - max(MOST_UNWRITTEN_BYTES, 4 * len(records))
            for old in least_needed_first(sizes_bytes, MOST_UNWRITTEN_BYTES) if excess_bytes > 0 else ():
                if excess_bytes > 0 and old != segment:
                    excess_bytes -= len(self._unwritten.pop(old))

    def flush(self) -> None:
        """Deletes what has expired, and writes what is in memory. Raises OSError and RecordingError."""
        try:
            self._open()
            with self._lock:
                known = self._written_bytes.keys() | self._unwritten
            for segment in expired(known, self._steady_s(), self._retention_s):
                self._delete(segment)
            self._keep_cap(0)
            with self._lock:
                waiting = sorted(self._unwritten)
            for segment in waiting:
                self._write_unwritten(segment)
        except FileNotFoundError:  # somebody deleted files, so the next flush starts from what is there
            self.close()
            raise

    def put(self, segment: Segment, records: bytes) -> None:
        """Writes a new segment, whole or not at all. Call it after `flush`. Raises as that does."""
        self._make_room(on_disk_bytes(len(records)))
        self._replace(segment.file_name, records)
        with self._lock:
            self._written_bytes[segment] = len(records)

    def close(self) -> None:
        if self._folder_fd is not None:
            os.close(self._folder_fd)
            self._folder_fd = None

    def _steady_s(self) -> int:
        return int(self._clock.monotonic_s()) + self._head.steady_offset_seconds

    def _load(self) -> Head:
        """Lists the segments, and returns a head whose steady clock goes on from theirs."""
        head, boot_id, monotonic_s = Head(), "", int(self._clock.monotonic_s())
        with suppress(OSError):
            boot_id = _BOOT_ID_FILE.read_text().strip()
        with suppress(OSError, RecordingError):  # `flush` meets it again, and reports it
            folder = Folder(self.path)
            head, self._written_bytes = folder.head, folder.sizes_bytes
        newest_s = max((segment.steady_s for segment in self._written_bytes), default=0)
        # Names can run a little ahead of the clock, since no two are alike.
        if (
            boot_id
            and head.boot_id == boot_id
            and monotonic_s + head.steady_offset_seconds > newest_s - HOUR_S
        ):
            return head
        # Nothing tells how long the machine was off, except a wall clock that may be wrong.
        return Head(FORMAT, boot_id, newest_s + 1 - monotonic_s)

    def _open(self) -> None:
        if self._folder_fd is not None:
            return
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.path.mkdir(0o700, exist_ok=True)
        self._folder_fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._folder_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folder = Folder(self.path)
            os.fchmod(self._folder_fd, 0o700)
            (self.path / _TEMPORARY_FILE).unlink(missing_ok=True)
            with self._lock:
                for gone in self._written_bytes.keys() - folder.sizes_bytes.keys():
                    self._unwritten.pop(gone, None)  # it can't be read without its start
                self._written_bytes = folder.sizes_bytes
            if folder.head != self._head:
                self._replace(HEAD_FILE, msgspec.json.encode(self._head) + b"\n")
        except (OSError, RecordingError) as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise RecordingError(f"another agent records in {self.path}") from None
            raise

    def _write_unwritten(self, segment: Segment) -> None:
        with self._lock:
            records, offset = self._unwritten.get(segment, b""), self._written_bytes.get(segment, 0)
        if not records:
            return
        try:
            self._make_room(on_disk_bytes(offset + len(records)) - on_disk_bytes(offset), segment)
        except _TooLargeError:
            self._delete(segment)
            raise
        with self._create(segment.file_name, 0 if offset else os.O_CREAT) as file:
            try:
                file.seek(offset)
                _write_through(file, records)
            except OSError:
                with suppress(OSError):
                    file.truncate(offset)
                raise
        with self._lock:
            self._written_bytes[segment] = offset + len(records)
            if rest := self._unwritten.pop(segment, b"")[len(records) :]:
                self._unwritten[segment] = rest

    def _replace(self, name: str, content: bytes) -> None:
        try:
            with self._create(_TEMPORARY_FILE, os.O_CREAT | os.O_TRUNC) as file:
                _write_through(file, content)
            (self.path / _TEMPORARY_FILE).replace(self.path / name)
        finally:
            (self.path / _TEMPORARY_FILE).unlink(missing_ok=True)

    def _create(self, name: str, flags: int) -> io.FileIO:
        return io.FileIO(os.open(self.path / name, os.O_WRONLY | os.O_NOFOLLOW | flags, 0o600), "w")

    def _make_room(self, more_bytes: int, spared: Segment | None = None) -> None:
        # First, so that a full disk never costs old segments for a record that can't be written anyway.
        disk = shutil.disk_usage(self.path)
        reserve_bytes = min(disk.total * _RESERVE_SHARE, _LARGEST_RESERVE_BYTES)
        if disk.total and disk.free - more_bytes < reserve_bytes:
            raise OSError(
                errno.ENOSPC, f"its filesystem has only {disk.free / 2**20:.0f} MiB free", self.path
            )
        if more_bytes > self._cap_bytes / 2:
            raise _TooLargeError(f"{more_bytes // 1024} KiB at once is too much for --record-max-size")
        self._keep_cap(more_bytes, spared)

    def _keep_cap(self, more_bytes: int, spared: Segment | None = None) -> None:
        excess_bytes = self.size_bytes + more_bytes + _OVERHEAD_BYTES - self._cap_bytes
        for segment in least_needed_first(self._written_bytes, self._cap_bytes) if excess_bytes > 0 else ():
            if excess_bytes > 0 and segment != spared:
                excess_bytes -= on_disk_bytes(self._written_bytes[segment])
                self._delete(segment)

    def _delete(self, segment: Segment) -> None:
        (self.path / segment.file_name).unlink(missing_ok=True)
        with self._lock:
            self._written_bytes.pop(segment, None)
            self._unwritten.pop(segment, None)


class _TooLargeError(RecordingError):
    """The cap is too small for this node."""


def _write_through(file: io.FileIO, content: bytes) -> None:
    """Writes all of `content`, and waits until it would survive a power cut."""
    rest = memoryview(content)
    while rest:
        rest = rest[file.write(rest) :]
    os.fdatasync(file)
