"""`nodeagent disk`."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from msgspec.structs import replace

from nodeagent.agent.settings import Settings
from nodeagent.client.fleet import Answer, Answers, Fleet, Question
from nodeagent.client.named_agents import NamedAgents
from nodeagent.client.views.agent_options import RemoteAgent
from nodeagent.client.views.fleet_output import ask_fleet, not_found, show_answers
from nodeagent.client.views.local import (
    collecting,
    require_agent_for_the_past,
    tell_problems,
    unless_absent,
    wait_for_samples,
)
from nodeagent.client.views.options import parsed_option, with_settings
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import make_console, output_option, print_json, printable, warn
from nodeagent.client.views.times import as_query, at_option, local_time, require_past, zone_name
from nodeagent.config.declare import duration_s
from nodeagent.config.node import NodeSettings
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.disk.model import DiskReport, PathsReport
from nodeagent.features.disk.rows import Choice
from nodeagent.features.disk.settings import DiskSettings
from nodeagent.model.times import format_time

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame

_TABLE_ROWS = 15
_PATH_ROWS = 10
_LONGEST_WALK_S = 60
_LONGEST_WAIT_FOR_RATES_S = 10
_DISK_SOURCES = ("disk", "deleted_files")


class _Wish(NamedTuple):
    """What the user asked to see."""

    choice: Choice
    limit: int | None
    output: str
    wait_s: float
    at_s: float | None
    is_past: bool

    @property
    def query(self) -> dict[str, str]:
        return {} if self.at_s is None else {"at": as_query(self.at_s)}

    @property
    def pod(self) -> tuple[str, str] | None:
        pods = self.choice.pods
        return (pods.namespace, pods.name) if pods.namespace and pods.name else None


@click.command()
@click.option(
    "--sort",
    type=click.Choice(["bytes", "inodes", "growth"], case_sensitive=False),
    default="bytes",
    show_default=True,
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many owners or paths to show of each node.  [default: {_TABLE_ROWS} owners for one node "
    f"and {_PATH_ROWS} paths, or all as JSON]",
)
@click.option("--unexplained", is_flag=True, help="Break down the space that no pod or image owns.")
@parsed_option(
    "--wait",
    "wait_s",
    parse=duration_s("0s", "1h"),
    metavar="DURATION",
    default="1m",
    help="How long to wait for a search of paths, before showing what it has.",
)
@at_option
@output_option()
@with_scope("pods", reads_recordings=True)
@with_settings(NodeSettings)
def disk(
    scope: Scope,
    settings: Settings,
    sort: str,
    limit: int | None,
    unexplained: bool,
    wait_s: float,
    at_s: float | None,
    output: str,
) -> None:
    """Who fills the disks, of this node or with -A of all.

    With POD, which is NAMESPACE/NAME or a name with -n, it also lists that pod's largest and fastest-growing
    directories and files. hostPaths and deleted files are included. With no agent running, it measures the
    node itself.
    """
    is_past = at_s is not None or scope.state_dir is not None
    wish = _Wish(Choice(scope.pods, sort), limit, output, wait_s, at_s, is_past)
    if unexplained:
        _print_unexplained(scope, settings, wish)
    elif scope.fleet:
        _print_fleet(scope.fleet, wish)
    elif is_past:
        _print_node(_past_report(scope, wish), wish, None)
    elif report := _agents_report(scope.agent):
        _print_node(report, wish, NamedAgents([scope.agent]))
    else:
        with _own_agent(settings) as frame:
            _print_node(_measure(frame, wish.choice.sort), wish, frame)


def _print_node(report: DiskReport, wish: _Wish, searcher: "Fleet | Frame | None") -> None:
    from nodeagent.features.disk.schema import DiskReportSchema

    report = wish.choice.applied_to(report, wish.limit if wish.output == "json" else None)
    _require_pod(wish, Answers([Answer(report.node, report)]))
    paths = _search(searcher, wish) if searcher and wish.pod and report.lists_paths else None
    if wish.output == "json":
        print_json(DiskReportSchema().planned_dump(report) | _paths_json(paths, wish, names_nodes=False))
    else:
        _draw_node(report, wish, paths)
    _tell_why_no_paths(paths, wish)


def _print_fleet(fleet: Fleet, wish: _Wish) -> None:
    from nodeagent.features.disk.schema import DiskReportSchema
    from nodeagent.features.disk.view import draw_fleet

    choice, limit = wish.choice, wish.limit

    def keep(report: DiskReport) -> DiskReport:
        if wish.at_s is not None:
            require_past(report.time_s, wish.at_s)
        if wish.output == "json":
            return choice.applied_to(report, limit)
        # The table of one node counts the owners beyond the limit, and so needs them all.
        # That of several needs one more than it shows, to say that there are more.
        report, rows = choice.applied_to(report), (limit or _TABLE_ROWS) + 1
        fast = [owner for owner in report.owners[rows:] if owner.grows_fast]
        return report if fleet.is_one_node else replace(report, owners=[*report.owners[:rows], *fast])

    def draw_table() -> None:
        shown = [each for each in answers.answered if each.report.owners or not choice.pods.is_narrowed]
        console = make_console()
        if fleet.is_one_node:
            [(node, report)] = answers.answered
            console.print(printable(node), style="bold")
            _draw_node(report, wish, paths)
        else:
            if wish.at_s is not None:
                console.print(_moment(wish.at_s), style="dim")
            draw_fleet(console, choice.fullest_first(shown), dict(shown), limit, _TABLE_ROWS, choice.sort)
            _draw_pods_paths(paths, wish)

    answers = ask_fleet(fleet, Question("disk", DiskReportSchema, keep, wish.query))
    _require_pod(wish, answers)
    nodes = [node for node, report in answers.answered if report.owners and report.lists_paths]
    paths = _search(fleet, wish, nodes).of_one_pod() if nodes and wish.pod and not wish.is_past else None
    show_answers(
        answers,
        wish.output,
        lambda: _as_json(choice, answers) | _paths_json(paths, wish, names_nodes=True),
        draw_table,
    )
    _tell_why_no_paths(paths, wish)


def _print_unexplained(scope: Scope, settings: Settings, wish: _Wish) -> None:
    from nodeagent.features.disk.schema import PathsReportSchema
    from nodeagent.features.disk.view.paths import draw_paths

    if scope.pods.is_narrowed:
        raise InputError("--unexplained is what no pod owns, so it can't go with POD, -n or -l")
    if wish.is_past:
        raise InputError("--unexplained can't go with --at or --state-dir, because paths aren't recorded")
    if scope.fleet or _agents_report(scope.agent):
        answers = _search(scope.fleet or NamedAgents([scope.agent]), wish)
    else:
        with _own_agent(settings) as frame:
            _measure(frame)
            answers = _search(frame, wish)
    if not (scope.fleet or answers.answered):
        raise NodeAgentError(answers.unanswered[0].error)

    def dump(report: PathsReport) -> dict[str, Any]:
        return PathsReportSchema().planned_dump(replace(report, paths=report.paths[: wish.limit]))

    def draw_table() -> None:
        rows = wish.limit or _PATH_ROWS
        draw_paths(make_console(), answers.answered, wish.choice.sort, rows, names_nodes=bool(scope.fleet))

    if wish.output == "json" and not scope.fleet:
        print_json(dump(answers.answered[0].report))
    else:
        nodes = (dump(report) | {"node": node} for node, report in answers.answered)
        show_answers(answers, wish.output, lambda: {"nodes": nodes}, draw_table)


def _search(searcher: "Fleet | Frame", wish: _Wish, nodes: list[str] | None = None) -> Answers[PathsReport]:
    from nodeagent.features.disk.polling import poll_agents, poll_here
    from nodeagent.features.disk.view.paths import live_paths

    with live_paths(wish.choice.sort, wish.limit or _PATH_ROWS) as show:
        if not isinstance(searcher, Fleet):
            return poll_here(_own_search(searcher, wish.pod), wish.wait_s, show)
        query = {"pod": "/".join(wish.pod)} if wish.pod else {"unexplained": "true"}
        return poll_agents(searcher, query, wish.wait_s, show, nodes)


def _draw_node(report: DiskReport, wish: _Wish, paths: Answers[PathsReport] | None) -> None:
    from nodeagent.features.disk.view import draw

    console = make_console()
    if wish.is_past:
        console.print(_moment(report.time_s), style="dim")
    draw(console, report, wish.limit or _TABLE_ROWS)
    _draw_pods_paths(paths, wish)


def _draw_pods_paths(paths: Answers[PathsReport] | None, wish: _Wish) -> None:
    from nodeagent.features.disk.view.paths import draw_paths

    if paths and (reports := paths.answered):
        console = make_console()
        console.print()
        draw_paths(console, reports, wish.choice.sort, wish.limit or _PATH_ROWS, names_nodes=len(reports) > 1)


def _moment(unix_s: float) -> str:
    return f"As recorded at {local_time(unix_s, with_date=True)} {zone_name(unix_s)}"


def _tell_why_no_paths(paths: Answers[PathsReport] | None, wish: _Wish) -> None:
    if wish.pod and wish.is_past:
        warn("paths aren't recorded, so these are only the pod's owners")
    elif wish.pod and not paths:
        warn("the agent is too old to list paths, so these are only the pod's owners")
    elif paths and not paths.answered:
        causes = [each.error for each in paths.unanswered] or ["its node has no agent any more"]
        raise NodeAgentError(f"the pod's paths can't be listed: {causes[0]}")


def _require_pod(wish: _Wish, answers: Answers[DiskReport]) -> None:
    if wish.pod and answers.answered and not any(report.owners for _, report in answers.answered):
        raise not_found(f"no disk use by the pod {wish.choice.pods}{' at that time' * wish.is_past}", answers)


def _as_json(choice: Choice, answers: Answers[DiskReport]) -> dict[str, Any]:
    from nodeagent.features.disk.schema import FilesystemUseSchema, OwnerUseSchema

    filesystem, owner = FilesystemUseSchema().planned_dump, OwnerUseSchema().planned_dump
    owners = [(node, use) for node, report in answers.answered for use in report.owners]
    owners.sort(key=lambda each: choice.rank(each[1]))
    return {
        "nodes": ({"node": node, "time": format_time(report.time_s)} for node, report in answers.answered),
        "filesystems": (
            {"node": node} | filesystem(use) for node, use in choice.fullest_first(answers.answered)
        ),
        "owners": ({"node": node} | owner(use) for node, use in owners),
    }


def _paths_json(paths: Answers[PathsReport] | None, wish: _Wish, *, names_nodes: bool) -> dict[str, Any]:
    from nodeagent.features.disk.schema import PathUseSchema

    if not (paths and paths.answered):
        return {}
    dump = PathUseSchema().planned_dump
    uses = (
        ({"node": node} if names_nodes else {}) | dump(use)
        for node, report in paths.answered
        for use in report.paths[: wish.limit]
    )
    return {
        "paths": uses if names_nodes else list(uses),
        "pathsComplete": all(report.complete for _, report in paths.answered),
        "pathsProblems": [problem for _, report in paths.answered for problem in report.problems],
    }


def _past_report(scope: Scope, wish: _Wish) -> DiskReport:
    from nodeagent.features.disk.schema import DiskReportSchema

    if scope.state_dir:
        from nodeagent.features.disk.report import report_disks
        from nodeagent.features.history.reader import open_recording

        return report_disks(open_recording(scope.state_dir).moment_at(wish.at_s).snapshot)
    require_agent_for_the_past()
    report: DiskReport = scope.get_report("disk", DiskReportSchema(), wish.query)
    require_past(report.time_s, wish.at_s or 0)
    return report


def disk_report(agent: RemoteAgent, settings: Settings) -> DiskReport:
    """Returns the agent's report, or with none running, measures the node."""
    if report := _agents_report(agent):
        return report
    with _own_agent(settings) as frame:
        return _measure(frame)


