"""Answers /api/v1/overview and /api/v1/search from the node's other reports."""

import heapq
import math
from collections.abc import Mapping
from typing import Any

from flask import Response
from werkzeug.exceptions import ServiceUnavailable

from nodeagent.client.fleet import NoReportError
from nodeagent.client.loading import load_json
from nodeagent.features.disk.model import DiskReport, OwnerUse
from nodeagent.features.disk.schema import DiskReportSchema
from nodeagent.features.events.schema import EventReportSchema
from nodeagent.features.history.schema import RecordedPodsSchema
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.features.web.in_process import InProcess
from nodeagent.features.web.model import MOST_EVENTS, MOST_FILLING, MOST_MATCHES, Match, Matches, Overview
from nodeagent.features.web.period import Period
from nodeagent.features.web.schema import MatchesSchema, OverviewSchema, RangeQuerySchema, SearchQuerySchema
from nodeagent.formats.health import AgentHealthSchema
from nodeagent.formats.wire import WireSchema
from nodeagent.server.operation import JSON, load_request
from nodeagent.server.replies import Body

_OVERVIEW, _MATCHES = OverviewSchema(), MatchesSchema()


class _Reports:
    """Gets the node's reports, and keeps the reason for each one that fails."""

    def __init__(self, node: str) -> None:
        self._node = InProcess.of_request(node)
        self.problems: list[str] = []
        self.absences: list[str] = []  # of data that was never recorded, which is no fault

    def get(self, name: str, schema: type[WireSchema], params: Mapping[str, str]) -> Any:
        try:
            return load_json(schema, self._node.get(f"/api/v1/{name}", params))
        except NoReportError as error:
            reasons = self.absences if error.reason == "no_data" else self.problems
            if str(error) not in reasons:
                reasons.append(str(error))
            return None

    def reasons(self) -> list[str]:
        return [*self.problems, *self.absences]


def overview(node: str, now_s: float) -> Response:
    period, reports = Period.of(load_request(RangeQuerySchema()), now_s), _Reports(node)
    pods = reports.get("pods", PodReportSchema, period.as_moment())
    disk = reports.get("disk", DiskReportSchema, period.as_moment())
    events = reports.get("events", EventReportSchema, period.as_range() | {"limit": str(MOST_EVENTS)})
    # The sources' health is known only for the present.
    health = reports.get("health", AgentHealthSchema, {}) if period.is_live else None
    failing = [each for each in health.sources if each.state == "failing"] if health else []
    whole = Overview(
        node,
        [
            *(f"{each.name}: {each.detail}; {each.remedy}".removesuffix("; ") for each in failing),
            *reports.problems,
        ],
        pods and pods.use,
        pods and sum(not pod.finished for pod in pods.pods),
        disk and disk.filesystems,
        disk and _filling(disk),
        events and events.events,
        events and events.omitted,
        [*reports.absences, *(events.warnings if events else ())],
    )
    return Body(_OVERVIEW.to_json(whole)).reply(JSON)


def _filling(disk: DiskReport) -> list[OwnerUse]:
    def urgency(owner: OwnerUse) -> tuple[float, float]:
        left_s = owner.next_limit.reached_in_s if owner.next_limit else math.inf
        return left_s, -(owner.growth_bytes_per_s or 0)

    return heapq.nsmallest(MOST_FILLING, (owner for owner in disk.owners if owner.grows_fast), urgency)


def search(node: str, now_s: float) -> Response:
    asked, reports = load_request(SearchQuerySchema()), _Reports(node)
    period, text = Period.of(asked, now_s), asked["text"].strip().lower()
    recorded = reports.get("history/pods", RecordedPodsSchema, period.as_range())
    # It is taken now, because without the last sample the recording still has every pod.
    problems = reports.reasons()
    last = reports.get("pods", PodReportSchema, period.as_moment())
    if recorded is None and last is None:
        raise ServiceUnavailable("; ".join(reports.reasons()))
    is_present = {(pod.namespace, pod.name): False for pod in (recorded.pods if recorded else ())}
    is_present |= {(pod.namespace, pod.name): not pod.finished for pod in (last.pods if last else ())}
    found = [
        Match(*names, present) for names, present in is_present.items() if text in "/".join(names).lower()
    ]
    first = heapq.nsmallest(MOST_MATCHES, found, lambda pod: (not pod.is_present, pod.namespace, pod.name))
    return Body(_MATCHES.to_json(Matches(node, first, len(found) - len(first), problems))).reply(JSON)
