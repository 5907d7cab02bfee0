"""Draws a verdict in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from nodeagent.client.views.lines import Line, aligned, print_lines
from nodeagent.client.views.terminal import format_bytes, printable
from nodeagent.client.views.times import local_time, zone_name
from nodeagent.features.why.model import CAUSES, Process, Verdict
from nodeagent.features.why.wording import duration, millicores, percent

_PROCESS_ROWS = 15
_COLUMNS = ("PID", "NAME", "CONTAINER", "STATE", "THREADS", "CPU", "MEM", "READ/s", "WRITE/s", "BLOCKED")


def draw(console: Console, verdict: Verdict) -> None:
    when = f"{local_time(verdict.time_s, with_date=True)} {zone_name(verdict.time_s)}"
    span = f"the {duration(verdict.window_s)} up to {when}" if verdict.window_s else when
    _say(console, f"{verdict.namespace}/{verdict.pod} on {verdict.node}, {span}", "bold")
    for note in verdict.notes:
        _say(console, note, "yellow")
    for number, finding in enumerate(verdict.findings, 1):
        console.print()
        _say(
            console,
            f"{finding.cause}: {finding.summary}",
            "bold red" if number == 1 else "bold",
            f"{number}. ",
        )
        for sentence in finding.evidence:
            _say(console, sentence, lead="   - ")
        _say(console, f"Remedy: {finding.remedy}", "green", "   ")
    if not verdict.findings:
        console.print()
        has_gaps = any(subject in CAUSES for each in verdict.unchecked for subject in each.subjects)
        _say(
            console,
            *(("No finding, in what could be checked.", "") if has_gaps else ("No finding.", "green")),
        )
    if verdict.processes:
        console.print()
        print_lines(console, _process_lines(verdict.processes))
    if verdict.unchecked:
        console.print()
        _say(console, "Not checked, or only in part:", "bold")
    for each in verdict.unchecked:
        _say(console, f"{', '.join(each.subjects)}: {each.reason}.", lead="   - ")


def _say(console: Console, sentence: str, style: str = "", lead: str = "") -> None:
    """Prints a sentence after `lead`. In a terminal it is wrapped below its own start."""
    text = Text(printable(sentence), style)
    lines = text.wrap(console, max(20, console.width - len(lead))) if console.is_terminal else [text]
    for index, line in enumerate(lines):
        line.rstrip()
        console.print(Text.assemble(" " * len(lead) if index else (lead, style), line), soft_wrap=True)


def _process_lines(processes: Sequence[Process]) -> Iterator[Line]:
    # One that is stuck uses no CPU, and must not fall off the end.
    shown = sorted(processes, key=lambda each: -max(each.cpu_cores or 0, each.blocked_ratio or 0))
    rows = [[(cell, "") for cell in _cells(each)] for each in shown[:_PROCESS_ROWS]]
    yield from aligned([[(name, "bold") for name in _COLUMNS], *rows], to_the_left=(1, 2, 3), gap=1)
    if len(shown) > _PROCESS_ROWS:
        yield [(f"and {len(shown) - _PROCESS_ROWS} more, which -o json lists", "dim")]


def _cells(process: Process) -> list[str]:
    rates = process.read_bytes_per_s, process.write_bytes_per_s
    return [
        str(process.pid),
        printable(process.name),
        printable(process.container),
        printable(process.state or "-"),
        str(process.threads or "-"),
        "-" if process.cpu_cores is None else millicores(process.cpu_cores),
        format_bytes(process.memory_bytes),
        *("-" if rate is None else format_bytes(rate) for rate in rates),
        "-" if process.blocked_ratio is None else percent(process.blocked_ratio),
    ]
