"""Writes sizes, rates and spans of time for an event's one line."""

from nodeagent.errors import one_line
from nodeagent.model.units import format_bytes

_MIB = 2**20
_LONGEST_QUOTE_CHARS = 300


def size(size_bytes: float) -> str:
    """Writes `1.1 GiB`, `1 GiB` or `512 MiB`."""
    return format_bytes(size_bytes).replace(".0 ", " ")


def rate(bytes_per_s: float) -> str:
    """Writes `40.0 KiB/s`, but `0.9 MiB/s`, since more digits would only show the noise."""
    return f"{bytes_per_s / _MIB:.1f} MiB/s" if bytes_per_s >= _MIB / 2 else f"{format_bytes(bytes_per_s)}/s"


def place(path: str) -> str:
    """Writes a culprit's path, which ends in a slash if many files of a directory share the blame."""
    return f"{'directory' if path.endswith('/') else 'file'} {quoted(path)}"


def quantity(size_bytes: int) -> str:
    """Writes a limit as a manifest would, such as `512Mi` or `500M`, so that it can be found there."""
    for suffix, factor in (("Gi", 2**30), ("G", 10**9), ("Mi", 2**20), ("M", 10**6)):
        if size_bytes % factor == 0:
            return f"{size_bytes // factor}{suffix}"
    return size(size_bytes)


def span(seconds: float) -> str:
    """Writes `45s`, `8m`, `3h` or `2d`, in the largest unit of which there are at least two."""
    for unit, unit_s in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def quoted(text: str) -> str:
    """Returns someone else's text, short and on one line. The end of a long path is kept too."""
    text, half = one_line(text).strip(), _LONGEST_QUOTE_CHARS // 2
    return text if len(text) <= _LONGEST_QUOTE_CHARS else f"{text[:half]}…{text[-half:]}"


def clauses(*parts: str | None) -> str:
    return "; ".join(filter(None, parts))
