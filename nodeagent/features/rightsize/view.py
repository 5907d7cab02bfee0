"""Draws `nodeagent rightsize`."""

from collections.abc import Iterator

from nodeagent.client.views.lines import Cell, Line, aligned, print_lines
from nodeagent.client.views.terminal import make_console, printable
from nodeagent.client.views.times import local_time, zone_name
from nodeagent.features.rightsize.advice import Rules
from nodeagent.features.rightsize.model import Advice, Recommendation
from nodeagent.features.rightsize.quantities import MIB, cpu_quantity, memory_quantity
from nodeagent.model.units import count_of

_NODES_NAMED = 3
_UNKNOWN = ("-", "dim")


def headline(advice: Advice) -> str:
    nodes = (
        ", ".join(advice.nodes) if len(advice.nodes) <= _NODES_NAMED else count_of(len(advice.nodes), "node")
    )
    first, last = (local_time(each, with_date=True) for each in (advice.first_s, advice.last_s))
    return printable(f"Use on {nodes} from {first} to {last} {zone_name(advice.last_s)}")


def too_short_line(advice: Advice, rules: Rules) -> str | None:
    if not advice.too_short:
        return None
    longest = _duration(max(each.covered_s for each in advice.too_short))
    return (
        f"No advice for {count_of(len(advice.too_short), 'container')} with at most {longest} of history; "
        f"--min-history asks for {_duration(rules.min_history_s)}."
    )


def draw(advice: Advice, rules: Rules) -> None:
    console = make_console()
    print_lines(console, _table(advice, rules))
    for number, each in enumerate((each for each in advice.recommendations if each.notes), 1):
        console.print(printable(f"[{number}] {_name(each)}: {' '.join(each.notes)}"), soft_wrap=True)
    for line in filter(None, [too_short_line(advice, rules), *advice.warnings]):
        console.print(printable(line), style="yellow", soft_wrap=True)


def _table(advice: Advice, rules: Rules) -> Iterator[Line]:
    yield [(headline(advice), "bold")]
    if not advice.recommendations:
        yield from [] if advice.too_short else [[("No container ran in that time.", "dim")]]
        return
    titles = (
        "WORKLOAD",
        "PODS",
        "CPU",
        f"P{rules.cpu_percentile:g}",
        "PEAK",
        "ADVICE",
        "MEMORY",
        "PEAK",
        "ADVICE",
        "SAVES/MO",
        "",
    )
    rows, noted = [[(title, "bold dim") for title in titles]], 0
    for each in advice.recommendations:
        noted += bool(each.notes)
        rows.append([*_cells(each), (f"[{noted}]" if each.notes else "", "yellow")])
    yield from [[], *aligned(rows, to_the_left=(0, len(titles) - 1)), []]
    savings = [
        each.monthly_saving_dollars
        for each in advice.recommendations
        if each.monthly_saving_dollars is not None
    ]
    if savings:
        saved, spent = sum(each for each in savings if each > 0), -sum(each for each in savings if each < 0)
        yield [
            (
                f"Lower requests save ${saved:,.2f} a month, and higher ones cost ${abs(spent):,.2f}.",
                "bold",
            )
        ]


def _cells(advice: Recommendation) -> list[Cell]:
    cpu, memory, saving = advice.cpu, advice.memory, advice.monthly_saving_dollars
    return [
        (printable(_name(advice)), ""),
        (f"{advice.replicas:.1f}", ""),
        *(
            _UNKNOWN if cores is None else (f"{cores * 1000:.0f}m", "")
            for cores in (cpu.request_cores, cpu.percentile_cores, cpu.peak_cores)
        ),
        (cpu_quantity(cpu.recommended_cores), "bold"),
        *(
            _UNKNOWN if size is None else (f"{size / MIB:.0f}Mi", "")
            for size in (memory.request_bytes, memory.peak_bytes)
        ),
        (memory_quantity(memory.recommended_bytes), "bold"),
        _UNKNOWN
        if saving is None
        else (f"{'-' * (saving < 0)}${abs(saving):,.2f}", "green" if saving > 0 else "yellow"),
    ]


def _name(advice: Recommendation) -> str:
    return f"{advice.namespace}/{advice.kind.lower()}/{advice.name} {advice.container or '(pod)'}"


def _duration(seconds: float) -> str:
    for unit_s, suffix in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= unit_s:
            return f"{seconds * 10 // unit_s / 10:g}{suffix}"
    return f"{seconds:.0f}s"
