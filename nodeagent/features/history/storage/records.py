"""The records of which a segment is made. Each has its own checksum, so damage loses only what it touches."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

_MAGIC = b"\x89NA1"
_PREFIX = struct.Struct("<4sI")  # the magic, and the CRC-32 of all that follows
_HEADER = struct.Struct("<BIqqI")  # type, length of the body, start and end in µs, interval in ms


class RecordType(IntEnum):
    LAYOUTS = 1
    BLOCK = 2  # it compresses its own parts
    NOTE = 3
    LAYOUTS_AGAIN = 4


class Record(NamedTuple):
    type: int
    start_s: float
    end_s: float
    interval_s: float  # the sampler's
    body: memoryview

    def payload(self) -> bytes:
        return bytes(self.body) if self.type == RecordType.BLOCK else zlib.decompress(self.body)


def encode_record(
    type: RecordType, payload: bytes, start_s: float, end_s: float, interval_s: float = 0
) -> bytes:
    body = payload if type == RecordType.BLOCK else zlib.compress(payload)
    checked = _HEADER.pack(type, len(body), to_us(start_s), to_us(end_s), round(interval_s * 1000)) + body
    return _PREFIX.pack(_MAGIC, zlib.crc32(checked)) + checked


def to_us(time_s: float) -> int:
    """Returns whole microseconds, never rounded up into the next second."""
    return min(round(time_s * 1e6), int(time_s) * 10**6 + 999_999)


def scan_records(content: bytes) -> Iterator[Record]:
    """Yields the records that are whole. After damage it looks for the next one's magic."""
    view, last_start = memoryview(content), len(content) - _PREFIX.size - _HEADER.size
    start = content.find(_MAGIC)
    while 0 <= start <= last_start:
        header = start + _PREFIX.size
        type, length, start_us, end_us, interval_ms = _HEADER.unpack_from(content, header)
        end = header + _HEADER.size + length
        if end <= len(content) and zlib.crc32(view[header:end]) == _PREFIX.unpack_from(content, start)[1]:
            yield Record(type, start_us / 1e6, end_us / 1e6, interval_ms / 1000, view[end - length : end])
        else:
            end = start + 1
        start = content.find(_MAGIC, end)
