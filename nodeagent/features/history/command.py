"""`nodeagent history`."""

import click
from msgspec.structs import replace

from nodeagent.client.fleet import Answer, Answers, Question
from nodeagent.client.views.fleet_output import ask_fleet, show_answers
from nodeagent.client.views.options import parsed_option
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import output_option, print_json_lists
from nodeagent.client.views.times import as_query, range_in_copy, range_options
from nodeagent.config.declare import duration_s
from nodeagent.errors import InputError
from nodeagent.features.history.model import History
from nodeagent.features.history.query import HistoryQuery, checked_step_s, read_history
from nodeagent.features.history.reader import open_recording

_POINTS_OF_EACH_NODE = 300  # by default, so that a large cluster's fit in memory


@click.command()
@click.option("-c", "--container", metavar="NAME", help="One of the pod's containers instead of the whole.")
@range_options()
@parsed_option(
    "--step",
    "step_s",
    parse=duration_s("100ms", "400d"),
    metavar="DURATION",
    help="The time between points, down to the agent's interval.  [default: what gives at most 1,500]",
)
@output_option("csv")
@with_scope("pods", reads_recordings=True)
def history(
    scope: Scope, container: str | None, since_s: float, until_s: float, step_s: float | None, output: str
) -> None:
    """A pod's use over time, or without POD the node's.

    POD is NAMESPACE/NAME, or a name with -n, and it may be gone. The charts show CPU, memory and disk against
    requests and limits, with the events marked.
    """
    from nodeagent.features.history.schema import HistorySchema
    from nodeagent.features.history.view import draw, print_csv

    pods = scope.pods
    if not pods.name and (container is not None or pods.is_narrowed):
        raise InputError("POD: name one pod, or give none of -c, -n and -l for the node")
    query = HistoryQuery(since_s, until_s, step_s, pods.namespace, pods.name, container)
    checked_step_s(query)
    answers = _ask(scope, query)
    histories = [replace(report, node=node) for node, report in answers.answered]

    def show() -> None:
        if output == "csv":
            print_csv(histories)
        elif output == "table":
            draw(histories)
        else:
            dumped = HistorySchema().planned_dump(histories[0])
            print_json_lists(dumped | {"points": iter(dumped["points"])})

    if scope.fleet:
        show_answers(
            answers, output, lambda: {"histories": map(HistorySchema().planned_dump, histories)}, show
        )
    else:
        show()


def _ask(scope: Scope, query: HistoryQuery) -> Answers[History]:
    from nodeagent.features.history.schema import HistorySchema

    if scope.state_dir:
        recording = open_recording(scope.state_dir)
        since_s, until_s = range_in_copy(query.since_s, query.until_s, recording.last_s())
        head, points = read_history(recording, query._replace(since_s=since_s, until_s=until_s))
        return Answers([Answer(head.node, replace(head, points=list(filter(None, points))))])
    step_s = query.step_s
    if scope.fleet and not (step_s or query.pod):
        step_s = checked_step_s(query, _POINTS_OF_EACH_NODE)
    given = {
        "namespace": query.namespace,
        "pod": query.pod,
        "container": query.container,
        "step": step_s and f"{step_s:f}s",
    }
    params = {"since": as_query(query.since_s), "until": as_query(query.until_s)}
    params |= {key: str(value) for key, value in given.items() if value is not None}
    if scope.fleet:
        answers = ask_fleet(scope.fleet, Question("history", HistorySchema, lambda report: report, params))
        return answers.of_one_pod() if query.pod else answers
    report = scope.get_report("history", HistorySchema(), params)
    return Answers([Answer(report.node, report)])
