"""From a pod's Prometheus text to user-defined metrics.

The format: https://prometheus.io/docs/instrumenting/exposition_formats/
"""

import math
import re
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from nodeagent.features.user_metrics.target import NAMES, ScrapeError
from nodeagent.model.summary import UserMetric, UserMetricType

_MAX_LINE_CHARS = 1024
# Since Prometheus 3 a name may be any text in quotes, and a sample then has it inside the braces.
# Groups repeat as `(?>(?:...)*)`, because Debian 12's Python 3.11.2 matches `(?:...)*+` wrongly.
_QUOTED = r'"(?>(?:[^"\\\n]++|\\.)*)"'
_COMMENT = re.compile(rf"^[ \t]*#[ \t]+(TYPE|UNIT)[ \t]+({_QUOTED}|\S+)[ \t]+(\S{{1,64}})", re.M)
_SAMPLE_LINE = re.compile(r"^[ \t]*(([^\s#{]+|\{).*)", re.M)
_NAME_IN_BRACES = re.compile(rf"\{{(?>(?:\s*(?:\w+|{_QUOTED})\s*=\s*{_QUOTED}\s*,)*)\s*({_QUOTED})\s*[,}}]")
_ESCAPE = re.compile(r'\\([\\"n])')
_SUFFIXES = ("_total", "_bucket", "_count", "_sum", "_created")
_BASE_UNITS = ("seconds", "bytes", "ratio", "celsius", "meters", "volts", "amperes", "joules", "grams")


def parse_metrics(
    text: str, names: frozenset[str], max_series: int, time_s: float
) -> tuple[list[UserMetric], str | None]:
    """Returns the finite samples that `names` selects, and why any were left out. Raises ScrapeError.

    A metric is kept whole or not at all, because a sum over some of its series would be wrong.
    """
    declared = {(keyword, _unquoted(name)): value for keyword, name, value in _COMMENT.findall(text)}
    lines_by_name: dict[str, list[str]] = {}
    # Only the lines that are kept go through the parser, which is slow and holds the GIL.
    for line, name in _SAMPLE_LINE.findall(text):
        if name == "{" and (quoted := _NAME_IN_BRACES.match(line)):
            name = _unquoted(quoted[1])
        if not names or name in names or _family(name) in names:
            lines_by_name.setdefault(name, []).append(line.rstrip())

    metrics: list[UserMetric] = []
    problem, room = None, max_series
    for name, lines in lines_by_name.items():
        if len(lines) > room:
            problem = f"it has more than {max_series} series; choose among them with {NAMES}"
        elif max(map(len, lines)) > _MAX_LINE_CHARS:
            problem = f"a line of {name[:80]!r} is longer than {_MAX_LINE_CHARS} characters"
        else:
            room -= len(lines)
            metrics += _parse_lines(name, lines, declared, time_s)
    return metrics, problem


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return _ESCAPE.sub(lambda escape: "\n" if escape[1] == "n" else escape[1], name[1:-1])


def _parse_lines(
    name: str, lines: list[str], declared: dict[tuple[str, str], str], time_s: float
) -> Iterator[UserMetric]:
    seen = set()
    for line in lines:
        try:
            # Without its TYPE line, or the parser would add _total to a counter's name.
            ((sample,),) = (family.samples for family in text_string_to_metric_families(line))
            value = float(sample.value)
        except (ValueError, LookupError, OverflowError):
            raise ScrapeError(f"{line[:80]!r} is not Prometheus text") from None
        series = name, frozenset(sample.labels.items())
        if math.isfinite(value) and series not in seen:
            seen.add(series)
            kind, units = _type(name, declared), _units(name, declared)
            yield UserMetric(name, kind, value, units, sample.labels or None, time_s)


def _family(name: str) -> str:
    return name.rpartition("_")[0] if name.endswith(_SUFFIXES) else name


def _type(name: str, declared: dict[tuple[str, str], str]) -> UserMetricType:
    if own := declared.get(("TYPE", name)):  # a summary's own samples are quantiles, which can fall
        return "cumulative" if own.lower() == "counter" else "gauge"
    family = declared.get(("TYPE", _family(name)), "").lower()
    only_rises = family in ("counter", "histogram", "summary") and not name.endswith("_created")
    return "cumulative" if only_rises else "gauge"


def _units(name: str, declared: dict[tuple[str, str], str]) -> str:
    if name.endswith(("_count", "_bucket")):
        return ""
    family = _family(name)
    last_word = family.rpartition("_")[2]
    by_name = last_word if last_word in _BASE_UNITS else ""
    return declared.get(("UNIT", name)) or declared.get(("UNIT", family)) or by_name
