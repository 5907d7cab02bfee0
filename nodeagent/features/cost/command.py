"""`nodeagent cost report` and `nodeagent cost estimate`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nodeagent.client.fleet import Fleet
from nodeagent.client.pod_choice import object_name
from nodeagent.client.views.fleet_output import ask_fleet, show_answers
from nodeagent.client.views.options import parsed_option
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import output_option, print_json, warn
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.cost.settings import POD_CHOICES, parse_span_s
from nodeagent.model.written_times import EXAMPLES

if TYPE_CHECKING:
    from nodeagent.features.cost.question import CostQuestion
    from nodeagent.features.cost.report import CostReport

_CLUSTER_TIMEOUT_S = 60  # a report reads the ledger, and waits its turn behind other reports
_PROMETHEUS_TIMEOUT_S = 130  # for each query; by default Prometheus gives up after two minutes


def _strategy_name(text: str) -> str:
    from nodeagent.features.cost.pricing.strategies import strategy_name

    return strategy_name(text)


def _selector(text: str) -> str:
    from nodeagent.features.cost.labels import parse_selector

    parse_selector(text)
    return text


@click.group()
def cost() -> None:
    """What each pod costs."""


@cost.command()
@click.option(
    "--from", "start", metavar="TIME", help=f"The start: {EXAMPLES}.  [default: 24h before the end]"
)
@click.option("--since", metavar="TIME", help="The same as --from.")
@click.option("--to", "--until", "end", metavar="TIME", help="The end; a date is its start.  [default: now]")
@click.option(
    "--by",
    metavar="KEYS",
    multiple=True,
    help="One or more of namespace, workload, pod, node, day, label:KEY, namespace-label:KEY and the pricing "
    "file's dimensions, with commas between them.  [default: namespace; for focus, workload]",
)
@parsed_option(
    "-n",
    "--namespace",
    "only_namespace",
    parse=object_name,
    metavar="NAME",
    help="Only this namespace's pods.",
)
@parsed_option(
    "-l",
    "--selector",
    "pod_selector",
    parse=_selector,
    metavar="LABELS",
    help="Only pods that had these labels.",
)
@parsed_option(
    "--strategy",
    default="usage",
    metavar="NAME",
    parse=_strategy_name,
    help="usage, cpu, memory, gpu, weighted or node.",
)
@click.option("--prometheus", metavar="URL", help="Use the counters that it has scraped, and no agent.")
@output_option("wide", "csv", "focus")
@click.option(
    "--billing-account",
    default="Kubernetes",
    show_default=True,
    metavar="NAME",
    help="The account and the provider that -o focus names, such as your cluster.",
)
@with_scope("sums", timeout_s=_CLUSTER_TIMEOUT_S)
def report(
    scope: Scope,
    *,
    start: str | None,
    since: str | None,
    end: str | None,
    by: tuple[str, ...],
    only_namespace: str | None,
    pod_selector: str | None,
    strategy: str,
    prometheus: str | None,
    output: str,
    billing_account: str,
) -> None:
    """Costs from the ledgers of running agents, or from Prometheus. -A adds all nodes up."""
    from nodeagent.features.cost.period import asked_period
    from nodeagent.features.cost.question import CostQuestion, explained, keys_for_focus
    from nodeagent.features.cost.report import add_up
    from nodeagent.features.cost.schema import CostReportSchema

    if not billing_account.strip():
        raise InputError("--billing-account: it is empty")
    now_s, keys = time.time(), ",".join(by or ["workload" if output == "focus" else "namespace"])
    keys = keys_for_focus(keys) if output == "focus" else keys
    period = asked_period(since, start, end, now_s)
    question = CostQuestion(period, keys, strategy, only_namespace, pod_selector, now_s)

    def show(whole: "CostReport") -> None:
        _print_report(whole, question, output, billing_account)

    if prometheus is not None:
        show(question.annotated(_ask_prometheus(prometheus, question)))
    elif scope.fleet:
        _print_fleet(scope.fleet, question, output, show)
    else:
        try:
            answer = scope.get_report("cost", CostReportSchema(), question.parameters())
        except NodeAgentError as error:
            error.args = (explained(str(error)),)
            raise
        show(question.annotated(add_up([question.checked(answer)], [])))


@cost.command()
@click.option(
    "--pricing",
    type=click.Path(path_type=Path),
    metavar="FILE",
    envvar="NODEAGENT_PRICING",
    help="Prices and dimensions, as JSON or YAML. Default: estimated rates.",
)
@parsed_option(
    "--duration",
    "duration_s",
    default="1h",
    metavar="DURATION",
    parse=parse_span_s,
    help="How long the pods run.",
)
@click.option(
    "--by",
    default="namespace",
    show_default=True,
    metavar="NAME",
    help="namespace, workload, pod, node, or a dimension of the pricing file.",
)
@click.option(
    "--cost-pods",
    type=click.Choice(POD_CHOICES, case_sensitive=False),
    default=POD_CHOICES[0],
    show_default=True,
    envvar="NODEAGENT_COST_PODS",
    help="Which pods are charged.",
)
@output_option()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def estimate(
    pricing: Path | None, duration_s: float, by: str, cost_pods: str, output: str, files: tuple[str, ...]
) -> None:
    """Price saved `kubectl get nodes,pods -A -o json` (or YAML), with no agent. `-` is standard input."""
    from nodeagent.features.cost import estimate as offline
    from nodeagent.features.cost import view
    from nodeagent.features.cost.grouping import choose_grouping
    from nodeagent.features.cost.items import pod_filter
    from nodeagent.features.cost.pricing.file import load_pricing
    from nodeagent.features.cost.schema import CostDataSchema

    prices = load_pricing(pricing)
    by = choose_grouping(by, prices.mapper.destinations)
    paths = [Path("/dev/stdin" if name == "-" else name) for name in files]
    cluster = offline.read_cluster(paths, pod_filter(cost_pods), warn)
    charges = offline.estimate(cluster, prices, duration_s, time.time())
    warn(*prices.warnings, *offline.left_out(cluster, prices), *offline.doubtful_prices(cluster, prices))
    if output == "table":
        view.print_estimate(charges, by, duration_s, prices.table.estimated)
        return
    if prices.table.estimated:
        warn(view.ESTIMATES_NOTE)
    dump = CostDataSchema().planned_dump
    print_json([dump(data) for _, data in charges])


def _print_report(whole: "CostReport", question: "CostQuestion", output: str, billing_account: str) -> None:
    from nodeagent.features.cost import view
    from nodeagent.features.cost.schema import CostReportSchema
    from nodeagent.features.cost.sheets import focus_rows

    if output == "json":
        print_json(CostReportSchema().planned_dump(whole))
    elif output in ("table", "wide"):
        view.print_report(whole, output == "wide", question.describe_pods())
    else:
        if output == "csv":
            view.print_csv(whole, question.days())
        else:
            view.print_sheet(focus_rows(whole, question.days(), billing_account))
        warn(*view.notes(whole))


def _print_fleet(
    fleet: Fleet, question: "CostQuestion", output: str, show: Callable[["CostReport"], None]
) -> None:
    from nodeagent.features.cost.question import explained
    from nodeagent.features.cost.schema import CostReportSchema

    def whole() -> "CostReport":
        return question.annotated(question.added_up(answers))

    def as_json() -> dict[str, Any]:
        dumped = CostReportSchema().planned_dump(whole())
        return dumped | {key: iter(dumped[key]) for key in ("rows", "nodes", "claims") if key in dumped}

    answers = ask_fleet(fleet, question.for_fleet())
    refusals = [each._replace(error=explained(each.error)) for each in answers.unanswered]
    answers = answers._replace(unanswered=refusals)
    show_answers(answers, "table" if output == "wide" else output, as_json, lambda: show(whole()))


def _ask_prometheus(url: str, question: "CostQuestion") -> "CostReport":
    """Asks with the flags that otherwise give an agent's credentials."""
    from nodeagent.client.fan_out import load_access
    from nodeagent.features.cost.prometheus.api import Prometheus
    from nodeagent.features.cost.prometheus.report import report_from_prometheus
    from nodeagent.server.access.pem import load_pair

    flags = click.get_current_context().params
    for name, flag in (("urls", "--agent"), ("node_selector", "--node-selector"), ("context", "--context")):
        if flags[name]:
            raise InputError(f"{flag} can't go with --prometheus, which asks neither agents nor the cluster")
    access = load_access(flags["ca"], flags["token_file"], verify=not flags["insecure"])
    if flags["cert"]:
        load_pair(access.tls, flags["cert"], flags["key"] or flags["cert"])
    prometheus = Prometheus(url, access, flags["timeout_s"] or _PROMETHEUS_TIMEOUT_S)
    nodes = [name.removeprefix("node/") for name in flags["nodes"]]
    return report_from_prometheus(
        prometheus, question.by, question.strategy, question.choice(), nodes, question.now_s
    )
