"""`nodeagent rightsize`."""

import json
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from nodeagent.client.fleet import Answer, Answers, Question
from nodeagent.client.pod_choice import object_name
from nodeagent.client.views.fleet_output import ask_fleet, not_found, show_answers
from nodeagent.client.views.options import parsed_option
from nodeagent.client.views.scope import Command, Scope, with_scope
from nodeagent.client.views.terminal import output_option, print_json, printable, warn
from nodeagent.client.views.times import as_query, range_options
from nodeagent.config.declare import duration_s
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.rightsize.advice import Period, Rules, Workload, advise
from nodeagent.features.rightsize.autoscalers import Autoscalers
from nodeagent.features.rightsize.cluster_usage import ClusterUsage, Covered
from nodeagent.features.rightsize.model import DEFAULT_SINCE, Advice, Recommendation
from nodeagent.features.rightsize.patches import patch_for, why_no_patch
from nodeagent.model.times import format_time
from nodeagent.model.units import count_of

_SHORT_KINDS = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "cj": "cronjob",
    "po": "pod",
}
_DEFAULTS = Rules()


class _Wanted(NamedTuple):
    namespace: str | None
    kind: str | None
    name: str | None


def _percent_option(
    name: str, default: float, lowest: int, highest: int, help: str
) -> Callable[[Command], Command]:
    def parse(text: str) -> float:
        if not lowest <= (percent := float(text.removesuffix("%"))) <= highest:
            raise ValueError(f"{text!r} is not between {lowest} and {highest}")
        return percent

    return parsed_option(name, parse=parse, metavar="PERCENT", help=help, default=f"{default:g}")


@click.command()
@click.argument("workload", metavar="[KIND/NAME]", required=False)
@parsed_option(
    "-n", "--namespace", "only_namespace", parse=object_name, metavar="NAME", help="Only this namespace."
)
@click.option(
    "-c",
    "--container",
    "containers",
    metavar="NAME",
    multiple=True,
    help="Only this container. It may be repeated.",
)
@range_options(DEFAULT_SINCE)
@parsed_option(
    "--min-history",
    "min_history_s",
    parse=duration_s("0s", "366d"),
    metavar="DURATION",
    default="3h",
    help="Give no advice on less history than this.",
)
@_percent_option("--cpu-percentile", _DEFAULTS.cpu_percentile, 1, 100, "Request this percentile of CPU use.")
@_percent_option(
    "--memory-margin", _DEFAULTS.memory_margin_percent, 0, 1000, "Request the memory peak plus this."
)
@_percent_option(
    "--oom-margin", _DEFAULTS.oom_margin_percent, 0, 1000, "After an OOM kill, the limit plus this."
)
@output_option("patch")
@with_scope("sums", timeout_s=60)
def rightsize(
    scope: Scope,
    workload: str | None,
    only_namespace: str | None,
    containers: tuple[str, ...],
    since_s: float,
    until_s: float,
    min_history_s: float,
    cpu_percentile: float,
    memory_margin: float,
    oom_margin: float,
    output: str,
) -> None:
    """What each workload should request, and what that saves.

    It reads this node's recording, or with -A those of all nodes. It changes nothing: -o patch prints
    the patch for KIND/NAME, or without that a kubectl command for each workload.
    """
    from nodeagent.features.rightsize.view import draw

    wanted, rules = (
        _parse(workload, only_namespace),
        Rules(cpu_percentile, memory_margin, oom_margin, min_history_s),
    )
    params = {key: value for key, value in wanted._asdict().items() if value}
    usage, autoscalers = ClusterUsage(), Autoscalers(only_namespace)
    answers = _ask(
        scope, params | {"since": as_query(since_s), "until": as_query(until_s)}, usage, autoscalers
    )
    chosen = [each for each in usage.by_key.values() if not containers or each.usage.container in containers]
    if answers.answered and not chosen and (workload or containers):
        what = " ".join(filter(None, [f"container {' or '.join(containers)}" * bool(containers), workload]))
        raise not_found(f"no {what} in the recording", answers)

    if containers and output == "patch" and any(each.usage.pod_level for each in chosen):
        raise InputError(
            "--container: a pod with resources of its own needs the advice for all its containers"
        )

    def advice() -> Advice:
        period = Period(
            min(c.first_s for _, c in answers.answered), max(c.last_s for _, c in answers.answered)
        )
        found = advise(chosen, period, rules, autoscalers.by_workload)
        return Advice(
            *period, [node for node, _ in answers.answered], *found, _warnings(scope, answers, autoscalers)
        )

    def show() -> None:
        if output == "patch":
            _print_patches(advice(), rules, is_one=bool(workload), is_whole=not answers.unanswered)
        else:
            draw(advice(), rules)

    show_answers(answers, output, lambda: _as_json(advice()), show)


