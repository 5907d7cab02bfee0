"""`nodeagent rightsize`."""

from collections.abc import Callable
from typing import NamedTuple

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
from nodeagent.features.rightsize.advice import Rules
from nodeagent.features.rightsize.cluster_usage import Covered
from nodeagent.features.rightsize.inquiry import Inquiry, as_json
from nodeagent.features.rightsize.model import DEFAULT_SINCE, Advice
from nodeagent.features.rightsize.patches import by_workload, patch_command, patch_for, why_no_patch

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
    inquiry = Inquiry(params | {"since": as_query(since_s), "until": as_query(until_s)}, bool(scope.fleet))
    answers = _ask(scope, inquiry.question())
    chosen = inquiry.found(containers)
    if answers.answered and not chosen and (workload or containers):
        what = " ".join(filter(None, [f"container {' or '.join(containers)}" * bool(containers), workload]))
        raise not_found(f"no {what} in the recording", answers)

    if containers and output == "patch" and any(each.usage.pod_level for each in chosen):
        raise InputError(
            "--container: a pod with resources of its own needs the advice for all its containers"
        )

    def advice() -> Advice:
        return inquiry.advice(answers, rules, containers)

    def show() -> None:
        if output == "patch":
            _print_patches(advice(), rules, is_one=bool(workload), is_whole=not answers.unanswered)
        else:
            draw(advice(), rules)

    show_answers(answers, output, lambda: as_json(advice()), show)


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


def _ask(scope: Scope, question: Question[Covered]) -> Answers[Covered]:
    if scope.fleet:
        return ask_fleet(scope.fleet, question)
    report = scope.get_report(question.name, question.schema(), dict(question.params))
    return Answers([Answer(report.node, question.keep(report))])


def _print_patches(advice: Advice, rules: Rules, is_one: bool, is_whole: bool) -> None:
    """Prints one workload's patch or else a command for each, and all else to standard error."""
    from nodeagent.features.rightsize.view import headline, too_short_line

    if not is_whole:
        warn("no patch is printed, because a node that gave no answer may have the busiest pods")
        return
    workloads = by_workload(advice.recommendations)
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
            click.echo(printable(patch_command(rows)))
