"""The flags that say which nodes and pods a view is about: this machine, named agents or the cluster."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import click
from click.core import ParameterSource

from nodeagent.agent.settings import declared
from nodeagent.client.fleet import NODES_PER_EXTRA_S, Fleet
from nodeagent.client.named_agents import NamedAgents
from nodeagent.client.pod_choice import PodChoice, object_name
from nodeagent.client.remote_agent import AgentUnreachableError, RemoteAgent
from nodeagent.client.views.agent_options import with_agents
from nodeagent.client.views.options import parsed_option
from nodeagent.client.views.terminal import namespace_option
from nodeagent.config.declare import duration_s, local_path
from nodeagent.config.node import NodeSettings
from nodeagent.errors import InputError, NodeAgentError

CLUSTER_HINT = "add -A to ask the cluster of your kubeconfig"
_CLUSTER_FLAGS = (
    "all_nodes",
    "nodes",
    "node_selector",
    "selector",
    "context",
    "agent_namespace",
    "port_forward",
)
_AGENT_FLAGS = ("urls", "token_file", "ca", "cert", "key", "insecure")
_LOCAL_FLAGS = tuple(s.name.replace("-", "_") for s in declared(NodeSettings) if s.name != "kubeconfig")
_OTHER_FLAGS = ("timeout_s", "pod", "namespace", "kubeconfig", "state_dir")
_LOCAL_LOOK_S = 2

Command = Callable[..., Any]
# What -l selects: as in kubectl, the things that the view lists. A view of sums declares its own.
Lists = Literal["pods", "nodes", "sums"]


class Scope(NamedTuple):
    agent: RemoteAgent  # whom to ask if there is no fleet
    fleet: Fleet | None
    pods: PodChoice
    state_dir: Path | None = None  # a recording to read, instead of asking anybody

    def get_report(self, name: str, schema: Any, params: dict[str, str] | None = None) -> Any:
        """Asks the one agent. If none was named and none answers, the error says how to ask the cluster."""
        try:
            return self.agent.get_report(name, schema, params)
        except AgentUnreachableError as error:
            if not self.agent.is_default:
                raise
            is_recorded = "state_dir" in click.get_current_context().params
            copy_hint = ", or --state-dir /var/lib/nodeagent to read this node's recording" * is_recorded
            raise type(error)(f"{error}; {CLUSTER_HINT}{copy_hint}") from None


def with_scope(
    lists: Lists, timeout_s: float = 15, *, reads_recordings: bool = False, prefers_cluster: bool = False
) -> Callable[[Command], Command]:
    """Adds the flags of `with_agents` and those for the cluster, and passes the command a `scope`.

    A view of pods also gets POD and -n. `timeout_s` is the default deadline for asking a cluster.
    A view that `reads_recordings` gets --state-dir. One that `prefers_cluster` needs no -A, if there
    is a kubeconfig.
    """

    def decorate(command: Command) -> Command:
        declared_names = {each.name for each in getattr(command, "__click_params__", ())}

        @functools.wraps(command)
        def run(agents: list[RemoteAgent], **arguments: Any) -> Any:
            scope = _scope(agents, lists, timeout_s, prefers_cluster)
            ours = {*_CLUSTER_FLAGS, *_OTHER_FLAGS} - declared_names
            return command(scope=scope, **{k: value for k, value in arguments.items() if k not in ours})

        options = _cluster_options(lists, timeout_s)
        if "kubeconfig" not in declared_names:  # a view that can read the node itself has that setting
            help = "With -A or --node.  [default: KUBECONFIG, else ~/.kube/config]"
            options.append(click.option("--kubeconfig", metavar="FILE", help=help))
        if reads_recordings:  # it has no variable, because the DaemonSet sets that one for the agent
            help = "Read the recording in this state directory, or in a copy of it, with no agent."
            options.append(parsed_option("--state-dir", parse=local_path, metavar="DIR", help=help))
        if lists == "pods":
            options = [click.argument("pod", required=False), namespace_option, *options]
        decorated = with_agents(run)
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _cluster_options(lists: Lists, timeout_s: float) -> list[Callable[[Command], Command]]:
    help = f"Only the cluster's {lists} with these labels."
    selector = click.option("-l", "--selector", metavar="LABELS", help=help)
    return [
        click.option("-A", "--all-nodes", is_flag=True, help="Ask every node, through the API server."),
        click.option("--node", "nodes", metavar="NAME", multiple=True, help="Ask this node in the same way."),
        click.option("--node-selector", metavar="LABELS", help="Ask the nodes with these labels."),
        *([] if lists == "sums" else [selector]),
        click.option(
            "--context", metavar="NAME", help="The kubeconfig's context.  [default: its current one]"
        ),
        click.option(
            "--agent-namespace",
            metavar="NAME",
            default="nodeagent",
            envvar="NODEAGENT_AGENT_NAMESPACE",
            show_default=True,
            help="Where the DaemonSet is.",
        ),
        click.option("--port-forward", is_flag=True, help="Go by pods/portforward, as past a firewall."),
        parsed_option(
            "--timeout",
            "timeout_s",
            parse=duration_s("100ms", "1h"),
            metavar="DURATION",
            help=f"The deadline for all answers.  "
            f"[default: {timeout_s:g}s, and 1s for each {NODES_PER_EXTRA_S} nodes; 5m for --agent]",
        ),
    ]


def _scope(agents: list[RemoteAgent], lists: Lists, default_timeout_s: float, prefers_cluster: bool) -> Scope:
    flags = click.get_current_context().params
    pods = PodChoice.parse(
        flags.get("pod"), flags.get("namespace"), flags["selector"] if lists == "pods" else None
    )
    pods.is_of_the_past = "state_dir" in flags and ("until_s" in flags or flags.get("at_s") is not None)
    for_cluster, for_agent, for_machine = map(_first_given, (_CLUSTER_FLAGS, _AGENT_FLAGS, _LOCAL_FLAGS))
    if state_dir := flags.get("state_dir"):
        if other := for_cluster or for_agent or for_machine:
            raise InputError(f"{other} can't go with --state-dir, which reads a recording and asks nobody")
        return Scope(agents[0], None, pods, state_dir)
    if for_cluster and (other := for_agent or for_machine):
        raise InputError(f"{other} can't go with {for_cluster}, which asks the cluster of your kubeconfig")
    is_cluster_implied = prefers_cluster and not for_agent and (flags["kubeconfig"] or _kubeconfig().paths())
    if (
        for_cluster
        or is_cluster_implied
        or (pods.name and not (for_agent or for_machine) and _is_elsewhere(pods, agents[0]))
    ):
        return Scope(agents[0], _cluster(lists, pods, default_timeout_s), pods)
    if flags["kubeconfig"] and "host_root" not in flags:
        raise InputError("--kubeconfig: add -A, or --node, to say whom to ask")
    for agent in agents:
        agent.timeout_s = flags["timeout_s"] or agent.timeout_s
    return Scope(agents[0], NamedAgents(agents) if len(agents) > 1 else None, pods)


def _first_given(names: tuple[str, ...]) -> str | None:
    """Returns the spelling of the first of these flags that is on the command line. None may be empty."""
    context = click.get_current_context()
    given = [
        each
        for each in context.command.params
        if each.name in names and context.get_parameter_source(each.name) is ParameterSource.COMMANDLINE
    ]
    for each in given:
        if context.params[each.name or ""] == "":  # an unset shell variable must not mean everything
            raise InputError(f"{each.opts[-1]}: it is empty")
    return given[0].opts[-1] if given else None


def _kubeconfig() -> Any:
    from nodeagent.client.cluster.login import Kubeconfig

    flags = click.get_current_context().params
    file = _checked("--kubeconfig", local_path, flags["kubeconfig"]) if flags["kubeconfig"] else None
    return Kubeconfig(file, flags["context"], os.environ)


def _cluster(lists: Lists, pods: PodChoice, default_timeout_s: float) -> Fleet:
    from nodeagent.client.cluster.agents import ClusterAgents, NodeChoice

    flags = click.get_current_context().params
    if flags["all_nodes"] and flags["nodes"]:
        raise InputError("give either --all-nodes or --node")
    if pods.namespace:
        _checked("--namespace", object_name, pods.namespace)
    names = [_checked("--node", object_name, name.removeprefix("node/").lower()) for name in flags["nodes"]]
    selectors = [flags["node_selector"], flags["selector"] if lists == "nodes" else None]
    nodes = NodeChoice(names, ",".join(filter(None, selectors)), finds_bare_nodes=lists != "pods")
    namespace = _checked("--agent-namespace", object_name, flags["agent_namespace"])
    timeout_s = flags["timeout_s"] or default_timeout_s
    cluster = ClusterAgents(_kubeconfig(), namespace, nodes, pods, timeout_s, flags["port_forward"])
    cluster.extends_timeout = not flags["timeout_s"]
    return cluster


def _checked(flag: str, parse: Callable[[str], str | Path], text: str) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _is_elsewhere(pod: PodChoice, local_agent: RemoteAgent) -> bool:
    """Tells whether to look for a pod in the cluster: there is a kubeconfig, and no agent here has it."""
    if not _kubeconfig().paths():
        return False
    usual_s, local_agent.timeout_s = local_agent.timeout_s, _LOCAL_LOOK_S
    try:
        listed = local_agent.get_json("/api/v1/pods")["pods"]
        if any(pod.includes(each["namespace"], each["name"]) for each in listed):
            return False
        named = {"namespace": str(pod.namespace), "pod": str(pod.name)}
        return not (pod.is_of_the_past and local_agent.get_json("/api/v1/history/pods", named)["pods"])
    except (NodeAgentError, LookupError, TypeError):  # whatever is at that address, it is of no use
        return True
    finally:
        local_agent.timeout_s = usual_s
