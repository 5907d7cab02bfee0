"""The flags by which a view asks about the past, and how it writes times in the user's zone."""

import functools
import time
from collections.abc import Callable
from typing import Any

import click

from nodeagent.client.fleet import NoReportError
from nodeagent.client.views.options import parsed_option
from nodeagent.errors import InputError
from nodeagent.model.times import format_precise_time
from nodeagent.model.written_times import EXAMPLES, parse_moment_s

Command = Callable[..., Any]


def _moment_s(text: str) -> float:
    return parse_moment_s(text, time.time())


at_option = parsed_option(
    "--at", "at_s", parse=_moment_s, metavar="TIME", help=f"As it was then: {EXAMPLES}."
)


def range_options(default_since: str = "1h") -> Callable[[Command], Command]:
    """Adds --since and --until, and passes the command `since_s` and `until_s`.

    The default of --since counts back from --until. For --state-dir, pass both through `range_in_copy`.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(since_s: float | None, until_s: float | None, **arguments: Any) -> Any:
            until_s = time.time() if until_s is None else until_s
            since_s = parse_moment_s(default_since, until_s) if since_s is None else since_s
            if since_s > until_s:
                since, until = (local_time(each, with_date=True) for each in (since_s, until_s))
                raise InputError(f"--since: {since} is after the end, {until} {zone_name(until_s)}")
            return command(since_s=since_s, until_s=until_s, **arguments)

        help = f"The start: {EXAMPLES}.  [default: {default_since} before the end]"
        since = parsed_option("--since", "since_s", parse=_moment_s, metavar="TIME", help=help)
        help = "The end.  [default: now, or the last sample of --state-dir]"
        return since(parsed_option("--until", "until_s", parse=_moment_s, metavar="TIME", help=help)(run))

    return decorate


def range_in_copy(since_s: float, until_s: float, last_s: float | None) -> tuple[float, float]:
    """Returns the range for --state-dir. With neither flag, it ends with the recording's last sample."""
    flags = click.get_current_context().params
    if last_s is None or flags["since_s"] is not None or flags["until_s"] is not None:
        return since_s, until_s
    # An event can be noted a moment after the last sample that reached the disk.
    return last_s - (until_s - since_s), last_s + 60


def as_query(unix_s: float) -> str:
    """Writes a moment as a route takes it."""
    return format_precise_time(unix_s)


def require_past(report_s: float, at_s: float) -> None:
    """Raises NoReportError for a report from after `at_s`, as an agent gives that ignores `at`."""
    # A moment whose samples have expired gets the row of its minute, which ends after it.
    if report_s >= at_s + (1 if at_s > time.time() - 600 else 61):
        raise NoReportError("version", "the agent is too old to have a recording; upgrade it")


def local_time(unix_s: float, with_date: bool = False) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S" if with_date else "%H:%M:%S", time.localtime(unix_s))


def zone_name(unix_s: float) -> str:
    """Returns the name of the user's zone at that moment, such as CET or CEST."""
    return time.strftime("%Z", time.localtime(unix_s))
