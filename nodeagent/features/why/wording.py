"""Figures as the findings' sentences give them."""

from typing import Protocol

from nodeagent.model.units import format_bytes


class _Named(Protocol):
    @property
    def pid(self) -> int: ...
    @property
    def name(self) -> str: ...


def percent(ratio: float) -> str:
    return f"{min(ratio, 1):.0%}"


def millicores(cores: float) -> str:
    return f"{cores * 1000:.0f}m"


def byte_rate(bytes_per_s: float) -> str:
    if bytes_per_s < 10 * 1024:
        return f"{format_bytes(bytes_per_s * 3600)} an hour"
    return f"{format_bytes(bytes_per_s)}/s"


def duration(seconds: float) -> str:
    for unit, unit_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 2 else f"{max(seconds, 0):.1f} s"


def named(process: _Named) -> str:
    return f"{process.name} (pid {process.pid})"
