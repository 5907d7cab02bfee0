"""The first page's data: every node in a row, what needs attention, and the search for a pod."""

import heapq
import math
from typing import Any

from flask import Response
from msgspec.structs import replace

from nodeagent.client.fleet import Question
from nodeagent.features.disk.model import FilesystemUse
from nodeagent.features.disk.schema import OwnerUseSchema
from nodeagent.features.events.schema import EventSchema
from nodeagent.features.web.data.answers import json_reply, require_an_answer, unanswered_by_cause
from nodeagent.features.web.model import MOST_EVENTS, MOST_MATCHES, Matches, Overview
from nodeagent.features.web.nodes import Nodes
from nodeagent.features.web.period import Period
from nodeagent.features.web.schema import MatchesSchema, OverviewSchema, RangeQuerySchema, SearchQuerySchema
from nodeagent.model.units import count_of
from nodeagent.server.operation import load_request

_MOST_DISKS = 50
_MOST_NOTES = 3
_NEARLY_FULL_RATIO = 0.85  # where the kubelet starts to delete images
_FULL_SOON_S = 86400
_EVENT = EventSchema(exclude=("evidence", "uid"))
_OWNER = OwnerUseSchema(exclude=("files", "path"))


def cluster(nodes: Nodes, now_s: float) -> Response:
    period = Period.of(load_request(RangeQuerySchema()), now_s)
    question = Question[Overview](
        "overview", OverviewSchema, lambda each: each, period.as_range(), ("events.evidence",)
    )
    answers = nodes.ask_all(question)
    overviews = [replace(report, node=node) for node, report in answers.answered]
    remedy = nodes.fleet.remedy_for_silence() if answers.is_silence else None
    return json_reply(
        {
            "nodes": [_row(each) for each in overviews],
            "unanswered": unanswered_by_cause(answers),
            "notes": [*nodes.fleet.notes, *filter(None, [remedy]), *_notes(overviews)],
            **_events(overviews),
            **_disks(overviews),
        }
    )


def search(nodes: Nodes, now_s: float) -> Response:
    asked = load_request(SearchQuerySchema())
    params = Period.of(asked, now_s).as_range() | {"text": asked["text"]}
    answers = nodes.ask_all(Question[Matches]("search", MatchesSchema, lambda each: each, params))
    require_an_answer(answers, nodes)
    found = [
        (not pod.is_present, pod.namespace, pod.name, node)
        for node, each in answers.answered
        for pod in each.pods
    ]
    pods = [
        {"namespace": namespace, "name": name, "node": node, "present": not is_gone}
        for is_gone, namespace, name, node in heapq.nsmallest(MOST_MATCHES, found)
    ]
    return json_reply(
        {
            "pods": pods,
            "omitted": len(found) - len(pods) + sum(each.omitted for _, each in answers.answered),
            "notes": sorted({problem for _, each in answers.answered for problem in each.problems})[
                :MOST_MATCHES
            ],
            "unanswered": unanswered_by_cause(answers),
        }
    )


def _row(overview: Overview) -> dict[str, Any]:
    use = overview.use
    return {
        "name": overview.node,
        "problems": overview.problems,
        "pods": overview.pods,
        "cpuCores": use and use.cpu_cores,
        "cpuLimitCores": use and use.cpu_limit_cores,
        "workingSetBytes": use and use.working_set_bytes,
        "memoryLimitBytes": use and use.memory_limit_bytes,
        "diskRatio": max(map(_used_ratio, overview.filesystems or ()), default=None),
        "events": None if overview.events is None else len(overview.events) + (overview.omitted_events or 0),
    }


def _notes(overviews: list[Overview]) -> list[str]:
    """Returns the commonest notes, each with its node or the number of its nodes."""
    nodes: dict[str, list[str]] = {}
    for overview in overviews:
        for note in overview.notes:
            nodes.setdefault(note, []).append(overview.node)
    commonest = heapq.nlargest(_MOST_NOTES, nodes.items(), lambda each: len(each[1]))
    lines = [
        f"{names[0] if len(names) == 1 else count_of(len(names), 'node')}: {note}"
        for note, names in commonest
    ]
    if more := len(nodes) - len(lines):
        lines.append(f"the nodes' own pages have {count_of(more, 'more note')}")
    return lines


def _events(overviews: list[Overview]) -> dict[str, Any]:
    events = [(event, each.node) for each in overviews for event in each.events or ()]
    # An upgrade of the agents leaves a gap on every node, and those must not push out all else.
    newest = heapq.nlargest(MOST_EVENTS, events, lambda pair: (pair[0].type != "Gap", pair[0].time_s))
    newest.sort(key=lambda pair: -pair[0].time_s)
    omitted = len(events) - len(newest) + sum(each.omitted_events or 0 for each in overviews)
    return {
        "events": [_EVENT.planned_dump(event) | {"node": node} for event, node in newest],
        "omittedEvents": omitted,
    }


def _disks(overviews: list[Overview]) -> dict[str, Any]:
    """Returns the filesystems and the pods' storage that fill, with those that will be full soonest first."""
    filesystems = [
        {
            "node": each.node,
            "mountPoint": disk.mount_point,
            "usedRatio": _used_ratio(disk),
            "growthBytesPerSecond": disk.growth_bytes_per_s,
            "fullInSeconds": disk.full_in_s,
        }
        for each in overviews
        for disk in each.filesystems or ()
        if _used_ratio(disk) >= _NEARLY_FULL_RATIO
        or (disk.full_in_s is not None and disk.full_in_s < _FULL_SOON_S)
    ]
    owners = [
        _OWNER.planned_dump(owner)
        | {"node": each.node, "fullInSeconds": owner.next_limit and owner.next_limit.reached_in_s}
        for each in overviews
        for owner in each.filling or ()
    ]
    disks: list[dict[str, Any]] = [*filesystems, *owners]
    soonest = heapq.nsmallest(_MOST_DISKS, disks, _urgency)
    return {"disks": soonest, "omittedDisks": len(disks) - len(soonest)}


def _urgency(disk: dict[str, Any]) -> tuple[float, float]:
    full_in_s = disk["fullInSeconds"]
    return math.inf if full_in_s is None else full_in_s, -disk.get("usedRatio", 0)


def _used_ratio(disk: FilesystemUse) -> float:
    """Returns the share that is no longer available, which is what the kubelet evicts by."""
    return round(1 - disk.available_bytes / disk.capacity_bytes, 4) if disk.capacity_bytes else 0
