"""Draws the paths of `nodeagent disk POD` and `nodeagent disk --unexplained`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.measure import Measurement
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from nodeagent.client.fleet import Answer
from nodeagent.client.views.terminal import format_bytes, printable
from nodeagent.features.disk.model import PathsReport, PathUse, UnexplainedUse
from nodeagent.features.disk.ranking import fullest, growing, largest
from nodeagent.features.disk.view.figures import format_span, rate_cell
from nodeagent.sources.disk.findings import JOURNAL_DIR

_DEEPEST_INDENT = 4
_STALE_S = 20
# What is smaller than this part of the largest path would only lengthen the list.
_LEAST_SHOWN_RATIO = 0.001

Reports = Sequence[Answer[PathsReport]]


def draw_paths(console: Console, reports: Reports, sort: str, limit: int, *, names_nodes: bool) -> None:
    for line in console.render_lines(Group(*_parts(reports, sort, limit, names_nodes)), pad=False):
        # A table pads its rows to the widest, which in a pipe would be mostly spaces.
        while line and not line[-1].text.strip():
            line.pop()
        line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
        console.print(Segments([*line, Segment.line()]), end="")
    if not all(report.complete for _, report in reports):
        console.print(
            Text("The search goes on. Run this again to see more, or give a longer --wait.", "yellow")
        )


@contextmanager
def live_paths(sort: str, limit: int) -> Iterator[Callable[[Reports], None]]:
    """Gives a function that shows the results so far, if standard error is a terminal."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)

    def show(reports: Reports) -> None:
        if sys.stderr.isatty() and (going := [each for each in reports if not each.report.complete]):
            head = f"Searching on {len(going)} of {len(reports)} nodes" if len(reports) > 1 else "Searching"
            parts = _parts(going[:1], sort, limit, len(reports) > 1)
            live.update(Group(Text(f"{head}; Ctrl-C shows what there is.", "dim"), *parts))
            live.start()  # only now, because an exec plugin may have been talking to the user
            live.refresh()

    try:
        yield show
    finally:
        if live.is_started:
            live.stop()


def _parts(reports: Reports, sort: str, limit: int, names_nodes: bool) -> Iterator[RenderableType]:
    for index, (node, report) in enumerate(reports):
        if index:
            yield Text()
        if names_nodes:
            yield Text(printable(node), "bold")
        if not report.complete:
            so_far = (
                f"{report.searched_inodes:,} files and directories with {format_bytes(report.searched_bytes)}"
            )
            yield Text(f"Not finished: {so_far} so far.", "yellow")
        if report.filesystems is None:
            yield _paths_table(report.paths, sort, limit) if report.paths else _no_paths(report)
        for place, filesystem in enumerate(report.filesystems or ()):
            if place:
                yield Text()
            yield from _breakdown(filesystem)
            if paths := [use for use in report.paths if use.mount_point == filesystem.mount_point]:
                yield Text()
                yield _paths_table(paths, sort, limit)
        if report.age_s > _STALE_S:
            yield Text(f"Some directories were measured {format_span(report.age_s)} ago.", "dim")
        for problem in report.problems:
            yield Text(f"Left out: {printable(problem)}", "red")


def _no_paths(report: PathsReport) -> Text:
    return Text("No files were found." if report.complete else "No files were found yet.", "dim")


def _breakdown(use: UnexplainedUse) -> Iterator[RenderableType]:
    yield Text.assemble(
        (printable(use.mount_point), "bold"),
        (f"  {printable(use.device)}, ", "dim"),
        f"{format_bytes(use.unexplained_bytes)} unexplained",
    )
    is_walked, journal_bytes = use.other_bytes is not None, use.journal_bytes
    files_bytes = None if use.files_bytes is None else use.files_bytes - (journal_bytes or 0)
    rows = [
        (files_bytes, "" if is_walked else "≥", "files that no pod or image owns"),
        *(
            [(journal_bytes, "", "the journal; `journalctl --vacuum-size` shrinks it")]
            if journal_bytes
            else []
        ),
        (use.deleted_bytes, "", "deleted files that the host's processes hold open"),
        (
            use.other_bytes,
            "",
            "other: metadata, the runtime's own data, and files under mounts",
        ),
        (use.reserved_bytes, "", "more is reserved, and counts as neither used nor free"),
    ]
    grid = Table.grid(padding=(0, 2))
    grid.add_column(justify="right", no_wrap=True, min_width=10)
    grid.add_column(overflow="fold")
    for size_bytes, sign, what in rows:
        size = Text("unknown", "dim") if size_bytes is None else Text(sign + format_bytes(size_bytes), "bold")
        grid.add_row(size, Text(what))
    yield grid


