"""Parsers for cgroup files. Whatever is missing, cut short or garbled comes out as None or is skipped.

The formats: https://docs.kernel.org/admin-guide/cgroup-v2.html and .../cgroup-v1/index.html
"""

import re
from collections.abc import Sequence

import msgspec

from nodeagent.model.cgroup import NEVER_STALLED, DeviceIo, Pressure, Psi, Throttling
from nodeagent.model.value import Value
from nodeagent.sources.numbers import JSON_NUMBER, UINT64_DIGITS
from nodeagent.sources.numbers import number as number

# v1 writes "no limit" as the largest page-aligned int64; the kubelet draws the line here.
_UNLIMITED_BYTES = 1 << 62
_MOST_LAYOUTS = 16  # files that keep changing theirs are parsed the slow way, which beats compiling each
_NUMBER = rb"(\d{1,20})"
_decode_values = msgspec.json.Decoder(list[int | None]).decode
_PERCENT = rb"(\d{1,3}\.\d+)"
_SHARES = rb" avg10=%b avg60=%b avg300=%b total=%b\n" % (*[_PERCENT] * 3, _NUMBER)
_PRESSURE = re.compile(rb"^(some|full)" + _SHARES, re.M)
_WHOLE_PRESSURE = re.compile(b"some" + _SHARES + b"full" + _SHARES)
_CALM_SHARES = rb" avg10=0\.00 avg60=0\.00 avg300=0\.00 total=%b\n" % _NUMBER
_CALM_PRESSURE = re.compile(b"some" + _CALM_SHARES + b"full" + _CALM_SHARES)
# Some kernels end a device that has no counters without a newline, so counters belong to the last one named.
_IO_STAT = re.compile(rb"(?<!\S)%b:%b [^\n:]*?rbytes=%b wbytes=%b rios=%b wios=%b\s" % ((_NUMBER,) * 6))
_BLKIO = re.compile(rb"^%b:%b (Read|Write) %b\n" % ((_NUMBER,) * 3), re.M)
_CPU_MAX = re.compile(rb"(?:max|%b) %b\n" % (_NUMBER, _NUMBER))


def limit_bytes(raw: bytes) -> int | None:
    """Parses `134217728\\n`. Returns None for `max\\n` and for v1's huge number."""
    value = number(raw)
    return None if value is None or value > _UNLIMITED_BYTES else value


def limit_or_zero(raw: bytes) -> int | None:
    """Parses a limit as cAdvisor serves it: `max\\n` and v1's huge number are 0."""
    value = 0 if raw == b"max\n" else number(raw)
    return 0 if value and value > _UNLIMITED_BYTES else value


def keyed(raw: bytes, *keys: bytes) -> list[int | None]:
    """Returns each key's value, from lines like `anon 4096`."""
    # Finding a few keys is five times cheaper than parsing every line.
    text = b"\n" + raw
    values = []
    for key in keys:
        start = text.find(b"\n%b " % key)
        end = text.find(b"\n", start + 1)
        values.append(_unsigned(text[start + len(key) + 2 : end]) if start >= 0 and end >= 0 else None)
    return values


class _Layout(Value, frozen=True):
    pattern: re.Pattern[bytes]
    groups: tuple[int, ...]  # of each key that the file has
    as_json: bytes  # a list of all the keys' values, with a place for each of those groups


class Keyed:
    """Parses like `keyed`, for the same two or more keys again and again.

    A kernel always writes its lines in one order, so that is learnt from a file and made into one pattern.
    """

    def __init__(self, *keys: bytes) -> None:
        self._keys = keys
        self._layout: _Layout | None = None
        self._tries_left = _MOST_LAYOUTS

    def parse(self, raw: bytes) -> Sequence[int | None]:
        layout = self._layout
        if layout and (match := layout.pattern.match(raw)):
            return _decode_values(layout.as_json % match.group(*layout.groups))
        values = keyed(raw, *self._keys)
        # A file that was cut short must not displace the kernel's true layout.
        if self._tries_left and len(values) - values.count(None) >= (len(layout.groups) if layout else 2):
            self._tries_left -= 1
            self._learn(raw, absent=[index for index, value in enumerate(values) if value is None])
        return values

    def _learn(self, raw: bytes, absent: list[int]) -> None:
        names = [line.partition(b" ")[0] for line in raw.split(b"\n")]
        keys = [key for index, key in enumerate(self._keys) if index not in absent]
        lines = sorted(map(names.index, keys))
        # An older kernel lacks some keys. Then no line may have one, up to the end of the file.
        lacking = b"|".join(re.escape(self._keys[index]) for index in absent)
        other_line = rb"(?!(?:%b) ).*+\n" % lacking if absent else rb".*+\n"
        pattern = b"".join(
            other_line * (line - previous - 1) + re.escape(names[line]) + b" " + JSON_NUMBER + rb"\n"
            for previous, line in zip([-1, *lines], lines, strict=False)
        )
        rest = rb"(?>(?:%b)*)\Z" % other_line if absent else b""
        groups = tuple(1 + lines.index(names.index(key)) for key in keys)
        places = (b"null" if index in absent else b"%b" for index in range(len(self._keys)))
        self._layout = _Layout(re.compile(pattern + rest), groups, b"[%b]" % b",".join(places))


