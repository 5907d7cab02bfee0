"""Lets a view read the node itself when no agent runs."""

import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from nodeagent.agent.settings import Settings
from nodeagent.client.views.agent_options import AgentUnreachableError, RemoteAgent
from nodeagent.client.views.options import start_logging
from nodeagent.client.views.scope import CLUSTER_HINT
from nodeagent.client.views.terminal import warn
from nodeagent.errors import InputError, NodeAgentError

if TYPE_CHECKING:
    from nodeagent.agent.core import Feature
    from nodeagent.agent.frame import Frame

NO_AGENT_NOTE = f"no agent runs here, so this is what this machine shows; {CLUSTER_HINT}"
_OWN_INTERVAL_S = 1.0
_POD_SOURCES = ("cgroups", "log_names", "containers")


def unless_absent(agent: RemoteAgent, fetch: Callable[[], Any]) -> Any:
    """Returns `fetch()`, or None if no agent was named and either none answers or --host-root is given."""
    if not agent.is_default:
        return fetch()
    if click.get_current_context().params.get("host_root"):
        require_linux()
        return None
    try:
        return fetch()
    except AgentUnreachableError:
        require_linux()
        warn(NO_AGENT_NOTE)
        return None


def require_agent_for_the_past() -> None:
    """Raises InputError if a view was told to read the node itself, which shows only the present."""
    if click.get_current_context().params.get("host_root"):
        raise InputError(
            "--at can't go with --host-root; to read a recording with no agent, give --state-dir"
        )


def require_linux() -> None:
    """Raises NodeAgentError on a system that has no cgroups. Call it before importing the agent."""
    if sys.platform != "linux":
        raise NodeAgentError(f"no agent runs here, and only Linux can be read without one; {CLUSTER_HINT}")


@contextmanager
def collecting(settings: Settings, feature: "Feature") -> Iterator["Frame"]:
    """Runs an agent with `feature` in this process, and gives its Frame once there are rates."""
    from nodeagent.agent.core import running

    start_logging("error")
    node = dataclasses.replace(settings.node, interval_s=min(settings.node.interval_s, _OWN_INTERVAL_S))
    with running(dataclasses.replace(settings, node=node), [feature]) as agent:
        wait_for_samples(agent.frame, 1)  # rates need a second one
        tell_problems(agent.frame, _POD_SOURCES)
        yield agent.frame


def tell_problems(frame: "Frame", sources: tuple[str, ...]) -> None:
    """Warns of the sources' problems, so that a view without the rights doesn't pass for an empty node."""
    problems = [report for report in frame.health.reports() if report.name in sources and report.remedy]
    # Containers go missing when the cgroups or the names can't be read, and the cause says it better.
    causes = [problem for problem in problems if problem.name != "containers"]
    warn(*(f"{problem.detail}; {problem.remedy}" for problem in causes or problems))


def wait_for_samples(frame: "Frame", count: int) -> None:
    """Waits for `count` more Snapshots, or until the sampler is late."""
    for _ in range(count):
        seen = frame.sampler.latest()
        while frame.sampler.latest() is seen and frame.sampler.is_on_time():
            time.sleep(0.02)
