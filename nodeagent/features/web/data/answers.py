"""What the pages' data share: their JSON, and the nodes that are missing from it."""

from typing import Any

import msgspec
from flask import Response

from nodeagent.client.fleet import Answers, NoReportError
from nodeagent.features.web.nodes import Nodes
from nodeagent.server.operation import JSON
from nodeagent.server.replies import Body

_MOST_NODES_NAMED = 3


def json_reply(document: Any) -> Response:
    return Body(msgspec.json.encode(document)).reply(JSON)


def unanswered_by_cause(answers: Answers[Any]) -> list[dict[str, Any]]:
    """Returns each error once, with the nodes that gave it."""
    nodes: dict[str, list[str]] = {}
    for each in answers.unanswered:
        nodes.setdefault(each.error, []).append(each.target.name)
    return [{"error": error, "nodes": names} for error, names in nodes.items()]


def require_an_answer(answers: Answers[Any], nodes: Nodes) -> None:
    """Raises NoReportError if no node answered, since a sum of nothing would pass for 0."""
    if answers.answered:
        return
    lines = [f"{each.target.name}: {each.error}" for each in answers.unanswered[:_MOST_NODES_NAMED]]
    if (more := len(answers.unanswered) - len(lines)) > 0:
        lines.append(f"{more} more nodes gave no answer")
    if answers.is_silence and (remedy := nodes.fleet.remedy_for_silence()):
        lines.append(remedy)
    is_empty = all(each.reason == "no_data" for each in answers.unanswered)
    raise NoReportError("no_data" if is_empty else "error", "; ".join(lines))
