"""The disk series on /metrics."""

from nodeagent.features.disk.model import DiskReport
from nodeagent.formats.columns import gauges, render_columns, render_table
from nodeagent.formats.prometheus import Family, labels, render, rows_labelled

_OWNER = gauges(
    "nodeagent_pod_disk_",
    used_bytes=("used_bytes", "Space that a container or volume takes."),
    used_inodes=("used_inodes", "Inodes that a container or volume takes."),
    age_s=("age_seconds", "How old the figure was when the latest sample was taken."),
    limit_bytes=("limit_bytes", "An emptyDir's sizeLimit."),
    requested_bytes=("requested_bytes", "The size that a claim requested."),
    share_ratio=("share_ratio", "If others have the same files: the part of the figure to count in a total."),
    partial=("partial", "1 if the figure is only a lower bound."),
    in_memory=("in_memory", "1 if the space is on a tmpfs, and so in memory."),
)
_FILESYSTEM = gauges(
    "nodeagent_filesystem_",
    capacity_bytes=("capacity_bytes", "The filesystem's size."),
    available_bytes=("available_bytes", "Space left for users other than root."),
    inodes=("inodes", "Inodes in all."),
    free_inodes=("free_inodes", "Inodes left."),
    growth_bytes_per_s=("growth_bytes_per_second", "The mean change of used space over five minutes."),
    full_in_s=("full_in_seconds", "Time until no space is available at that rate. Absent unless it grows."),
    age_s=("age_seconds", "How old the figures were when the latest sample was taken."),
)
_USED = Family(
    "nodeagent_filesystem_used_bytes", "gauge", "Used space by owner. The owners add up to the whole."
)
_CPU = Family("nodeagent_disk_cpu_seconds_total", "counter", "CPU that the disk process has used.")
_owner_rows = rows_labelled("namespace", "pod", "kind", "name")


def render_disk(report: DiskReport, cpu_s: float | None) -> str:
    owners = _owner_rows([(use.namespace, use.pod, use.exact_kind, use.name) for use in report.owners])
    filesystems = [(labels(device=use.device, mountpoint=use.mount_point), use) for use in report.filesystems]
    used = [
        (f"{text},{labels(owner=owner)}", used_bytes, "")
        for text, use in filesystems
        for owner, used_bytes in (
            ("pods", use.pods_bytes),
            ("images", use.images_bytes),
            ("unexplained", use.unexplained_bytes),
        )
    ]
    return "".join(
        [
            render_table(_OWNER, owners, report.owners),
            render_columns(_FILESYSTEM, filesystems),
            render(_USED, used),
            render(_CPU, [("", cpu_s, "")]),
        ]
    )
