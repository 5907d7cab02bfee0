"""The recording's size and age."""

from dataclasses import dataclass

from nodeagent.config.declare import duration_s, setting
from nodeagent.model.resources import parse_quantity

FOLDER = "recording"  # in the state directory
LONGEST_RETENTION = "366d"
_SMALLEST_BYTES, _LARGEST_BYTES = 2**20, 2**40


def _size_bytes(text: str) -> int:
    """Reads 256MiB, 256Mi or 256MB, in any letter case."""
    quantity = text.upper().replace(" ", "").removesuffix("B").replace("I", "i")
    try:
        size_bytes = parse_quantity(quantity.replace("K", "k").replace("ki", "Ki"))
    except ValueError:
        raise ValueError(f"{text!r} is not a size such as 256MiB") from None
    if size_bytes and not _SMALLEST_BYTES <= size_bytes <= _LARGEST_BYTES:
        raise ValueError(f"{text!r} is neither 0 nor between 1MiB and 1TiB")
    return int(size_bytes)


@dataclass(frozen=True)
class RecordSettings:
    max_size_bytes: int = setting(
        "record-max-size",
        _size_bytes,
        "256MiB",
        "SIZE",
        "The most disk space that the recording takes. 0 records nothing.",
    )
    retention_s: float = setting(
        "record-retention",
        duration_s("10m", LONGEST_RETENTION),
        "14d",
        "DURATION",
        "How long the recording keeps anything.",
    )
