"""The DaemonSet's agents as a fleet, reached through the API server."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from nodeagent.client.cluster.agent_pods import SELECTOR, AgentPod, list_agent_pods
from nodeagent.client.cluster.api import Api, Reply
from nodeagent.client.cluster.login import Kubeconfig
from nodeagent.client.cluster.placement import list_nodes, nodes_of_pods
from nodeagent.client.cluster.refusals import explain
from nodeagent.client.cluster.viewer import Viewer
from nodeagent.client.fleet import Fleet, NoReportError, Target
from nodeagent.client.pod_choice import PodChoice
from nodeagent.config.access import VIEWER_TOKEN_HEADER
from nodeagent.errors import NodeAgentError
from nodeagent.sources.kube.client import KubeError
from nodeagent.sources.tls import new_client_context

_UNKNOWN_NODE = "there is no such node, or it has no agent; `nodeagent check -A` lists the nodes"
_BARE_NODE = "it has no agent; see the DaemonSet's nodeSelector and tolerations"

T = TypeVar("T")


class NodeChoice(NamedTuple):
    names: Sequence[str] = ()
    selector: str | None = None
    finds_bare_nodes: bool = False  # whether to list the Nodes, so as to name those that have no agent


class ClusterAgents(Fleet):
    def __init__(
        self,
        kubeconfig: Kubeconfig,
        namespace: str,
        nodes: NodeChoice,
        pods: PodChoice,
        timeout_s: float,
        forwards_ports: bool = False,
    ) -> None:
        super().__init__(timeout_s)
        self._kubeconfig = kubeconfig
        self._namespace = namespace
        self._pods_path = f"/api/v1/namespaces/{namespace}/pods"
        self._forwards_ports = forwards_ports
        self._node_choice = nodes
        self._pod_choice = pods
        self._agents: Mapping[str, AgentPod] = {}
        self._token = ""

    def log_in(self) -> None:
        self._api = Api(self._kubeconfig)
        self._viewer = Viewer(self._api, self._namespace)

    def remedy_for_silence(self) -> str | None:
        if self._forwards_ports:
            return None
        return "if a firewall keeps the API server from the agents' port, open it, or give --port-forward"

    async def aclose(self) -> None:
        await self._api.aclose()

    async def targets(self) -> Sequence[Target]:
        self.notes = []
        self._agents = agents = await self._list_agents()
        self._token = await self._viewer.token_for_agents()
        # Agents that aren't Ready come last, so that they can't take every place from those that are.
        nodes = sorted(await self._chosen_nodes(), key=lambda n: (n in agents and not agents[n].is_ready, n))
        self.is_one_node = len(nodes) == 1 and bool(self._node_choice.names or self._pod_choice.name)
        return [Target(n, f"{self._namespace}/{agents[n].name}" if n in agents else None) for n in nodes]

    async def fetch(self, target: Target, path: str, params: Mapping[str, str]) -> bytes:
        pod = self._agents.get(target.name)
        if pod is None:
            raise NoReportError(
                "no_agent", _UNKNOWN_NODE if target.node in self._node_choice.names else _BARE_NODE
            )
        if pod.obstacle:
            raise NoReportError("down", pod.obstacle)
        if pod.is_on_loopback and not self._forwards_ports:
            raise NoReportError("down", "its agent listens on loopback only, which needs --port-forward")
        query = f"?{urlencode(params, errors='surrogateescape')}" if params else ""
        headers = {VIEWER_TOKEN_HEADER: self._token} if pod.checks_callers else {}
        reply = await (self._forward if self._forwards_ports else self._proxy)(pod, path + query, headers)
        if not reply.is_success:
            raise explain(reply, pod, path)
        return reply.body

    async def list_objects(self, item: type[T], path: str) -> list[T]:
        return await self._api.list(item, path, {})

    async def _proxy(self, pod: AgentPod, target: str, headers: Mapping[str, str]) -> Reply:
        place = f"{'https' if pod.uses_tls else 'http'}:{pod.name}:{pod.port}"
        try:
            reply = await self._api.send("GET", f"{self._pods_path}/{place}/proxy{target}", headers=headers)
        except KubeError as error:
            raise NoReportError("error", str(error)) from None
        if reply.status == HTTPStatus.FORBIDDEN and reply.api_message is not None:
            raise NoReportError("refused", await self._viewer.lacking_role("use pods/proxy"))
        return reply

    async def _forward(self, pod: AgentPod, target: str, headers: Mapping[str, str]) -> Reply:
        from nodeagent.client.cluster.port_forward import get_through_port_forward

        # The kubelet dials the node's own loopback, so there is nobody in between to rule out.
        tls = new_client_context(verify=False) if pod.uses_tls else None
        pod_path = f"{self._pods_path}/{pod.name}"
        return await get_through_port_forward(self._api.http, pod_path, pod.port, tls, target, headers)

    async def _list_agents(self) -> dict[str, AgentPod]:
        try:
            agents = await list_agent_pods(self._api, self._namespace)
        except KubeError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise NodeAgentError(await self._viewer.lacking_role("list pods")) from None
            raise
        if not agents:
            raise NodeAgentError(
                f"the namespace {self._namespace} at {self._api.server} has no DaemonSet's pod with the "
                f"label {SELECTOR}; install the agents, or give --agent-namespace"
            )
        return agents

    async def _chosen_nodes(self) -> set[str]:
        """Returns the nodes that every flag allows."""
        choice = self._node_choice
        limits = [set(choice.names)] if choice.names else []
        if choice.selector:
            limits.append(await self._linux_nodes(choice.selector))
        if (of_pods := await nodes_of_pods(self._api, self._pod_choice)) is not None:
            limits.append(of_pods)
        if limits:
            if not (nodes := set.intersection(*limits)):
                have = " and has such a pod" if of_pods else ""
                raise NodeAgentError(f"no Linux node matches the names or labels that you gave{have}")
            return nodes
        if choice.finds_bare_nodes:
            try:
                return set(self._agents) | await self._linux_nodes(None)
            except KubeError as error:
                self.notes.append(f"nodes that have no agent are not shown, because {error}")
        return set(self._agents)

    async def _linux_nodes(self, selector: str | None) -> set[str]:
        nodes = await list_nodes(self._api, self._viewer, selector)
        linux = {name for name, labels in nodes.items() if labels.get("kubernetes.io/os", "linux") == "linux"}
        if others := len(nodes) - len(linux):
            self.notes.append(f"nodes that don't run Linux can have no agent, and are left out: {others}")
        return linux