def _agents_report(agent: RemoteAgent) -> DiskReport | None:
    from nodeagent.features.disk.schema import DiskReportSchema

    report: DiskReport | None = unless_absent(agent, lambda: agent.get_report("disk", DiskReportSchema()))
    return report


@contextmanager
def _own_agent(settings: Settings) -> Iterator["Frame"]:
    from nodeagent.features.disk.attach import attach

    # Somebody is waiting, so the walks may have a whole core.
    unthrottled: dict[str, Any] = {"disk": DiskSettings(1000)}
    with collecting(dataclasses.replace(settings, **unthrottled), attach) as frame:
        yield frame


def _measure(frame: "Frame", sort: str = "bytes") -> DiskReport:
    from nodeagent.features.disk.report import report_disks

    began_s, progress = time.monotonic(), None
    while True:
        report, waited_s = report_disks(frame.sampler.latest()), time.monotonic() - began_s
        before, progress = progress, [use.used_inodes for use in report.owners if use.partial]
        is_walking = progress and progress != before and waited_s < _LONGEST_WALK_S
        lacks_rates = sort == "growth" and any(use.growth_bytes_per_s is None for use in report.owners)
        if not (is_walking or (lacks_rates and waited_s < _LONGEST_WAIT_FOR_RATES_S)):
            break
        wait_for_samples(frame, 2)
    tell_problems(frame, _DISK_SOURCES)
    return report


def _own_search(frame: "Frame", pod: tuple[str, str] | None) -> Callable[[], PathsReport]:
    from nodeagent.features.disk.paths_report import report_paths

    return lambda: report_paths(frame.collector.storage.searches, frame.sampler.latest(), pod)