def _paths_table(paths: Sequence[PathUse], sort: str, limit: int) -> Table:
    table = Table.grid(padding=(0, 2))
    for _ in range(3):
        table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for title, rows in _sections(paths, sort, limit):
        if rows:
            if table.row_count:
                table.add_row()
            table.add_row(*(Text(text, "bold dim") for text in ("USED", "INODES", "GROWTH", title)))
            for depth, use in rows:
                table.add_row(*_cells(use, depth))
    return table


def _sections(
    paths: Sequence[PathUse], sort: str, limit: int
) -> Iterator[tuple[str, list[tuple[int, PathUse]]]]:
    yield "GROWING", [(0, use) for use in growing(paths)[:limit]]
    named = [use for use in paths if not use.deleted]
    if sort == "inodes":
        yield "MOST INODES", list(_nested(fullest(named)[:limit]))
    else:
        by_size = largest(named)[:limit]
        least_bytes = _LEAST_SHOWN_RATIO * (by_size[0].used_bytes or 0) if by_size else 0
        yield "LARGEST", list(_nested([use for use in by_size if (use.used_bytes or 0) >= least_bytes]))
    deleted = largest([use for use in paths if use.deleted])
    sized, mapped = ([use for use in deleted if (use.used_bytes is None) is each] for each in (False, True))
    yield "DELETED, BUT STILL HELD", [(0, use) for use in [*sized[:limit], *mapped[:limit]]]


def _nested(paths: Sequence[PathUse], depth: int = 0) -> Iterator[tuple[int, PathUse]]:
    """Yields each path with its depth, right after the directory that counts it."""
    for use in paths:
        if not any(other.holds(use) for other in paths):
            yield depth, use
            yield from _nested([other for other in paths if use.holds(other)], depth + 1)


@dataclass
class _NotedPath:
    """A path with its notes beside it, or below it if they don't fit."""

    indent: str
    path: str
    notes: str

    def _joined_by(self, gap: str) -> Text:
        return Text.assemble(self.indent, self.path, (gap + self.notes if self.notes else "", "dim"))

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement.get(console, options, self._joined_by("  "))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        line = self._joined_by("  ")
        yield line if line.cell_len <= options.max_width else self._joined_by(f"\n{self.indent}└ ")


def _cells(use: PathUse, depth: int) -> list[RenderableType]:
    size = "unknown" if use.used_bytes is None else "≥" * bool(use.partial) + format_bytes(use.used_bytes)
    path = use.path.rstrip("/") + "/" if use.is_directory else use.path
    return [
        Text(size, "dim" if use.used_bytes is None else "bold"),
        Text("" if use.used_inodes is None else f"{use.used_inodes:,}"),
        rate_cell(use.growth_bytes_per_s),
        _NotedPath(
            "  " * min(depth, _DEEPEST_INDENT), printable(path), printable(", ".join(_notes(use, depth)))
        ),
    ]


def _notes(use: PathUse, depth: int) -> Iterator[str]:
    if use.kind and not depth:
        yield f"in {use.name}" if use.deleted else f"{use.kind} {use.name}"
    if use.kind and use.on_host and not depth:
        yield "on the host"
    if not use.kind and use.path == JOURNAL_DIR:
        yield "the journal"
    if use.deleted and use.growth_bytes_per_s:
        yield "deleted"
    if use.pid is not None:
        how = "mapped" if use.used_bytes is None else "held" if use.deleted else "written"
        yield f"{how} by {use.command} (pid {use.pid})"