def throttling(cpu_stat: bytes, time_key: bytes, ns_per_unit: int) -> Throttling | None:
    periods, throttled, time = keyed(cpu_stat, b"nr_periods", b"nr_throttled", time_key)
    if periods is None or throttled is None or time is None:
        return None
    return Throttling(periods, throttled, time * ns_per_unit)


def cpu_max(raw: bytes) -> tuple[int | None, int | None]:
    """Returns the quota and period from `10000 100000\\n` or `max 100000\\n`."""
    match = _CPU_MAX.fullmatch(raw)
    return (int(match[1]) if match[1] else None, int(match[2])) if match else (None, None)


def pids(raw: bytes) -> tuple[int, ...]:
    """Parses cgroup.procs. A process outside the reader's PID namespace is listed as 0."""
    return tuple(pid for line in raw.split(b"\n")[:-1] if (pid := _unsigned(line)) is not None)


def psi(raw: bytes) -> Psi | None:
    """Parses `some avg10=0.00 avg60=0.00 avg300=0.00 total=0`, and usually a `full` line."""
    if calm := _CALM_PRESSURE.fullmatch(raw):  # most files are, and their samples then share the zeros
        some_us, full_us = int(calm[1]), int(calm[2])
        if not (some_us or full_us):
            return NEVER_STALLED
        return Psi(Pressure(some_us, 0.0, 0.0, 0.0), Pressure(full_us, 0.0, 0.0, 0.0))
    if whole := _WHOLE_PRESSURE.fullmatch(raw):  # the usual form, in half the time
        avg10, avg60, avg300, total, full10, full60, full300, full_total = whole.groups()
        return Psi(
            Pressure(int(total), float(avg10), float(avg60), float(avg300)),
            Pressure(int(full_total), float(full10), float(full60), float(full300)),
        )
    lines = {
        kind: Pressure(int(total), float(avg10), float(avg60), float(avg300))
        for kind, avg10, avg60, avg300, total in _PRESSURE.findall(raw)
    }
    return Psi(lines.get(b"some"), lines.get(b"full")) if lines else None


def io_stat(raw: bytes) -> tuple[DeviceIo, ...]:
    """Parses lines like `254:0 rbytes=0 wbytes=4096 rios=0 wios=1 dbytes=0 dios=0`."""
    return tuple(DeviceIo(*map(int, counters)) for counters in _IO_STAT.findall(raw))


def blkio(service_bytes: bytes, serviced: bytes) -> tuple[DeviceIo, ...]:
    """Parses two files of lines like `254:0 Read 4096`: bytes, and operations."""
    sizes, counts = _blkio_counters(service_bytes), _blkio_counters(serviced)
    devices = []
    for major, minor in dict.fromkeys(key[:2] for key in sizes):
        read, write = (major, minor, b"Read"), (major, minor, b"Write")
        if all(key in sizes and key in counts for key in (read, write)):
            devices.append(DeviceIo(major, minor, sizes[read], sizes[write], counts[read], counts[write]))
    return tuple(devices)


def _blkio_counters(raw: bytes) -> dict[tuple[int, int, bytes], int]:
    return {(int(major), int(minor), kind): int(value) for major, minor, kind, value in _BLKIO.findall(raw)}


def _unsigned(digits: bytes) -> int | None:
    return int(digits) if digits.isdigit() and len(digits) <= UINT64_DIGITS else None
