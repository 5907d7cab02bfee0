"""How the disk views write rates and spans."""

from rich.text import Text

from nodeagent.client.views.terminal import format_bytes
from nodeagent.features.disk.model import FAST_BYTES_PER_S


def format_rate(bytes_per_s: float) -> str:
    return f"{'+' * (bytes_per_s > 0)}{format_bytes(bytes_per_s)}/s"


def rate_cell(bytes_per_s: int | None) -> Text:
    if not bytes_per_s:
        return Text("-" if bytes_per_s is None else "0", "dim")
    return Text(format_rate(bytes_per_s), "bold yellow" if bytes_per_s >= FAST_BYTES_PER_S else "")


def format_span(seconds: float) -> str:
    for unit_s, unit in ((86400 * 365, "years"), (86400, "days"), (3600, "hours"), (60, "min")):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds:.0f} s"
