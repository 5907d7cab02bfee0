"""The data of a node's and a pod's page. Most is an agent's own report, passed on unread."""

import math
from collections.abc import Mapping

from flask import Response
from marshmallow import fields, validate

from nodeagent.client.fleet import NoReportError
from nodeagent.client.loading import load_json
from nodeagent.features.startup.schema import StartedPodSchema, StartingPodSchema, StartupReportSchema
from nodeagent.features.web.data.answers import json_reply
from nodeagent.features.web.nodes import Nodes
from nodeagent.features.web.period import Period
from nodeagent.features.web.schema import NAME, RangeQuerySchema
from nodeagent.formats.moments import Moment
from nodeagent.model.times import format_precise_time
from nodeagent.server.operation import JSON, load_request
from nodeagent.server.replies import Body

_MOST_POINTS = 720  # an hour has every 5 s sample, and a day a point for every two minutes
_STEPS_S = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MOST_EVENTS = 200


class _NodeQuery(RangeQuerySchema):
    node = fields.String(required=True, validate=NAME)
    pod = fields.String(validate=validate.Length(3, 320))  # NAMESPACE/NAME
    container = fields.String(validate=NAME)
    at = Moment()


def history(nodes: Nodes, now_s: float) -> Response:
    asked = load_request(_NodeQuery())
    period = Period.of(asked, now_s)
    shortest_s = math.floor(period.until_s - period.since_s) / _MOST_POINTS
    step_s = next(step_s for step_s in _STEPS_S if step_s >= shortest_s)
    names = {key: asked[key] for key in ("pod", "container") if key in asked}
    return _passed_on(nodes, asked["node"], "history", period.as_range() | names | {"step": f"{step_s}s"})


def events(nodes: Nodes, now_s: float) -> Response:
    asked = load_request(_NodeQuery())
    params = Period.of(asked, now_s).as_range() | {"limit": str(_MOST_EVENTS)}
    if "pod" in asked:
        params["namespace"], _, params["pod"] = asked["pod"].partition("/")
    return _passed_on(nodes, asked["node"], "events", params)


def of_a_moment(report: str, nodes: Nodes, now_s: float) -> Response:
    asked = load_request(_NodeQuery())
    params = {"pod": asked["pod"]} if "pod" in asked else {}
    if "at" in asked:
        params["at"] = format_precise_time(asked["at"].at(now_s))
    return _passed_on(nodes, asked["node"], report, params)


def start(nodes: Nodes, now_s: float) -> Response:
    """Gives one pod's part of the startup report: its latest start by then, or why it is still starting."""
    asked = load_request(_NodeQuery())
    try:
        report = load_json(StartupReportSchema, nodes.fetch(asked["node"], "/api/v1/startup", {}))
    except ValueError:
        raise NoReportError(
            "version", "its agent gave no startup report that this version can read"
        ) from None
    at_s = asked["at"].at(now_s) if "at" in asked else math.inf
    own = [
        each
        for each in (*report.pods, *report.stuck, *report.starting)
        if f"{each.pod_ref.namespace}/{each.pod_ref.name}" == asked.get("pod")
    ]
    started = next((each for each in own if each in report.pods and each.created_s <= at_s), None)
    starting = next((each for each in own if each not in report.pods and now_s - each.age_s <= at_s), None)
    return json_reply(
        {
            "started": started and StartedPodSchema().planned_dump(started),
            "starting": starting and StartingPodSchema().planned_dump(starting),
            "warnings": report.warnings,
        }
    )


def _passed_on(nodes: Nodes, node: str, report: str, params: Mapping[str, str]) -> Response:
    return Body(nodes.fetch(node, f"/api/v1/{report}", params)).reply(JSON)
