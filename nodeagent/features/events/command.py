"""`nodeagent events`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nodeagent.client.fleet import Answers, Question
from nodeagent.client.pod_choice import PodChoice
from nodeagent.client.views.fleet_output import ask_fleet, show_answers
from nodeagent.client.views.options import parsed_option
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import make_console, output_option, print_json
from nodeagent.client.views.times import as_query, range_in_copy, range_options
from nodeagent.features.events.merging import NewestEvents
from nodeagent.features.events.model import (
    DEFAULT_LIMIT,
    DEFAULT_SINCE,
    MAX_LIMIT,
    TYPES,
    EventReport,
    parse_types,
)


@click.command()
@range_options(default_since=DEFAULT_SINCE)
@parsed_option(
    "--type", "types", parse=parse_types, metavar="TYPES", help=f"Only some of {', '.join(TYPES)}."
)
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_LIMIT),
    default=DEFAULT_LIMIT,
    show_default=True,
    metavar="N",
    help="How many of the newest to show.",
)
@output_option()
@with_scope("pods", reads_recordings=True)
def events(
    scope: Scope, since_s: float, until_s: float, types: Sequence[str] | None, limit: int, output: str
) -> None:
    """What went wrong, when, and what did it.

    It lists OOM kills, evictions, restarts and full disks. POD is NAMESPACE/NAME, or a name with -n.
    It may be a pod that has gone.
    """
    from nodeagent.features.events.schema import EventReportSchema

    pods = scope.pods
    asked = {"namespace": pods.namespace, "pod": pods.name, "type": ",".join(types or ())}
    params = {"since": as_query(since_s), "until": as_query(until_s), "limit": str(limit)}
    params |= {key: value for key, value in asked.items() if value}
    if scope.fleet:
        if pods.selector:  # it is applied here, after the agents' limit
            params["limit"] = str(MAX_LIMIT)
        newest = NewestEvents(pods, limit)
        answers = ask_fleet(scope.fleet, Question("events", EventReportSchema, newest.take, params))
        answers = answers.of_one_pod() if pods.name else answers
        whole = newest.merged(answers.answered, since_s, until_s)
        with_nodes = not scope.fleet.is_one_node
        show_answers(
            answers, output, lambda: _as_json(whole, answers), lambda: _draw(whole, pods, with_nodes)
        )
        return
    if scope.state_dir:
        report = _read_copy(scope.state_dir, since_s, until_s, pods, types or (), limit)
    else:
        report = scope.get_report("events", EventReportSchema(), params)
    if output == "json":
        print_json(EventReportSchema().planned_dump(report))
    else:
        _draw(report, pods, with_nodes=False)


def _read_copy(
    state_dir: Path, since_s: float, until_s: float, pods: PodChoice, types: Sequence[str], limit: int
) -> EventReport:
    from nodeagent.features.events.query import EventQuery, EventSearch
    from nodeagent.features.history.reader import open_recording
    from nodeagent.model.times import format_time

    recording = open_recording(state_dir)
    last_s = recording.last_s()
    since_s, until_s = range_in_copy(since_s, until_s, last_s)
    search = EventSearch(recording, EventQuery(since_s, until_s, pods.namespace, pods.name, types, limit))
    for _ in search.steps():
        pass
    if last_s is not None and last_s < until_s:
        return search.report([f"the recording's samples end at {format_time(last_s)}"])
    return search.report()


def _draw(report: EventReport, pods: PodChoice, with_nodes: bool) -> None:
    from nodeagent.features.events.view import draw

    draw(make_console(), report, pods, with_nodes)


def _as_json(whole: EventReport, answers: Answers[Any]) -> dict[str, Any]:
    from nodeagent.features.events.schema import EventReportSchema, EventSchema

    head = EventReportSchema(only=("since_s", "until_s", "omitted")).planned_dump(whole)
    return head | {
        "nodes": ({"node": answer.node} for answer in answers.answered),
        "events": map(EventSchema().planned_dump, whole.events),
        "warnings": iter(whole.warnings),
    }
