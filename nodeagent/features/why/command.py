"""`nodeagent why`."""

import click

from nodeagent.client.fleet import Fleet, Question
from nodeagent.client.views.fleet_output import ask_fleet, unanswered_lines
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import make_console, output_option, print_json, warn
from nodeagent.client.views.times import as_query, at_option
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.why.model import Verdict

_NODES_NAMED = 5


@click.command()
@at_option
@output_option()
@with_scope("pods", reads_recordings=True)
def why(scope: Scope, at_s: float | None, output: str) -> None:
    """Why a pod is slow or failing.

    It gives a verdict with its evidence and a remedy, and the pod's processes.
    POD is NAMESPACE/NAME, or a name with -n. A pod that is gone is judged by its last samples.
    """
    from nodeagent.features.why.schema import VerdictSchema

    namespace, name = scope.pods.namespace, scope.pods.name
    if not (namespace and name):
        raise InputError("POD: name one pod, as NAMESPACE/NAME; `nodeagent top` lists them")
    params = {"pod": f"{namespace}/{name}"} | ({} if at_s is None else {"at": as_query(at_s)})
    if scope.state_dir:
        from nodeagent.features.history.reader import open_recording
        from nodeagent.features.why.copy_explainer import CopyExplainer

        copy = CopyExplainer(open_recording(scope.state_dir))
        verdict = copy.now(namespace, name) if at_s is None else copy.at(namespace, name, at_s)
    elif scope.fleet:
        verdict = _from_fleet(scope.fleet, params)
    else:
        verdict = scope.get_report("why", VerdictSchema(), params)
    if output == "json":
        print_json(VerdictSchema().planned_dump(verdict))
    else:
        from nodeagent.features.why.view import draw

        draw(make_console(), verdict)


def _from_fleet(fleet: Fleet, params: dict[str, str]) -> Verdict:
    """Returns the verdict on the newest pod of that name. A StatefulSet's may have been on several nodes."""
    from msgspec.structs import replace

    from nodeagent.features.why.schema import VerdictSchema

    answers = ask_fleet(fleet, Question[Verdict]("why", VerdictSchema, lambda verdict: verdict, params))
    silent = [each for each in answers.unanswered if each.reason != "no_data"]
    if not answers.answered:
        if len(answers.unanswered) > _NODES_NAMED and len(silent) < len(answers.unanswered):
            asked = len(answers.unanswered) - len(silent)
            lines = [f"none of the {asked} nodes that answered has a sample of the pod {params['pod']}"]
            raise NodeAgentError("; ".join(lines + unanswered_lines(silent, _NODES_NAMED)))
        raise NodeAgentError("; ".join(unanswered_lines(answers.unanswered, _NODES_NAMED)))
    node, verdict = max(answers.answered, key=lambda each: (each.report.state != "gone", each.report.time_s))
    if verdict.state == "gone":  # a newer pod of that name may be on a node that gave no answer
        warn(*unanswered_lines(silent, _NODES_NAMED))
    return replace(verdict, node=node)