def _parse(workload: str | None, namespace: str | None) -> _Wanted:
    if workload is None:
        return _Wanted(namespace, None, None)
    kind, _, name = workload.lower().partition("/")
    if not (kind and name):
        raise InputError(f"KIND/NAME: write {workload!r} with its kind, such as deployment/web")
    kind = kind.partition(".")[0]  # as in deployment.apps/web
    try:
        return _Wanted(namespace, _SHORT_KINDS.get(kind) or kind.removesuffix("s"), object_name(name))
    except ValueError as error:
        raise InputError(f"KIND/NAME: {error}") from None


def _ask(
    scope: Scope, params: dict[str, str], usage: ClusterUsage, autoscalers: Autoscalers
) -> Answers[Covered]:
    from nodeagent.features.rightsize.schema import UsageReportSchema

    if scope.fleet:
        return ask_fleet(
            scope.fleet, Question("usage", UsageReportSchema, usage.add, params, meanwhile=autoscalers.find)
        )
    autoscalers.problem = None  # the warning about one node says it
    report = scope.get_report("usage", UsageReportSchema(), params)
    return Answers([Answer(report.node, usage.add(report))])


def _warnings(scope: Scope, answers: Answers[Covered], autoscalers: Autoscalers) -> list[str]:
    warnings = []
    if not scope.fleet:
        warnings.append("Only this node's pods are counted, and autoscalers aren't checked; -A does both.")
    if autoscalers.problem:
        warnings.append(f"Autoscalers weren't checked: {autoscalers.problem}")
    if any(covered.is_estimated for _, covered in answers.answered):
        warnings.append("Savings are estimates at default rates; give the agents your own with --pricing.")
    if unpriced := [node for node, covered in answers.answered if not covered.is_priced]:
        warnings.append(
            f"No prices match {count_of(len(unpriced), 'node')}, such as {unpriced[0]}, "
            "so their pods have no saving."
        )
    return warnings


def _as_json(advice: Advice) -> dict[str, Any]:
    from nodeagent.features.rightsize.schema import RecommendationSchema, TooShortSchema

    return {
        "since": format_time(advice.first_s),
        "until": format_time(advice.last_s),
        "nodes": advice.nodes,
        "recommendations": map(RecommendationSchema().planned_dump, advice.recommendations),
        "tooLittleHistory": map(TooShortSchema().planned_dump, advice.too_short),
        "warnings": advice.warnings,
    }


def _print_patches(advice: Advice, rules: Rules, is_one: bool, is_whole: bool) -> None:
    """Prints one workload's patch or else a command for each, and all else to standard error."""
    from nodeagent.features.rightsize.view import headline, too_short_line

    if not is_whole:
        warn("no patch is printed, because a node that gave no answer may have the busiest pods")
        return
    workloads: dict[Workload, list[Recommendation]] = {}
    for each in advice.recommendations:
        workloads.setdefault((each.namespace, each.kind, each.name), []).append(each)
    if not workloads:
        raise NodeAgentError(too_short_line(advice, rules) or "the recording has no containers")
    if is_one and len(workloads) > 1:
        raise InputError(
            f"KIND/NAME: give -n with one of {', '.join(sorted(space for space, _, _ in workloads))}"
        )
    warn(headline(advice), *advice.warnings, *filter(None, [too_short_line(advice, rules)]))
    for (namespace, kind, name), rows in workloads.items():
        label, problem = f"{namespace}/{kind.lower()}/{name}", why_no_patch(kind)
        if problem and is_one:
            raise NodeAgentError(problem)
        warn(
            *(
                f"{label}: {line}"
                for line in ([problem] if problem else [note for row in rows for note in row.notes])
            )
        )
        if is_one:
            print_json(patch_for(rows))
        elif not problem:
            patch = json.dumps(patch_for(rows), separators=(",", ":"))
            click.echo(
                printable(
                    shlex.join(["kubectl", "-n", namespace, "patch", f"{kind.lower()}/{name}", "-p", patch])
                )
            )
