"""Merges several nodes' events in order of time, holding no more of them than will be shown."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.client.fleet import Answer
from nodeagent.client.pod_choice import PodChoice
from nodeagent.features.events.model import Event, EventReport

_MOST_NAMED_NODES = 3


class Receipt(NamedTuple):
    """What is left of one node's report after its events were taken."""

    node: str
    number: int
    warnings: Sequence[str]


class NewestEvents:
    def __init__(self, pods: PodChoice, limit: int) -> None:
        self._pods, self._limit = pods, limit
        self._newest: list[tuple[float, int, int, Event]] = []  # a heap, with each report's number
        self._found = self._reports = 0

    def take(self, report: EventReport) -> Receipt:
        self._reports += 1
        self._found += report.omitted
        for event in report.events:
            if self._pods.includes(event.namespace, event.pod):
                self._found += 1
                push = heapq.heappush if len(self._newest) < self._limit else heapq.heappushpop
                push(self._newest, (event.time_s, self._reports, self._found, event))
        return Receipt(report.node, self._reports, report.warnings)

    def merged(self, answered: Sequence[Answer[Receipt]], since_s: float, until_s: float) -> EventReport:
        """Returns one report. An event has the node's name that the fleet knows, not one that it claims."""
        nodes = {receipt.number: node for node, receipt in answered}
        events = [replace(event, node=nodes[number]) for _, number, _, event in sorted(self._newest)]
        nodes_by_warning: dict[str, list[str]] = {}
        for node, receipt in answered:
            for warning in receipt.warnings:
                nodes_by_warning.setdefault(warning, []).append(node)
        warnings = [f"{_some_of(names)}: {warning}" for warning, names in nodes_by_warning.items()]
        name = answered[0].node if len(answered) == 1 else f"{len(answered)} nodes"
        return EventReport(name, since_s, until_s, events, self._found - len(events), warnings)


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED_NODES
    return ", ".join(names[:_MOST_NAMED_NODES]) + (f" and {more} more" if more > 0 else "")
