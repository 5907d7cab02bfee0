"""`nodeagent ui`."""

import threading
import webbrowser
from typing import TYPE_CHECKING

import click

from nodeagent.client.named_agents import NamedAgents
from nodeagent.client.views.scope import Scope, with_scope
from nodeagent.client.views.terminal import printable
from nodeagent.model.units import count_of

if TYPE_CHECKING:
    from nodeagent.features.web.nodes import Nodes
    from nodeagent.features.web.pages import Site

DEFAULT_PORT = 10360  # fixed, so that a link works for a colleague who runs the command too
_TIMEOUT_S = 15


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="The port on 127.0.0.1. With 0 it takes a free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@with_scope("nodes", _TIMEOUT_S, reads_recordings=True, prefers_cluster=True)
def ui(scope: Scope, port: int, no_browser: bool) -> None:
    """The cluster, its nodes, pods and costs in a browser.

    It shows the cluster of your kubeconfig, or the agents of --agent, or the recording of --state-dir.
    With none of them it shows this machine's agent.
    """
    from nodeagent.features.web.local_server import listen, open_copy

    site, nodes = open_copy(scope.state_dir) if scope.state_dir else _open_fleet(scope)
    server, link = listen(port, site, nodes)
    what = {"cluster": site.name, "node": f"the node {site.name}", "copy": f"the recording of {site.name}"}
    click.echo(printable(f"Showing {what[site.kind]}. This link holds a secret; Ctrl-C ends."), err=True)
    click.echo(link)
    if not no_browser:  # on a thread, because a browser in the terminal would block until it ends
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
    server.serve_forever()


def _open_fleet(scope: Scope) -> tuple["Site", "Nodes"]:
    """Lists the agents now, so that a mistake is told in the terminal. Raises NodeAgentError."""
    from nodeagent.features.web.nodes import Nodes, run_on_one_loop
    from nodeagent.features.web.pages import Site
    from nodeagent.formats.health import AgentHealthSchema

    fleet = scope.fleet or NamedAgents([scope.agent])
    if isinstance(fleet, NamedAgents) and not click.get_current_context().params["timeout_s"]:
        fleet.timeout_s, fleet.extends_timeout = _TIMEOUT_S, True  # nobody watches a page for five minutes
    if not scope.fleet:
        scope.agent.timeout_s, fleet.is_one_node = fleet.timeout_s, True
        scope.get_report("health", AgentHealthSchema())
    fleet.log_in()
    nodes = Nodes(fleet, run_on_one_loop())
    names = list(nodes.by_name())
    site = Site("node", names[0]) if fleet.is_one_node else Site("cluster", count_of(len(names), "node"))
    return site, nodes
