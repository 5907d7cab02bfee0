"""Draws the filesystems and the owners."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from nodeagent.client.views.lines import Cell, Line, aligned, fitted, print_lines
from nodeagent.client.views.terminal import format_bytes, printable
from nodeagent.features.disk.model import SOON_S, DiskReport, FilesystemUse, NextLimit, OwnerUse
from nodeagent.features.disk.rows import by_growth, full_ratio, inodes_ratio
from nodeagent.features.disk.view.figures import format_rate, format_span, rate_cell

_WIDEST_BAR = 120
_FILES_SHOWN = 3
_STALE_S = 120
_FURTHEST_LIMIT_S = 30 * 86400
_FAST_GROWERS_ADDED = 5
_FILESYSTEMS_SHOWN, _FEWEST_OWNERS = 10, 3
_WIDE_FROM_COLUMNS = 120
_SHORTEST_NAME = 12
# The kubelet gives no true size for these.
_HIDDEN_KINDS = ("deleted_open", "hostpath", "pvc", "image_volume", "exited_rootfs", "shm", "pod_file")
_LIMIT_NAMES = {
    "sizeLimit": "its sizeLimit",
    "request": "the claim's request",
    "container": "the container's ephemeral-storage limit",
    "pod": "the pod's ephemeral-storage limit",
}
# Each part has a shade as well as a colour, so that the bar reads the same in a pipe.
_PARTS = (
    ("pods", "█", "cyan"),
    ("images", "▓", "blue"),
    ("unexplained", "▒", "yellow"),
    ("free", "·", "dim"),
)


def draw(console: Console, report: DiskReport, limit: int) -> None:
    for filesystem in report.filesystems:
        for line in _filesystem_lines(filesystem, min(console.width, _WIDEST_BAR)):
            console.print(line)
        console.print()
    if not report.owners:
        console.print(Text("No disk use by pods was found.", "dim"))
        return
    fast = sorted((owner for owner in report.owners[limit:] if owner.grows_fast), key=by_growth)
    added = fast[:_FAST_GROWERS_ADDED]
    _draw_owners(console, [*report.owners[:limit], *added])
    if rest := [owner for owner in report.owners[limit:] if owner not in added]:
        size = format_bytes(sum(owner.used_bytes for owner in rest))
        console.print(Text(f"and {len(rest)} more, with {size}; --limit shows them", "dim"))


def draw_fleet(
    console: Console,
    filesystems: Sequence[tuple[str, FilesystemUse]],
    reports: Mapping[str, DiskReport],
    owners_per_node: int | None,
    owners_in_all: int,
    sort: str = "bytes",
) -> None:
    """Draws the first filesystems, and then the largest owners on each of their nodes.

    Owners that grow fast are added from any node. By growth, all nodes' owners are ranked together.
    """
    shown, rest = filesystems[:_FILESYSTEMS_SHOWN], filesystems[_FILESYSTEMS_SHOWN:]
    if shown:
        print_lines(console, _filesystem_table(shown, console.width))
        if rest:
            fullest = max(full_ratio(use) for _, use in rest)
            more = f"and {len(rest)} more, at most {fullest:.0%} full; --node or -o json shows them"
            console.print(Text(more, "dim"))
        console.print()
    if sort == "growth":
        owners, more = _fastest_owners(reports, owners_per_node, owners_in_all)
    else:
        nodes = list(dict.fromkeys(node for node, _ in shown))
        limit = owners_per_node or max(_FEWEST_OWNERS, owners_in_all // max(len(nodes), 1))
        owners, more = _largest_owners(reports, nodes, limit)
    if not owners:
        console.print(Text("No disk use by pods was found.", "dim"))
        return
    _draw_owners(console, [owner for _, owner in owners], [node for node, _ in owners])
    if more:
        console.print(Text(more, "dim"))


def _by_growth(reports: Mapping[str, DiskReport], per_node: int | None = None) -> list[tuple[str, OwnerUse]]:
    owners = [(node, owner) for node, report in reports.items() for owner in report.owners[:per_node]]
    return sorted(owners, key=lambda each: by_growth(each[1]))


def _fastest_owners(
    reports: Mapping[str, DiskReport], per_node: int | None, in_all: int
) -> tuple[list[tuple[str, OwnerUse]], str]:
    """Returns the owners to show, and what to say if others are left out."""
    owners = _by_growth(reports, per_node)[: None if per_node else in_all]
    has_more = sum(len(report.owners) for report in reports.values()) > len(owners)
    return owners, "These grow fastest; --limit shows more of each node." * has_more


def _largest_owners(
    reports: Mapping[str, DiskReport], nodes: Sequence[str], limit: int
) -> tuple[list[tuple[str, OwnerUse]], str]:
    owners = [(node, owner) for node in nodes for owner in reports[node].owners[:limit]]
    fast = [each for each in _by_growth(reports) if each[1].grows_fast and each not in owners]
    which = f"the {limit} largest of each node{', and those that grow fast' * bool(fast)}"
    has_more = any(len(reports[node].owners) > limit for node in nodes)
    return owners + fast[:_FAST_GROWERS_ADDED], f"These are {which}; --limit shows more." * has_more


def _filesystem_table(filesystems: Sequence[tuple[str, FilesystemUse]], width: int) -> list[Line]:
    rows = [_filesystem_cells(node, use) for node, use in filesystems]
    titles = [t for t in rows[0] if width >= _WIDE_FROM_COLUMNS or t not in ("FREE", "IMAGES", "UNEXPLAINED")]
    titles += ["AGE"] * any(use.age_s > _STALE_S for _, use in filesystems)
    for row, (_, use) in zip(rows, filesystems, strict=True):
        row["AGE"] = format_span(use.age_s), "red" if use.age_s > _STALE_S else ""
    cells = [[(title, "bold dim") for title in titles], *([row[title] for title in titles] for row in rows)]
    # Names give way to the figures.
    excess = sum(len(text) for text, _ in aligned(cells, ())[0]) - width
    for index in (1, 0):
        longest = max(len(row[index][0]) for row in cells)
        size = min(longest, max(_SHORTEST_NAME, longest - excess))
        excess -= longest - size
        for line in cells:
            line[index] = fitted(line[index][0], size), line[index][1]
    return aligned(cells, to_the_left=(0, 1))


def _filesystem_cells(node: str, use: FilesystemUse) -> dict[str, Cell]:
    full, inodes = full_ratio(use), inodes_ratio(use)
    return {
        "NODE": (printable(node), "bold"),
        "FILESYSTEM": (printable(use.mount_point), ""),
        "FULL": (f"{full:.0%}", _alarm(full)),
        "INODES": ("-", "dim") if inodes is None else (f"{inodes:.0%}", _alarm(inodes)),
        "SIZE": (format_bytes(use.capacity_bytes), ""),
        "FREE": (format_bytes(use.available_bytes), ""),
        "PODS": (("≥" if use.partial else "") + format_bytes(use.pods_bytes), ""),
        "IMAGES": ("-", "dim") if use.images_bytes is None else (format_bytes(use.images_bytes), ""),
        "UNEXPLAINED": (format_bytes(use.unexplained_bytes), ""),
        "FULL IN": ("-", "dim")
        if use.full_in_s is None
        else (format_span(use.full_in_s), "bold red" if use.full_in_s < 86400 else ""),
    }


def _filesystem_lines(use: FilesystemUse, width: int) -> Iterator[Text]:
    full = full_ratio(use)
    about = " ".join(filter(None, [use.device, use.type])) + (
        f", holds {', '.join(use.roles)}" if use.roles else ""
    )
    yield Text.assemble((printable(use.mount_point), "bold"), "  ", (printable(about), "dim"))

    facts = [Text(f"{full:.0%} full", _alarm(full)), Text(f"{format_bytes(use.capacity_bytes)} in all")]
    if (inodes_full := inodes_ratio(use)) is not None:
        facts.append(Text(f"inodes {inodes_full:.0%}", _alarm(inodes_full)))
    if use.growth_bytes_per_s and abs(use.growth_bytes_per_s) >= 1:
        facts.append(Text(format_rate(use.growth_bytes_per_s)))
    if use.full_in_s is not None:
        facts.append(
            Text(f"full in {format_span(use.full_in_s)}", "bold red" if use.full_in_s < 86400 else "")
        )
    if use.age_s > _STALE_S:
        facts.append(Text(f"{format_span(use.age_s)} old", "red"))
    yield Text(", ").join(facts)

    sizes = (use.pods_bytes, use.images_bytes, use.unexplained_bytes, use.available_bytes)
    parts = list(zip(_PARTS, sizes, _cells([size or 0 for size in sizes], width), strict=True))
    yield Text.assemble(*((shade * cells, style) for (_, shade, style), _, cells in parts))
    yield Text("  ").join(
        Text.assemble(
            (shade, style), f" {name} {'≥' if use.partial and name == 'pods' else ''}{format_bytes(size)}"
        )
        for (name, shade, style), size, _ in parts
        if size is not None
    )


def _cells(sizes: Sequence[int], width: int) -> list[int]:
    """Divides `width` cells among the sizes, so that no part that has any size goes unseen."""
    total = sum(sizes) or 1
    cells = [max(1, round(size / total * width)) if size else 0 for size in sizes]
    cells[cells.index(max(cells))] += width - sum(cells)
    return cells


def _draw_owners(console: Console, owners: Sequence[OwnerUse], nodes: Sequence[str] = ()) -> None:
    """Draws each owner as a table of its own, so that a path can run across all the columns below it."""
    rows = [
        [
            Text(("≥" if owner.partial else "") + format_bytes(owner.used_bytes), "bold"),
            Text(f"{owner.used_inodes:,}"),
            Text(printable(owner.exact_kind), "magenta" if owner.exact_kind in _HIDDEN_KINDS else ""),
            Text(printable(f"{owner.namespace}/{owner.pod}")),
            Text.assemble(printable(owner.name), *_notes(owner)),
        ]
        for owner in owners
    ]
    header = [Text(title, "bold dim") for title in ("USED", "INODES", "KIND", "POD", "NAME")]
    if nodes:
        node_width = min(max(len(printable(node)) for node in nodes), max(_SHORTEST_NAME, console.width // 5))
        header.insert(2, Text("NODE", "bold dim"))
        for cells, node in zip(rows, nodes, strict=True):
            cells.insert(2, Text(fitted(printable(node), node_width)))
    pod, name = len(header) - 2, len(header) - 1
    if any(owner.growth_bytes_per_s is not None for owner in owners):
        header.append(Text("GROWTH", "bold dim"))
        for cells, owner in zip(rows, owners, strict=True):
            cells.append(rate_cell(owner.growth_bytes_per_s))
    widths = [max(cell.cell_len for cell in column) for column in zip(header, *rows, strict=True)]
    room = max(20, console.width - sum(widths) + widths[pod] + widths[name] - 2 * (len(widths) - 1))
    widths[pod] = min(widths[pod], max(room - widths[name], room * 3 // 5))
    widths[name] = min(widths[name], room - widths[pod])
    to_the_left = range(2, name + 1)
    console.print(_row(header, widths, to_the_left))
    for cells, owner in zip(rows, owners, strict=True):
        console.print(_row(cells, widths, to_the_left))
        details = [(detail, "dim") for detail in _details(owner)]
        if (limit := owner.next_limit) and limit.reached_in_s < _FURTHEST_LIMIT_S:
            details.append((_forecast(limit), "bold red" if limit.reached_in_s < SOON_S else "dim"))
        for detail, style in details:
            text = Text(printable(detail), style, overflow="fold")
            console.print(Padding(text, (0, 0, 0, widths[0] + 2), expand=False))


def _row(cells: Sequence[Text], widths: Sequence[int], to_the_left: range) -> Table:
    grid = Table.grid(padding=(0, 2))
    for index, width in enumerate(widths):
        grid.add_column(width=width, justify="left" if index in to_the_left else "right", overflow="fold")
    grid.add_row(*cells)
    return grid


def _notes(owner: OwnerUse) -> Iterator[tuple[str, str]]:
    for size_bytes, what in ((owner.limit_bytes, "limit"), (owner.requested_bytes, "request")):
        if size_bytes:
            ratio = owner.used_bytes / size_bytes
            yield f", {ratio:.0%} of {format_bytes(size_bytes)} {what}", _alarm(ratio) or "dim"
    if owner.in_memory:
        yield ", in memory", "dim"
    if owner.share_ratio is not None:
        yield ", shared", "dim"
    if owner.partial:
        yield ", partly measured", "yellow"
    if owner.age_s > _STALE_S:
        yield f", {format_span(owner.age_s)} old", "red"


def _details(owner: OwnerUse) -> Iterator[str]:
    if files := (owner.files or ())[:_FILES_SHOWN]:
        for file in files:
            yield f"└ {file.path}, {format_bytes(file.used_bytes)}, held by {file.command} (pid {file.pid})"
        if owner.used_inodes > len(files):
            yield f"└ and {owner.used_inodes - len(files)} more files"
    elif owner.exact_kind in _HIDDEN_KINDS and owner.path:
        yield f"└ {owner.path}" + (f", claim {owner.claim}" if owner.claim else "")
    if owner.culprit_path and not files:
        yield f"└ {'growing' if owner.grows_fast else 'mainly'}: {owner.culprit_path}"


def _forecast(limit: NextLimit) -> str:
    what = f"{_LIMIT_NAMES.get(limit.kind, 'a limit')} of {format_bytes(limit.limit_bytes)}"
    return (
        f"└ reaches {what} in {format_span(limit.reached_in_s)}"
        if limit.reached_in_s
        else f"└ is past {what}"
    )


def _alarm(ratio: float) -> str:
    return "bold red" if ratio >= 0.9 else "yellow" if ratio >= 0.8 else ""
