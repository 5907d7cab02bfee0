"""The recording's folder: the names of its files, its format version, and reading it without changing it."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, cast

import msgspec

from nodeagent.errors import NodeAgentError, describe

FORMAT = 1
HEAD_FILE = "format.json"
HOUR_S = 3600

NoteKind = Literal["events", "startups", "usage"]
Kind = Literal["samples", "minutes"] | NoteKind
_NAME = re.compile(r"(\d{10,12})-(\d{10,12})\.(samples|minutes|usage|events|startups)", re.ASCII)


class RecordingError(NodeAgentError):
    """The recording can't be read or written."""


class Segment(NamedTuple):
    """One file, which was written within one hour of the wall clock."""

    steady_s: int  # when it was begun, by a clock that never steps; it gives the order and the age
    wall_s: int
    kind: Kind

    @property
    def file_name(self) -> str:
        return f"{self.steady_s:010d}-{self.wall_s:010d}.{self.kind}"

    @property
    def hour_end_s(self) -> int:
        return (self.wall_s // HOUR_S + 1) * HOUR_S


class Head(msgspec.Struct, frozen=True, rename="camel"):
    format: int = FORMAT
    boot_id: str = ""
    steady_offset_seconds: int = 0  # the steady clock, less the monotonic clock of that boot


class _AnyHead(msgspec.Struct):
    format: int


class Segments(Protocol):
    def of_kind(self, kind: Kind) -> list[Segment]:
        """Returns the segments in the order in which they were begun."""

    def content(self, segment: Segment) -> bytes:
        """Returns a segment's records, or nothing if it has been deleted meanwhile. Raises RecordingError."""


class Folder:
    """A recording as its files stood when this was made. Raises OSError and RecordingError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.head = _read_head(path / HEAD_FILE)
        self.sizes_bytes = dict(_list_segments(path))

    def of_kind(self, kind: Kind) -> list[Segment]:
        return sorted(segment for segment in self.sizes_bytes if segment.kind == kind)

    def content(self, segment: Segment) -> bytes:
        return read_start(self.path / segment.file_name, self.sizes_bytes.get(segment, 0))


def read_start(file: Path, size_bytes: int) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(size_bytes)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise RecordingError(f"the recording can't be read: {describe(error)}") from None


def _read_head(file: Path) -> Head:
    try:
        text = file.read_bytes()
        if (version := msgspec.json.decode(text, type=_AnyHead).format) > FORMAT:
            raise RecordingError(
                f"{file.parent} has the format {version}, and this nodeagent knows only {FORMAT}; upgrade it"
            )
        return msgspec.json.decode(text, type=Head)
    except (FileNotFoundError, msgspec.DecodeError):
        return Head()  # each record's magic names the format too


def _list_segments(path: Path) -> list[tuple[Segment, int]]:
    found = []
    with os.scandir(path) as entries:
        for entry in entries:
            if (name := _NAME.fullmatch(entry.name)) and entry.is_file():
                try:
                    size_bytes = entry.stat().st_size
                except FileNotFoundError:  # a running agent has just deleted it
                    continue
                found.append((Segment(int(name[1]), int(name[2]), cast(Kind, name[3])), size_bytes))
    return found
