"""The cost page's data: the report, its CSV, and the advice on requests."""

import io
from typing import Any

from flask import Response
from marshmallow import fields, validate

from nodeagent.client.fleet import Answers
from nodeagent.features.cost.reader import AskedPeriod, CostQuestion, CostReport, csv_rows, notes, write_sheet
from nodeagent.features.cost.schema import CostRowSchema
from nodeagent.features.rightsize.model import Recommendation
from nodeagent.features.rightsize.reader import Inquiry, Rules, by_workload, patch_command, why_no_patch
from nodeagent.features.rightsize.schema import RecommendationSchema
from nodeagent.features.web.data.answers import json_reply, require_an_answer, unanswered_by_cause
from nodeagent.features.web.nodes import Nodes
from nodeagent.features.web.period import Period
from nodeagent.features.web.schema import NAME, RangeQuerySchema
from nodeagent.model.times import format_time
from nodeagent.server.operation import load_request
from nodeagent.server.replies import Body

MOST_ROWS = 500
MOST_WORKLOADS = 100
_MOST_NOTES = 20
_TIMEOUT_S = 60  # a report waits its turn behind other reports
_ROW = CostRowSchema()
_ADVICE = RecommendationSchema()
_NOT_WHOLE = "there is no patch, because a node that gave no answer may have the busiest pods"


class _CostQuery(RangeQuerySchema):
    by = fields.String(load_default="namespace", validate=validate.Length(1, 1000))
    namespace = fields.String(validate=NAME)
    min_history_s = fields.Integer(data_key="minHistory", validate=validate.Range(0, 366 * 86400))


def report(nodes: Nodes, now_s: float) -> Response:
    _, whole, answers = _costs(nodes, now_s)
    lines = list(notes(whole))
    if (more := len(lines) - _MOST_NOTES) > 0:
        lines[_MOST_NOTES:] = [f"`nodeagent cost report` shows {more} more notes."]
    return json_reply(
        {
            "keys": whole.all_keys,
            "from": whole.from_s and format_time(whole.from_s),
            "to": whole.to_s and format_time(whole.to_s),
            "billedSeconds": max(node.billed_s for node in whole.nodes),
            "total": _ROW.planned_dump(whole.total),
            "rows": [_ROW.planned_dump(row) for row in whole.rows[:MOST_ROWS]],
            "omitted": max(0, len(whole.rows) - MOST_ROWS),
            "notes": lines,
            "unanswered": unanswered_by_cause(answers),
        }
    )


def sheet(nodes: Nodes, now_s: float) -> Response:
    (question, whole, _), text = _costs(nodes, now_s), io.StringIO()
    write_sheet(csv_rows(whole, question.days()), text)
    response = Body(text.getvalue().encode()).reply("text/csv; charset=utf-8")
    response.headers["Content-Disposition"] = "attachment; filename=cost.csv"
    return response


def advice(nodes: Nodes, now_s: float) -> Response:
    asked = load_request(_CostQuery())
    params = Period.of(asked, now_s).as_range() | {key: asked[key] for key in ("namespace",) if key in asked}
    rules = Rules(min_history_s=asked["min_history_s"]) if "min_history_s" in asked else Rules()
    inquiry = Inquiry(params, is_of_fleet=not nodes.fleet.is_one_node)
    answers = nodes.ask_all(inquiry.question(), _TIMEOUT_S)
    require_an_answer(answers, nodes)
    found = inquiry.advice(answers, rules)
    workloads = list(by_workload(found.recommendations).values())
    return json_reply(
        {
            "since": format_time(found.first_s),
            "until": format_time(found.last_s),
            "workloads": [_workload(rows, not answers.unanswered) for rows in workloads[:MOST_WORKLOADS]],
            "omitted": max(0, len(workloads) - MOST_WORKLOADS),
            "tooShort": len(found.too_short),
            "longestShortSeconds": max((each.covered_s for each in found.too_short), default=None),
            "notes": found.warnings,
            "unanswered": unanswered_by_cause(answers),
        }
    )


def _costs(nodes: Nodes, now_s: float) -> tuple[CostQuestion, CostReport, Answers[CostReport]]:
    asked = load_request(_CostQuery())
    period = Period.of(asked, now_s)
    hours = AskedPeriod(period.since_s, None if period.is_live else period.until_s)
    question = CostQuestion(hours, asked["by"], "usage", asked.get("namespace"), None, now_s)
    answers = nodes.ask_all(question.for_fleet(), _TIMEOUT_S)
    require_an_answer(answers, nodes)
    return question, question.added_up(answers), answers


def _workload(rows: list[Recommendation], is_whole: bool) -> dict[str, Any]:
    obstacle = why_no_patch(rows[0].kind) if is_whole else _NOT_WHOLE
    patch = {"noPatch": obstacle} if obstacle else {"patch": patch_command(rows)}
    return {"containers": [_ADVICE.planned_dump(row) for row in rows], **patch}
