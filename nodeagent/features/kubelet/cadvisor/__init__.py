"""/metrics/cadvisor, under the kubelet's names and labels."""

from collections.abc import Iterator

from nodeagent.features.kubelet.cadvisor.containers import container_lines
from nodeagent.features.kubelet.cadvisor.machine import render_machine
from nodeagent.formats.prometheus import Lines
from nodeagent.model.snapshot import Snapshot


def render_cadvisor(snapshot: Snapshot, *, in_full: bool = False) -> Iterator[str]:
    """Yields a family at a time: the common ones, or with `in_full` all of the kubelet's."""
    return map(str, cadvisor_pieces(snapshot, in_full=in_full))


def cadvisor_pieces(snapshot: Snapshot, *, in_full: bool) -> Iterator[Lines | str]:
    """Yields the same, but leaves the large families to be joined as they are sent."""
    yield from container_lines(snapshot, in_full=in_full)
    yield from render_machine(snapshot, in_full=in_full)
