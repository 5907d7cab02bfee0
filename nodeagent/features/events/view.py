"""Draws events, one on each line. No line is cut, because its end is the evidence."""

from rich.console import Console
from rich.text import Text

from nodeagent.client.pod_choice import PodChoice
from nodeagent.client.views.terminal import count_of, printable
from nodeagent.client.views.times import local_time, zone_name
from nodeagent.features.events.model import EVICTED, GAP, OOM_KILLED, Event, EventReport

_STYLES = {OOM_KILLED: "bold red", EVICTED: "bold red", GAP: "dim"}
_MOST_WARNINGS = 10


def draw(console: Console, report: EventReport, pods: PodChoice, with_nodes: bool) -> None:
    def say(text: str, style: str) -> None:
        console.print(Text(printable(text), style), soft_wrap=True)

    say(_heading(report, pods), "bold")
    if report.omitted:
        say(f"Left out: {count_of(report.omitted, 'older event')}; raise --limit, or give --until.", "yellow")
    # The heading's end gives the day, unless an event is from another.
    with_date = any(_day(event.time_s) != _day(report.until_s) for event in report.events)
    node_width = max((len(event.node) for event in report.events), default=0) if with_nodes else None
    for event in report.events:
        line = _line(event, with_date, node_width)
        if console.is_terminal:
            console.print(line, soft_wrap=True)
        else:
            console.file.write(f"{line.plain}\n")
    for warning in report.warnings[:_MOST_WARNINGS]:
        say(f"Note: {warning}", "dim")
    if (more := len(report.warnings) - _MOST_WARNINGS) > 0:
        say(f"-o json has {count_of(more, 'more note')}.", "dim")


def _heading(report: EventReport, pods: PodChoice) -> str:
    count = count_of(len(report.events), "event") if report.events else "No events"
    whose = f" of {pods}" if pods.name else f" in {pods.namespace}" if pods.namespace else ""
    since, until = (local_time(time_s, with_date=True) for time_s in (report.since_s, report.until_s))
    return f"{count}{whose} on {report.node} from {since} to {until} {zone_name(report.until_s)}"


def _day(time_s: float) -> str:
    return local_time(time_s, with_date=True).partition(" ")[0]


def _line(event: Event, with_date: bool, node_width: int | None) -> Text:
    return Text.assemble(
        (local_time(event.time_s, with_date), "dim"),
        "" if node_width is None else f" {printable(event.node):<{node_width}}",
        (f" {printable(event.type)} ", _STYLES.get(event.type, "yellow")),
        (f"{printable(event.subject)}: " if event.pod else "", "bold"),
        printable(event.message),
    )
