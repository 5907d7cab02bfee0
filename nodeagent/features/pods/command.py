"""`nodeagent top`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import click

from nodeagent.agent.settings import Settings
from nodeagent.client.fleet import Answer, Answers, Fleet, Question
from nodeagent.client.follower import Follower
from nodeagent.client.named_agents import NamedAgents
from nodeagent.client.views.agent_options import RemoteAgent
from nodeagent.client.views.fleet_output import ask_fleet, not_found, show_answers
from nodeagent.client.views.handover import run_view
from nodeagent.client.views.keyboard import ReadKeys, keys_pressed
from nodeagent.client.views.local import NO_AGENT_NOTE, collecting, require_agent_for_the_past, unless_absent
from nodeagent.client.views.options import with_settings
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import make_console, output_option, print_json, warn
from nodeagent.client.views.times import as_query, at_option, require_past
from nodeagent.config.node import NodeSettings
from nodeagent.errors import NodeAgentError
from nodeagent.features.pods.feeds import Feed, FleetFeed, NodeFeed, ReadAt, Reports
from nodeagent.features.pods.keys import Controls
from nodeagent.features.pods.model import PodReport
from nodeagent.features.pods.rows import SORT_KEYS, Choice, Row, packed

_POLL_S = 0.2


@click.command()
@click.option("-c", "--containers", is_flag=True, help="A row for each container instead of each pod.")
@click.option(
    "--sort", type=click.Choice(list(SORT_KEYS), case_sensitive=False), default="cpu", show_default=True
)
@click.option("--once", is_flag=True, help="Print one table and exit, as when the output is piped.")
@at_option
@output_option()
@with_scope("pods", reads_recordings=True)
@with_settings(NodeSettings)
def top(
    scope: Scope, settings: Settings, containers: bool, sort: str, once: bool, at_s: float | None, output: str
) -> None:
    """A live table of pods, of this node or with -A of all.

    POD is NAMESPACE/NAME, or a name with -n. With no pods it lists the services, and with no agent running
    it reads the node itself. The arrow keys select a pod and step through time, and Enter explains the
    pod. Press ? for its keys, and q to end it.
    """
    from nodeagent.features.pods.schema import PodReportSchema

    choice = Choice(sort, scope.pods.namespace, containers, scope.pods)
    is_live = output == "table" and not once and sys.stdout.isatty()
    if scope.fleet and is_live:
        follower = Follower(scope.fleet, _question_at(at_s), only_once=at_s is not None)
        follower.start()
        try:
            _show_live(scope, FleetFeed(follower, _question_at, at_s), Controls(choice, at_s=at_s))
        finally:
            follower.stop()
    elif scope.fleet:
        _print_fleet(scope.fleet, choice, at_s, output)
    else:
        with _reader(scope, settings, at_s) as (read, hint):
            is_a_copy = scope.state_dir is not None
            if is_live:
                controls = Controls(choice, at_s=at_s, end_s=read(None).time_s if is_a_copy else None)
                _show_live(scope, NodeFeed(read, at_s, is_a_copy=is_a_copy), controls, hint)
                return
            report = read(at_s)
        _require_pod(choice, Answers([Answer(report.node, report)]), at_s)
        if output == "json":
            print_json(PodReportSchema().planned_dump(choice.applied_to(report)))
        else:
            _print_table(Reports([report], is_past=is_a_copy or at_s is not None), choice)


@contextmanager
def _reader(scope: Scope, settings: Settings, at_s: float | None) -> Iterator[tuple[ReadAt, str]]:
    """Gives the function that reads one node, and a note for the live screen."""
    from nodeagent.features.pods.schema import PodReportSchema

    def ask(moment_s: float | None) -> PodReport:
        question = _question_at(moment_s)
        return question.keep(scope.get_report("pods", PodReportSchema(), dict(question.params)))

    if scope.state_dir:
        from nodeagent.features.history.reader import open_recording
        from nodeagent.features.pods.replay import report_at

        yield partial(report_at, open_recording(scope.state_dir)), ""
    elif at_s is not None:
        require_agent_for_the_past()
        yield ask, ""
    else:
        with _node_reports(scope.agent, settings) as (read, has_agent):
            yield lambda moment_s: read() if moment_s is None else ask(moment_s), "" if has_agent else _hint()


def _question_at(at_s: float | None, unneeded: tuple[str, ...] = ()) -> Question[PodReport]:
    from nodeagent.features.pods.schema import PodReportSchema

    def keep(report: PodReport) -> PodReport:
        if at_s is not None:
            require_past(report.time_s, at_s)
        return packed(report)

    return Question("pods", PodReportSchema, keep, {} if at_s is None else {"at": as_query(at_s)}, unneeded)


@contextmanager
def pod_reports(agent: RemoteAgent, settings: Settings) -> Iterator[Callable[[], PodReport]]:
    """Gives a function that returns a report: from the agent, or with none running, from the node itself.

    Its first call returns the report that proved the agent to be there, and each later call a new one.
    """
    with _node_reports(agent, settings) as (read, _):
        yield read


@contextmanager
def _node_reports(agent: RemoteAgent, settings: Settings) -> Iterator[tuple[Callable[[], PodReport], bool]]:
    """Gives the function of `pod_reports`, and whether an agent is behind it."""
    from nodeagent.features.pods.schema import PodReportSchema

    def fetch() -> Any:
        return agent.get_report("pods", PodReportSchema())

    if first := unless_absent(agent, fetch):
        unread = [first]
        yield lambda: unread.pop() if unread else fetch(), True
        return

    from nodeagent.features.pods.attach import follow_pods

    reporters = []
    with collecting(settings, lambda frame: reporters.append(follow_pods(frame))) as frame:
        yield lambda: reporters[0].report(served=frame.sampler.latest()), False


def _hint() -> str:
    """Returns the note that was printed before the live screen covered it."""
    return "" if click.get_current_context().params.get("host_root") else NO_AGENT_NOTE


def _print_fleet(fleet: Fleet, choice: Choice, at_s: float | None, output: str) -> None:
    unneeded = () if choice.containers or output == "json" else ("pods.containers",)
    answers = ask_fleet(fleet, _question_at(at_s, unneeded))
    _require_pod(choice, answers, at_s)
    shown = Reports.of(
        answers, None if fleet.is_one_node else len(answers.answered) + len(answers.unanswered)
    )._replace(is_past=at_s is not None)
    show_answers(answers, output, lambda: _as_json(shown, choice), lambda: _print_table(shown, choice))


def _require_pod(choice: Choice, answers: Answers[PodReport], at_s: float | None) -> None:
    reports = [answer.report for answer in answers.answered]
    if reports and choice.pods and choice.pods.name and not choice.pods_of(reports):
        raise not_found(f"no running pod {choice.pods}{'' if at_s is None else ' at that time'}", answers)


def _as_json(shown: Reports, choice: Choice) -> dict[str, Any]:
    from nodeagent.features.pods.schema import NamedUseSchema, PodReportSchema, PodUseSchema

    dump_node = PodReportSchema(only=("node", "time_s", "use")).planned_dump
    dump_pod, dump_cgroup = PodUseSchema().planned_dump, NamedUseSchema().planned_dump
    chosen = map(choice.applied_to, shown.reports)
    return {
        "nodes": map(dump_node, shown.reports),
        "pods": ({"node": node} | dump_pod(pod) for node, pod in choice.pods_of(shown.reports)),
        "cgroups": ({"node": each.node} | dump_cgroup(cgroup) for each in chosen for cgroup in each.cgroups),
    }


def _print_table(shown: Reports, choice: Choice) -> None:
    from nodeagent.client.views.lines import print_lines
    from nodeagent.features.pods.view import draw

    console = make_console()
    print_lines(console, draw(shown, choice, console.width))


def _show_live(scope: Scope, feed: Feed, controls: Controls, hint: str = "") -> None:
    from rich.live import Live

    from nodeagent.features.pods.view import render_live

    console = make_console()
    drawn, size, pressed = None, None, ""
    screen = Live(console=console, screen=True, auto_refresh=False)
    with suppress(KeyboardInterrupt), keys_pressed() as read_keys, screen as live:
        while not controls.has_quit:
            latest = feed.poll(controls.is_paused, controls.at_s)
            if pressed or latest is not drawn or console.size != size:
                drawn, size = latest, console.size
                live.update(render_live(latest, controls, *size, hint), refresh=True)
            for key in (pressed := read_keys(_POLL_S)):
                controls.press(key)
            if row := controls.opened:
                live.stop()
                shown_s = (
                    each.time_s for each in latest.reports if each.node == row.node and controls.is_paused
                )
                _explain(scope, row, controls.at_s or next(shown_s, None), read_keys)
                controls.opened = None
                live.start()


def _explain(scope: Scope, row: Row, at_s: float | None, read_keys: ReadKeys) -> None:
    """Shows `why` for a row's pod, at the moment that is on the screen, until a key is pressed."""
    changes: dict[str, Any] = {"pod": row.pod, "namespace": None, "selector": None, "at_s": at_s}
    if scope.fleet and not isinstance(scope.fleet, NamedAgents):
        changes |= {"nodes": (row.node,), "all_nodes": False, "node_selector": None}
    else:
        changes["kubeconfig"] = None  # here it is only for reading the node itself
    if row.pod is None:
        warn(f"{row.name} is no pod, and `why` explains only pods")
    else:
        try:
            run_view("why", **changes)
        except NodeAgentError as error:
            warn(str(error))
    click.secho("\nPress any key to go back.", dim=True)
    while not read_keys(_POLL_S):
        pass
