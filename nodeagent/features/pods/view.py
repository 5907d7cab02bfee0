"""Draws `nodeagent top`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Group

from nodeagent.client.views.fleet_output import unanswered_lines
from nodeagent.client.views.lines import Cell, Line, aligned, as_text, fitted
from nodeagent.client.views.terminal import count_of, format_bytes, printable
from nodeagent.client.views.times import local_time, zone_name
from nodeagent.features.pods.feeds import Reports
from nodeagent.features.pods.keys import HELP, Controls
from nodeagent.features.pods.model import PodReport, Use
from nodeagent.features.pods.rows import Choice, Row, io_bytes_per_s, worst_pressure

_SPARKS = "▁▂▃▄▅▆▇█"
_QUIET_CORES = 0.01  # a sparkline is never scaled to less, so that an idle pod's noise stays flat
_NARROW_BELOW_COLUMNS, _WIDE_FROM_COLUMNS = 100, 130
_SHORTEST_NAME, _SHORTEST_NODE = 12, 10
_PROBLEM_LINES, _NODES_NAMED = 3, 3
_UNKNOWN = ("-", "dim")
_HEADING = "bold dim"


class _Column(NamedTuple):
    title: str
    cell: Callable[[Use], Cell]
    only_wide: bool = False
    of_pods_only: bool = False
    cell_width: Callable[[Use], int] | None = None  # if that is quicker than making the cell

    def width(self, rows: Sequence[Row]) -> int:
        measure = self.cell_width or (lambda use: len(self.cell(use)[0]))
        return max(len(self.title), max(measure(row.use) for row in rows))


def render(
    report: PodReport, choice: Choice, width: int, height: int | None = None, problem: str | None = None
) -> Group:
    """Draws one node, with each line cut to `width`. Rows beyond `height` are only counted."""
    notes = [[(printable(problem or ""), "bold red")]]
    return Group(*(as_text(line, width) for line in draw(Reports([report]), choice, width, height, notes)))


def render_live(shown: Reports, controls: Controls, width: int, height: int, hint: str = "") -> Group:
    """Draws the screen: the table, with the state of the keys and any problems above it."""
    problems = [*filter(None, [shown.problem]), *unanswered_lines(shown.unanswered, _NODES_NAMED)]
    if len(problems) > _PROBLEM_LINES:
        more = len(problems) - _PROBLEM_LINES + 1
        problems[_PROBLEM_LINES - 1 :] = [f"and {more} more problems; --once shows all"]
    notes = [_status(controls), *([(printable(problem), "bold red")] for problem in problems)]
    notes += [[(hint, "yellow")]] if hint else []
    if controls.shows_help:
        keys = aligned([[(key, "bold"), (effect, "")] for key, effect in HELP], to_the_left=(0, 1))
        lines = [_headline(shown), [], *keys]
    else:
        lines = list(draw(shown, controls.choice, width, height, notes, controls))
    return Group(*(as_text(line, width) for line in lines))


def draw(
    shown: Reports,
    choice: Choice,
    width: int,
    height: int | None = None,
    notes: Sequence[Line] = ((),),
    controls: Controls | None = None,
) -> Iterator[Line]:
    """Yields the headline, the notes and the table. Rows beyond `height` are only counted."""
    yield _headline(shown)
    yield from notes
    rows = choice.rows_of(shown.reports)
    room = len(rows) if height is None else height - len(notes) - 2
    fitting = rows if len(rows) <= room else rows[: max(1, room - 1)]
    selected = None
    if controls:
        controls.rows = rows
        selected = controls.selected_index()
    if selected is not None and selected >= len(fitting):  # the table scrolls, to end with that row
        fitting, selected = rows[selected + 1 - len(fitting) : selected + 1], len(fitting) - 1
    if fitting:
        has_pods = any(not report.cgroups for report in shown.reports)
        title = "CGROUP" if not has_pods else "CONTAINER" if choice.containers else "POD"
        table = _table(title, fitting, width, has_pods, has_nodes=shown.nodes_asked is not None)
        for index, line in enumerate(table, -1):
            yield [(text, "reverse") for text, _ in line] if index == selected else line
    elif shown.reports:
        yield [(_nothing_to_show(choice, shown.nodes_asked), "dim")]
    if len(fitting) < len(rows):
        yield [(f"and {len(rows) - len(fitting)} more; --once shows all", "dim")]


def _nothing_to_show(choice: Choice, nodes: int | None) -> str:
    if choice.text:
        return "Nothing matches the filter."
    which = f"in namespace {printable(choice.namespace)}" if choice.namespace else "or cgroups"
    if choice.pods and (choice.pods.selector or choice.pods.name):
        which = f"that match {printable(choice.pods.selector or str(choice.pods))}"
    return f"No pods {which} on {'these nodes' if nodes else 'this node'}."


def _status(controls: Controls) -> Line:
    choice = controls.choice
    if controls.is_typing:
        return [
            (f"filter: {choice.text}", "bold"),
            (" ", "reverse"),
            ("  Enter keeps it, Esc clears it", "dim"),
        ]
    return [
        (f"AT {_dated(controls.at_s)}  " if controls.at_s else "", "bold yellow"),
        ("PAUSED  " if controls.is_paused else "", "bold yellow"),
        (f"filter: {choice.text}  " if choice.text else "", "bold"),
        (
            f"Enter why  s sort: {choice.sort}  / filter  c {'pods' if choice.containers else 'containers'}",
            "dim",
        ),
        ("  ←→ time" + ("  n now" if controls.at_s else "") + "  ? help  q quit", "dim"),
    ]


def _headline(shown: Reports) -> Line:
    reports, nodes = shown.reports, count_of(shown.nodes_asked or 1, "node")
    if not reports:
        return [
            (
                f"0 of {nodes}" if shown.unanswered else "No data" if shown.problem else f"Asking {nodes}…",
                "bold",
            )
        ]
    name = nodes if len(reports) == shown.nodes_asked else f"{len(reports)} of {nodes}"
    time_s = max(report.time_s for report in reports)
    facts = [_dated(time_s) if shown.is_past else local_time(time_s)]
    if running := sum(not pod.finished for report in reports for pod in report.pods):
        facts.append(count_of(running, "pod"))
    uses = [report.use for report in reports]
    if cpu := _totals([(use.cpu_cores, use.cpu_limit_cores) for use in uses]):
        facts.append(f"CPU {cpu[0]:.2f} of {cpu[1]:g}")
    if memory := _totals([(use.working_set_bytes, use.memory_limit_bytes) for use in uses]):
        facts.append(f"memory {format_bytes(memory[0])} of {format_bytes(memory[1])}")
    title = name if shown.nodes_asked else printable(reports[0].node)
    return [(title, "bold"), ("  " + "  ".join(facts), "")]


def _dated(time_s: float) -> str:
    return f"{local_time(time_s, with_date=True)} {zone_name(time_s)}"


def _totals(pairs: Sequence[tuple[float | None, float | None]]) -> tuple[float, float] | None:
    """Sums what is used and what there is, over the nodes that know both."""
    known = [(used, size) for used, size in pairs if used is not None and size]
    return (sum(used for used, _ in known), sum(size for _, size in known)) if known else None


def _table(title: str, rows: list[Row], width: int, has_pods: bool, has_nodes: bool) -> Iterator[Line]:
    """Lays the rows out as lines, in which figures keep their width and names get what is left.

    Each cell is made twice, for its width and for its line, because a cluster's would take much memory.
    """
    node_width = max(len("NODE"), *(len(printable(row.node)) for row in rows)) if has_nodes else 0
    is_wide = width - min(node_width, 2 * _SHORTEST_NODE) >= _WIDE_FROM_COLUMNS
    gap = 2 if is_wide else 1
    has_io = any(row.use.read_bytes_per_s is not None for row in rows)
    has_pressure = any(worst_pressure(row.use) for row in rows)
    # In a narrow terminal, the nodes' names or the pressure take the place of the sparklines.
    is_crowded = (has_nodes or has_pressure) and width < _NARROW_BELOW_COLUMNS
    samples = 20 if is_wide else 0 if is_crowded else 8
    columns = [
        c
        for c in _columns(samples, has_io, has_pressure)
        if (is_wide or not c.only_wide) and (has_pods or not c.of_pods_only)
    ]
    widths = [column.width(rows) for column in columns]
    room = width - sum(widths) - gap * (len(widths) + has_nodes)
    longest_name = max(len(title), max(len(_name(row)) for row in rows))
    node_width = min(node_width, max(_SHORTEST_NODE, room - longest_name, room // 3))
    name_width = max(_SHORTEST_NAME, min(room - node_width, longest_name))
    has_workloads = room - node_width - name_width >= 16 and any(row.workload for row in rows)

    def line(name: str, node: str, cells: list[Cell], workload: str) -> list[Cell]:
        parts = [(fitted(name, name_width), "")]
        if has_nodes:
            parts.append((" " * gap + fitted(printable(node), node_width), "dim"))
        parts += [(text.rjust(gap + size), style) for (text, style), size in zip(cells, widths, strict=True)]
        if has_workloads and workload:
            parts.append((" " * gap + printable(workload), "dim"))
        return parts

    yield [(text, _HEADING) for text, _ in line(title, "NODE", [(c.title, "") for c in columns], "WORKLOAD")]
    for row in rows:
        yield line(_name(row), row.node, [column.cell(row.use) for column in columns], row.workload)


def _name(row: Row) -> str:
    return printable(row.name) + (" (ended)" if row.finished else "")


def _columns(samples: int, has_io: bool, has_pressure: bool) -> list[_Column]:
    sparkline = _Column(
        "",
        lambda use: _sparkline(use, samples),
        cell_width=lambda use: min(len(use.cpu_history_cores or ()), samples),
    )
    return [
        _Column("CPU", lambda use: _cores(use.cpu_cores)),
        *([sparkline] if samples else []),
        _Column("REQUEST", lambda use: _cores(use.cpu_request_cores), only_wide=True, of_pods_only=True),
        _Column("LIMIT", lambda use: _cores(use.cpu_limit_cores), only_wide=True),
        _Column("THR", lambda use: _percent(use.throttled_ratio, 0.05, 0.25)),
        _Column("MEM", lambda use: _size(use.working_set_bytes)),
        _Column("PEAK", lambda use: _size(use.memory_peak_bytes), only_wide=True),
        _Column("LIMIT", lambda use: _size(use.memory_limit_bytes), only_wide=True),
        _Column("%LIM", lambda use: _percent(_of_limit(use), 0.8, 0.9)),
        _Column("DISK", lambda use: _size(use.disk_bytes), of_pods_only=True),
        *([_Column("IO/s", lambda use: _size(io_bytes_per_s(use)))] if has_io else []),
        *([_Column("PSI", _pressure)] if has_pressure else []),
        _Column("RX/s", lambda use: _size(use.receive_bytes_per_s), of_pods_only=True),
        _Column("TX/s", lambda use: _size(use.transmit_bytes_per_s), of_pods_only=True),
        _Column("OOM", lambda use: _count(use.oom_kills)),
    ]


def _of_limit(use: Use) -> float | None:
    if use.working_set_bytes is None or not use.memory_limit_bytes:
        return None
    return use.working_set_bytes / use.memory_limit_bytes


def _cores(cores: float | None) -> Cell:
    return _UNKNOWN if cores is None else (f"{cores * 1000:.0f}m", "dim" if cores < 0.0005 else "")


def _size(size_bytes: float | None) -> Cell:
    """Formats a size as kubectl does: 512Ki, 1.5Gi."""
    if size_bytes is None:
        return _UNKNOWN
    size = float(size_bytes)
    for unit in ("", "Ki", "Mi", "Gi", "Ti"):
        if size < 999.5 or unit == "Ti":
            break
        size /= 1024
    return f"{size:.1f}{unit}" if unit and size < 9.95 else f"{size:.0f}{unit}", "" if size_bytes else "dim"


def _percent(ratio: float | None, notable: float, alarming: float) -> Cell:
    if ratio is None:
        return _UNKNOWN
    return f"{ratio:.0%}", "bold red" if ratio >= alarming else "yellow" if ratio >= notable else ""


def _pressure(use: Use) -> Cell:
    if (worst := worst_pressure(use)) is None:
        return _UNKNOWN
    text, style = _percent(worst[0], 0.1, 0.4)
    return (text, "dim") if text == "0%" else (f"{worst[1]} {text}", style)


def _count(count: int | None) -> Cell:
    return _UNKNOWN if count is None else (str(count), "bold red" if count else "dim")


def _sparkline(use: Use, samples: int) -> Cell:
    history = (use.cpu_history_cores or ())[-samples:]
    highest = max([_QUIET_CORES, *history])
    top = len(_SPARKS) - 1
    sparks = "".join([_SPARKS[round(cores / highest * top) if cores > 0 else 0] for cores in history])
    return sparks, "cyan" if highest > _QUIET_CORES else "dim"
